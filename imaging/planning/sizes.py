"""The grid that preprocessing gives an image, and the tiles that cover it. All sides are x first."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from imaging.planning.plan import Preprocessing


def resampled_shape(
    rules: Preprocessing, whole: Sequence[int], cropped: Sequence[int], spacing: Sequence[float] | None
) -> tuple[int, ...]:
    """To `spacing` where both it and the image's own are known, else to fit `size`; then to within `limit`.

    Fitting keeps the physical aspect, and goes by the whole image so that a crop does not change the scale.
    """
    if rules.spacing and spacing:
        factors = np.divide(spacing, target_spacing(rules, spacing))
    elif rules.size:
        aspect = np.divide(spacing, min(spacing)) if spacing and len(whole) == 2 else np.ones(len(whole))
        factors = aspect * np.min(rules.size / (aspect * whole))
    else:
        factors = np.ones(len(whole))
    shape = factors * cropped
    if rules.limit:
        shape *= min(1, *np.divide(rules.limit, shape))
    return tuple(max(1, round(side)) for side in shape)


def target_spacing(rules: Preprocessing, spacing: Sequence[float]) -> tuple[float, ...]:
    """The spacing that an image of this spacing is brought to."""
    wanted = rules.spacing or tuple(spacing)
    return (*wanted[:2], *spacing[2:]) if rules.keep_slices else wanted


def tile_starts(side: int, tile: int, overlap: float) -> list[int]:
    """Evenly spread, from edge to edge, and overlapping by at least `overlap`."""
    count = math.ceil(max(0, side - tile) / max(1, tile * (1 - overlap))) + 1
    return [round(start) for start in np.linspace(0, max(0, side - tile), count)]


def count_tiles(shape: Iterable[float], tile: Sequence[int], overlap: float) -> int:
    return math.prod(len(tile_starts(round(side), part, overlap)) for side, part in zip(shape, tile, strict=True))
