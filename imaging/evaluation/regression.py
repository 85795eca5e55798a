"""The measures of a model that predicts numbers."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from imaging.evaluation.intervals import Codes, Draws, Flags, Floats, Resample, average, estimates, ratio

LIMITS = 1.96  # standard deviations of the errors, to each side of the bias
_FEWEST = 5


@dataclass(frozen=True, eq=False)
class Regressed:
    """A row for each case and a column for each number, in its own units. `truth` is NaN where unknown."""

    headline: ClassVar[str] = "mae"

    names: tuple[str, ...]
    patients: Codes
    truth: Floats
    values: Floats

    def take(self, keep: Flags) -> Self:
        return replace(self, patients=self.patients[keep], truth=self.truth[keep], values=self.values[keep])

    def shortfall(self) -> Floats:
        """How far each case is from the truth, in standard deviations of that."""
        spread = np.ma.masked_invalid(self.truth).std(axis=0).filled(1).clip(1e-12)
        return np.asarray(np.nan_to_num(np.abs(self.values - self.truth) / spread).max(axis=1))

    def rows(self) -> Iterator[dict[str, Any]]:
        """Case by case, for a table."""
        endings = [f"_{name}" * (len(self.names) > 1) for name in self.names]
        for truth, values in zip(self.truth.tolist(), self.values.tolist(), strict=True):
            yield {
                kind + ending: None if np.isnan(number) else float(f"{number:.7g}")
                for ending, true, value in zip(endings, truth, values, strict=True)
                for kind, number in (("truth", true), ("prediction", value), ("error", value - true))
            }

    def draws(self, resample: Resample) -> dict[str, Draws]:
        return average([self._number_draws(place, resample) for place in range(len(self.names))])

    brief_draws = draws

    def differences(self, other: Self, resample: Resample) -> dict[str, Draws]:
        first, second = resample.pair()
        ours, theirs = self.draws(first), other.draws(second)
        return {name: ours[name] - theirs[name] for name in ours}

    def judged(self, resample: Resample) -> dict[str, bool]:
        return {"mae": all(resample.count(~np.isnan(own)) >= _FEWEST for own in self.truth.T)}

    def summary(self, resample: Resample) -> dict[str, Any]:
        numbers = [self._number_draws(place, resample) for place in range(len(self.names))]
        mean = estimates(average(numbers))
        classes = dict(zip(self.names, map(estimates, numbers), strict=True))
        known = [own[~np.isnan(own)] for own in self.truth.T]
        return {
            "mae_of_guessing": float(np.mean([abs(own - np.median(own)).mean() for own in known if own.size])),
            "per_image": {"overall": mean, "average": mean, "classes": classes},
        }

    def _number_draws(self, place: int, resample: Resample) -> dict[str, Draws]:
        known = ~np.isnan(self.truth[:, place])
        centre = self.truth[known, place].mean() if known.any() else 0
        truth, values = self.truth[:, place] - centre, np.where(known, self.values[:, place] - centre, np.nan)
        errors, weight = values - truth, resample.total(known)

        def plain(each: Floats) -> Draws:
            return ratio(resample.total(np.nan_to_num(each)), weight)

        def covariance(first: Floats, second: Floats) -> Draws:
            return plain(first * second) - plain(first) * plain(second)

        bias, squared, count = resample.mean(errors), resample.mean(errors**2, 0), int(known.sum())
        deviation = np.sqrt((squared - plain(errors) ** 2).clip(0) * count / max(1, count - 1))
        varies = [covariance(own, own).clip(0) * (len(np.unique(own[known])) > 1) for own in (truth, values)]
        return {
            "mae": resample.mean(np.abs(errors), 0),
            "rmse": np.sqrt(squared),
            "bias": bias,
            "lower_limit": bias - LIMITS * deviation,
            "upper_limit": bias + LIMITS * deviation,
            "r2": 1 - ratio(squared, varies[0]),
            "correlation": ratio(covariance(truth, values), np.sqrt(varies[0] * varies[1])).clip(-1, 1),
        }
