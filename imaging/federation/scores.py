"""All that a site says about the finished model: means over its held-out cases, with their intervals."""

from collections.abc import Collection, Mapping, Sequence
from statistics import fmean
from typing import Any, Literal, get_args

from pydantic import PositiveInt, TypeAdapter

from imaging.core.schema import Schema
from imaging.core.terms import Split

End = Literal["value", "low", "high"]
Measures = dict[str, dict[End, float | None]]


class Level(Schema):
    overall: Measures
    classes: dict[str, Measures]


class Scores(Schema):
    """The parts of a metrics.json that have these names."""

    cases: PositiveInt
    patients: PositiveInt
    distance_unit: str | None = None
    size_unit: str | None = None
    per_image: Level
    per_patient: Level | None = None


SiteScores = dict[Split, Scores]
SITE_SCORES = TypeAdapter(SiteScores)


def shareable(summary: Mapping[str, Any], holders: Mapping[str, int]) -> Scores | None:
    """One split's scores, without any that are one patient's own. `holders` counts the patients with each label."""
    if summary["patients"] < 2:
        return None
    private = {name for name, count in holders.items() if count == 1}
    if private and summary.get("positive"):  # either of two classes gives the other away
        private = set(holders)
    kept = {name: summary.get(name) for name in ("cases", "patients", "distance_unit", "size_unit")}
    levels = {level: _without(private, summary[level]) for level in ("per_image", "per_patient") if level in summary}
    return Scores.model_validate(kept | levels)


def _without(private: Collection[str], level: Mapping[str, Any]) -> Level:
    """The mean over labels would give a private one away, so it is taken anew, and so are its interval's ends."""
    if not private:
        return Level(overall=level["overall"], classes=level["classes"])

    def mean(rows: Sequence[Measures], measure: str) -> Any:
        found = [row[measure] for row in rows if row.get(measure, {}).get("value") is not None]
        return {end: fmean(one[end] or 0 for one in found) if found else None for end in get_args(End)}

    classes = {
        name: {measure: mean([], measure) for measure in row} if name in private else row
        for name, row in level["classes"].items()
    }
    rows = list(classes.values())
    return Level(overall={measure: mean(rows, measure) for measure in level["overall"]}, classes=classes)


def combined(sites: Mapping[str, SiteScores], measure: str) -> dict[str, Any]:
    """For each split, every site's scores, and the mean of `measure` over the sites, weighted by their cases."""
    metrics = {}
    for split in (Split.VALIDATION, Split.TEST):
        parts = {name: scores[split] for name, scores in sorted(sites.items()) if split in scores}
        values = {name: part.per_image.overall.get(measure, {}).get("value") for name, part in parts.items()}
        scored = [(value, parts[name].cases) for name, value in values.items() if value is not None]
        if parts:
            metrics[split.value] = {
                "cases": sum(part.cases for part in parts.values()),
                "patients": sum(part.patients for part in parts.values()),
                measure: sum(value * n for value, n in scored) / sum(n for _, n in scored) if scored else None,
                "sites": {
                    name: {measure: values[name], **part.model_dump(exclude_defaults=True)}
                    for name, part in parts.items()
                },
            }
    return metrics
