"""Plain and residual encoders in 2D and 3D, shaped by the plan."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


class Pointwise(nn.Module):
    """A 1x1 convolution as a matrix product. PyTorch's own leaves the channels-last layout on one CPU thread."""

    def __init__(self, dims: int, inputs: int, outputs: int, bias: bool) -> None:
        super().__init__()
        start = (nn.Conv2d if dims == 2 else nn.Conv3d)(inputs, outputs, 1, bias=bias)
        self.weight: Tensor = start.weight
        self.bias: Tensor | None = start.bias

    def forward(self, features: Tensor) -> Tensor:
        if torch.compiler.is_exporting() or torch.jit.is_tracing():  # type: ignore[attr-defined, no-untyped-call]
            convolve = functional.conv2d if features.ndim == 4 else functional.conv3d
            return convolve(features, self.weight, self.bias)
        return functional.linear(features.movedim(1, -1), self.weight.flatten(1), self.bias).movedim(-1, 1)


class InPlane(nn.Conv3d):
    """A kernel that is one slice deep. On a single slice, PyTorch's 2D convolution is several times faster on a CPU."""

    def forward(self, features: Tensor) -> Tensor:
        if torch.jit.is_tracing() or features.is_cuda or features.size(2) > 1:  # type: ignore[attr-defined, no-untyped-call]
            return super().forward(features)
        sides: Any = self.stride[1:], self.padding[1:]
        return functional.conv2d(features[:, :, 0], self.weight[:, :, 0], self.bias, *sides).unsqueeze(2)


@dataclass(frozen=True)
class Layers:
    """Makes layers of one dimension and one kind of normalisation.

    `leak` is the activation's slope below zero. A `pooled` shortcut averages where another would skip voxels.
    """

    dims: int
    norm: str = "batch"
    leak: float = 0
    pooled: bool = False

    def activation(self) -> nn.Module:
        return nn.LeakyReLU(self.leak, inplace=True) if self.leak else nn.ReLU(inplace=True)

    def shortcut(self, inputs: int, outputs: int, stride: Sequence[int]) -> nn.Module:
        point, strided = [1] * self.dims, max(stride) > 1
        if not self.pooled:
            return self.unit(inputs, outputs, point, stride, False) if strided or inputs != outputs else nn.Identity()
        return nn.Sequential(
            getattr(nn, f"AvgPool{self.dims}d")(stride, stride) if strided else nn.Identity(),
            self.unit(inputs, outputs, point, activate=False) if inputs != outputs else nn.Identity(),
        )

    def pointwise(self, inputs: int, outputs: int, bias: bool = True) -> nn.Module:
        return Pointwise(self.dims, inputs, outputs, bias)

    def unit(
        self, inputs: int, outputs: int, kernel: Sequence[int], stride: Sequence[int] | int = 1, activate: bool = True
    ) -> nn.Sequential:
        """Convolution, normalisation and activation."""
        kind = "BatchNorm" if self.norm == "batch" else "InstanceNorm"
        padding = [side // 2 for side in kernel]
        convolution: Any = InPlane if self.dims == 3 and kernel[0] == 1 else getattr(nn, f"Conv{self.dims}d")
        return nn.Sequential(
            convolution(inputs, outputs, kernel, stride, padding, bias=False),
            getattr(nn, f"{kind}{self.dims}d")(outputs, affine=True),
            self.activation() if activate else nn.Identity(),
        )


class ResidualBlock(nn.Module):
    def __init__(self, layers: Layers, inputs: int, outputs: int, kernel: Sequence[int], stride: Sequence[int]) -> None:
        super().__init__()
        self.first = layers.unit(inputs, outputs, kernel, stride)
        self.second = layers.unit(outputs, outputs, kernel, activate=False)
        self.shortcut = layers.shortcut(inputs, outputs, stride)
        self.activation = layers.activation()

    def forward(self, features: Tensor) -> Tensor:
        total: Tensor = self.activation(self.second(self.first(features)) + self.shortcut(features))
        return total


class Pyramid(nn.Module):
    """An encoder that runs its stages in turn, and returns the output of each."""

    def __init__(self, stages: Iterable[nn.Module] = ()) -> None:
        super().__init__()
        self.stages = nn.ModuleList(stages)

    def forward(self, image: Tensor) -> list[Tensor]:
        maps = []
        for stage in self.stages:
            image = stage(image)
            maps.append(image)
        return maps


class ConvEncoder(Pyramid):
    """Stages of plain units or residual blocks; the first of each is strided."""

    def __init__(
        self,
        layers: Layers,
        inputs: int,
        *,
        features: Sequence[int],
        blocks: Sequence[int],
        kernels: Sequence[Sequence[int]],
        strides: Sequence[Sequence[int]],
        residual: bool,
    ) -> None:
        super().__init__()
        for outputs, count, kernel, stride in zip(features, blocks, kernels, strides, strict=True):
            stage = nn.Sequential()
            for block in range(count):
                shape = inputs, outputs, kernel, [1] * layers.dims if block else stride
                stem = not self.stages and not block
                stage.append(ResidualBlock(layers, *shape) if residual and not stem else layers.unit(*shape))
                inputs = outputs
            self.stages.append(stage)
