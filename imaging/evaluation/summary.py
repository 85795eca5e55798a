"""All the numbers for one set of cases, as metrics.json holds them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from imaging.evaluation.alarms import find_alarms
from imaging.evaluation.intervals import Resample, estimate, estimates
from imaging.evaluation.subgroups import AnyResults, Results, compare_groups


def summarise(
    results: Results, factors: Mapping[str, Sequence[str]] | None = None, against: Results | None = None
) -> dict[str, Any]:
    """`factors` gives each case's group, for each way of grouping. `against` is another model on the same cases."""
    with threadpool_limits(1):  # the products are small, and more threads only get in each other's way
        resample = Resample.of(results.patients)
        details = results.summary(resample)
        tables, headline = details["per_image"], results.headline
        labels = {name: measures[headline]["value"] for name, measures in tables["classes"].items()}
        summary = {
            "cases": len(results.patients),
            "patients": len(np.unique(results.patients)),
            headline: tables["overall"][headline]["value"],
            **{name: found["value"] for name, found in tables["overall"].items() if name == "kappa"},
            "labels": {name: value for name, value in labels.items() if value is not None},
            **details,
            "subgroups": {name: compare_groups(results, resample, values) for name, values in (factors or {}).items()},
        }
        if against is not None:
            summary["against"] = {
                "model": estimates(results.draws(resample)),
                "other": estimates(against.draws(resample)),
                "difference": estimates(results.differences(against, resample)),
            }
    return {"alarms": find_alarms(summary), **summary}


def fold_scores(results: AnyResults, folds: Sequence[str]) -> list[dict[str, Any]]:
    """The headline measure of each fold by itself."""
    parts = {name: results.take(np.array(folds) == name) for name in dict.fromkeys(folds)}
    with threadpool_limits(1):
        draws = {name: part.brief_draws(Resample.of(part.patients))[part.headline] for name, part in parts.items()}
    return [
        {"fold": name, "patients": len(np.unique(part.patients)), part.headline: estimate(draws[name])}
        for name, part in parts.items()
    ]
