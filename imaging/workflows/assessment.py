"""From observations to metrics.json, a table of cases and the report. `train` and `evaluate` share this."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from imaging.core.files import write_csv, write_text
from imaging.core.progress import console
from imaging.core.terms import Task
from imaging.data import Case, Cohort, Labels
from imaging.data.overlap import Keys, Overlap, find_overlap
from imaging.evaluation.calibration import Calibration, Calibrator, as_probabilities, decide
from imaging.evaluation.classification import SPECIFICITY, Classified
from imaging.evaluation.comparison import Answer, compare_models
from imaging.evaluation.intervals import Codes, Floats, codes
from imaging.evaluation.regression import Regressed
from imaging.evaluation.segmentation import Segmented
from imaging.evaluation.subgroups import AnyResults
from imaging.evaluation.summary import summarise
from imaging.inference.folder import Record
from imaging.inference.predictions import size_unit
from imaging.report.assessment import Assessment, Explained
from imaging.report.worst import worst_pictures
from imaging.workflows.observation import Observation, Observer

METRICS, REPORT = "metrics.json", "report.html"
Factors = Mapping[str, Mapping[str, str]]


@dataclass(frozen=True)
class Unseen:
    """The cases to score, and what metrics.json says about their overlap with what the model was fitted on."""

    cases: tuple[Case, ...]
    overlap: dict[str, Any]


def unseen(cohort: Cohort, cases: Sequence[Case], keys: Keys, keep: bool) -> Unseen:
    return without_seen(cases, find_overlap(keys, cases, cohort.facts), keep)


def without_seen(cases: Sequence[Case], overlap: Overlap, keep: bool) -> Unseen:
    """Cases that the model has seen are left out, unless they are to be kept or there are no others."""
    seen = overlap.cases
    new = tuple(case for case in cases if keep or case.id not in seen) or tuple(cases)
    left_out = len(cases) - len(new)
    return Unseen(new, overlap.summary() | {"left_out": left_out, "scored": len(seen) - left_out})


def calibrate(observer: Observer, start: Floats, specificity: float | None) -> tuple[Calibration, Classified]:
    """The calibration that the model keeps, and results in which no case met a calibration that it helped to fit."""
    labels = observer.cohort.labels
    scores, truth, patients = _arrays(observer.observations, labels)
    calibrator = Calibrator(start, labels.exclusive, _positive(labels), specificity)
    ranks = as_probabilities(scores + start, labels.exclusive)
    chances, cuts = calibrator.cross_fit(scores, truth, patients)
    return calibrator.fit(scores, truth, patients), _classified(observer, ranks, chances, cuts, specificity)


def results_of(observer: Observer, record: Record, specificity: float | None) -> AnyResults:
    """For a model as it stands."""
    labels, observations = observer.cohort.labels, observer.observations
    if observer.cohort.task is Task.SEGMENT:
        real = observer.in_millimetres
        units = "mm" if real else "pixels", size_unit(record.plan.dims, real)
        agreements = [one.agreements for one in observations]
        return Segmented(labels.names, _patients(observations), agreements, units, observer.tolerance)
    if labels.numeric:
        values, truth, patients = _arrays(observations, labels)
        return Regressed(labels.names, patients, truth, values)
    calibration = record.calibrated
    chances = calibration.probabilities(_arrays(observations, labels)[0], labels.exclusive)
    return _classified(observer, chances, chances, calibration.cuts(len(chances)), specificity)


def assess(
    name: str,
    observer: Observer,
    results: AnyResults,
    record: Record,
    factors: Factors,
    facts: dict[str, Any],
    *,
    against: Any = None,
    alarms: Sequence[str] = (),
    rivals: Mapping[str, Answer] | None = None,
    own: str = "Image and clinical",
    explained: Sequence[Explained] = (),
) -> Assessment:
    """`facts` go into the summary as they are. `rivals` are compared with the model, which is called `own`."""
    observations = observer.observations
    cases = [one.case for one in observations]
    facts = facts | {"failed": len(observer.failures)}
    if rivals and not isinstance(results, Segmented):
        facts["comparison"] = compare_models(own, results, rivals)
    distances = [one.unfamiliarity for one in observations if one.unfamiliarity is not None]
    if record.familiarity and distances:
        facts["drift"] = record.familiarity.drift(distances)
    summary = summary_of(name, cases, results, factors, facts, against, alarms)
    if isinstance(results, Segmented):
        tiles = observer.worst.tiles({case.id for case in cases})
    else:
        tiles = worst_pictures(cases, results, observer.cohort.modality)
    features, rows = np.array([one.features for one in observations]), list(_rows(name, observations, results))
    by_network = not isinstance(results, Segmented) and observer.one_network
    return Assessment(name, summary, results, features, by_network, tiles, rows, explained)


def summary_of(
    name: str,
    cases: Sequence[Case],
    results: Any,
    factors: Factors,
    facts: Mapping[str, Any],
    against: Any = None,
    alarms: Sequence[str] = (),
) -> dict[str, Any]:
    """One part of metrics.json. Alarms are also said at once."""
    groups = {factor: [values[case.id] for case in cases] for factor, values in factors.items()}
    summary = {**summarise(results, groups, against), **facts, "patients_known": all(case.patient for case in cases)}
    summary["alarms"] += alarms
    if seen := summary.get("overlap", {}).get("scored"):
        summary["alarms"].append(
            f"This is no test: the model has already seen {seen} of these cases or their patients."
        )
    for alarm in summary["alarms"]:
        console.print(f"ALARM, on the {name} cases: {alarm}", style="bold red")
    return summary


def write_numbers(out: Path, table: str, assessments: Sequence[Assessment]) -> dict[str, Any]:
    """Write metrics.json, and return what it holds. `table` names the file with a row for each case."""
    metrics = {part.name: part.summary for part in assessments}
    write_text(out / METRICS, json.dumps(metrics, indent=1, allow_nan=False))
    rows = [row for part in assessments for row in part.rows]
    write_csv(out / table, list(dict.fromkeys(key for row in rows for key in row)), rows)
    return metrics


def _rows(name: str, observations: Sequence[Observation], results: AnyResults) -> Iterator[dict[str, Any]]:
    for one, row in zip(observations, results.rows(), strict=True):
        trust = {"uncertainty": one.uncertainty, "unfamiliarity": one.unfamiliarity}
        yield {"case": one.case.id, "patient": one.case.patient, "split": name, **trust, **row}


def _classified(
    observer: Observer, ranks: Floats, chances: Floats, cuts: Floats, specificity: float | None
) -> Classified:
    labels = observer.cohort.labels
    _, truth, patients = _arrays(observer.observations, labels)
    calls, kind = decide(chances, cuts, labels.exclusive), (labels.names, labels.exclusive, _positive(labels))
    return Classified(*kind, patients, truth, ranks, chances, cuts, calls, specificity or SPECIFICITY, labels.ordered)


def _arrays(observations: Sequence[Observation], labels: Labels) -> tuple[Floats, Floats, Codes]:
    scores = np.array([one.scores for one in observations], float)
    return scores, np.array([labels.encode(one.case) for one in observations], float), _patients(observations)


def _patients(observations: Sequence[Observation]) -> Codes:
    return codes(one.case.patient or number for number, one in enumerate(observations))


def _positive(labels: Labels) -> int | None:
    return (
        None
        if not labels.exclusive or len(labels.names) != 2
        else labels.names.index(labels.positive or labels.names[1])
    )
