"""Classes weigh by how rare they are over all sites, so that every site aims at the same thing."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from imaging.core.terms import Task
from imaging.data import Labels
from imaging.evaluation.calibration import Calibration, undo_balance
from imaging.planning.plan import Plan
from imaging.training.losses import ClassificationLoss


def pooled_loss(plan: Plan, labels: Labels, cases: int, counts: Sequence[int]) -> ClassificationLoss:
    answers = _answers(cases, counts) if plan.schedule.balance else None
    return ClassificationLoss(labels.exclusive, answers, labels.ordered)


def calibration_from_counts(plan: Plan, labels: Labels, cases: int, counts: Sequence[int]) -> Calibration | None:
    """It takes the balance back out and calls a class from its prevalence upwards. No held-out case fits it."""
    if plan.task is not Task.CLASSIFY:
        return None
    answers, neutral = _answers(cases, counts), Calibration.neutral(len(counts), labels.exclusive)
    shifts = undo_balance(answers, answers, pooled_loss(plan, labels, cases, counts).weights.numpy(), labels.exclusive)
    prevalence = tuple((count + 0.5) / (cases + 1) for count in counts)
    return Calibration(
        scales=neutral.scales, shifts=tuple(shifts.tolist()), thresholds=neutral.thresholds and prevalence
    )


def _answers(cases: int, counts: Sequence[int]) -> NDArray[np.float32]:
    """A row a case, in which each label is as common as over all sites."""
    return (np.arange(cases)[:, None] < np.array(counts)).astype(np.float32)
