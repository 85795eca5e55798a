"""A wavelet decomposition in front of a 2D encoder."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

BANDS = 4
_ROOT = 3**0.5
_LOW_PASS = {"haar": (0.5, 0.5), "db2": ((1 + _ROOT) / 8, (3 + _ROOT) / 8, (3 - _ROOT) / 8, (1 - _ROOT) / 8)}
_DETAIL_GAIN = 4  # details are far fainter than the picture


class Wavelets(nn.Module):
    """One level: the encoder gets the picture at half its size, then its details along x, along y and along both.

    Nothing is lost, so the encoder sees twice the resolution that it pays for.
    """

    filters: Tensor

    def __init__(self, encoder: nn.Module, wavelet: str) -> None:
        super().__init__()
        self.inner = encoder
        low = torch.tensor(_LOW_PASS[wavelet])
        high = low.flip(0) * (-1) ** torch.arange(len(low))
        filters = torch.stack([torch.outer(down, across) for down in (low, high) for across in (low, high)])
        filters[1:] *= _DETAIL_GAIN
        self.register_buffer("filters", filters[:, None], persistent=False)

    def decompose(self, image: Tensor) -> Tensor:
        """Band by band, each with all of the image's channels."""
        margin = self.filters.shape[-1] // 2 - 1
        planes = functional.pad(image, [margin] * 4, "replicate") if margin else image
        return torch.stack(
            [functional.conv2d(plane, self.filters, stride=2) for plane in planes.split(1, 1)], 2
        ).flatten(1, 2)

    def forward(self, image: Tensor) -> Any:
        return self.inner(self.decompose(image))
