"""Scores an image by how far a frozen encoder's features lie from those of normal images."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from imaging.clinical.heads import Tensors

_LEVELS, _MOST_CHANNELS = 3, 512
_GRID = {2: 14, 3: 8}  # places along each side, at most
_WORST = 0.05  # share of the places that speaks for an image


class AnomalyDetector(nn.Module):
    """Its outputs are 0 and the score, so that it is a classifier which calls an image abnormal from a score of 0 up.

    For each of its `views`, `normal` holds a Gaussian: a mean at each place, and one matrix that whitens all places.
    """

    def __init__(self, encoder: nn.Module) -> None:
        super().__init__()
        self.encoder, self.normal = encoder, Tensors()

    def views(self, image: Tensor) -> list[Tensor]:
        """The coarsest feature maps, and the average of each over the image. Channels come last."""
        encoder: Any = self.encoder
        tapped = hasattr(encoder, "forward_intermediates")
        found = encoder.forward_intermediates(image, intermediates_only=True) if tapped else encoder(image)
        dims, local = image.ndim - 2, []
        for level in (found if isinstance(found, list) else [found])[-_LEVELS:]:
            maps = level[:, :: math.ceil(int(level.shape[1]) / _MOST_CHANNELS)].float()
            maps = maps if maps.ndim > 2 else maps[(..., *[None] * dims)]
            cell = [math.ceil(int(side) / _GRID[dims]) for side in maps.shape[2:]]
            local.append((functional.avg_pool2d if dims == 2 else functional.avg_pool3d)(maps, cell))
        whole = [maps.mean(tuple(range(2, maps.ndim)), keepdim=True) for maps in local]
        return [maps.movedim(1, -1) for maps in (*local, *whole)]

    def forward(self, image: Tensor) -> Tensor:
        normal = self.normal.named
        score = summarise(self._distances(image)).mul(normal["weights"]).sum(1) - normal["limit"]
        return torch.stack([torch.zeros_like(score), score], 1)

    def heat(self, image: Tensor) -> Tensor:
        """For one image: how far each place is from normal, beyond what is usual for the image."""
        local = [maps[None] for maps in self._distances(image)]
        mode = "bilinear" if image.ndim == 4 else "trilinear"
        parts = [functional.interpolate(maps, image.shape[2:], mode=mode)[0] for maps in local[: len(local) // 2]]
        total = torch.stack(parts).mean(0)
        return (total - total.median()).relu()

    def _distances(self, image: Tensor) -> list[Tensor]:
        normal, views = self.normal.named, self.views(image)
        return [distances(view, normal[f"mean{at}"], normal[f"whitening{at}"]) for at, view in enumerate(views)]


def distances(view: Tensor, mean: Tensor, whitening: Tensor) -> Tensor:
    """The squared Mahalanobis distance at each place, for each channel."""
    with torch.autocast(view.device.type, enabled=False):
        return ((view - mean) @ whitening).square().mean(-1)


def summarise(maps: Sequence[Tensor]) -> Tensor:
    """A row for each image and a column for each view: the logarithm of the distance at its worst places."""
    rows = [one.flatten(1) for one in maps]
    worst = [row.topk(math.ceil(_WORST * int(row.shape[1])), 1).values.mean(1) for row in rows]
    return (torch.stack(worst, 1) + 1e-6).log()
