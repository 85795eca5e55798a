"""A 2D encoder as a 3D one."""

from contextvars import ContextVar
from itertools import chain

from torch import Tensor, nn

from imaging.core.errors import InputError

_SLICES: ContextVar[int] = ContextVar("slices")  # of the volumes that this thread is working on


class Stacked(nn.Module):
    """Runs a 2D encoder over the slices of a volume, with convolutions that also reach the slices on either side.

    Slices lie along the batch axis, so every other layer stays as it is. Maps keep all their slices.
    """

    def __init__(self, encoder: nn.Module, name: str) -> None:
        super().__init__()
        for key, layer in list(encoder.named_modules()):
            if type(layer) is nn.Conv2d and not isinstance(layer.padding, str):
                encoder.set_submodule(key, _Across(layer))
        if any(tensor.ndim == 4 for tensor in chain(encoder.parameters(), encoder.buffers())):
            raise InputError(
                f"--backbone: {name} has layers that cannot be made 3D, and these images are volumes. "
                "Choose another, such as resnet18, densenet121 or convnext_tiny."
            )
        self.inner = encoder

    def forward(self, volume: Tensor) -> Tensor | list[Tensor]:
        _SLICES.set(int(volume.shape[2]))
        found = self.inner(_as_slices(volume))
        if isinstance(found, list):
            return [_as_volume(maps) for maps in found]
        return _as_volume(found if found.ndim == 4 else found[..., None, None])


class _Across(nn.Module):
    def __init__(self, flat: nn.Conv2d) -> None:
        super().__init__()
        reach = int(max(flat.kernel_size) > 1 and max(flat.stride) == 1)
        rows, columns = map(int, flat.padding)
        self.inner = nn.Conv3d(
            flat.in_channels,
            flat.out_channels,
            (1 + 2 * reach, flat.kernel_size[0], flat.kernel_size[1]),
            (1, flat.stride[0], flat.stride[1]),
            (reach, rows, columns),
            (1, flat.dilation[0], flat.dilation[1]),
            flat.groups,
            flat.bias is not None,
        )

    def forward(self, slices: Tensor) -> Tensor:
        return _as_slices(self.inner(_as_volume(slices)))


def _as_slices(volume: Tensor) -> Tensor:
    """With channels last, this and its inverse copy nothing."""
    return volume.transpose(1, 2).flatten(0, 1)


def _as_volume(slices: Tensor) -> Tensor:
    return slices.reshape(-1, _SLICES.get(), *slices.shape[1:]).transpose(1, 2)
