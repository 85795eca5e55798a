"""Preprocessing rules: what the experts of each modality do."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imaging.core.errors import InputError
from imaging.core.terms import Modality, Task
from imaging.data import Labels
from imaging.planning.decisions import Decisions
from imaging.planning.fingerprint import LEVELS, Fingerprint, usual_frame
from imaging.planning.inheritance import still_suits
from imaging.planning.plan import Intensity, Preprocessing
from imaging.planning.sides import has_side
from imaging.planning.sizes import resampled_shape
from imaging.planning.stages import ANISOTROPY

_LONGEST_SIDE = {Modality.MAMMOGRAM: 2048, Modality.XRAY: 1024}
_LONGEST_VOLUME_SIDE = 512


def plan_preprocessing(
    decide: Decisions,
    data: Fingerprint,
    task: Task,
    modality: Modality,
    labels: Labels,
    channel_names: Sequence[str],
    learned: Sequence[Intensity | None] = (),
) -> Preprocessing:
    """`learned` has, for each channel, the rule that the starting weights are used to."""
    _plan_frame(decide, data, task, modality, labels)
    _plan_grid(decide, data, modality)
    if task != Task.SEGMENT:
        shapes = resampled_shapes(Preprocessing(**decide.values), data)
        limit = np.percentile(shapes, 90, axis=0).round().astype(int).tolist()
        decide.each("limit", limit, "holds nine in ten images; larger ones shrink to fit", data.dims, "axis")
    channels = len(data.histogram)
    names = channel_names if len(channel_names) == channels else [""] * channels
    chosen = [_intensity(data, task, modality, place, name) for place, name in enumerate(names)]
    for place, rule in enumerate(learned):
        if rule and still_suits(rule, chosen[place][0], data.histogram[place]):
            chosen[place] = rule, "as the weights were trained"
    rules, reasons = zip(*chosen, strict=True)
    decide.each("intensity", rules, "; ".join(dict.fromkeys(reasons)), channels, "channel")
    return Preprocessing(**decide.done())


def preprocessed_shapes(rules: Preprocessing, data: Fingerprint) -> NDArray[Any]:
    """Each case's sides after preprocessing."""
    return resampled_shapes(rules, data.turned(rules.axes))


def resampled_shapes(rules: Preprocessing, data: Fingerprint) -> NDArray[Any]:
    """The same, from a fingerprint that has been turned already."""
    crops = data.shapes if rules.crop == "none" else data.crops
    spacings = [spacing.tolist() if np.isfinite(spacing).all() else None for spacing in data.spacings]
    return np.array([resampled_shape(rules, *case) for case in zip(data.shapes, crops, spacings, strict=True)])


def _plan_frame(decide: Decisions, data: Fingerprint, task: Task, modality: Modality, labels: Labels) -> None:
    orientation, crop = usual_frame(modality, data.dims)
    if modality == Modality.MAMMOGRAM:
        decide("window", True, "a mammogram is meant to be seen through its file's own window")
    if orientation == "facing" and any(map(has_side, labels.names)):
        decide("orientation", "stored", "the labels have a side")
    else:
        why = {"RAS": "every volume the same way up", "facing": "chest wall on the left", "stored": ""}
        decide("orientation", orientation, why[orientation])
    kept = float(np.median(data.crops.prod(axis=1) / data.shapes.prod(axis=1)))
    if task == Task.SEGMENT and data.cut.mean() > 0.02:
        decide("crop", "none", "some labels lie in what a crop would drop")
    elif crop == "blank" and kept > 0.9:
        decide("crop", "none", "the images have little blank margin")
    else:
        decide("crop", crop, f"keeps {kept:.0%} of a typical image")


def _plan_grid(decide: Decisions, data: Fingerprint, modality: Modality) -> None:
    """Scans go to one spacing. Projections are magnified by unknown amounts, so they go to one size."""
    measured = data.spacings[np.isfinite(data.spacings).all(axis=1)]
    projection = data.dims == 2 and modality not in (Modality.CT, Modality.MRI)
    spacing, reason = None, ""
    if decide.given.get("spacing") and not len(measured):
        raise InputError("preprocessing.spacing: these files give no spacing. Set preprocessing.size in its place.")
    if len(measured) > len(data.spacings) / 2 and not projection and "size" not in decide.given:
        spacing, reason = np.median(measured, axis=0), f"median of {len(measured)} scans, in mm"
        coarse = spacing.argmax()
        if spacing[coarse] > ANISOTROPY * spacing.min():
            spacing[coarse] = max(np.percentile(measured[:, coarse], 10), np.sort(spacing)[-2])
            reason += "; the 10th percentile across the thick slices"
    if decide.each("spacing", None if spacing is None else spacing.round(4).tolist(), reason, data.dims, "axis"):
        extent = np.nanmedian(data.spacings * data.shapes, axis=0)
        sides = (extent / decide.values["spacing"]).round().clip(1).astype(int).tolist()
        decide.each("size", sides, "", data.dims, "axis")
        return
    longest = _LONGEST_SIDE.get(modality, 1024) if data.dims == 2 else _LONGEST_VOLUME_SIDE
    side = min(longest, round(np.median(data.shapes.max(axis=1))))
    why = "the typical long side" if side < longest else f"the most that {modality} images usually need"
    decide.each("size", [side], f"{why}; the aspect is kept", data.dims, "axis")


def _intensity(data: Fingerprint, task: Task, modality: Modality, channel: int, name: str) -> tuple[Intensity, str]:
    weights = data.histogram[channel]
    called_ct = name.casefold() == "ct" or (modality == Modality.CT and len(data.histogram) == 1)
    plainly_ct = modality in (Modality.CT, Modality.OTHER) and data.air[:, channel].mean() > 0.8
    if data.hounsfield[:, channel].mean() > 0.9 and (called_ct or plainly_ct) and weights.any():
        low, high = LEVELS[np.searchsorted(weights.cumsum() / weights.sum(), [0.005, 0.995])]
        middle = (low + high) / 2
        low, high = min(low, middle - 100), max(high, middle + 100)  # a uniform organ still needs its surroundings
        mean, std = _moments(LEVELS.clip(low, high), weights)
        rule = Intensity(
            method="hounsfield", low=round(low), high=round(high), mean=mean, std=max(std, (high - low) / 8)
        )
        reason = "Hounsfield window from the 0.5 and 99.5 percentiles of the data"
        if task != Task.SEGMENT and high - low > 800:  # no mask has said which tissue matters
            return rule.model_copy(update={"soft_tissue": True}), f"{reason}, with soft tissue stretched"
        return rule, reason
    if modality in (Modality.XRAY, Modality.MAMMOGRAM):
        return Intensity(method="range"), "exposure varies, so each image gets its own robust range"
    if modality != Modality.MRI and data.eight_bit.all():
        mean, std = _moments(LEVELS, weights)
        return Intensity(method="display", mean=mean, std=max(std, 1)), "8-bit pictures share one scale"
    return Intensity(method="zscore"), "no common scale, so each image and channel is standardised on its own"


def _moments(levels: NDArray[Any], weights: NDArray[Any]) -> tuple[float, float]:
    mean = np.average(levels, weights=weights)
    return round(float(mean), 1), round(float(np.average((levels - mean) ** 2, weights=weights) ** 0.5), 1)
