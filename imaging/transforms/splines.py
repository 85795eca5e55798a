"""Resampling by splines, as nnU-Net does it: without smoothing, and perhaps from the nearest of thick slices."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imaging.planning.stages import ANISOTROPY

_BLOCK = 48  # rows of a matrix that are applied at once, each over the band of columns that it needs


def thick_axes(source: Sequence[float], target: Sequence[float]) -> tuple[int, ...]:
    """The one axis that is a stack of slices on the way between two spacings, if there is one."""
    for spacing in (np.array(source), np.array(target)):
        if len(spacing) == 3 and spacing.max() > ANISOTROPY * spacing.min():
            coarsest = np.flatnonzero(np.isclose(spacing, spacing.max(), rtol=1e-6))
            return (int(coarsest[0]),) if len(coarsest) == 1 else ()
    return ()


def nearest_places(old: int, new: int) -> NDArray[np.intp]:
    return np.floor(old / new * (np.arange(new) + 0.5)).astype(np.intp).clip(0, old - 1)


def resize_by_splines(array: NDArray[Any], shape: Sequence[int], order: int, thick: Sequence[int]) -> NDArray[Any]:
    """Values stay within the range of their channel or, among thick slices, of their slice."""
    if array.shape[1:] == tuple(shape):
        return array
    for axis in thick:
        array = array.take(nearest_places(array.shape[axis + 1], shape[axis]), axis + 1)
    smooth = tuple(axis + 1 for axis in range(len(shape)) if axis not in thick)
    low, high = array.min(smooth, keepdims=True), array.max(smooth, keepdims=True)
    for axis in sorted(smooth, key=lambda axis: shape[axis - 1] / array.shape[axis]):
        if array.shape[axis] != shape[axis - 1]:
            array = _along(array, axis, _spline_matrix(array.shape[axis], shape[axis - 1], order))
    return np.ascontiguousarray(array.clip(low, high))


@lru_cache(maxsize=32)
def _spline_matrix(old: int, new: int, order: int) -> NDArray[np.float32]:
    """A spline is linear in its samples and separable, so one matrix an axis stands for 64 taps a voxel."""
    from scipy import ndimage

    columns = [ndimage.zoom(pulse, new / old, order=order, mode="nearest", grid_mode=True) for pulse in np.eye(old)]
    matrix = np.stack(columns, axis=1)
    return np.where(abs(matrix) > 1e-7, matrix, 0).astype(np.float32)


def _along(array: NDArray[Any], axis: int, matrix: NDArray[np.float32]) -> NDArray[Any]:
    moved = np.moveaxis(array, axis, 0)
    rows = moved.reshape(len(moved), -1)
    result = np.empty((len(matrix), rows.shape[1]), np.float32)
    for start in range(0, len(matrix), _BLOCK):
        block = matrix[start : start + _BLOCK]
        first, last = np.flatnonzero(block.any(axis=0))[[0, -1]]
        np.matmul(block[:, first : last + 1], rows[first : last + 1], out=result[start : start + _BLOCK])
    return np.moveaxis(result.reshape(len(matrix), *moved.shape[1:]), 0, axis)
