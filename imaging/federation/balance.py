"""Classes weigh by how rare they are over all sites, so that every site aims at the same thing."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from imaging.core.terms import Task
from imaging.data import Labels
from imaging.evaluation.calibration import Calibration, undo_balance
from imaging.planning.plan import Plan
from imaging.training.losses import ClassificationLoss


def pooled_loss(plan: Plan, labels: Labels, known: Sequence[int], counts: Sequence[int]) -> ClassificationLoss:
    answers = _answers(known, counts) if plan.schedule.balance else None
    return ClassificationLoss(labels.exclusive, answers, labels.ordered)


def calibration_from_counts(
    plan: Plan, labels: Labels, known: Sequence[int], counts: Sequence[int]
) -> Calibration | None:
    """It takes the balance back out and calls a class from its prevalence upwards. No held-out case fits it."""
    if plan.task is not Task.CLASSIFY:
        return None
    answers, neutral = _answers(known, counts), Calibration.neutral(len(counts), labels.exclusive)
    shifts = undo_balance(answers, answers, pooled_loss(plan, labels, known, counts).weights.numpy(), labels.exclusive)
    prevalence = tuple((count + 0.5) / (cases + 1) for cases, count in zip(known, counts, strict=True))
    return Calibration(
        scales=neutral.scales, shifts=tuple(shifts.tolist()), thresholds=neutral.thresholds and prevalence
    )


def _answers(known: Sequence[int], counts: Sequence[int]) -> NDArray[np.float32]:
    """A row a case, in which each label is as common as over all sites."""
    rows = np.arange(max(known))[:, None]
    return np.where(rows < np.array(known), rows < np.array(counts), np.nan).astype(np.float32)
