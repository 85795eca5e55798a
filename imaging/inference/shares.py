"""What the image and each column add to a joint model: on many cases, and for one. Members are averaged."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from imaging.clinical.attribution import permutation_importance, shap_values
from imaging.clinical.encoding import Matrix
from imaging.data import Labels
from imaging.evaluation.intervals import Floats
from imaging.inference.folder import Record
from imaging.inference.joint import JointModel, Row, cells_of
from imaging.inference.predictions import NumberPrediction, WholePrediction
from imaging.inference.studies import joint_models

IMAGE = "(the image)"


class Shares(NamedTuple):
    """`base` is the `output` for these images with typical clinical data. `shares` has each column, its cell, and its
    SHAP value. The output is a number, or log-odds.
    """

    output: str
    base: float
    shares: list[tuple[str, str, float]]


def importance(
    member: JointModel, labels: Labels, evidence: Floats, rows: Sequence[Row], measure: Callable[[Floats], float]
) -> list[dict[str, Any]]:
    """`evidence` is this member's, with a row a case. `measure` judges scores."""
    start, blocks = evidence.shape[1], member.fusion.clinical.encoding.blocks
    moved = {IMAGE: slice(0, start)} | {name: slice(start + at.start, start + at.stop) for name, at in blocks.items()}

    def score(matrix: Matrix) -> Floats:
        both = torch.from_numpy(matrix)
        return member.fusion.mix(member.parts(both[:, :start], both[:, start:], labels))

    matrix = np.concatenate([evidence, member.encode(rows).numpy()], axis=1, dtype=np.float32)
    return permutation_importance(score, matrix, moved, measure)


def explained_output(labels: Labels, found: WholePrediction) -> str:
    """The positive class, else the likeliest, or the first number."""
    if isinstance(found, NumberPrediction):
        return labels.names[0]
    return labels.positive or max(found.probabilities, key=found.probabilities.__getitem__)


def shares(network: nn.Module, record: Record, found: WholePrediction, row: Row) -> Shares:
    """The log-odds of one of several exclusive classes are against the mean of the others."""
    members, labels, calibration = joint_models(network), record.labels, record.calibrated
    name = explained_output(labels, found)
    place, count = labels.names.index(name), len(labels.names)
    contrast = np.eye(count)[place] - ((1 - np.eye(count)[place]) / (count - 1) if labels.exclusive else 0)
    scales, shifts = (labels.spread, labels.centre) if labels.numeric else (calibration.scales, calibration.shifts)
    base, added = float((contrast * shifts).sum()), defaultdict[str, float](float)
    for member, own in zip(members, found.evidence, strict=True):
        encoding = member.fusion.clinical.encoding

        def score(matrix: Matrix, member: JointModel = member, own: Floats = own) -> Floats:
            seen = torch.tensor(own, dtype=torch.float32).expand(len(matrix), -1)
            scores = member.fusion.mix(member.parts(seen, torch.from_numpy(matrix), labels))
            return np.asarray(scores * scales @ contrast[:, None] / len(members))

        start, values = shap_values(score, member.encode([row]).numpy()[0], encoding.background(), encoding.blocks)
        base += float(start[0])
        for column, value in zip(encoding.columns, values[:, 0].tolist(), strict=True):
            added[column] += value
    cells = cells_of(row, list(added))
    ranked = sorted(added, key=lambda column: -abs(added[column]))
    return Shares(name if labels.numeric else f"log-odds of {name}", base, [(c, cells[c], added[c]) for c in ranked])
