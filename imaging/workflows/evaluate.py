"""`imaging evaluate`."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from imaging.core.errors import Failure, InputError, listing
from imaging.core.files import write_text
from imaging.core.terms import Task
from imaging.data import gather
from imaging.data.discovery import Data
from imaging.data.factors import find_factors
from imaging.data.overlap import Keys
from imaging.evaluation.calibration import Calibration
from imaging.inference.folder import Record
from imaging.inference.loading import load
from imaging.inference.model import Model
from imaging.inference.opening import table_model
from imaging.inference.table_model import TableModel
from imaging.report.evaluation import evaluation_page
from imaging.workflows.assessment import METRICS, REPORT, results_of, unseen, write_numbers
from imaging.workflows.observation import Observer
from imaging.workflows.output import FAILURES, check_output, replacing, write_failures
from imaging.workflows.settings import settle
from imaging.workflows.study_assessment import assess_studies

FILES = ("scores.csv", METRICS, REPORT, FAILURES)


@dataclass(frozen=True)
class Evaluation:
    """`metrics` is what metrics.json holds."""

    out: Path
    metrics: dict[str, Any]
    failures: tuple[Failure, ...]


def evaluate(
    model: str | Path | Model,
    data: Data,
    out: str | Path,
    *,
    against: str | Path | Model | None = None,
    overwrite: bool = False,
    **options: Any,
) -> Evaluation:
    """Score a model on labelled cases, which fit nothing, and write metrics.json and report.html to `out`.

    `by="site,sex"` adds subgroups. `against` is a second model, to compare with on the same cases.
    """
    settings, out = settle(options), Path(out)
    check_output(out, data, FILES, overwrite)
    if of_table := table_model(model):
        from imaging.workflows.table_prediction import evaluate_table

        return evaluate_table(of_table, data, out, settings, against)
    given = [model] if against is None else [model, against]
    models = [one if isinstance(one, Model) else load(one, device=settings.device) for one in given]
    record, rival = models[0].record, models[-1].record
    reordered = record.plan.task == rival.plan.task == Task.CLASSIFY and record.labels.exclusive
    check_comparable(models[0], models[-1], any_order=reordered)
    needed = {"group": settings.group or record.group or rival.group, "text": record.text or rival.text}
    settings = settings.model_copy(update=needed)
    cohort = gather(
        data,
        settings,
        seed=settings.seed,
        cache=settings.cache,
        labels=record.labels,
        unit=record.unit,
        channel_names=record.channel_names,
    )
    for one in models:
        one.check_columns({column for case in cohort.cases for column in case.columns}, str(cohort.root))
    factors = find_factors(cohort, settings.by, settings.site)
    keys = [Keys.beside(one.folder) if one.folder else Keys.none(complete=False) for one in models]
    new = unseen(cohort, cohort.cases, sum(keys[1:], keys[0]), keep=settings.seen_cases == "keep")

    observers = [Observer(cohort, settings.tolerance) for _ in models]
    for one, observer in zip(models, observers, strict=True):
        observer.observe(one, new.cases)
    failed = {failure.case: failure for observer in reversed(observers) for failure in observer.failures}
    for observer in observers:
        observer.keep_to(failed)
    records = [record, _in_order_of(record, rival, observers[-1]) if reordered else rival]
    results = [results_of(seen, own, settings.specificity) for seen, own in zip(observers, records, strict=False)]
    other = results[1] if against is not None else None
    facts = {"overlap": new.overlap}
    assessment = assess_studies("test", observers[0], results[0], record, factors, facts, against=other)

    failures = (*cohort.failures, *failed.values())
    with replacing(out, FILES):
        metrics = write_numbers(out, FILES[0], [assessment])
        write_text(out / REPORT, evaluation_page([assessment], record, cohort, failures))
        write_failures(out, failures)
    return Evaluation(out, metrics, failures)


def _in_order_of(record: Record, rival: Record, observer: Observer) -> Record:
    """Puts the rival's scores and calibration in the order of our classes, which differs if only one has grades."""
    order, fitted = [rival.labels.names.index(name) for name in record.labels.names], rival.calibrated
    observer.observations = [replace(one, scores=[one.scores[at] for at in order]) for one in observer.observations]
    moved = {key: [values[at] for at in order] for key, values in fitted.model_dump().items() if values}
    return rival.model_copy(update={"calibration": Calibration.model_validate(moved)})


def check_comparable(first: Model | TableModel, second: Model | TableModel, any_order: bool = False) -> None:
    ours, theirs = (
        (one.plan.task, sorted(one.labels.names) if any_order else one.labels.names, one.labels.exclusive)
        for one in (first, second)
    )
    if ours != theirs:
        raise InputError(
            f"--against: one model is to {ours[0]} {listing(ours[1])} "
            f"and the other to {theirs[0]} {listing(theirs[1])}. Compare models that were trained for the same labels."
        )
