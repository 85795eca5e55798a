"""A classifier's measures."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from imaging.evaluation.calibration import decide, uncertainty
from imaging.evaluation.grades import grade_draws
from imaging.evaluation.intervals import Codes, Draws, Flags, Floats, Resample, average, estimates, ratio
from imaging.evaluation.ranking import ranking_draws

SPECIFICITY = 0.9
_BINS = 10
_FEWEST = 5  # patients with and without a class, below which a subgroup's measure is not judged


@dataclass(frozen=True, eq=False)
class Classified:
    """A row for each case and a column for each class. `truth` is NaN where unknown.

    `ranks` orders the cases. It differs from `chances` where those were cross-fitted, which shuffles near ties.
    `cuts` are the thresholds that gave `calls`. `positive` is set for two exclusive classes. `ordered` classes are
    grades, lowest first.
    """

    headline: ClassVar[str] = "auc"

    names: tuple[str, ...]
    exclusive: bool
    positive: int | None
    patients: Codes
    truth: Floats
    ranks: Floats
    chances: Floats
    cuts: Floats
    calls: Flags
    specificity: float = SPECIFICITY
    ordered: bool = False

    @property
    def shown(self) -> list[int]:
        """The classes that speak for the model."""
        return list(range(len(self.names))) if self.positive is None else [self.positive]

    def take(self, keep: Flags) -> Self:
        arrays = ("patients", "truth", "ranks", "chances", "cuts", "calls")
        return replace(self, **{name: getattr(self, name)[keep] for name in arrays})

    def shortfall(self) -> Floats:
        """How far each case's probabilities are from the truth."""
        return np.asarray(np.nan_to_num(np.abs(self.chances - self.truth)).max(axis=1))

    def rows(self) -> Iterator[dict[str, Any]]:
        """Case by case, for a table."""
        doubts = uncertainty(self.chances, self.exclusive).tolist()
        for truth, calls, chances, doubt in zip(self.truth, self.calls, self.chances.tolist(), doubts, strict=True):
            named = {
                "truth": "|".join(compress(self.names, truth == 1)),
                "prediction": "|".join(compress(self.names, calls)),
            }
            yield {"uncertainty": doubt, **named} | {
                f"p_{name}": p for name, p in zip(self.names, chances, strict=True)
            }

    def draws(self, resample: Resample) -> dict[str, Draws]:
        """The positive class's measures, or else the mean over classes."""
        return average([self._class_draws(place, resample) for place in self.shown]) | self._grade_draws(resample)

    def joint_draws(self, resample: Resample, mean: dict[str, Draws]) -> dict[str, Draws]:
        """The measures over all exclusive classes at once, as scikit-learn has them, given the `mean` of their own."""
        if not self.exclusive or self.positive is not None:
            return {}
        return self._accuracies(resample, mean) | self._grade_draws(resample)

    def brief_draws(self, resample: Resample) -> dict[str, Draws]:
        """Without the measures of calibration, on which subgroups are not compared."""
        return average([self._class_draws(place, resample, brief=True) for place in self.shown])

    def differences(self, other: Self, resample: Resample) -> dict[str, Draws]:
        first, second = resample.pair()
        ours, theirs = self.draws(first), other.draws(second)
        return {name: ours[name] - theirs[name] for name in ours}

    def judged(self, resample: Resample) -> dict[str, bool]:
        """The measures that subgroups are compared on, and whether these cases are enough for each."""
        enough = np.array(
            [[resample.count(self.truth[:, k] == side) >= _FEWEST for side in (1, 0)] for k in self.shown]
        )
        positives, negatives = bool(enough[:, 0].all()), bool(enough[:, 1].all())
        return {"auc": positives and negatives, "sensitivity": positives, "specificity": negatives}

    def summary(self, resample: Resample) -> dict[str, Any]:
        found: dict[str, Any] = {
            "positive": None if self.positive is None else self.names[self.positive],
            "chosen_specificity": self.specificity,
            "per_image": self._tables(resample),
        }
        if len(np.unique(self.patients)) < len(self.patients):
            pooled, rule = self.by_patient()
            found["per_patient"] = {"rule": rule, **pooled._tables(Resample.of(pooled.patients))}
        return found

    def by_patient(self) -> tuple[Self, str]:
        """One row a patient: the `mean` of their images or, if labels vary within patients, the `highest`."""
        order = np.argsort(self.patients, kind="stable")
        patients, starts, sizes = np.unique(self.patients[order], return_index=True, return_counts=True)

        def pool(values: NDArray[Any], how: np.ufunc) -> NDArray[Any]:
            return how.reduceat(values[order], starts)

        truth, cuts = pool(self.truth, np.fmax), pool(self.cuts, np.add) / sizes[:, None]
        if np.array_equal(truth, pool(self.truth, np.fmin), equal_nan=True):
            ranks, chances = (pool(values, np.add) / sizes[:, None] for values in (self.ranks, self.chances))
            calls, exclusive, rule = decide(chances, cuts, self.exclusive), self.exclusive, "mean"
        else:
            ranks, chances, calls = (pool(values, np.maximum) for values in (self.ranks, self.chances, self.calls))
            exclusive, rule = self.positive is not None, "highest"
            if (yes := self.positive) is not None:
                calls[:, 1 - yes] = ~calls[:, yes]
                for values in (truth, ranks, chances):
                    values[:, 1 - yes] = 1 - values[:, yes]
        pooled = replace(self, patients=patients, truth=truth, ranks=ranks, chances=chances, cuts=cuts, calls=calls)
        return replace(pooled, exclusive=exclusive), rule

    def _tables(self, resample: Resample) -> dict[str, Any]:
        classes = [self._class_draws(place, resample) for place in range(len(self.names))]
        mean = average(classes)
        if self.exclusive:
            mean |= self._accuracies(resample, mean)
        overall = mean if self.positive is None else classes[self.positive]
        tables: dict[str, Any] = {
            "overall": estimates(overall | self._grade_draws(resample)),
            "average": estimates(mean),
            "classes": dict(zip(self.names, map(estimates, classes), strict=True)),
            "counts": {name: self._counts(place) for place, name in enumerate(self.names)},
        }
        if self.exclusive:
            tables["confusion"] = ((self.truth == 1).T.astype(float) @ self.calls).astype(int).tolist()
        return tables

    def _accuracies(self, resample: Resample, mean: dict[str, Draws]) -> dict[str, Draws]:
        right, known = (self.calls & (self.truth == 1)).any(axis=1), (self.truth == 1).any(axis=1)
        return {"accuracy": resample.proportion(right, known), "balanced_accuracy": mean["sensitivity"]}

    def _grade_draws(self, resample: Resample) -> dict[str, Draws]:
        if not (self.ordered and self.exclusive):
            return {}
        return grade_draws(self.truth.argmax(axis=1), self.calls.argmax(axis=1), len(self.names), resample)

    def _counts(self, place: int) -> dict[str, int]:
        truth, called = self.truth[:, place], self.calls[:, place]
        cells = {"true_positives": (1, True), "false_negatives": (1, False)}
        cells |= {"false_positives": (0, True), "true_negatives": (0, False)}
        return {name: int(((truth == side) & (called == call)).sum()) for name, (side, call) in cells.items()}

    def _class_draws(self, place: int, resample: Resample, brief: bool = False) -> dict[str, Draws]:
        known = ~np.isnan(self.truth[:, place])
        resample = resample if known.all() else resample.take(known)
        positive, chances = self.truth[known, place] == 1, self.chances[known, place]
        mirrored = self.positive not in (None, place)
        draws = ranking_draws(positive, self.ranks[known, place], resample, self.specificity, mirrored)
        draws |= _decision_draws(positive, self.calls[known, place], resample, mirrored)
        if not brief:
            draws["brier"] = resample.mean((chances - positive) ** 2, 0, 1)
            draws["calibration_error"] = _calibration_error(positive, chances, resample)
        return draws


