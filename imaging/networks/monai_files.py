"""Which of MONAI's networks a file's weights belong to, and the arguments that build it.

What leaves no trace in the weights, such as the strides of a UNet, is taken to be the usual.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from torch import Tensor

from imaging.networks.keys import how_many, under

State = Mapping[str, Tensor]
Arguments = dict[str, Any]


def recognise_monai(state: State) -> tuple[str, Arguments] | None:
    """The backbone and its arguments. MedicalNet's networks are MONAI's ResNets."""
    for name, marker, read in _FAMILIES:
        if own := under(state, marker):
            with suppress(KeyError, IndexError):  # another network that shares the name
                return f"monai/{name}", read(own)
    return None


def _resnet(state: State) -> Arguments:
    """Only MONAI's own leaves its first layer unstrided. It has a classifier and, in 2D, biases in its shortcuts."""
    monais = "fc.weight" in state and (state["conv1.weight"].ndim == 5 or "layer2.0.downsample.0.bias" in state)
    return {
        "block": "bottleneck" if "layer1.0.conv3.weight" in state else "basic",
        "layers": [how_many(state, f"layer{level}.{{}}.") for level in range(1, 5)],
        "block_inplanes": [len(state[f"layer{level}.0.conv1.weight"]) for level in range(1, 5)],
        "conv1_t_size": _kernel(state["conv1.weight"]),
        "conv1_t_stride": 1 if monais else 2,
        "shortcut_type": "B" if "layer2.0.downsample.0.weight" in state else "A",
        "bias_downsample": "layer2.0.downsample.0.bias" in state,
        "norm": _norm(state, "bn1"),
    }


def _densenet(state: State) -> Arguments:
    first = "features.denseblock1.denselayer1.layers"
    growth, blocks = len(state[f"{first}.conv2.weight"]), range(1, 1 + how_many(state, "features.denseblock{}.", 1))
    return {
        "init_features": len(state["features.conv0.weight"]),
        "growth_rate": growth,
        "block_config": [how_many(state, f"features.denseblock{block}.denselayer{{}}.", 1) for block in blocks],
        "bn_size": len(state[f"{first}.conv1.weight"]) // growth,
        "norm": _norm(state, "features.norm0"),
    }


def _unet(state: State) -> Arguments:
    units = how_many(state, "model.0.conv.unit{}.")
    unit, level, channels = "conv.unit0." * bool(units), "model.", []
    while f"{level}0.{unit}conv.weight" in state:
        channels.append(len(state[f"{level}0.{unit}conv.weight"]))
        level += "1.submodule."
    return {
        "channels": [*channels, len(state[f"{level}{unit}conv.weight"])],
        "strides": [2] * len(channels),
        "num_res_units": units,
        "kernel_size": _kernel(state[f"model.0.{unit}conv.weight"]),
        "up_kernel_size": _kernel(state[f"model.2.{'0.' * bool(units)}conv.weight"]),
        "act": "prelu" if f"model.0.{unit}adn.A.weight" in state else "relu",
        "norm": _norm(state, f"model.0.{unit}adn.N"),
        "bias": f"model.0.{unit}conv.bias" in state,
    }


def _basic_unet(state: State) -> Arguments:
    stages = ["conv_0", *(f"down_{level}.convs" for level in range(1, 5)), "upcat_1.convs"]
    return {
        "features": [len(state[f"{stage}.conv_0.conv.weight"]) for stage in stages],
        "norm": _norm(state, "conv_0.conv_0.adn.N"),
        "bias": "conv_0.conv_0.conv.bias" in state,
        "upsample": "deconv" if "upcat_1.upsample.deconv.weight" in state else "nontrainable",
    }


def _dynunet(state: State) -> Arguments:
    middle = [f"downsamples.{level}" for level in range(how_many(state, "downsamples.{}."))]
    firsts = [state[f"{stage}.conv1.conv.weight"] for stage in ("input_block", *middle, "bottleneck")]
    strides = [_kernel(state[f"upsamples.{level}.transp_conv.conv.weight"]) for level in range(len(firsts) - 1)][::-1]
    return {
        "filters": [len(weight) for weight in firsts],
        "kernel_size": [_kernel(weight) for weight in firsts],
        "strides": [1, *strides],
        "upsample_kernel_size": strides,
        "res_block": "bottleneck.conv3.conv.weight" in state,
        "trans_bias": "upsamples.0.transp_conv.conv.bias" in state,
        "norm_name": _norm(state, "input_block.norm1"),
    }


def _segresnet(state: State) -> Arguments:
    levels = range(how_many(state, "down_layers.{}."))
    return {
        "init_filters": len(state["convInit.conv.weight"]),
        "blocks_down": [how_many(state, f"down_layers.{level}.{{}}.", 1) for level in levels],
        "blocks_up": [how_many(state, f"up_layers.{level}.{{}}.") for level in levels[:-1]],
        "norm": _norm(state, "down_layers.0.1.norm1", affine="group"),
        "upsample_mode": "deconv" if "up_samples.0.1.deconv.weight" in state else "nontrainable",
    }


def _kernel(weight: Tensor) -> int | list[int]:
    """One number where the sides are equal, which then serves in 2D and 3D alike."""
    sides = list(weight.shape[2:])
    return sides[0] if len(set(sides)) == 1 else sides


def _norm(state: State, layer: str, affine: str = "affine-instance") -> str:
    return "batch" if f"{layer}.running_mean" in state else affine if f"{layer}.weight" in state else "instance"


_FAMILIES: tuple[tuple[str, str, Callable[[State], Arguments]], ...] = (
    ("ResNet", "layer1.0.conv1.weight", _resnet),
    ("DenseNet", "features.denseblock1.denselayer1.layers.conv1.weight", _densenet),
    ("UNet", "model.0.conv.weight", _unet),
    ("UNet", "model.0.conv.unit0.conv.weight", _unet),
    ("BasicUNet", "conv_0.conv_0.conv.weight", _basic_unet),
    ("DynUNet", "input_block.conv1.conv.weight", _dynunet),
    ("SegResNet", "convInit.conv.weight", _segresnet),
)
