"""MONAI's networks, taken apart into an encoder, a decoder and a head."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import torch
from monai.networks import nets
from torch import Tensor, nn
from torch.nn import functional

from imaging.core.errors import InputError
from imaging.networks.convolutional import Pyramid
from imaging.networks.keys import aligned
from imaging.networks.unet import UNet
from imaging.planning.plan import Plan

_NORMS = {"affine-instance": ("instance", {"affine": True}), "group": ("group", {"num_groups": 8})}


def monai_network(plan: Plan, channels: int) -> Pyramid | UNet:
    """A U-Net where MONAI's network is one, else an encoder."""
    return _take_apart(_build(plan, channels))


def from_monai(state: Mapping[str, Tensor], plan: Plan) -> dict[str, Tensor]:
    """A MONAI network's weights under the names that its parts have here."""
    with torch.device("meta"):
        whole = _build(plan, 1)
    parts = _take_apart(whole)
    prefix = "" if isinstance(parts, UNet) else "encoder."
    ours = {id(tensor): prefix + key for key, tensor in parts.state_dict(keep_vars=True).items()}
    names = {key: ours.get(id(tensor), key) for key, tensor in whole.state_dict(keep_vars=True).items()}
    renamed = {theirs: names[key] for key, theirs in aligned(names, state).items()}
    return {renamed.get(key, key): tensor for key, tensor in state.items()}


def _build(plan: Plan, channels: int) -> Any:
    name = plan.network.backbone.removeprefix("monai/")
    arguments: dict[str, Any] = {"spatial_dims": plan.dims}
    if name == "ResNet":
        arguments |= {"n_input_channels": channels, "feed_forward": False}
    else:
        arguments |= {"in_channels": channels, "out_channels": plan.outputs}
    for key, value in plan.network.arguments.items():
        arguments[key] = _NORMS.get(str(value), value) if key.startswith("norm") else value
    try:
        return getattr(nets, name)(**arguments)
    except (TypeError, ValueError, IndexError, KeyError) as error:
        raise InputError(f"network.arguments: MONAI cannot build a {plan.dims}D {name} from them ({error}).") from None


def _take_apart(net: Any) -> Pyramid | UNet:
    kind = type(net).__name__
    if kind == "ResNet":
        for block in net.modules():
            if isinstance(shortcut := getattr(block, "downsample", None), partial):
                block.downsample = _PaddedShortcut(shortcut.keywords["planes"], shortcut.keywords["stride"])
        first = net.layer1 if net.no_max_pool else nn.Sequential(net.maxpool, net.layer1)
        return Pyramid([nn.Sequential(net.conv1, net.bn1, net.act), first, net.layer2, net.layer3, net.layer4])
    if kind == "DenseNet":
        layers = list(net.features)
        stages = [
            nn.Sequential(*layers[:3]),
            *(nn.Sequential(*layers[at : at + 2]) for at in range(3, len(layers) - 1, 2)),
        ]
        stages[-1].extend([layers[-1], nn.ReLU(inplace=True)])
        return Pyramid(stages)
    if kind == "UNet":
        level: Any = net.model
        down, up = [], []
        while type(level) is nn.Sequential:
            down.append(level[0])
            up.append(level[2])
            level = level[1].submodule
        return UNet(Pyramid([*down, level]), map(_Joined, [nn.Identity(), *up[1:]]), up[:1], math.inf)
    if kind == "BasicUNet":
        encoder = Pyramid([net.conv_0, net.down_1, net.down_2, net.down_3, net.down_4])
        return UNet(encoder, [net.upcat_1, net.upcat_2, net.upcat_3, net.upcat_4], [net.final_conv], math.inf)
    if kind == "DynUNet":
        encoder = Pyramid([net.input_block, *net.downsamples, net.bottleneck])
        return UNet(encoder, reversed(net.upsamples), [net.output_block], math.inf)
    *finish, head = net.conv_final
    net.up_layers[-1].extend(finish)
    encoder = Pyramid([nn.Sequential(net.convInit, net.down_layers[0]), *net.down_layers[1:]])
    return UNet(encoder, map(_Added, reversed(net.up_samples), reversed(net.up_layers)), [head], math.inf)


class _Joined(nn.Module):
    def __init__(self, up: nn.Module) -> None:
        super().__init__()
        self.up = up

    def forward(self, coarse: Tensor, skip: Tensor) -> Any:
        return self.up(torch.cat([skip, coarse], 1))


class _Added(nn.Module):
    def __init__(self, enlarge: nn.Module, mix: nn.Module) -> None:
        super().__init__()
        self.enlarge, self.mix = enlarge, mix

    def forward(self, coarse: Tensor, skip: Tensor) -> Any:
        return self.mix(self.enlarge(coarse) + skip)


class _PaddedShortcut(nn.Module):
    """A ResNet shortcut without weights. MONAI's own passes no gradient."""

    def __init__(self, outputs: int, stride: int) -> None:
        super().__init__()
        self.outputs, self.stride = outputs, stride

    def forward(self, features: Tensor) -> Tensor:
        dims = features.ndim - 2
        kept = features[(slice(None),) * 2 + (slice(None, None, self.stride),) * dims]
        return functional.pad(kept, [0, 0] * dims + [0, self.outputs - features.shape[1]])
