"""From a plan to a network with fresh weights."""

import torch
from torch import Tensor, nn

from imaging.core.errors import InputError
from imaging.core.terms import Task
from imaging.networks.classifier import Classifier
from imaging.networks.convolutional import ConvEncoder, Layers
from imaging.networks.nnunet import LEAK, JoiningStage
from imaging.networks.unet import DecoderStage, UNet
from imaging.networks.volumes import Stacked
from imaging.networks.wavelets import BANDS, Wavelets
from imaging.planning.plan import MONAI_BACKBONES, NNUNET_BACKBONES, STAGED_BACKBONES, Plan, is_named


def build_network(plan: Plan) -> nn.Module:
    design, nnunet = plan.network, plan.network.backbone in NNUNET_BACKBONES
    layers = Layers(plan.dims, design.norm, LEAK * nnunet, pooled=nnunet)
    body = _body(plan, layers)
    encoder = body.encoder if isinstance(body, UNet) else body
    encoder = encoder if design.wavelet == "none" else Wavelets(encoder, design.wavelet)
    if isinstance(body, UNet) and plan.task == Task.SEGMENT:
        return UNet(encoder, body.decoder, body.head, body.width)
    skips, spatial = (list(design.features), True) if design.backbone in STAGED_BACKBONES else _probe(encoder, plan)
    if plan.task != Task.SEGMENT:
        pooling = design.pooling if spatial else None
        return Classifier(encoder, skips[-1], plan.outputs, pooling, standardise=not is_named(design.backbone))
    widths = [*design.features[: len(skips) - 1], skips[-1]]
    decoder = [_decoder_stage(plan, layers, level, widths, skips[level]) for level in range(len(skips) - 1)]
    return UNet(
        encoder,
        decoder,
        [layers.pointwise(w, plan.outputs) for w in widths[: count_heads(plan, len(skips))]],
        widths[0],
    )


def count_heads(plan: Plan, stages: int) -> int:
    return min(3, stages - 1) if plan.network.deep_supervision else 1


def count_bands(plan: Plan) -> int:
    """How many of the encoder's input channels each of the image's becomes."""
    return 1 if plan.network.wavelet == "none" else BANDS


def encoder_plane(plan: Plan) -> tuple[int, ...]:
    """The rows and columns of the encoder's input."""
    return tuple(side if plan.network.wavelet == "none" else side // 2 for side in plan.shape[-2:])


def memory_format(dims: int) -> torch.memory_format:
    """Channels last, in which convolutions and batch normalisation are fastest on CPUs and on tensor cores."""
    return torch.channels_last if dims == 2 else torch.channels_last_3d


def _body(plan: Plan, layers: Layers) -> nn.Module:
    """The backbone: an encoder, or a whole U-Net where it comes with a decoder of its own."""
    design, channels = plan.network, plan.channels * count_bands(plan)
    if design.backbone in STAGED_BACKBONES:
        return ConvEncoder(
            layers,
            channels,
            features=design.features,
            blocks=design.blocks,
            kernels=[kernel[::-1] for kernel in design.kernels],
            strides=[stride[::-1] for stride in design.strides],
            residual=design.backbone in ("resnet", "residual-unet", "nnunet-residual"),
        )
    if design.backbone in MONAI_BACKBONES:
        from imaging.networks.monai_parts import monai_network

        return monai_network(plan, channels)
    from imaging.networks import zoo

    if plan.task == Task.SEGMENT:
        encoder = zoo.pyramid_encoder(design.backbone, channels, len(design.features))
    else:
        encoder = zoo.pooled_encoder(design.backbone, channels, encoder_plane(plan))
    return Stacked(encoder, design.backbone) if plan.dims == 3 else encoder


def _decoder_stage(plan: Plan, layers: Layers, level: int, widths: list[int], skip: int) -> nn.Module:
    design = plan.network
    kernel = design.kernels[level][::-1]
    if design.backbone not in NNUNET_BACKBONES:
        return DecoderStage(layers, widths[level + 1], skip, widths[level], kernel)
    blocks = design.decoder_blocks[level] if level < len(design.decoder_blocks) else 2
    return JoiningStage(layers, widths[level + 1], skip, design.strides[level + 1][::-1], kernel, blocks)


def _probe(encoder: nn.Module, plan: Plan) -> tuple[list[int], bool]:
    """The widths of an encoder's outputs, and whether the last is still a map."""
    try:
        with torch.no_grad():
            found = encoder.eval()(torch.zeros(1, plan.channels, *plan.shape))
    except (RuntimeError, AssertionError, ValueError) as error:
        raise InputError(
            f"{plan.network.backbone} cannot take images of {' x '.join(map(str, plan.network.size))} pixels "
            f"({error}). Give it more with --set network.size=[224], or choose another --backbone."
        ) from None
    encoder.train()
    maps: list[Tensor] = found if isinstance(found, list) else [found]
    return [found.shape[1] for found in maps], maps[-1].ndim > 2
