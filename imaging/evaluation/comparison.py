"""Several models on the same cases."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from imaging.evaluation.calibration import decide
from imaging.evaluation.classification import Classified
from imaging.evaluation.intervals import Draws, Floats, Resample, estimate, estimates
from imaging.evaluation.ranking import roc_auc
from imaging.evaluation.regression import Regressed

_SHOWN = ("auc", "accuracy", "balanced_accuracy", "kappa", "mae", "rmse", "r2")


class Answer(NamedTuple):
    """A model's probabilities and their thresholds, or its numbers. A row for each case."""

    values: Floats
    cuts: Floats

    @classmethod
    def join(cls, parts: Sequence["Answer"]) -> "Answer":
        return cls(np.concatenate([part.values for part in parts]), np.concatenate([part.cuts for part in parts]))

    def take(self, keep: NDArray[Any]) -> "Answer":
        return Answer(self.values[keep], self.cuts[keep])


def answered(results: Classified | Regressed, answer: Answer) -> Classified | Regressed:
    """The same cases, as another model has them."""
    values, cuts = answer
    if isinstance(results, Regressed):
        return replace(results, values=values)
    return replace(results, ranks=values, chances=values, cuts=cuts, calls=decide(values, cuts, results.exclusive))


def compare_models(own: str, results: Classified | Regressed, rivals: Mapping[str, Answer]) -> list[dict[str, Any]]:
    """The model called `own` comes first. Each rival also has its `difference` from that in the headline measure."""
    with threadpool_limits(1):
        resample, headline = Resample.of(results.patients), results.headline
        first, second = resample.pair()
        ours = results.brief_draws(first)[headline]
        found: list[dict[str, Any]] = [{"model": own, "measures": estimates(_measures(results, resample))}]
        for name, answer in rivals.items():
            other = answered(results, answer)
            gap = estimate(other.brief_draws(second)[headline] - ours)
            found.append({"model": name, "measures": estimates(_measures(other, resample)), "difference": gap})
    return found


def merit(results: Classified | Regressed, values: Floats) -> float:
    """The headline measure for these probabilities or numbers, signed so that more is better."""
    if isinstance(results, Regressed):
        return -float(np.ma.masked_invalid(np.abs(values - results.truth)).mean(axis=0).mean())
    areas = np.array([roc_auc(results.truth[:, place], values[:, place]) for place in results.shown])
    return float(np.nanmean(areas)) if np.isfinite(areas).any() else float("nan")


def _measures(results: Classified | Regressed, resample: Resample) -> dict[str, Draws]:
    draws = results.brief_draws(resample)
    if isinstance(results, Classified):
        draws |= results.joint_draws(resample, draws)
    return {name: draws[name] for name in _SHOWN if name in draws}
