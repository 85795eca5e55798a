"""All that a site says about its data before training: counts, shares and quantiles, and nothing case by case."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from imaging.core.errors import InputError, listing
from imaging.core.files import digest
from imaging.core.schema import Schema
from imaging.core.terms import Modality, Split, Task
from imaging.data import Case, Cohort, Labels
from imaging.data.problems import Log
from imaging.data.screening import apply_labels
from imaging.planning.augmentation import plan_augmentation
from imaging.planning.decisions import Decisions
from imaging.planning.fingerprint import LEVELS, Fingerprint
from imaging.planning.hardware import Hardware
from imaging.planning.plan import Axis, BatchAugment, Fraction

_QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)  # each stands for a fifth of the cases
_MOST_ROWS = 240
_PLAIN = re.compile(r"blank|-?\d{1,3}", re.IGNORECASE)  # other stored labels are free text, and their rules stay here
_VETO = 0.2  # the share of the cases whose sites can rule a flip out

Axes = tuple[PositiveFloat, ...]


class Summary(Schema):
    """`cases` and `patients` are for training; `held` cases are not. Of the cases for which each label is `known`,
    `counts` have it. `split` is a keyed hash of the training cases together, which shows only whether they change.

    `extents` and `spacings` are quantiles of each axis, in millimetres or, without spacings, in pixels. `kept` is the
    median share of each axis that a crop keeps, and `thickness` that of each label. `histogram` has each channel's
    share of the voxels in each bin of `LEVELS`. `flips` are the axes along which the data look the same mirrored.
    """

    task: Task
    dims: Literal[2, 3]
    modality: Modality | None
    usual_channels: PositiveInt
    channel_names: tuple[str, ...]
    labels: Labels
    cases: PositiveInt
    patients: NonNegativeInt
    held: NonNegativeInt
    counts: tuple[NonNegativeInt, ...]
    known: tuple[NonNegativeInt, ...]
    split: str
    extents: tuple[Axes, ...]
    spacings: tuple[Axes, ...]
    kept: Axes
    cut: Fraction
    thickness: tuple[Axes | None, ...]
    flips: tuple[Axis, ...]
    eight_bit: bool
    hounsfield: tuple[Fraction, ...]
    air: tuple[Fraction, ...]
    histogram: tuple[dict[Annotated[int, Field(ge=0, lt=len(LEVELS))], Fraction], ...]
    hardware: Hardware

    @model_validator(mode="after")
    def _sizes_agree(self) -> Self:
        axes = (*self.extents, *self.spacings, self.kept, *filter(None, self.thickness))
        if (
            {len(sides) for sides in axes} != {self.dims}
            or {len(self.extents), len(self.spacings or self.extents)} != {len(_QUANTILES)}
            or {len(self.counts), len(self.known), len(self.thickness), len(self.labels.members or self.counts)}
            != {len(self.labels.names)}
            or {len(self.hounsfield), len(self.air)} != {len(self.histogram)}
        ):
            raise ValueError("its parts differ in size.")
        return self


def summarise(cohort: Cohort, data: Fingerprint, hardware: Hardware, secret: str) -> Summary:
    _refuse_ids(cohort)
    training = cohort.part(Split.TRAIN)
    answers = _answers(cohort, training)
    rewrites = {old: new for old, new in cohort.labels.rewrites.items() if _PLAIN.fullmatch(old)}
    measured = np.isfinite(data.spacings).all(axis=1)
    spacings = data.spacings[measured] if measured.mean() > 0.5 else None
    flips = plan_augmentation(Decisions("", BatchAugment(), {}), data, cohort.task, cohort.labels, 1).flips
    shares = (data.histogram / data.histogram.sum(axis=1, keepdims=True).clip(1e-9)).round(5)
    return Summary(
        task=cohort.task,
        dims=2 if data.dims == 2 else 3,
        modality=None if cohort.modality is Modality.OTHER else cohort.modality,
        usual_channels=Counter(cohort.facts[case.id].channels for case in training).most_common(1)[0][0],
        channel_names=cohort.channel_names,
        labels=cohort.labels.model_copy(update={"rewrites": rewrites}),
        cases=len(training),
        patients=len({case.patient for case in training} - {None}),
        held=len(cohort.cases) - len(training),
        counts=tuple((answers > 0).sum(axis=0).tolist()),
        known=tuple(np.isfinite(answers).sum(axis=0).tolist()),
        split=digest(secret, sorted(case.id for case in training)),
        extents=_quantiles(data.shapes if spacings is None else data.shapes[measured] * spacings),
        spacings=() if spacings is None else _quantiles(spacings),
        kept=_rounded(np.median(data.crops / data.shapes, axis=0)),
        cut=round(float(data.cut.mean()), 2),
        thickness=tuple(
            _rounded(np.nanmedian(label, axis=0)) if np.isfinite(label).any() else None
            for label in data.thickness.swapaxes(0, 1)
        ),
        flips=flips,
        eight_bit=bool(data.eight_bit.all()),
        hounsfield=_rounded(data.hounsfield.mean(axis=0)),
        air=_rounded(data.air.mean(axis=0)),
        histogram=tuple({int(place): float(own[place]) for place in np.flatnonzero(own)} for own in shares),
        hardware=Hardware(hardware.kind, "the slowest site", hardware.rate, hardware.memory, hardware.precision),
    )


def count_patients(cohort: Cohort, cases: Sequence[Case]) -> dict[str, int]:
    """How many of these cases' patients have each label."""
    patients = np.array([case.patient or case.id for case in cases])
    held = zip(cohort.labels.names, _answers(cohort, cases).T, strict=True)
    return {name: len(set(patients[answers > 0])) for name, answers in held}


