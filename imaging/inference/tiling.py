"""Class scores for an image of any size, from overlapping tiles."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from itertools import product

import numpy as np
import torch
from torch import Tensor

from imaging.planning.sizes import tile_starts
from imaging.transforms.windows import centred, cut, darkest

Forward = Callable[[Tensor], Tensor]
_BATCH_VOXELS = {"cpu": 2**17, "cuda": 2**23, "mps": 2**21}
_SLAB_VOXELS = 2**17


def score_slabs(
    forward: Forward, image: Tensor, tile: Sequence[int], overlap: float, padding: str = "darkest"
) -> Iterator[Tensor]:
    """The scores in consecutive slabs along the first spatial axis. Only one tile's depth of them is ever held.

    Tiles are blended with Gaussian weights, since a network is least sure at their edges.
    `zero` padding is nnU-Net's, which also rounds the middle of a tile and of a margin its own way.
    """
    sides = image.shape[1:]
    padded = [max(side, wanted) for side, wanted in zip(sides, tile, strict=True)]
    zero = padding == "zero"
    origin = [-start for start in centred(padded, sides)] if zero else centred(sides, padded)
    real = [slice(-start, side - start) for start, side in zip(origin, sides, strict=True)]
    if tuple(padded) != sides:
        image = cut(image, origin, image.new_empty(len(image), *padded), 0 if zero else darkest(image))
    starts = [tile_starts(side, wanted, overlap) for side, wanted in zip(padded, tile, strict=True)]
    middles = [side // 2 if zero else (side - 1) / 2 for side in tile]
    weights = [_blend(*axis).to(image.device) for axis in zip(padded, tile, middles, starts, strict=True)]
    batch = max(1, _BATCH_VOXELS[image.device.type] // math.prod(tile))
    places = list(product(*(range(len(axis)) for axis in starts[1:])))

    total: Tensor | None = None
    for row, top in enumerate(starts[0]):
        for first in range(0, len(places), batch):
            group = places[first : first + batch]
            boxes = [
                [slice(starts[axis][at], starts[axis][at] + tile[axis]) for axis, at in enumerate(place, start=1)]
                for place in group
            ]
            scores = forward(torch.stack([image[(slice(None), slice(top, top + tile[0]), *box)] for box in boxes]))
            if total is None:  # classes last in memory, as networks give them
                total = scores.new_zeros(tile[0], *padded[1:], scores.shape[1], dtype=torch.float32).movedim(-1, 0)
            for place, box, piece in zip(group, boxes, scores, strict=True):
                factors = [axis[at] for axis, at in zip(weights, (row, *place), strict=True)]
                total[(slice(None), slice(None), *box)].addcmul_(piece, reduce(lambda a, b: a[..., None] * b, factors))
        if total is not None:
            done = starts[0][row + 1] - top if row + 1 < len(starts[0]) else tile[0]
            finished = total[(slice(None), slice(real[0].start, min(done, real[0].stop)), *real[1:])]
            for slab in finished.split(max(1, _SLAB_VOXELS // math.prod(sides[1:])), 1):
                yield slab.clone()
            for start in range(0, tile[0] - done, done):  # moves up in place, a piece at a time
                piece = total[:, start + done : start + 2 * done]
                total[:, start : start + piece.shape[1]] = piece
            total[:, tile[0] - done :] = 0


def _blend(side: int, tile: int, middle: float, starts: list[int]) -> Tensor:
    """Each tile's weights along one axis. At every voxel they add up to one, so nothing is divided afterwards."""
    bell = np.exp(-0.5 * ((np.arange(tile) - middle) / (tile / 8)) ** 2)
    total = np.zeros(side)
    for start in starts:
        total[start : start + tile] += bell
    return torch.tensor(np.stack([bell / total[start : start + tile] for start in starts]), dtype=torch.float32)
