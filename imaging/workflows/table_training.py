"""`imaging train`, for a table without images."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Any, cast

import yaml

from imaging.clinical.baselines import NEIGHBOURS, entrants, title
from imaging.clinical.cohort import Sample, TableCohort, gather_rows
from imaging.clinical.contest import Contest, hold_contest
from imaging.clinical.copies import RowKeys, copy_keys
from imaging.clinical.winner import Winner
from imaging.core.errors import InputError, listing, suggestion
from imaging.core.files import write_text
from imaging.core.progress import say, track, warn
from imaging.core.terms import Split
from imaging.data.factors import find_factors
from imaging.data.folds import Fold, make_folds
from imaging.data.problems import Log
from imaging.data.tables import Table
from imaging.evaluation.familiarity import fit_familiarity
from imaging.evaluation.summary import fold_scores
from imaging.inference.folder import write_model
from imaging.inference.neighbours import write_neighbours
from imaging.inference.opening import table_model
from imaging.inference.table_model import TableModel
from imaging.inference.table_record import TableRecord
from imaging.planning.describe import duration
from imaging.planning.plan import NO_WEIGHTS, Choices
from imaging.report.assessment import Assessment
from imaging.report.card import model_card
from imaging.report.evaluation import evaluation_page
from imaging.workflows.assessment import METRICS, REPORT, Factors, write_numbers
from imaging.workflows.attempt import CONFIG, MODEL, RUN_FILES
from imaging.workflows.output import check_output, read_failures, replacing, write_failures
from imaging.workflows.prepare import show_cohort
from imaging.workflows.run import FILES, Run, cross_validated, write_splits
from imaging.workflows.settings import Settings
from imaging.workflows.table_assessment import Scored, assess_rows

if TYPE_CHECKING:
    from imaging.inference.model import Model
    from imaging.planning.plan import Plan

_FILES = (*RUN_FILES, *FILES)
_FITTING = 0.7  # of the time that is left after reading; scoring and the report take the rest
_MOST_FAMILIAR = 300  # columns of the matrix, beyond which rows are not judged


def train_table(
    table: Table, data: object, out: Path, settings: Settings, *, started: float, overwrite: bool, resume: bool
) -> Run:
    """Nothing is written until all is done, so there is no checkpoint: `resume` only spares a finished run."""
    settings, config = _for_tables(settings), _config(settings)
    if resume and not overwrite and (done := _finished(out, config)):
        return done
    overwrite = overwrite or (resume and not any((out / name).exists() for name in RUN_FILES if name != CONFIG))
    check_output(out, data, _FILES, overwrite)
    say(f"Table     {table.name}: {len(table.rows):,} rows, no images" + "; columns go by position" * table.positional)
    found = gather_rows(table, settings, Log(), settings.seed)
    show_cohort(found.cohort)
    folds = make_folds(found.cohort, settings.folds, settings.site, settings.seed) if settings.folds else []
    cohort = cross_validated(found.cohort, folds, settings) if folds else found.cohort
    factors = find_factors(cohort, settings.by, settings.site)

    time, positions = settings.schedule.time, table.columns if table.positional else ()
    fitter = _Fitter(found, settings, positions, time and monotonic() + _FITTING * (started + time - monotonic()))
    held = [
        fitter.score_fold(fold, len(folds) + 1 - done) for done, fold in enumerate(track(folds, "Folds", len(folds)))
    ]
    sides = (Split.TRAIN, Split.VALIDATION) if folds else (Split.TRAIN,)
    taught = found.sample.of([case for case in cohort.cases if case.split in sides])
    contest = fitter.fit(taught, 1)
    model = fitter.model(contest.winner, taught, (out / MODEL).absolute())
    say(f"Model     {model.plan.name}")
    if skipped := [title(name, found.goal) for name in entrants(found.goal) if name not in contest.panel.heads]:
        warn(f"--time left no room for: {listing(skipped)}.")
    parts = _assess(found, contest, model, folds, held, factors, settings)

    with replacing(out, _FILES, overwrite=overwrite):
        write_text(out / CONFIG, config)
        write_splits(out / "splits.csv", cohort, folds)
        metrics = write_numbers(out, "validation.csv", parts)
        write_text(out / REPORT, evaluation_page(parts, model.record, cohort, cohort.failures))
        write_failures(out, cohort.failures)
        _write_patient_data(out, model, contest, taught)
        write_model(out / MODEL, model.record, model.network, model_card(model.record, metrics, cohort))
    if time and monotonic() - started > 1.1 * time:
        warn(f"This took {duration(monotonic() - started)}: the data needs more time than --time allows.")
    return Run(out, cast("Model", model), cast("Plan", model.plan), contest.steps, metrics, cohort.failures)


@dataclass(frozen=True)
class _Fitter:
    found: TableCohort
    settings: Settings
    positions: tuple[str, ...]
    deadline: float | None

    def fit(self, sample: Sample, left: int) -> Contest:
        """With its share of the time, as one of the contests that are `left`."""
        settings, goal, network = self.settings, self.found.goal, self.settings.network
        named = [network.backbone] if "backbone" in network.model_fields_set else []
        if named and named[0] not in entrants(goal):
            raise InputError(
                f"--backbone: '{named[0]}' is no model for this table. {suggestion(named[0], entrants(goal))}"
            )
        return hold_contest(
            sample.sheet,
            sample.truth,
            sample.groups,
            goal,
            self.found.chosen,
            settings,
            seed=settings.seed,
            seconds=self.deadline and (self.deadline - monotonic()) / left,
            specificity=settings.specificity,
            steps=settings.schedule.steps,
            winners=named,
        )

    def score_fold(self, fold: Fold, left: int) -> Scored:
        taught, held = (self.found.sample.of(fold.cohort.part(side)) for side in (Split.TRAIN, Split.VALIDATION))
        contest = self.fit(taught, left)
        return Scored(self.model(contest.winner), held, contest.answers(held.sheet))

    def model(self, winner: Winner, taught: Sample | None = None, folder: Path | None = None) -> TableModel:
        """With the rows that it was `taught`, it can tell which others are unlike them."""
        encoding, usual = winner.spec.encoding, None
        if taught and 0 < encoding.feature_width <= _MOST_FAMILIAR:
            usual = fit_familiarity(encoding.numbers(taught.sheet).astype(float), taught.groups)
        record = TableRecord(
            plan=winner.spec, labels=self.found.cohort.labels, positions=self.positions, familiarity=usual
        )
        return TableModel(record, winner, folder)


def _assess(
    found: TableCohort,
    contest: Contest,
    model: TableModel,
    folds: Sequence[Fold],
    held: Sequence[Scored],
    factors: Factors,
    settings: Settings,
) -> list[Assessment]:
    parts = []
    for side in (Split.VALIDATION, Split.TEST):
        facts: dict[str, Any] = {
            "called_out": list(found.chosen.alarms),
            "left_out_columns": dict(found.chosen.left_out),
        }
        in_folds = bool(folds) and side is Split.VALIDATION
        cases = [case for one in held for case in one.sample.cases] if in_folds else found.cohort.part(side)
        if not cases:
            continue
        sample = found.sample.of(cases)
        scored = held if in_folds else [Scored(model, sample, contest.answers(sample.sheet))]
        part = assess_rows(
            side.value, model, sample, scored, factors, facts | {"model": model.plan.name}, settings.specificity
        )
        if in_folds:
            scores = fold_scores(
                part.results, [fold.name for fold, one in zip(folds, held, strict=True) for _ in one.sample.cases]
            )
            part.summary["folds_by"] = "site" if settings.folds == "site" else "patient"
            part.summary["folds"] = [
                own | {"model": one.model.plan.name} for own, one in zip(scores, held, strict=True)
            ]
        parts.append(part)
    return parts


def _write_patient_data(out: Path, model: TableModel, contest: Contest, taught: Sample) -> None:
    """What stays in the run folder: the keys that `evaluate` finds seen rows by, and the cases for `--explain`."""
    RowKeys.of(copy_keys(taught.sheet, *model.plan.encoding.inputs, sure=True), taught.cases).save(out)
    if NEIGHBOURS in contest.panel.heads:
        plan = model.plan.model_copy(
            update={"models": (NEIGHBOURS,), "calibration": contest.calibrations.get((NEIGHBOURS,))}
        )
        finder = TableModel(
            model.record.model_copy(update={"plan": plan}), Winner(plan, contest.panel.only(plan.models))
        )
        write_neighbours(out, finder, [taught.cases[place] for place in contest.neighbours])


def _for_tables(settings: Settings) -> Settings:
    """With no images, `--weights` can only mean the text encoder."""
    weights = settings.network.weights
    if "weights" not in settings.network.model_fields_set or weights == NO_WEIGHTS:
        return settings
    if not settings.text:
        raise InputError("--weights: a model of a table starts from nothing but its rows. Leave the option out.")
    return settings.model_copy(update={"text_encoder": settings.text_encoder or weights})


def _config(settings: Settings) -> str:
    """Of the settings for images, only those that were given."""
    values = settings.model_dump(mode="json", exclude=set(Choices.model_fields))
    values |= settings.model_dump(mode="json", include=set(Choices.model_fields), exclude_unset=True)
    return yaml.safe_dump(values, sort_keys=False, default_flow_style=None, allow_unicode=True, width=120)


def _finished(out: Path, config: str) -> Run | None:
    if not ((out / MODEL).is_dir() and (out / CONFIG).is_file()):
        return None
    model = table_model(out)
    if model is None or (out / CONFIG).read_text(encoding="utf-8") != config:
        raise InputError(
            f"{out}: this run is finished, and had other settings. Choose another --out, or pass --overwrite."
        )
    say(f"{out} is already finished.")
    metrics = json.loads((out / METRICS).read_bytes())
    return Run(out, cast("Model", model), cast("Plan", model.plan), 0, metrics, read_failures(out))
