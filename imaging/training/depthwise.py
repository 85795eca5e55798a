"""Faster gradients for wide depthwise convolutions on a CPU, as in EfficientNet and ConvNeXt.

oneDNN has a fast weight gradient only for kernels up to three columns wide, on maps larger than the kernel. So the map
is padded first, and a wide kernel's gradient is put together from strips of three.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

_STRIP = 3
_LARGEST = 16  # side of a map; past it, copying the strips costs what they save


@contextmanager
def fast_depthwise(network: nn.Module) -> Iterator[None]:
    """Within the block, the network's gradients are the same, and come sooner."""
    layers = [
        layer
        for layer in network.modules()
        if type(layer) is nn.Conv2d
        and 1 < layer.groups == layer.in_channels == layer.out_channels
        and (layer.dilation, layer.padding_mode) == ((1, 1), "zeros")
        and not isinstance(layer.padding, str)
        and layer.kernel_size[1] >= _STRIP
    ]
    for layer in layers:
        vars(layer)["forward"] = partial(_forward, layer)
    try:
        yield
    finally:
        for layer in layers:
            del vars(layer)["forward"]


def _forward(layer: nn.Conv2d, features: Tensor) -> Tensor:
    slow = max(features.shape[2:]) <= _LARGEST if layer.kernel_size[1] > _STRIP else min(features.shape[2:]) < _STRIP
    learning = torch.is_grad_enabled() and layer.weight.requires_grad
    if not (slow and learning and features.is_cpu) or torch.is_autocast_enabled("cpu"):
        return nn.Conv2d.forward(layer, features)
    found: Tensor = _InStrips.apply(features, layer.weight, layer.stride, layer.padding)
    return found if layer.bias is None else found + layer.bias[:, None, None]


class _InStrips(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, features: Tensor, weight: Tensor, stride: Any, padding: Any) -> Tensor:
        ctx.save_for_backward(features, weight)
        ctx.layout = stride, padding
        return functional.conv2d(features, weight, None, stride, padding, 1, len(weight))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        (features, weight), (stride, (rows, columns)) = ctx.saved_tensors, ctx.layout
        width, whole = weight.shape[3], torch.empty_like(weight)

        def gradients(features: Tensor, weight: Tensor, padding: Any, wanted: tuple[bool, bool, bool]) -> Any:
            layout = stride, padding, (1, 1), False, (0, 0), len(weight)
            return torch.ops.aten.convolution_backward(gradient, features, weight, None, *layout, wanted)

        for start in {*range(0, width - _STRIP, _STRIP), width - _STRIP}:
            shifted = functional.pad(features, (columns - start, columns - width + _STRIP + start, rows, rows))
            strip = ..., slice(start, start + _STRIP)
            whole[strip] = gradients(shifted, weight[strip], (0, 0), (False, True, False))[1]
        return gradients(features, weight, (rows, columns), (True, False, False))[0], whole, None, None
