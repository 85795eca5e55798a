"""What the report adds for studies, and for a model that also uses clinical data."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from imaging.clinical.attribution import mean_importance
from imaging.evaluation.calibration import as_probabilities
from imaging.evaluation.classification import Classified
from imaging.evaluation.comparison import Answer, merit
from imaging.evaluation.intervals import Floats
from imaging.evaluation.regression import Regressed
from imaging.evaluation.segmentation import Segmented
from imaging.evaluation.subgroups import AnyResults
from imaging.inference.folder import Record
from imaging.inference.joint import PARTS
from imaging.inference.outputs import study_row
from imaging.inference.shares import importance, shares
from imaging.inference.studies import joint_models
from imaging.report.assessment import Assessment, Explained
from imaging.workflows.assessment import Factors, assess
from imaging.workflows.observation import Observer

_EXPLAINED = (0, 0.5, 1)  # places among the cases, from the lowest answer to the highest
_MOST_SHUFFLED = 2000  # cases


def assess_studies(
    name: str,
    observer: Observer,
    results: AnyResults,
    record: Record,
    factors: Factors,
    facts: dict[str, Any],
    *,
    baselines: Mapping[str, Answer] | None = None,
    skipped: Sequence[str] = (),
    **more: Any,
) -> Assessment:
    """As `assess`, which is all that it does for single images."""
    grouped = any(one.case.group for one in observer.observations)
    facts = facts | ({"unit": "study", "group": list(observer.cohort.group)} if grouped else {})
    if record.fusions and not isinstance(results, Segmented):
        parts = np.stack([one.found.parts for one in observer.observations if one.found], axis=1)
        cuts = results.cuts if isinstance(results, Classified) else np.ones_like(parts[0])
        rivals = {title: Answer(_values(part, record), cuts) for title, part in zip(PARTS, parts, strict=True)}
        more |= {"rivals": rivals | dict(baselines or {}), "explained": _explained(observer, results, record)}
        facts |= {"fusion": _fusion(record, skipped), "importance": _importance(observer, results, record)}
        facts |= {"called_out": list(observer.cohort.called_out)}
    assessment = assess(name, observer, results, record, factors, facts, **more)
    pairs = zip(assessment.rows, observer.observations, strict=True)
    return replace(
        assessment, rows=[row | (study_row(one.found) if grouped and one.found else {}) for row, one in pairs]
    )


def _values(scores: Floats, record: Record) -> Floats:
    labels = record.labels
    return labels.numbers(scores) if labels.numeric else as_probabilities(scores, labels.exclusive)


def _fusion(record: Record, skipped: Sequence[str]) -> dict[str, Any]:
    weights = dict(zip(PARTS, np.mean([one.weights for one in record.fusions], axis=0).tolist(), strict=True))
    models = list(dict.fromkeys(one.clinical.name for one in record.fusions))
    sentence = (
        f"The model adds up {', '.join(f'{part.lower()} ({weight:.2f})' for part, weight in weights.items())}. "
        "These weights were fitted on training patients whom the network had not seen, so 'Image only' learnt from "
        "fewer patients than a run without clinical data would. "
        f"The model of the clinical data was chosen by inner folds of the training patients: {'; '.join(models)}."
    )
    sentence += f" --time left no room for: {', '.join(skipped)}." * bool(skipped)
    return {"sentence": sentence, "skipped": list(skipped), "weights": weights, "clinical_models": models}


def _importance(observer: Observer, results: Classified | Regressed, record: Record) -> list[dict[str, Any]]:
    """Each member is judged on the cases that it has scored, and the members are averaged."""
    found = []
    for model in dict.fromkeys(one.model for one in observer.observations):
        keep = np.array([one.model is model for one in observer.observations])
        keep &= (keep.cumsum() - 1) % -(-keep.sum() // _MOST_SHUFFLED) == 0
        cases = [one for one, kept in zip(observer.observations, keep, strict=True) if kept]
        evidence = np.stack([one.found.evidence for one in cases if one.found], axis=1)

        def measure(scores: Floats, own: Classified | Regressed = results.take(keep)) -> float:  # noqa: B008
            return merit(own, _values(scores, record))

        for member, seen in zip(joint_models(model.network), evidence, strict=True):
            found.append(importance(member, record.labels, seen, [one.case.columns for one in cases], measure))
    return mean_importance(found)


def _explained(observer: Observer, results: Classified | Regressed, record: Record) -> Sequence[Explained]:
    labels, answers = record.labels, results.values if isinstance(results, Regressed) else results.ranks
    place = labels.names.index(labels.positive or labels.names[0])
    order, explained = np.argsort(answers[:, place]), []
    for row in dict.fromkeys(int(order[round(share * (len(order) - 1))]) for share in _EXPLAINED):
        one = observer.observations[row]
        if one.found:
            own = shares(one.model.network, record, one.found, one.case.columns)
            caption = "The starting value holds the images, with typical clinical data."
            explained.append(Explained(one.case.id, *own, caption))
    return explained
