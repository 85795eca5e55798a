"""Intensity normalisation, one channel at a time."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from imaging.planning.framing import glance
from imaging.planning.plan import SOFT_TISSUE, Intensity


def normalise_channels(array: NDArray[np.float32], rules: Sequence[Intensity], eight_bit: bool) -> None:
    """Apply each channel's rule in place."""
    body = _nonzero(array) if any(rule.over == "nonzero" for rule in rules) else None
    for channel, rule in zip(array, rules, strict=True):
        if body is None or rule.over != "nonzero":
            normalise(channel, rule, eight_bit)
        elif body.any():
            inside = channel[body]
            normalise(inside, rule, eight_bit)
            channel[body] = inside


def normalise(channel: NDArray[np.float32], rule: Intensity, eight_bit: bool) -> None:
    """Apply a rule in place."""
    mean, std = rule.mean, rule.std
    if rule.method in ("hounsfield", "window"):
        channel.clip(rule.low, rule.high, out=channel)
        if rule.soft_tissue:
            channel += (channel.clip(*SOFT_TISSUE) - sum(SOFT_TISSUE) / 2) * (
                4 * std / (SOFT_TISSUE[1] - SOFT_TISSUE[0])
            )
    elif rule.method == "zscore":
        values = glance(channel, None) if rule.over == "sample" else channel
        mean, std = float(channel.mean(dtype=np.float64)), float(values.std()) or 1.0
    elif rule.method == "minmax":
        mean, std = float(channel.min()), float(np.ptp(channel)) or 1.0
    elif rule.method == "range" or (rule.method == "display" and not eight_bit):
        low, high = map(float, np.percentile(glance(channel, None), [0.5, 99.5]))
        channel.clip(low, high, out=channel)
        span = (high - low) or 1.0
        mean, std = (
            (low + span / 2, span / 4) if rule.method == "range" else (low + span * mean / 255, span * std / 255)
        )
    channel -= mean
    channel /= std


def _nonzero(array: NDArray[np.float32]) -> NDArray[np.bool_]:
    """Where any channel is not zero and, in a volume, what that encloses."""
    filled = np.asarray(array.any(axis=0))
    if filled.ndim == 2 or filled.all():
        return filled
    from scipy import ndimage

    parts, _ = ndimage.label(np.pad(~filled, 1, constant_values=True))
    return np.asarray(parts[1:-1, 1:-1, 1:-1] != parts[0, 0, 0])
