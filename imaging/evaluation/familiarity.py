"""Is an image like those that the model was trained on?"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from pydantic import PositiveFloat
from threadpoolctl import threadpool_limits

from imaging.core.schema import Schema
from imaging.evaluation.intervals import Codes, Floats, deal

_MOST_DIRECTIONS = 8
_PATIENTS_A_DIRECTION = 15  # so that no direction is one patient's
_FEWEST_PATIENTS = 5
_FOLDS = 5
_DRIFTED, _FEWEST_TO_DRIFT = 0.4, 10


class Familiarity(Schema):
    """A Gaussian over the training images' appearance, with a few main `directions` of joint variation.

    Distances are divided by `limit`, so that an image above 1 is unfamiliar. Nine in ten images of new patients from
    the training source stay below `usual`.
    """

    centre: tuple[float, ...]
    spread: tuple[PositiveFloat, ...]
    directions: tuple[tuple[float, ...], ...] = ()
    limit: PositiveFloat = 1
    usual: float = 1

    @cached_property
    def _arrays(self) -> tuple[Floats, Floats, Floats]:
        return np.array(self.centre), np.array(self.spread), np.reshape(self.directions, (-1, len(self.centre)))

    def distance(self, appearances: Floats) -> Floats:
        centre, spread, directions = self._arrays
        scaled = (appearances - centre) / spread
        left = np.square(scaled).sum(axis=-1) - np.square(scaled @ directions.T).sum(axis=-1)
        return np.asarray(np.sqrt(left.clip(0) / len(centre)) / self.limit)

    def drift(self, distances: Sequence[float], cases: str = "images") -> dict[str, Any]:
        """Whether a set of images has moved as a whole, even if few of them are flagged singly."""
        count, beyond = len(distances), sum(distance > self.usual for distance in distances)
        surprise = (beyond - 0.1 * count) / math.sqrt(0.09 * max(1, count))
        drifted = count >= _FEWEST_TO_DRIFT and beyond >= _DRIFTED * count and surprise > 4
        flagged = sum(distance > 1 for distance in distances)
        source = "units, coding" if cases == "rows" else "scanner, protocol"
        message = (
            f"As a whole, these {cases} differ from the training {cases}: {beyond} of {count} are more unusual than "
            f"nine in ten of those, and {flagged} are flagged as unfamiliar. Look for a change of {source}, "
            "export or patients. The accuracy measured in training may not hold here."
        )
        return {"drifted": drifted, "unusual": beyond, "unfamiliar": flagged, "message": message if drifted else None}


def fit_familiarity(appearances: Floats, patients: Codes) -> Familiarity | None:
    """The limits come from patients who were left out of the fit. None if there are too few patients to tell."""
    count = len(np.unique(patients))
    if count < _FEWEST_PATIENTS:
        return None
    directions = min(_MOST_DIRECTIONS, count // _PATIENTS_A_DIRECTION, appearances.shape[1] // 2)
    folds, distances = deal(patients, np.zeros_like(patients), _FOLDS), np.empty(len(patients))
    for fold in range(_FOLDS):
        distances[folds == fold] = _gaussian(appearances[folds != fold], directions).distance(
            appearances[folds == fold]
        )
    middle, usual, rare = np.quantile(distances, [0.5, 0.9, 0.98])
    limit = float(max(rare, middle + 2 * (usual - middle), (1.3 + 8 / count) * middle, 1e-3))
    whole = _gaussian(appearances, directions)
    return whole.model_copy(update={"limit": limit, "usual": float(max(usual, 1.1 * middle)) / limit})


def _gaussian(appearances: Floats, directions: int) -> Familiarity:
    centre, variance = appearances.mean(axis=0), appearances.var(axis=0)
    spread = np.sqrt(variance + 0.05 * variance.mean() + 1e-6)
    scaled = (appearances - centre) / spread
    with threadpool_limits(1):  # on a busy machine, more threads make this a hundred times slower
        sizes, axes = (part[..., ::-1] for part in np.linalg.eigh(scaled.T @ scaled / len(scaled)))
    rest = max(sizes[directions:].mean(), 1e-6)
    forgiven = axes[:, :directions] * np.sqrt(1 - rest / sizes[:directions].clip(rest))
    return Familiarity(
        centre=centre.round(4).tolist(), spread=spread.round(4).tolist(), directions=forgiven.T.round(4).tolist()
    )
