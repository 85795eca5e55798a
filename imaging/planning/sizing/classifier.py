"""Sizing a network that gives one answer for the whole image."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from imaging.core.errors import InputError
from imaging.planning.decisions import Decisions
from imaging.planning.frozen import frozen_voxels
from imaging.planning.hardware import Hardware
from imaging.planning.plan import is_named
from imaging.planning.sizing.layout import ENCODER_COSTS, input_stride, lay_out, room, settle
from imaging.planning.sizing.problem import Problem

_SMALLEST_SIDE, _PRETRAINED_SIDE = 64, 224
_FEWEST_SLICES = 8


def choose_backbone(problem: Problem, operations: float) -> tuple[str, str]:
    if problem.dims == 3:
        return "resnet", "a 3D ResNet shaped to the volumes"
    name = "efficientnet_b0" if operations < 3e15 else "convnext_tiny"
    return name, "a pretrained encoder that this budget can train"


def size_batch(problem: Problem, operations: float, each: float) -> int:
    """`each` is the cost of one sample."""
    batch: int = min(2 ** round(np.log2(operations / each / 400 + 1)), 64, problem.cases // 2)
    return max(batch, min(16 if problem.dims == 2 else 8, problem.cases // 2))


def size_input(
    decide: Decisions, problem: Problem, backbone: str, operations: float, hardware: Hardware
) -> tuple[tuple[int, ...], float, float]:
    """The whole image is seen at once, as large as leaves enough passes over the cases."""
    whole = lay_out(problem, backbone, problem.canvas, np.ones(problem.dims), operations, decide.given)
    scale = operations / 8e12  # about two minutes on two cores
    samples = max(
        5 * scale**0.3 * min(problem.cases, 1000 * scale**0.5), (3000 if problem.dims == 2 else 1000) * scale**0.3
    )
    voxels = operations / samples / whole.cost
    if decide.given.get("head", "trained") != "trained":
        voxels = frozen_voxels(operations / (problem.cases + problem.scored) / whole.cost, problem.dims)
    voxels = min(voxels, room(hardware) / whole.values / 8)
    zoom = problem.shrink(problem.canvas, max(voxels, 64**2 if problem.dims == 2 else 24**3))
    reason = "full resolution" if zoom.min() == 1 else "as much resolution as the budget can train on"
    if is_named(backbone):
        raised = _large_enough(problem, backbone, zoom, voxels, input_stride(decide.given))
        if (raised != zoom).any():
            zoom, reason = raised, f"about the smallest input that suits {backbone}"
    multiple = lay_out(problem, backbone, problem.canvas * zoom, zoom, operations, decide.given).multiple
    size = (problem.canvas * zoom / multiple).round().clip(1) * multiple
    if "size" in decide.given:
        size, reason = np.array(decide.each("size", None, "", problem.dims, "axis")), "fits the size that you set"
    fit = np.min(size / (problem.canvas * zoom))
    zoom = zoom * (fit if zoom.min() != 1 or "size" in decide.given else min(fit, 1))
    zoom = np.array(decide.each("zoom", (np.floor(zoom * 1000) / 1000).tolist(), reason, problem.dims, "axis"))
    if "size" in decide.given and (problem.canvas * zoom > size + 1).any():
        needed = np.ceil(problem.canvas * zoom).astype(int).tolist()
        raise InputError(
            f"network.size: at network.zoom {zoom.tolist()}, images need {needed} and would lose their edges. "
            "Set only one of the two; in a saved config.yaml, delete the other."
        )
    return settle(decide, problem, backbone, problem.canvas * zoom, operations, "the whole image")


def _large_enough(problem: Problem, backbone: str, zoom: NDArray[Any], voxels: float, stride: int) -> NDArray[Any]:
    """The zoom, raised until a pretrained 2D encoder has enough pixels. A volume pays for them with slices."""
    least: float = _SMALLEST_SIDE * stride
    if problem.dims == 2 and backbone.split(".")[0] in ENCODER_COSTS:
        least = max(least, min(voxels**0.5, 2 * least, 2 * np.prod(problem.canvas) ** 0.5))
    elif problem.dims == 2:
        least = _PRETRAINED_SIDE * stride
    side = np.prod((problem.canvas * zoom)[:2]) ** 0.5
    if side >= least:
        return zoom
    slices = max(_FEWEST_SLICES, voxels / least**2)
    return np.concatenate([zoom[:2] * least / side, np.minimum(1, slices / problem.canvas[2:])])
