"""Augmentation rules: only changes that leave the labels true, and only as much as the budget can learn from."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from imaging.core.errors import listing
from imaging.core.terms import Task
from imaging.data import Labels
from imaging.planning.decisions import Decisions
from imaging.planning.fingerprint import Fingerprint
from imaging.planning.plan import BatchAugment
from imaging.planning.sides import has_side, pairs


def plan_augmentation(
    decide: Decisions, data: Fingerprint, task: Task, labels: Labels, passes: float, across: str = "x"
) -> BatchAugment:
    """`passes` is how often training will see each voxel. `across` is the axis from left to right."""
    swaps = decide("swaps", pairs(labels.names) if task == Task.SEGMENT and across == "x" else ())
    flips, reason = _flips(data, labels, swaps, across)
    flips = decide("flips", flips, reason)
    strength = round(float(np.clip(np.log(max(passes, 1) / 4) / np.log(50), 0.1, 1)), 2)
    upright = len(flips) < data.dims or data.dims == 3
    decide("warp", round(0.8 * strength, 2), f"share of samples turned and scaled; about {passes:.0f} passes")
    decide("rotation", round(10 + 15 * strength) if upright else 180)
    if task == Task.REGRESS:
        decide("scale", 0, "the number may be a size")
    else:
        decide("scale", round(0.1 + 0.15 * strength, 2) if task == Task.SEGMENT else 0.1)
    decide("shift", 0.05)
    for change, largest in (("brightness", 0.25), ("contrast", 0.25)):
        decide(change, round(largest * (0.3 + 0.7 * strength), 2))
    decide("gamma", round(0.3 * strength, 2) if strength > 0.7 else 0)
    decide("noise", 0.1 if strength > 0.7 else 0)
    return BatchAugment(**decide.done())


def _flips(
    data: Fingerprint, labels: Labels, swaps: tuple[tuple[int, int], ...], across: str
) -> tuple[tuple[str, ...], str]:
    """An axis is flipped only if mirrored cases look like real ones: in the pictures, and in where labels lie."""
    paired = {place for pair in swaps for place in pair}
    sided = [name for place, name in enumerate(labels.names) if has_side(name) and place not in paired]
    flips = []
    for axis, name in enumerate("xyz"[: data.dims]):
        everyone = np.ones(len(data.classes), bool)
        groups = [everyone, *(data.classes == 1).T]
        places = [place for place in range(len(labels.names)) if name != "x" or place not in paired]
        tilted = any(_leans(data.lopsided[group, axis], 0.5) for group in groups)
        if not tilted and not _leans(data.centres[:, places, axis], 0.5, 0.02) and not (name == across and sided):
            flips.append(name)
    reason = "the axes along which the data look the same mirrored"
    if sided:
        reason += f"; not left-right, as {listing(sided, 2)} has a side"
    elif swaps and "x" in flips:
        reason += f"; left-right swaps {listing((labels.names[place] for place in sorted(paired)), 2)}"
    return tuple(flips), reason


def _leans(rows: NDArray[Any], effect: float, least: float = 0) -> bool:
    """Whether any column's mean is off zero by `effect` standard deviations, beyond what chance explains."""
    for column in rows.T:
        values = column[np.isfinite(column)]
        if values.size and abs(values.mean()) > max(least, 1e-6, values.std() * (effect + 2 / values.size**0.5)):
            return True
    return False
