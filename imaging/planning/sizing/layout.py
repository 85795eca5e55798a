"""The network that goes with an input size, and what it costs."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imaging.core.errors import InputError
from imaging.core.terms import Task
from imaging.planning.decisions import Decisions
from imaging.planning.hardware import Hardware
from imaging.planning.plan import CUSTOM_BACKBONE, MONAI_BACKBONES, MONAI_ENCODERS, NNUNET_BACKBONES, is_named
from imaging.planning.sizing.monai import outline
from imaging.planning.sizing.problem import Problem
from imaging.planning.stages import Stages, shape_stages, training_cost

# Training operations and held feature values for each pixel of the input.
# Depthwise networks do few operations slowly, so theirs are those of a ResNet that takes as long.
ENCODER_COSTS = {
    "efficientnet_b0": (1.3e5, 700),
    "resnet18": (2.1e5, 200),
    "resnet34": (4.3e5, 300),
    "resnet50": (4.9e5, 900),
    "convnext_tiny": (5.3e5, 900),
}
_UNKNOWN_COST = (5e5, 1200)
_ACROSS_SLICES = 2.5  # how much more a 2D encoder does once its kernels span three slices

# The operations a step from which each width is worth having, its first and largest width, and its blocks.
_UNETS = (
    (0, "unet", 16, 128, (1, 2, 2, 2, 2, 2, 2)),
    (1.5e11, "unet", 24, 256, (2, 2, 2, 2, 2, 2, 2)),
    (8e11, "unet", 32, 320, (2, 2, 2, 2, 2, 2, 2)),
    (4e12, "residual-unet", 32, 320, (2, 3, 4, 6, 6, 6, 6)),
)


@dataclass(frozen=True)
class Layout:
    """A `strict` network takes only sides that are a `multiple`, and normalises its last map, which must be wider
    than one voxel.
    """

    settings: dict[str, Any]
    multiple: tuple[int, ...]
    cost: float  # operations for each voxel of the input
    values: float  # feature values held for each
    strict: bool = False


def step_cost(operations: float) -> float:
    """How large a step should be: from a thousand small ones in a CPU minute to 250,000 large ones in a GPU day."""
    return float(6.5e9 * (operations / 8e12) ** 0.58)


def unet_tier(operations: float) -> tuple[float, str, int, int, tuple[int, ...]]:
    return next(tier for tier in reversed(_UNETS) if tier[0] <= step_cost(operations))


def room(hardware: Hardware) -> float:
    """Feature values that a step may hold."""
    return 0.6 * hardware.memory / (4 if hardware.precision == "32-true" else 2.5)


def input_stride(given: dict[str, Any]) -> int:
    """A wavelet decomposition halves the sides before the encoder sees them."""
    return 1 if given.get("wavelet", "none") == "none" else 2


def lay_out(
    problem: Problem, backbone: str, size: NDArray[Any], zoom: NDArray[Any], operations: float, given: dict[str, Any]
) -> Layout:
    stride = input_stride(given)
    if is_named(backbone):
        found = _named(problem, backbone, size / stride, operations, given)
    elif backbone in MONAI_BACKBONES:
        found = _monai(problem, backbone, operations, given)
    else:
        found = _staged(problem, backbone, size / stride, zoom, operations, given)
    multiple = tuple(side * stride for side in found.multiple)
    return replace(found, multiple=multiple, cost=found.cost / stride**2, values=found.values / stride**2)


def settle(
    decide: Decisions, problem: Problem, backbone: str, size: NDArray[Any], operations: float, reason: str
) -> tuple[tuple[int, ...], float, float]:
    """Fix the input size, rounded to what the network can halve, and the network that goes with it."""
    zoom = np.array(decide.values["zoom"])
    if "size" in decide.given:
        size = np.array(decide.each("size", None, "", problem.dims, "axis"))
    layout = lay_out(problem, backbone, size, zoom, operations, decide.given)
    rounding, multiple = np.round if problem.task == Task.SEGMENT else np.ceil, np.array(layout.multiple)
    fewest = 1 + (layout.strict & (multiple > 1))
    fitting = tuple((rounding(size / multiple - 1e-6).clip(fewest) * multiple).astype(int).tolist())
    sides = decide.each("size", fitting, reason, problem.dims, "axis")
    if layout.strict and ((sides % multiple).any() or (sides <= multiple).all()):
        raise InputError(
            f"network.size: {backbone} cannot take {list(sides)}. Set {list(fitting)}, which it can halve."
        )
    for key, entries in layout.settings.items():
        why = "widths of the stages, for this budget" if key == "features" and backbone != CUSTOM_BACKBONE else ""
        decide.each(key, entries, why, len(layout.settings["features"]), "stage")
    return sides, layout.cost, layout.values


def _named(problem: Problem, backbone: str, size: NDArray[Any], operations: float, given: dict[str, Any]) -> Layout:
    cost, values = ENCODER_COSTS.get(backbone.split(".")[0], _UNKNOWN_COST)
    side = 32 if problem.task != Task.SEGMENT and min(size[:2]) > 160 else 16
    encoder = Layout({}, (side, side, 1)[: problem.dims], cost * (_ACROSS_SLICES if problem.dims == 3 else 1), values)
    return _with_decoder(encoder, problem, operations, given, 5)


def _monai(problem: Problem, backbone: str, operations: float, given: dict[str, Any]) -> Layout:
    stages, features, convolutions = outline(backbone, given.get("arguments", {}), problem.dims)
    whole = Layout({}, stages.multiple, *training_cost(stages, features, convolutions))
    if backbone in MONAI_ENCODERS:
        return _with_decoder(whole, problem, operations, given, len(features))
    return replace(whole, strict=True)


def _with_decoder(encoder: Layout, problem: Problem, operations: float, given: dict[str, Any], depth: int) -> Layout:
    """A segmenter puts a light decoder over an encoder that has none."""
    if problem.task != Task.SEGMENT:
        return encoder
    first = unet_tier(operations)[2]
    features = given.get("features") or [first, *(first * 2**level for level in range(depth - 1))]
    settings = {"features": features, "kernels": [(3,) * problem.dims] * len(features)}
    cost, values = encoder.cost + 40 * first**2, encoder.values + 10 * first + 4 * problem.outputs
    return Layout(settings, encoder.multiple, cost, values)


def _staged(
    problem: Problem, backbone: str, size: NDArray[Any], zoom: NDArray[Any], operations: float, given: dict[str, Any]
) -> Layout:
    segment, nnunet = problem.task == Task.SEGMENT, backbone in NNUNET_BACKBONES
    _, tier, first, widest, blocks = unet_tier(operations)
    fixed = next((len(given[key]) for key in ("features", "strides", "blocks", "kernels") if given.get(key)), 0)
    stages = shape_stages(size.tolist(), problem.spacing / zoom, fixed or 9 - problem.dims, exactly=bool(fixed))
    depth = len(stages.strides)
    residual = backbone in ("resnet", "residual-unet", "nnunet-residual")
    if not segment or (residual and tier == "unet"):
        blocks = (1,) * 7 if segment or operations < 1e15 else (1, 2, 2, 2, 2, 2, 2)
    settings: dict[str, Any] = {
        "features": [min(first * 2**level, widest) for level in range(depth)],
        "blocks": [blocks[min(level, 6)] for level in range(depth)],
        "strides": stages.strides,
        "kernels": stages.kernels,
    }
    known = settings | {key: given[key] for key in settings if len(given.get(key, ())) == depth}
    stages = Stages(known["strides"], known["kernels"])
    if any(len(entry) != problem.dims for entry in (*stages.strides, *stages.kernels)):
        raise InputError(f"network.strides and network.kernels need {problem.dims} numbers for each stage.")
    decoding = segment * (3 if nnunet else 1)  # convolutions a stage; one over a concatenation counts twice
    convolutions = [
        count * (1 + residual) - (residual and not level) + decoding * (level < depth - 1)
        for level, count in enumerate(known["blocks"])
    ]
    cost, values = training_cost(stages, known["features"], convolutions)
    return Layout(settings, stages.multiple, cost, values + 4 * problem.outputs * segment, strict=nnunet)
