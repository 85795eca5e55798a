"""A case's pixels and its annotation."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from imaging.core.files import digest
from imaging.data.case import Case, MaskSource
from imaging.data.labels import Labels
from imaging.data.outlines import Mark, Outlines, judge
from imaging.io import Image, Mask, Region, read_channels, read_mask, stamp
from imaging.io.run_length import is_run_length

IGNORE = 255
_CHUNK = 2**18


class Annotation(NamedTuple):
    """`planes` is P,X,Y[,Z] on the image's grid, with x fastest in memory and IGNORE where nothing was annotated.

    Exclusive labels have one plane, with 0 for background and i + 1 for `names[i]`; overlapping ones a 0/1 plane each.
    `known[i]` is False if nobody outlined `names[i]` in this case.
    """

    planes: NDArray[np.uint8]
    known: NDArray[np.bool_]


def load_image(case: Case, *, view: int = 0, window: bool = False, at_least: int | None = None) -> Image:
    return read_channels(case.views[view].channels, window=window, at_least=at_least)


def case_stamp(case: Case) -> str:
    """A key that changes when any of the case's files does."""
    images = [[stamp(source) for source in view.channels] for view in case.views]
    return digest(images, [(stamp(mask.source), mask.label) for mask in case.masks])


def load_annotation(case: Case, image: Image, labels: Labels) -> Annotation:
    wanted = [mask for mask in case.masks if mask.label is None or labels.places(mask.label) != []]
    regions, outlines = paint(wanted or case.masks, image, measure=False)
    inside, ignored, known = judge(outlines, labels)
    if labels.exclusive:  # where neighbours graze each other, the later name wins
        tables = (inside * np.arange(1, len(labels.names) + 1)).max(axis=1)[None]
    else:
        tables = inside.T.astype(int)
    tables[:, ignored] = IGNORE
    planes = np.empty((len(tables), *image.shape[::-1]), np.uint8)
    flat = regions.ravel(order="F")
    for plane, table in zip(planes.reshape(len(tables), -1), tables.astype(np.uint8), strict=True):
        if np.array_equal(table, np.arange(len(table))):
            plane[:] = flat
        else:
            for start in range(0, flat.size, _CHUNK):  # in pieces, as a look-up takes eight bytes a voxel
                np.take(table, flat[start : start + _CHUNK], out=plane[start : start + _CHUNK], mode="clip")
    return Annotation(planes.transpose(0, *range(planes.ndim - 1, 0, -1)), known)


def paint(masks: Sequence[MaskSource], image: Image, *, measure: bool = True) -> tuple[NDArray[Any], Outlines]:
    """Each voxel's region, and what marks each region. Without `measure`, the regions' sizes may be left at 0."""
    marks: list[Mark] = []
    regions: list[tuple[int, ...]] = [()]
    sizes = [int(np.prod(image.shape))]
    complete = [] if masks else [0]
    voxels = np.zeros(image.shape, np.uint16, order="F")
    for source, reader in zip(masks, _readers(masks), strict=True):
        mask = read_mask(source.source, image)
        if mask.complete and source.label is None:
            complete.append(reader)
            if mask.index is not None and len(masks) == 1:
                return mask.index, _as_indexed(mask, mask.index, measure)
        for mark, region in _pieces(mask, source.label, reader):
            marks.append(mark)
            if region is not None:
                if len(regions) > np.iinfo(voxels.dtype).max // 2:
                    voxels = voxels.astype(np.uint32, order="F")
                _overlay(voxels[region.box], region.voxels, len(marks) - 1, regions, sizes)
    return voxels, Outlines(tuple(marks), tuple(regions), tuple(sizes), tuple(dict.fromkeys(complete)))


def _readers(masks: Sequence[MaskSource]) -> Iterator[int]:
    """Each file is a reader, except that files of different labels, or rows of run lengths, add up to one."""
    seen: Counter[str | None] = Counter()
    for mask in masks:
        yield seen[mask.label]
        seen[mask.label] += not is_run_length(mask.source)


def _as_indexed(mask: Mask, index: NDArray[Any], measure: bool) -> Outlines:
    sizes = np.zeros(len(mask.labels) + 1, int)
    if measure:
        flat = index.ravel(order="F")
        sizes += np.bincount(flat[flat != 0], minlength=len(sizes))
        sizes[0] = flat.size - sizes.sum()
    marks = tuple(Mark(str(label), 0, label, named=False) for label in mask.labels)
    return Outlines(marks, ((), *((place,) for place in range(len(marks)))), tuple(sizes.tolist()), (0,))


def _pieces(mask: Mask, label: str | None, reader: int) -> Iterator[tuple[Mark, Region | None]]:
    """An empty file says that its label is absent. A structure without contours says nothing, except on one slice."""
    if mask.index is None and label is not None:
        pieces = list(mask.regions.values())
        yield Mark(label, reader, None, named=True), Region.union(pieces) if pieces else None
    elif mask.index is None:
        for name in (*mask.labels, *(mask.empty if len(mask.shape) == 2 else ())):
            yield Mark(str(name), reader, None, named=True), mask.regions.get(name)
    elif label is not None:
        yield Mark(label, reader, mask.labels[-1] if mask.labels else 0, named=True), Region.around(mask.index)
    else:
        for value in mask.labels:
            yield Mark(str(value), reader, value, named=False), Region.around(mask[value])


def _overlay(
    voxels: NDArray[Any], marked: NDArray[np.bool_], mark: int, regions: list[tuple[int, ...]], sizes: list[int]
) -> None:
    """Split each region that the mark cuts into two."""
    under = voxels.T[marked.T]
    counts = np.bincount(under)
    renumbered = np.arange(len(counts), dtype=voxels.dtype)
    for old in np.flatnonzero(counts).tolist():
        if old and counts[old] == sizes[old]:
            regions[old] += (mark,)
        else:
            renumbered[old] = len(regions)
            regions.append((*regions[old], mark))
            sizes.append(int(counts[old]))
            sizes[old] -= sizes[-1]
    voxels.T[marked.T] = renumbered[under]
