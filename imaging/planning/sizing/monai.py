"""MONAI's networks as stages, which is near enough to tell what they cost and which sizes they take."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from imaging.core.errors import InputError
from imaging.planning.stages import Stages


def outline(backbone: str, arguments: Mapping[str, Any], dims: int) -> tuple[Stages, list[int], list[int]]:
    """The stages, their widths and their numbers of convolutions."""
    try:
        strides, features, convolutions = _stages(backbone, arguments)
        steps = tuple(tuple(np.broadcast_to(stride, dims)[::-1].tolist()) for stride in strides)
        stages = [(int(width), int(count)) for width, count, _ in zip(features, convolutions, steps, strict=True)]
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise InputError(
            f"network.arguments do not describe a {dims}D {backbone} ({type(error).__name__}: {error}). "
            f"They are read from the file that --weights names, so give such a file and leave --backbone out."
        ) from None
    return Stages(steps, ((3,) * dims,) * len(steps)), [width for width, _ in stages], [count for _, count in stages]


def _stages(backbone: str, given: Mapping[str, Any]) -> tuple[Sequence[Any], Sequence[int], Sequence[int]]:
    match backbone.removeprefix("monai/"):
        case "ResNet":
            planes, blocks = given["block_inplanes"], given["layers"]
            return [given["conv1_t_stride"], 2, 2, 2, 2], [planes[0], *planes], [2, *(2 * count for count in blocks)]
        case "DenseNet":
            blocks = given["block_config"]
            features = [given["init_features"], *[2 * given["growth_rate"]] * len(blocks)]
            return [2] * len(features), features, [2, *(2 * count for count in blocks)]
        case "UNet":
            depth = len(given["channels"])
            return [*given["strides"][: depth - 1], 1], given["channels"], [given["num_res_units"] + 2] * depth
        case "BasicUNet":
            return [1, 2, 2, 2, 2], given["features"][:5], [5, 5, 5, 5, 2]
        case "DynUNet":
            return given["strides"], given["filters"], [5] * len(given["filters"])
    levels = range(len(given["blocks_down"]))
    features = [given["init_filters"] * 2**level for level in levels]
    return [2 if level else 1 for level in levels], features, [2 * count + 3 for count in given["blocks_down"]]
