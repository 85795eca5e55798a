"""What is to be predicted from a row."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from imaging.core.terms import Task
from imaging.data import Labels
from imaging.evaluation.intervals import Codes, Floats

_BANDS = 5


@dataclass(frozen=True)
class Goal:
    """One of several classes, any of several findings, or numbers. `positive` is set for two classes.

    The truth has a row for each case and a column for each class, finding or number, and is NaN where unknown.
    """

    kind: Literal["class", "findings", "number"]
    positive: int | None = None

    @classmethod
    def of(cls, labels: Labels, task: Task) -> Self:
        if task is Task.REGRESS:
            return cls("number")
        if not labels.exclusive:
            return cls("findings")
        return cls("class", labels.names.index(labels.positive or labels.names[1]) if len(labels.names) == 2 else None)

    def strata(self, truth: Floats) -> Codes:
        """Each case's class, its rarest finding, or the fifth of the cases that its first number lies in."""
        filled = np.nan_to_num(truth)
        if self.kind == "number":
            return np.asarray(filled[:, 0].argsort(kind="stable").argsort() * _BANDS // len(truth), np.intp)
        rarest = (filled / filled.sum(axis=0).clip(1)).argmax(axis=1)
        return np.asarray(np.where(filled.any(axis=1), rarest, truth.shape[1]), np.intp)
