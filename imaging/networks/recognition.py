"""Which network a file's weights belong to."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Any

import timm
import torch
import torchvision
from torch import Tensor, nn

from imaging.networks import zoo
from imaging.networks.keys import is_volumetric, under
from imaging.networks.monai_files import recognise_monai

# A tensor that marks a family, and the networks to try. Where several have the same shapes, the first is taken.
_FAMILIES = {
    "layer1.0.conv1.weight": (
        "resnet[135][048] resnet1[05][12] resnext50_32x4d resnext101_* wide_resnet* resnet26 resnet*[0-9][dt] "
        "resnet200 resnet*_gn seresnet[0-9]*[0-9] seresnext*_32x4d"
    ),
    "features.denseblock1.denselayer1.conv1.weight": "densenet[12]*",
    "conv_stem.weight": "efficientnet_b[0-8] efficientnetv2_? mobilenetv[23]_*[0-9] efficientnet_lite? mobilenetv4_*",
    "stages.0.blocks.0.conv_dw.weight": "convnext_*[eloy] convnextv2_*",
    "dist_token": "deit*_distilled_*",
    "reg_token": "vit_*_reg4_dinov2",
    "cls_token": "vit_*_patch16_224 vit_*_patch14_dinov2 vit_*_224 deit*_224",
    "layers.0.blocks.0.attn.qkv.weight": "swin_*_224 swinv2_*_256",
    "s1.b1.conv1.conv.weight": "regnet[xy]_???",
    "Mixed_5b.branch1x1.conv.weight": "inception_v3",
    "block1.skip.weight": "legacy_xception",
    "pre_logits.fc1.weight": "vgg1*",
    "inception3a.branch1.conv.weight": "torchvision/googlenet",
    "features.0.weight": "torchvision/alexnet torchvision/vgg*",
    "features.0.0.weight": "torchvision/efficientnet* torchvision/mobilenet* torchvision/convnext* torchvision/swin*",
    "stage2.0.branch1.0.weight": "torchvision/shufflenet_*",
    "trunk_output.block1.block1-0.proj.0.weight": "torchvision/regnet_*",
    "class_token": "torchvision/vit_*",
}


def recognise(state: Mapping[str, Tensor]) -> dict[str, Any]:
    """The network settings that the names and shapes of the tensors show. Empty if they show none."""
    monai = recognise_monai(state)
    shared = monai and monai[0] == "monai/ResNet" and not is_volumetric(state)  # 2D ResNets all have the same names
    if not monai or shared:
        for marker, patterns in _FAMILIES.items():
            own = under(state, marker)
            for name in _candidates(patterns) if own else ():
                if _fits(name, own):
                    return {"backbone": name}
    return {"backbone": monai[0], "arguments": monai[1]} if monai else {}


def _candidates(patterns: str) -> Iterator[str]:
    others = [zoo.TORCHVISION + name for name in torchvision.models.list_models(torchvision.models)]
    names = sorted([*timm.list_models(), *others], key=lambda name: (len(name), name))
    yield from dict.fromkeys(name for pattern in patterns.split() for name in names if fnmatchcase(name, pattern))


def _fits(name: str, state: Mapping[str, Tensor]) -> bool:
    """Whether both have the same tensors, apart from the head, the input channels and the number of positions."""
    shapes: dict[str, torch.Size] = {}
    with warnings.catch_warnings(action="ignore"), suppress(RuntimeError, NotImplementedError):
        shapes = {key: tensor.shape for key, tensor in _outline(name).state_dict().items()}
    first = next((key for key, shape in shapes.items() if len(shape) == 4), "")
    for key, shape in shapes.items():
        free = 1 if key == first or key == "pos_embed" else None
        sides = list(state[key].shape) if key in state else None
        if sides and free:
            sides[free] = shape[free]
        if sides != list(shape) and not key.endswith("num_batches_tracked"):
            return False
    parts = {key.split(".")[0] for key in shapes} - {"head", "heads", "classifier"}
    parts |= {"dist_token", "reg_token", "norm_pre"}
    extra = (key for key in state.keys() - shapes.keys() if not key.endswith(("_index", "attn_mask")))
    return bool(shapes) and not any(key.split(".")[0] in parts for key in extra)


def _outline(name: str) -> nn.Module:
    """The network without its head, and without memory for its weights."""
    if not name.startswith(zoo.TORCHVISION):
        return timm.create_model(name, num_classes=0, device="meta")
    with torch.device("cpu" if "regnet" in name else "meta"):  # a RegNet works out its widths with tensors
        return zoo.pooled_encoder(name, 3, ())