def stand_in(summaries: Sequence[Summary], places: Sequence[Sequence[int | None]], labels: int) -> Fingerprint:
    """Made-up cases with the sites' statistics, for the planner. `places` gives each site's labels their numbers."""
    total, dims = sum(summary.cases for summary in summaries), summaries[0].dims
    vetoed = [sum(one.cases for one in summaries if axis not in one.flips) > _VETO * total for axis in "xyz"[:dims]]
    parts = []
    for summary, own in zip(summaries, places, strict=True):
        count = max(1, round(summary.cases * min(1, _MOST_ROWS / total)))
        along = (np.arange(count) + 0.5) / count
        fifth = (along * len(_QUANTILES)).astype(int)
        spacings = np.array(summary.spacings)[fifth] if summary.spacings else np.full((count, dims), np.nan)
        shapes = (np.array(summary.extents)[fifth] / np.nan_to_num(spacings, nan=1)).round().clip(1)
        thickness, classes = np.full((count, labels, dims), np.nan), np.zeros((count, labels))
        for place, cases, across in zip(own, summary.counts, summary.thickness, strict=True):
            if place is not None and cases:
                holders = slice(max(1, round(count * cases / summary.cases)))
                classes[holders, place], thickness[holders, place] = 1, across or np.nan
        histogram = np.zeros((len(summary.histogram), len(LEVELS)))
        for channel, shares in zip(histogram, summary.histogram, strict=True):
            channel[list(shares)] = np.multiply(list(shares.values()), summary.cases)
        parts.append(
            Fingerprint(
                shapes=shapes.astype(int),
                crops=(shapes * summary.kept).round().clip(1).astype(int),
                spacings=spacings,
                eight_bit=np.full(count, summary.eight_bit),
                hounsfield=along[:, None] < summary.hounsfield,
                air=along[:, None] < summary.air,
                lopsided=np.tile(np.array(vetoed, float)[:, None], (count, 1, 1)),
                classes=classes,
                centres=np.zeros((count, labels, dims)),
                thickness=thickness,
                cut=along < summary.cut,
                histogram=histogram,
            )
        )
    return Fingerprint.merge(parts, max(len(summary.histogram) for summary in summaries))


def _answers(cohort: Cohort, cases: Sequence[Case]) -> NDArray[np.float32]:
    return np.array(list(apply_labels(cases, cohort.facts, cohort.labels, cohort.task, Log())[1].values()))


def _refuse_ids(cohort: Cohort) -> None:
    """The names of classes are sent, so they must not be those of patients."""
    labels, patients = cohort.labels, {case.patient for case in cohort.cases} - {None}
    if cohort.task is Task.CLASSIFY and not labels.selective and 1 < len(labels.names) == len(patients):
        holders = count_patients(cohort, cohort.cases)
        if set(holders.values()) == {1}:
            raise InputError(
                f"Each class ({listing(holders, 3)}) belongs to one patient, so they may be ids. Nothing was sent. "
                "Name another column with --target, or confirm them with --set 'labels=[NAME, ...]'."
            )


def _quantiles(rows: NDArray[Any]) -> tuple[Axes, ...]:
    return tuple(map(_rounded, np.quantile(rows, _QUANTILES, axis=0)))


def _rounded(values: NDArray[Any]) -> tuple[float, ...]:
    return tuple(float(f"{value:.4g}") for value in values)
