"""Sizing a network that labels every voxel."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from imaging.planning.decisions import Decisions
from imaging.planning.hardware import Hardware
from imaging.planning.sizes import count_tiles
from imaging.planning.sizing.layout import lay_out, room, settle, step_cost, unet_tier
from imaging.planning.sizing.problem import Problem

_THINNEST = {2: 8, 3: 3}  # voxels that are kept across the thinnest label; more in a long run
_SCORING_SHARE = 0.15  # of the operations, for validation


def choose_backbone(problem: Problem, operations: float) -> tuple[str, str]:
    if problem.dims == 3:
        return unet_tier(operations)[1], "shaped to the volumes and sized to the budget"
    name = "efficientnet_b0" if operations < 3e15 else "resnet34"  # ConvNeXt's finest map is too coarse
    return name, "a pretrained encoder that this budget can train"


def size_batch(problem: Problem, operations: float, each: float) -> int:
    """`each` is the cost of one sample."""
    return max(min(round(step_cost(operations) / each), 32, problem.cases), 6 if problem.dims == 2 else 2)


def size_input(
    decide: Decisions, problem: Problem, backbone: str, operations: float, hardware: Hardware
) -> tuple[tuple[int, ...], float, float]:
    """Patches are as large as a step affords."""
    whole = lay_out(problem, backbone, problem.shape, np.ones(problem.dims), operations, decide.given)
    voxels = min(step_cost(operations) / whole.cost, room(hardware) / whole.values) / (4 if problem.dims == 2 else 2)
    voxels = max(voxels, 96**2 if problem.dims == 2 else 30**3)
    scoring = _SCORING_SHARE * operations / (whole.cost / 3) / problem.scored  # voxels that a validation case may cost
    zoom, reason = _zoom(problem, operations, voxels, scoring)
    if problem.slicewise:
        zoom[2] = 1
    zoom = np.array(decide.each("zoom", zoom.round(3).tolist(), reason, problem.dims, "axis"))

    size, spacing = problem.shape * zoom, problem.spacing / zoom
    if problem.learned_size:
        size = np.minimum(size, problem.learned_size)
    if problem.slicewise:
        size[2], spacing[2] = 1, 0
    while np.prod(size) > voxels * (1.5 if problem.dims == 2 else 1):
        size[np.argmax(size * spacing)] *= 0.97
    decide("deep_supervision", step_cost(operations) > 1e11)
    settled = settle(decide, problem, backbone, size, operations, "patch: as much of an image as a step affords")
    for overlap in (0.5, 0.25, 0.1):
        if count_tiles(problem.shape * zoom, settled[0], overlap) * np.prod(settled[0]) <= scoring:
            break
    decide("overlap", overlap, "less than half, so that validation fits the budget" * (overlap < 0.5))
    return settled


def _zoom(problem: Problem, operations: float, voxels: float, scoring: float) -> tuple[NDArray[Any], str]:
    """Resolution is traded for context while the labels stay thick enough, unless the weights know another scale."""
    wanted = problem.shrink(problem.shape, min(voxels * (1.5 if problem.dims == 2 else 8), scoring / 2))
    floor = np.minimum(1, _THINNEST[problem.dims] * max(1, operations / 8e12) ** 0.15 / problem.thinnest)
    zoom = np.maximum(wanted, floor if problem.dims == 3 else floor.max())
    zoom[zoom > 0.85] = 1
    learned = problem.learned_zoom
    if learned is not None and (learned > 0.6 * zoom).all() and (learned < 2).all():
        affordable = max(scoring, 1.5 * np.prod(problem.shape * zoom))
        if np.prod(problem.shape * learned) <= affordable:
            return np.where(abs(learned - 1) < 0.05, 1, learned), "the scale that the weights were trained at"
    return zoom, "full resolution" if zoom.min() == 1 else "less resolution for more context and more steps"