def reliability(positive: Flags, chances: Floats, bins: int) -> list[tuple[float, float]]:
    """For equal shares of the cases, from the lowest probabilities up: the mean probability and the true share."""
    parts = np.array_split(np.argsort(chances), bins)
    return [(float(chances[part].mean()), float(positive[part].mean())) for part in parts if len(part)]


def _decision_draws(positive: Flags, called: Flags, resample: Resample, mirrored: bool) -> dict[str, Draws]:
    sizes = np.repeat([resample.cases_each(positive), resample.cases_each(~positive)], 2)
    extra = resample.imagined(0.5)[:, :: -1 if mirrored else 1] * sizes
    tp, fn, fp, tn = (resample.totals(2 * ~positive + ~called, 4, np.ones(len(called))) + extra).T
    sensitivity, specificity = ratio(tp, tp + fn), ratio(tn, tn + fp)
    return {
        "sensitivity": sensitivity,
        "specificity": specificity,
        "ppv": ratio(tp, tp + fp),
        "npv": ratio(tn, tn + fn),
        "f1": ratio(2 * tp, 2 * tp + fp + fn),
        "accuracy": ratio(tp + tn, tp + fn + fp + tn),
        "balanced_accuracy": (sensitivity + specificity) / 2,
    }


def _calibration_error(positive: Flags, chances: Floats, resample: Resample) -> Draws:
    """The expected calibration error, over bins of equal width.

    Noise in any bin only ever adds to it, so plain draws would all lie above the truth. Draws that fall go down by
    the noise of all bins together.
    """
    bins = np.minimum((chances * _BINS).astype(np.intp), _BINS - 1)
    everyone = np.ones(len(bins), bool)
    extra = resample.imagined(0.25)[:, :2] * resample.cases_each(everyone)
    sums = np.c_[resample.totals(bins, _BINS, positive - chances), extra]
    gaps = ratio(sums, (resample.total(everyone) + extra.sum(axis=1))[:, None])
    noise = gaps - gaps[0]
    change = noise @ np.r_[np.sign(gaps[0, :_BINS]), 1, -1]
    return np.asarray(np.abs(gaps[0]).sum() + np.where(change > 0, change, -np.abs(noise).sum(axis=1))).clip(0, 1)
