"""From scores at the network's resolution to labels on the image's own grid, slab by slab.

The result is that of interpolating every class linearly and taking the best. But a class is interpolated only
within the box where it could win, which for most classes is small or empty.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from imaging.data import Labels
from imaging.transforms.splines import nearest_places

_CHUNK_VOXELS = {"cpu": 2**21, "cuda": 2**25, "mps": 2**23}

Places = Sequence[NDArray[np.float64]]  # along each axis, where the fine voxels lie among the coarse ones


def decode(
    slabs: Iterable[Tensor], depth: int, out: NDArray[np.uint8], exclusive: bool, stepped: Sequence[int] = ()
) -> None:
    """Fill `out` (plane, (z,) y, x), which starts as zeros, from slabs that are `depth` deep in all.

    Along the `stepped` axes, each slice takes the scores of the nearest.
    """
    for start, scores, places in _chunks(slabs, depth, out.shape[1:], stepped):
        sides = [len(axis) for axis in places]
        labels = torch.zeros(1 if exclusive else len(scores), *sides, dtype=torch.uint8, device=scores.device)
        best = scores.new_full(sides, -torch.inf) if exclusive else scores.new_zeros(())
        for number, box in _contenders(scores, places, exclusive):
            fine = _interpolate(scores[number], [axis[side] for axis, side in zip(places, box, strict=True)])
            if exclusive:
                so_far, leader = best[box], labels[0][box]
                if number:  # classes come in rising order, so the larger number is the later winner
                    torch.maximum(leader, (fine > so_far).view(torch.uint8) * number, out=leader)
                torch.maximum(so_far, fine, out=so_far)
            else:
                labels[number][box] = fine > 0
        out[:, start : start + sides[0]] = labels.cpu().numpy()


def paint(planes: NDArray[np.uint8], labels: Labels) -> None:
    """Paint overlapping labels into one map with their values, later over earlier, and read each back from it."""
    painted = np.zeros_like(planes[0])
    for number, plane in enumerate(planes, start=1):
        np.maximum(painted, plane * np.uint8(number), out=painted)
    for plane, members in zip(planes, labels.members, strict=True):
        plane[...] = np.array([False, *(str(value) in members for value in labels.values)])[painted]


def enlarge(scores: Tensor, shape: Sequence[int], stepped: Sequence[int] = ()) -> Tensor:
    """One class's scores, interpolated as `decode` does it."""
    return _interpolate(scores, _places(scores.shape, shape, stepped))


def _places(coarse: Sequence[int], fine: Sequence[int], stepped: Sequence[int]) -> Places:
    return [
        nearest_places(old, new).astype(float)
        if axis in stepped
        else ((np.arange(new) + 0.5) * old / new - 0.5).clip(0, old - 1)
        for axis, (old, new) in enumerate(zip(coarse, fine, strict=True))
    ]


def _chunks(
    slabs: Iterable[Tensor], depth: int, shape: Sequence[int], stepped: Sequence[int]
) -> Iterator[tuple[int, Tensor, Places]]:
    """Runs of fine slices: where each starts, the coarse layers round it, and its places among them."""
    seen = written = 0
    last: list[Tensor] = []
    for slab in slabs:
        down, *across = _places((depth, *slab.shape[2:]), shape, stepped)
        layers, top = torch.cat([*last, slab.contiguous()], 1), max(0, seen - 1)
        seen += slab.shape[1]
        ready = int(np.searchsorted(down, seen - 1, side="right"))
        step = max(1, _CHUNK_VOXELS[slab.device.type] // int(np.prod(shape[1:])))
        for start in range(written, ready, step):
            here = down[start : min(start + step, ready)] - top
            first = int(here[0])
            yield start, layers[:, first : int(np.ceil(here[-1])) + 1], [here - first, *across]
        written, last = ready, [layers[:, -1:].contiguous()]


def _contenders(scores: Tensor, places: Places, exclusive: bool) -> Iterator[tuple[int, tuple[slice, ...]]]:
    """The classes that could win somewhere, each with the box of fine voxels in which it could.

    An interpolated score lies between the lowest and the highest at its cell's corners. So a class cannot win a cell
    where its highest is below another's lowest.
    """
    high = low = scores
    axes = range(1, scores.ndim)
    for axis in axes:
        if cells := scores.shape[axis] - 1:
            high = torch.maximum(high.narrow(axis, 0, cells), high.narrow(axis, 1, cells))
            low = torch.minimum(low.narrow(axis, 0, cells), low.narrow(axis, 1, cells))
    could = (high >= low.amax(0) if exclusive else high > 0).view(torch.uint8)
    shadows = [could.amax([other for other in axes if other != axis]).cpu().numpy() for axis in axes]
    for number in np.flatnonzero(shadows[0].any(axis=1)):
        spans = [np.flatnonzero(shadow[number]) for shadow in shadows]
        box = tuple(
            slice(int(axis.searchsorted(span[0])), int(axis.searchsorted(span[-1] + 1, "right")))
            for axis, span in zip(places, spans, strict=True)
        )
        if all(side.start < side.stop for side in box):
            yield int(number), box


def _interpolate(coarse: Tensor, places: Places) -> Tensor:
    """One axis at a time, each moved to the front, where a gather copies whole rows. The last pass needs no move."""
    coarse = coarse[tuple(slice(int(axis[0]), int(np.ceil(axis[-1])) + 1) for axis in places)]
    for axis in reversed(range(coarse.ndim)):
        at = places[axis] - int(places[axis][0])
        if len(at) != coarse.shape[axis] or (at != np.arange(len(at))).any():
            below, above = (torch.from_numpy(ends.astype(np.int64)).to(coarse.device) for ends in (at, np.ceil(at)))
            share = torch.from_numpy((at % 1).astype(np.float32)).to(coarse.device)
            rows = coarse.movedim(axis, 0).contiguous()
            share = share.view(-1, *[1] * (coarse.ndim - 1))
            coarse = rows.index_select(0, below).lerp_(rows.index_select(0, above), share).movedim(0, axis)
    return coarse.contiguous()
