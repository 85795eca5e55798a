"""From a plan to a network with fresh weights."""

import torch
from torch import Tensor, nn

from imaging.core.errors import InputError
from imaging.core.terms import Task
from imaging.networks.classifier import Classifier
from imaging.networks.convolutional import ConvEncoder, Layers
from imaging.networks.unet import UNet
from imaging.planning.plan import OWN_BACKBONES, Plan


def build_network(plan: Plan) -> nn.Module:
    design, layers = plan.network, Layers(plan.dims, plan.network.norm)
    kernels = [kernel[::-1] for kernel in design.kernels]
    if design.backbone in OWN_BACKBONES:
        encoder: nn.Module = ConvEncoder(
            layers,
            plan.channels,
            features=design.features,
            blocks=design.blocks,
            kernels=kernels,
            strides=[stride[::-1] for stride in design.strides],
            residual=design.backbone in ("resnet", "residual-unet"),
        )
        widths, spatial = list(design.features), True
    else:
        encoder, widths, spatial = _named_encoder(plan)
    if plan.task != Task.SEGMENT:
        pooling = design.pooling if spatial else None
        return Classifier(encoder, widths[-1], plan.outputs, pooling, standardise=design.backbone in OWN_BACKBONES)
    heads = min(3, len(widths) - 1) if design.deep_supervision else 1
    return UNet(
        layers, encoder, skips=widths, features=design.features, kernels=kernels, outputs=plan.outputs, heads=heads
    )


def memory_format(dims: int) -> torch.memory_format:
    """Channels last, in which convolutions and batch normalisation are fastest on CPUs and on tensor cores."""
    return torch.channels_last if dims == 2 else torch.channels_last_3d


def _named_encoder(plan: Plan) -> tuple[nn.Module, list[int], bool]:
    """A timm or torchvision encoder, the widths of its outputs, and whether the last is still a map."""
    from imaging.networks import zoo

    name = plan.network.backbone
    if plan.task != Task.SEGMENT:
        encoder = zoo.pooled_encoder(name, plan.channels, plan.shape)
    else:
        encoder = zoo.pyramid_encoder(name, plan.channels, len(plan.network.features))
    try:
        with torch.no_grad():
            found = encoder.eval()(torch.zeros(1, plan.channels, *plan.shape))
    except (RuntimeError, AssertionError) as error:
        raise InputError(
            f"{name} cannot take images of {' x '.join(map(str, plan.network.size))} pixels ({error}). "
            "Give it more with --set network.size=[224,224], or choose another --backbone."
        ) from None
    maps: list[Tensor] = found if isinstance(found, list) else [found]
    return encoder.train(), [found.shape[1] for found in maps], maps[-1].ndim > 2
