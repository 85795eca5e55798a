"""What planning needs to know about the training cases."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from imaging.core.cache_folder import cache_folder
from imaging.core.files import atomic, digest
from imaging.core.progress import track
from imaging.core.terms import Modality, Split, Task
from imaging.core.threads import thread_map
from imaging.data import IGNORE, Annotation, Case, Cohort, case_stamp, load_annotation, load_image
from imaging.io import Image, size_on_disk
from imaging.planning.framing import Frame, frame, glance
from imaging.planning.hounsfield import could_be_hounsfield, shows_air

_VERSION = 1
_MOST_CASES, _FEWEST_CASES, _MOST_BYTES = 240, 8, 2**28
_BINS, _BIN_WIDTH = 8192, 0.004  # on an asinh scale: steps of 0.4% of the value, up to ten million
LEVELS = np.sinh((np.arange(_BINS) - _BINS // 2) * _BIN_WIDTH)
_CELLS = 4


@dataclass(frozen=True)
class Fingerprint:
    """Anonymous rows, one a case, and a histogram. Fingerprints merge by joining rows and adding histograms.

    Axes are x first, after turning volumes to RAS. NaN stands for what a case does not have.
    """

    shapes: NDArray[Any]  # case, axis
    crops: NDArray[Any]  # case, axis: the sides that the modality's crop keeps
    spacings: NDArray[Any]  # case, axis
    eight_bit: NDArray[Any]  # case
    hounsfield: NDArray[Any]  # case, channel: the values may be Hounsfield units
    air: NDArray[Any]  # case, channel: they plainly are
    lopsided: NDArray[Any]  # case, axis, cell: a coarse picture less its mirror image
    classes: NDArray[Any]  # case, label: 1 where the case has it
    centres: NDArray[Any]  # case, label, axis: from -0.5 to 0.5 of the crop
    thickness: NDArray[Any]  # case, label, axis: mean run of labelled voxels, as a share of the side
    cut: NDArray[Any]  # case: the crop would lose labelled voxels
    histogram: NDArray[Any]  # channel, bin of LEVELS: labelled voxels in segmentation, else all that are kept

    @property
    def dims(self) -> int:
        return int(self.shapes.shape[1])

    def turned(self, axes: Sequence[str]) -> "Fingerprint":
        """With its axes in the order of `Preprocessing.axes`. No rule cares which way an axis runs."""
        if not axes:
            return self
        order = ["xyz".index(axis[-1]) for axis in axes]
        where = {"shapes": 1, "crops": 1, "spacings": 1, "lopsided": 1, "centres": 2, "thickness": 2}
        return replace(self, **{name: getattr(self, name).take(order, axis) for name, axis in where.items()})

    @classmethod
    def merge(cls, parts: Sequence["Fingerprint"], most: int) -> "Fingerprint":
        """For images of at `most` channels. Grey pictures among colour ones count for every channel."""
        rows = {}
        for name in (field.name for field in fields(cls) if field.name != "histogram"):
            arrays = [getattr(part, name) for part in parts]
            by_channel = name in ("hounsfield", "air")
            rows[name] = np.concatenate([np.broadcast_to(a, (len(a), most)) if by_channel else a for a in arrays])
        return cls(**rows, histogram=sum((part.histogram for part in parts), np.zeros((most, _BINS))))


def take_fingerprint(cohort: Cohort, cache: Path | None) -> Fingerprint:
    """Measures an even sample of the training cases, once."""
    cases = cohort.part(Split.TRAIN)
    weight = max(1, sum(size_on_disk(source) for source in cases[0].views[0].channels))
    count = min(len(cases), _MOST_CASES, max(_FEWEST_CASES, _MOST_BYTES // weight))
    sample = [cases[place] for place in np.linspace(0, len(cases) - 1, count).astype(int)]
    channels = max(cohort.facts[case.id].channels for case in cohort.cases)
    identity = channels, [(case_stamp(case), case.targets) for case in sample]
    file = cache_folder(cache, "fingerprints") / f"{digest(_VERSION, identity, cohort.labels, cohort.modality)}.npz"
    with suppress(OSError, EOFError, ValueError, BadZipFile), np.load(file) as stored:  # else absent or damaged
        return Fingerprint(**stored)
    measured = thread_map(lambda case: _measure(case, cohort), sample, weigh=lambda _: 4 * weight)
    fingerprint = Fingerprint.merge(list(track(measured, "Measuring", count)), channels)
    with atomic(file) as scratch:
        np.savez(scratch, **asdict(fingerprint))
    return fingerprint


def usual_frame(modality: Modality | None, dims: int) -> tuple[str, str]:
    """The orientation and the crop of a modality."""
    if dims == 3:
        return "RAS", "blank"
    return ("facing", "breast") if modality == Modality.MAMMOGRAM else ("stored", "blank")


def _measure(case: Case, cohort: Cohort) -> Fingerprint:
    image = load_image(case)
    dims, count = len(image.shape), len(cohort.labels.names)
    framed = frame(image, *usual_frame(cohort.modality, dims))
    kept = framed.view(image.array)
    samples = [glance(channel, image.padding, 2**13) for channel in image.array]
    centres, thickness, cut = np.full((count, dims), np.nan), np.full((count, dims), np.nan), False
    values = [glance(channel, image.padding, 2**13) for channel in kept]
    if cohort.task == Task.SEGMENT:
        annotation = load_annotation(case, image, cohort.labels)
        centres, thickness, cut, inside = _measure_labels(annotation, image, framed, cohort.labels.exclusive)
        classes = np.isfinite(centres[:, 0]).astype(np.float32)
        if image.array.dtype != np.uint8:
            values = list(inside)
    else:
        classes = cohort.labels.encode(case)
    row = {
        "shapes": framed.whole[::-1],
        "crops": framed.shape[::-1],
        "spacings": (framed.spacing(image) or (np.nan,) * dims)[::-1],
        "eight_bit": image.array.dtype == np.uint8,
        "hounsfield": [could_be_hounsfield(sample, image) for sample in samples],
        "air": [shows_air(sample) for sample in samples],
        "lopsided": _lopsided(kept[0]),
        "classes": classes,
        "centres": centres,
        "thickness": thickness,
        "cut": cut,
    }
    histogram = np.stack([_histogram(channel) for channel in values])
    return Fingerprint(**{name: np.array([value]) for name, value in row.items()}, histogram=histogram)


def _histogram(values: NDArray[Any]) -> NDArray[np.float64]:
    """Each case weighs the same, however many voxels it has."""
    bins = (np.arcsinh(values.astype(np.float32)) / _BIN_WIDTH).round().astype(int) + _BINS // 2
    return np.bincount(bins.clip(0, _BINS - 1), minlength=_BINS) / max(1, values.size)


def _lopsided(channel: NDArray[Any]) -> NDArray[np.float32]:
    places = [((np.arange(8 * _CELLS) + 0.5) * side / (8 * _CELLS)).astype(int) for side in channel.shape]
    cells = channel[np.ix_(*places)].astype(np.float32).reshape((_CELLS, 8) * channel.ndim)
    coarse = cells.mean(axis=tuple(range(1, cells.ndim, 2)))
    coarse /= coarse.std() or 1
    return np.stack([(coarse - np.flip(coarse, axis)).ravel() for axis in reversed(range(coarse.ndim))])


def _measure_labels(
    annotation: Annotation, image: Image, framed: Frame, exclusive: bool
) -> tuple[NDArray[Any], NDArray[Any], bool, NDArray[Any]]:
    """Each label's centre and thickness, whether the crop cuts any, and the image's values under them."""
    count, dims = len(annotation.known), len(framed.shape)
    planes = framed.view(annotation.planes)
    voxels, sums, runs = np.zeros(count + 1), np.zeros((count + 1, dims)), np.zeros((count + 1, dims))
    inside = [np.empty((image.channels, 0))]
    for number, view in enumerate(planes):
        plane = np.ascontiguousarray(view)
        flat = plane.ravel()
        marked = np.flatnonzero((flat != 0) & (flat != IGNORE))
        step = 1 + marked.size // 2**16
        marked = np.random.default_rng(0).choice(marked, marked.size // step) if step > 1 else marked
        labels = flat[marked] if exclusive else np.full(marked.size, number + 1)
        places = np.unravel_index(marked, plane.shape)
        voxels += np.bincount(labels, minlength=count + 1)
        for axis, place in enumerate(places):
            starts = (place == 0) | (flat[np.maximum(marked - plane.strides[axis], 0)] != flat[marked])
            sums[:, axis] += np.bincount(labels, place + 0.5, count + 1)
            runs[:, axis] += np.bincount(labels, starts, count + 1)
        inside.append(np.stack([channel[places] for channel in framed.view(image.array)]))
    with np.errstate(invalid="ignore"):
        centres = sums / voxels[:, None] / framed.shape - 0.5
        thickness = np.where(voxels, voxels, np.nan)[:, None] / np.maximum(runs, 1) / framed.whole
    cut = _marked(annotation.planes) > _marked(planes) * 1.01
    return centres[1:, ::-1], thickness[1:, ::-1], cut, np.concatenate(inside, axis=1)


def _marked(planes: NDArray[np.uint8]) -> int:
    return int(np.count_nonzero(planes) - np.count_nonzero(planes == IGNORE))
