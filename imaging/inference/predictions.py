"""What a model says about one image or study."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from imaging.core.files import safe_name
from imaging.core.terms import MaskFormat
from imaging.evaluation.intervals import Floats
from imaging.inference.lesions import Lesion, find_lesions
from imaging.inference.scores import Scores
from imaging.inference.trust import Trust
from imaging.io import Image, Segmentation, write_mask


@dataclass(frozen=True, kw_only=True, eq=False)
class Pooled(Trust):
    """`attention` is the weight of each of a study's images, the heaviest first; they add up to 1.

    `evidence` is what each network made of them together, and `parts` are the scores of a joint model's parts.
    """

    attention: dict[str, float] = field(default_factory=dict)
    evidence: Floats = field(default_factory=lambda: np.empty(0), repr=False, compare=False)
    parts: Floats = field(default_factory=lambda: np.empty(0), repr=False, compare=False)


@dataclass(frozen=True)
class NumberPrediction(Pooled):
    """`values` has each target's number, in its own units."""

    values: dict[str, float]

    @property
    def scores(self) -> tuple[float, ...]:
        return tuple(self.values.values())

    @property
    def prediction(self) -> float:
        """The first target's."""
        return self.scores[0]


@dataclass(frozen=True)
class ClassPrediction(Pooled):
    """`prediction` is the class that is called or, with several findings, those that are, as `A|B`.

    `probabilities` are calibrated; `scores` are the network's own. `score` is an anomaly detector's.
    """

    prediction: str
    probabilities: dict[str, float]
    scores: tuple[float, ...] = field(default=(), repr=False)
    score: float | None = None


@dataclass(frozen=True, eq=False)
class MaskPrediction(Trust):
    """Labels on the image's own grid. `prediction[name]` is a boolean array X,Y[,Z]."""

    image: Image
    regions: Segmentation
    scores: Scores

    @property
    def labels(self) -> tuple[str, ...]:
        return self.regions.names

    def __getitem__(self, name: str) -> NDArray[np.bool_]:
        place, planes = {label: place for place, label in enumerate(self.labels)}[name], self.regions.planes
        return np.asarray(planes[0] == place + 1 if self.regions.exclusive else planes[place] == 1)

    @property
    def unit(self) -> str:
        """Of `sizes`."""
        return size_unit(len(self.image.shape), bool(self.image.spacing))

    @property
    def voxel_size(self) -> float:
        return float(np.linalg.det(self._axes.T @ self._axes) ** 0.5)

    @property
    def sizes(self) -> dict[str, float]:
        voxels = dict.fromkeys(self.labels, 0)
        for lesion in self.lesions:
            voxels[lesion.label] += lesion.voxels
        return {name: round(count * self.voxel_size, 2) for name, count in voxels.items()}

    @cached_property
    def lesions(self) -> tuple[Lesion, ...]:
        """Every connected piece, by label and largest first."""
        names = [self.labels] if self.regions.exclusive else [(name,) for name in self.labels]
        planes = enumerate(zip(self.regions.planes, names, strict=True))
        return tuple(
            chain.from_iterable(find_lesions(*plane, self._axes, self.scores, number) for number, plane in planes)
        )

    def probabilities(self) -> Iterator[tuple[str, NDArray[np.float32]]]:
        """Each label with its probability map X,Y[,Z], one at a time."""
        return zip(self.labels, self.scores.probabilities(self.image.shape), strict=True)

    @property
    def _axes(self) -> NDArray[np.float64]:
        """From voxel steps to millimetres, or to pixels where the spacing is unknown."""
        dims = len(self.image.shape)
        return np.asarray(np.linalg.qr(self.image.affine[:3, :dims], "r")) if self.image.spacing else np.eye(dims)

    def save(self, path: str | Path, format: MaskFormat | str | None = None) -> Path:
        """Write the mask; the format's ending is added to `path`. Returns the file.

        Overlapping labels in NIfTI or PNG get a file each, in a folder at `path`, which is returned.
        """
        path, regions = Path(path), self.regions
        format = MaskFormat(format or (MaskFormat.PNG if len(self.image.shape) == 2 else MaskFormat.NIFTI))
        if regions.exclusive or format in (MaskFormat.DICOM_SEG, MaskFormat.RTSTRUCT):
            return write_mask(path, regions, self.image, format)
        for name, value, plane in zip(regions.names, regions.values, regions.planes, strict=True):
            write_mask(path / safe_name(name), Segmentation((name,), (value,), plane[None], True), self.image, format)
        return path


WholePrediction = ClassPrediction | NumberPrediction
Prediction = WholePrediction | MaskPrediction


def size_unit(dims: int, in_millimetres: bool) -> str:
    return f"mm{dims}" if in_millimetres else "pixels" if dims == 2 else "voxels"
