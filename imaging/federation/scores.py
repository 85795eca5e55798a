"""All that a site says about the finished model: means over its held-out cases, with their intervals."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import PositiveInt, TypeAdapter

from imaging.core.schema import Schema

_FEWEST = 2  # a score of one case, or of one patient, is that case's own

Measures = dict[str, dict[Literal["value", "low", "high"], float | None]]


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


SiteScores = dict[Literal["validation", "test"], Scores]
SITE_SCORES = TypeAdapter(SiteScores)


def shareable(metrics: Mapping[str, Mapping[str, Any]]) -> SiteScores:
    found = {}
    for split, summary in metrics.items():
        if summary["cases"] >= _FEWEST:
            levels = ("per_image", "per_patient")[: 1 + (summary["patients"] >= _FEWEST)]
            kept = {name: summary.get(name) for name in ("cases", "patients", "distance_unit", "size_unit")}
            found[split] = kept | {
                level: {part: summary[level][part] for part in Level.model_fields}
                for level in levels
                if level in summary
            }
    return SITE_SCORES.validate_python(found)


def combined(sites: Mapping[str, SiteScores], measure: str) -> dict[str, Any]:
    """For each split, every site's scores, and the mean of `measure` over the sites, weighted by their cases."""
    metrics = {}
    for split in ("validation", "test"):
        parts = {name: scores[split] for name, scores in sorted(sites.items()) if split in scores}
        values = {name: part.per_image.overall.get(measure, {}).get("value") for name, part in parts.items()}
        scored = [(value, parts[name].cases) for name, value in values.items() if value is not None]
        if parts:
            metrics[split] = {
                "cases": sum(part.cases for part in parts.values()),
                "patients": sum(part.patients for part in parts.values()),
                measure: sum(value * n for value, n in scored) / sum(n for _, n in scored) if scored else None,
                "sites": {
                    name: {measure: values[name], **part.model_dump(exclude_defaults=True)}
                    for name, part in parts.items()
                },
            }
    return metrics
