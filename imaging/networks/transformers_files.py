"""Weights in the layout of Hugging Face's transformers, under timm's names."""

import re
from collections.abc import Mapping

import torch
from torch import Tensor

from imaging.networks.keys import under

_RESNET = (
    (r"^embedder\.embedder\.convolution", "conv1"),
    (r"^embedder\.embedder\.normalization", "bn1"),
    (r"^encoder\.stages\.(\d+)\.layers", lambda found: f"layer{int(found[1]) + 1}"),
    (r"\.layer\.(\d)\.convolution", lambda found: f".conv{int(found[1]) + 1}"),
    (r"\.layer\.(\d)\.normalization", lambda found: f".bn{int(found[1]) + 1}"),
    (r"shortcut\.convolution", "downsample.0"),
    (r"shortcut\.normalization", "downsample.1"),
)
_VIT = (
    (r"^embeddings\.patch_embeddings\.projection", "patch_embed.proj"),
    (r"^embeddings\.position_embeddings", "pos_embed"),
    (r"^embeddings\.", ""),
    (r"^(encoder\.layer|layers)", "blocks"),
    (r"attention\.(attention\.)?([qkv])(uery|ey|alue|_proj)", r"attn.\2"),
    (r"attention\.(output\.dense|o_proj)", "attn.proj"),
    (r"intermediate\.dense", "mlp.fc1"),
    (r"output\.dense", "mlp.fc2"),
    (r"layernorm_before", "norm1"),
    (r"layernorm_after", "norm2"),
    (r"layer_scale(\d)\.lambda1", r"ls\1.gamma"),
    (r"^layernorm", "norm"),
)
_CONVNEXT = (
    (r"^embeddings\.patch_embeddings", "stem.0"),
    (r"^embeddings\.layernorm", "stem.1"),
    (r"^layernorm", "head.norm"),
    (r"^encoder\.", ""),
    (r"downsampling_layer", "downsample"),
    (r"\.layers\.", ".blocks."),
    (r"dwconv", "conv_dw"),
    (r"layernorm", "norm"),
    (r"pwconv", "mlp.fc"),
    (r"layer_scale_parameter", "gamma"),
)
_FAMILIES = {
    "embedder.embedder.convolution.weight": _RESNET,
    "embeddings.patch_embeddings.projection.weight": _VIT,
    "encoder.stages.0.layers.0.layer_scale_parameter": _CONVNEXT,
}


def from_transformers(state: Mapping[str, Tensor]) -> Mapping[str, Tensor]:
    """For ResNet, ViT, DINOv2 and ConvNeXt. Any other weights are given back as they are."""
    for marker, rules in _FAMILIES.items():
        if own := under(state, marker):
            for pattern, replacement in rules:
                own = {re.sub(pattern, replacement, key): tensor for key, tensor in own.items()}
            for key in [key for key in own if ".attn.q." in key]:
                names = [key.replace(".q.", f".{part}.") for part in "qkv"]
                if own.keys() >= set(names):
                    own[key.replace(".q.", ".qkv.")] = torch.cat([own.pop(name) for name in names])
            head = {f"head.{key.rpartition('.')[2]}": state[key] for key in state if key.startswith("classifier.")}
            return {f"encoder.{key}": tensor for key, tensor in own.items()} | head
    return state
