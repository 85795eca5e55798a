"""nnU-Net's decoder, and our names for its weights."""

import re
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from imaging.networks.convolutional import Layers

LEAK = 0.01
_ALIASES = re.compile(r"^decoder\.encoder\.|\.all_modules\.")  # the same tensors under second names
_PARTS = {"conv": "0", "norm": "1", "conv1": "first", "conv2": "second"}


class JoiningStage(nn.Module):
    """Enlarges the coarse map by a transposed convolution, and joins it to the skip."""

    def __init__(
        self, layers: Layers, coarse: int, skip: int, stride: Sequence[int], kernel: Sequence[int], blocks: int
    ) -> None:
        super().__init__()
        self.enlarge = getattr(nn, f"ConvTranspose{layers.dims}d")(coarse, skip, stride, stride)
        self.mix = nn.Sequential(*(layers.unit(skip * (1 if block else 2), skip, kernel) for block in range(blocks)))

    def forward(self, coarse: Tensor, skip: Tensor) -> Tensor:
        mixed: Tensor = self.mix(torch.cat([self.enlarge(coarse), skip], 1))
        return mixed


def from_nnunet(state: Mapping[str, Tensor], stages: int, heads: int, dims: int) -> dict[str, Tensor]:
    """The weights of a plain or residual-encoder U-Net. A 2D network for volumes gets kernels one slice deep."""
    plain = {key.removeprefix("module.").removeprefix("_orig_mod."): tensor for key, tensor in state.items()}
    ours = {_rename(key, stages - 2): tensor for key, tensor in plain.items() if not _ALIASES.search(key)}
    for key in [key for key in ours if key.endswith(".0.bias") and not key.startswith("head.")]:
        bias, mean = ours.pop(key), key.removesuffix("0.bias") + "1.running_mean"
        if mean in ours:  # any other normalisation takes the bias away again
            ours[mean] = ours[mean] - bias
    return {
        key: tensor.unsqueeze(2) if tensor.ndim == 4 and dims == 3 else tensor
        for key, tensor in ours.items()
        if not (key.startswith("head.") and int(key.split(".")[1]) >= heads)
    }


def _rename(key: str, finest: int) -> str:
    """nnU-Net counts its decoder from the coarse end, and its stem apart from the first stage."""
    parts = [_PARTS.get(part, part) for part in key.split(".")]
    match parts:
        case ["encoder", "stem", "convs", "0", *rest]:
            parts = ["encoder", "stages", "0", "0", *rest]
        case ["encoder", "stages", stage, "0", "convs", *rest]:
            parts = ["encoder", "stages", stage, *rest]
        case ["encoder", "stages", stage, "blocks", block, *rest]:
            rest = ["shortcut", "1", *rest[2:]] if rest[0] == "skip" else rest
            parts = ["encoder", "stages", stage, str(int(block) + (stage == "0")), *rest]
        case ["decoder", "transpconvs", level, *rest]:
            parts = ["decoder", str(finest - int(level)), "enlarge", *rest]
        case ["decoder", "stages", level, "convs", *rest]:
            parts = ["decoder", str(finest - int(level)), "mix", *rest]
        case ["decoder", "seg_layers", level, *rest]:
            parts = ["head", str(finest - int(level)), *rest]
    return ".".join(parts)
