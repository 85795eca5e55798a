"""`imaging train`."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Any, TypeVar

from imaging.core.errors import Failure, InputError
from imaging.core.files import write_csv
from imaging.core.progress import say
from imaging.core.terms import Split
from imaging.data import Cohort
from imaging.data.discovery import Data
from imaging.data.factors import find_factors
from imaging.data.folds import Fold, make_folds
from imaging.data.lone_table import find_table
from imaging.data.overlap import KEYS, Keys
from imaging.networks.ranks import joined
from imaging.planning.describe import duration
from imaging.planning.fingerprint import Fingerprint, take_fingerprint
from imaging.planning.plan import CUSTOM_BACKBONE, NO_WEIGHTS, PRETRAINED, Choices, Plan
from imaging.workflows.attempt import CHECKPOINTS, Attempt
from imaging.workflows.few_label_options import check_methods
from imaging.workflows.output import FAILURES, read_failures
from imaging.workflows.prepare import show_plan, study
from imaging.workflows.run_state import RunState, remembered_device
from imaging.workflows.self_training import find_pools, pseudo_labels
from imaging.workflows.settings import Settings, settle
from imaging.workflows.several_devices import count_processes, launch
from imaging.workflows.unseen_split import validate_on_unseen

if TYPE_CHECKING:
    from pytorch_lightning import Callback
    from torch import Tensor, nn

    from imaging.inference.model import Model
    from imaging.workflows.assessment import Factors

    Loss = Callable[[Tensor, Tensor], Tensor]

FILES = ("splits.csv", "metrics.json", "report.html", "validation.csv", "logs", "neighbours", KEYS, FAILURES)
Budgeted = TypeVar("Budgeted", bound=Choices)


@dataclass(frozen=True)
class Run:
    """A finished training run. `metrics` is what metrics.json holds."""

    out: Path
    model: "Model"
    plan: Plan
    steps: int
    metrics: dict[str, Any]
    failures: tuple[Failure, ...]


def train(
    data: Data,
    out: str | Path,
    *,
    network: "nn.Module | None" = None,
    loss: "Loss | None" = None,
    callbacks: "Sequence[Callback]" = (),
    overwrite: bool = False,
    resume: bool = False,
    **options: Any,
) -> Run:
    """Train a model on the labelled images in `data`, validate it, and write the run folder `out`.

    `options` are those of the command line, such as `time="5m"`, `target="label"` or `set={"schedule.batch": 4}`.
    `network`, `loss` and `callbacks` take your own objects. With `resume`, a run that was stopped goes on.
    """
    started, out = monotonic(), Path(out)
    settings = settle(options | ({"backbone": CUSTOM_BACKBONE} if network is not None else {}))
    if network is None and settings.network.backbone == CUSTOM_BACKBONE:
        raise InputError(
            "network.backbone: 'custom' stands for your own network. Pass it as imaging.train(network=...)."
        )
    table = find_table(data, settings, settings.cache)
    check_methods(settings, out, images=not table)
    if table:
        if network is not None or loss is not None or callbacks:
            raise InputError(f"{table.name} names no images, and your own network, loss or callbacks need them.")
        from imaging.workflows.table_training import train_table

        work = partial(train_table, table, data, out, settings, started=started, overwrite=overwrite, resume=resume)
        with joined(out) as ranks:
            return ranks.first(work)
    if (processes := count_processes(remembered_device(out, settings, resume))) > 1:
        if network is not None or loss is not None or callbacks:
            raise InputError(
                "--device: your own objects cannot go to other processes. Start your script with torchrun."
            )
        launch(partial(_train_elsewhere, data, out, overwrite=overwrite, resume=resume, **options), processes)
        return _finished_run(out, None, settings)
    with joined(out) as ranks:
        attempt = Attempt(data, out, FILES, settings, ranks, started=started, overwrite=overwrite, resume=resume)
        return _train(data, attempt, network, loss, callbacks) or _finished_run(out, network, settings)


def _train(
    data: Data, attempt: Attempt, network: "nn.Module | None", loss: "Loss | None", callbacks: "Sequence[Callback]"
) -> Run | None:
    """The run, if this process is the one that finished it."""
    out, settings, ranks = attempt.out, attempt.settings, attempt.ranks
    cohort, fingerprint, folds, factors, inherited = ranks.first(lambda: _study(data, settings))
    cohort, pools = ranks.first(partial(find_pools, cohort, folds, settings))
    attempt.check(cohort)
    if attempt.finished and attempt.plan:
        with attempt.writing(attempt.plan, cohort):
            return None

    from imaging.inference.folder import Record
    from imaging.training.loggers import check_loggers
    from imaging.training.priors import balance_shifts, learn_familiarity
    from imaging.workflows.members import fit_each, plan_jobs
    from imaging.workflows.trial import set_up
    from imaging.workflows.validation import Validation

    check_loggers(settings.loggers)
    shares = len(folds) or (2 if settings.search else 1)
    fixed = attempt.plan and _scaled(attempt.plan, 1 / shares)
    share = _scaled(settings, 1 / shares)
    start = partial(set_up, cohort, fingerprint, share, lambda d: d.module(network, loss), ranks)
    ready = start(fixed)
    if settings.search and not fixed:
        from imaging.workflows.search import search

        until = (monotonic() + attempt.deadline(_scaled(ready.data.plan, shares))) / 2
        ready = start(ranks.first(partial(search, ready, network, loss, attempt, until)))
    prepared, module, hardware = ready.data, ready.module, ready.hardware
    plan = _scaled(prepared.plan, shares)
    show_plan(plan)
    deadline = attempt.deadline(plan)
    if plan.schedule.time and plan.network.head == "trained":
        say(f"The model will be ready in {duration(max(0, deadline - monotonic()))}.")
    halfway = (monotonic() + deadline) / 2
    ranks.each(lambda: prepared.fill(hardware, until=halfway, part=slice(ranks.rank, None, ranks.size)))
    familiarity = ranks.first(lambda: learn_familiarity(prepared, until=halfway))
    shifts = balance_shifts(prepared, module)
    jobs = plan_jobs(prepared, module, folds, settings, network, loss, out / "logs", attempt.checkpoints)
    for place, pool in enumerate(pools):
        jobs[place] = replace(jobs[place], teacher=pseudo_labels(pool, jobs[place].data, settings))
    record = Record(
        plan=shareable_plan(plan),
        labels=cohort.labels,
        unit=cohort.unit,
        channel_names=cohort.channel_names,
        origin=prepared.origin,
    )
    validation, steps = Validation(cohort, folds, record, hardware, settings, inherited), 0

    with attempt.writing(plan, cohort):
        ranks.first(lambda: write_splits(out / "splits.csv", cohort, folds))
        for pool in pools:
            validation.keys += Keys.of(pool.cases, pool.facts, trained=True)
        spare = out / CHECKPOINTS / "trained"
        for trained in fit_each(jobs, len(cohort.part(Split.TEST)), hardware, settings, deadline, callbacks):
            ranks.first(partial(validation.add, trained.networks, trained.validation, trained.failures, spare))
            steps += trained.steps
        if not ranks.leads:
            return None
        attempt.note(steps)
        model, metrics, failures = validation.conclude(out, factors, familiarity, shifts)
        return Run(out, model, plan, steps, metrics, failures)


def _study(data: Data, settings: Settings) -> tuple[Cohort, Fingerprint, Sequence[Fold], "Factors", Keys]:
    (cohort, fingerprint), inherited = study(data, settings), inherited_keys(settings.network.weights)
    if (again := validate_on_unseen(cohort, inherited, settings)) is not cohort:
        cohort, fingerprint = again, take_fingerprint(again, settings.cache)
    folds = make_folds(cohort, settings.folds, settings.site, settings.seed) if settings.folds else []
    factors = find_factors(cohort, settings.by, settings.site)
    return cross_validated(cohort, folds, settings) if folds else cohort, fingerprint, folds, factors, inherited


def _train_elsewhere(data: Data, out: Path, **options: Any) -> None:
    """A model is not sent between processes, but read from the run folder."""
    train(data, out, **options)


def _finished_run(out: Path, network: "nn.Module | None", settings: Settings) -> Run:
    from imaging.inference.loading import load

    state = RunState.read(out)
    if state is None:
        raise InputError(f"{out}: this process cannot see the run. All ranks need --out on a shared file system.")
    model, metrics = load(out, network=network, device=settings.device), json.loads((out / "metrics.json").read_bytes())
    return Run(out, model, state.plan, state.steps, metrics, read_failures(out))


def _scaled(choices: Budgeted, factor: float) -> Budgeted:
    """With that much of the time or the steps."""
    time, steps = choices.schedule.time, choices.schedule.steps
    budget = {"steps": max(1, round(steps * factor))} if steps else {"time": round(time * factor, 9)} if time else {}
    return choices.model_copy(update={"schedule": choices.schedule.model_copy(update=budget)})


def cross_validated(cohort: Cohort, folds: Sequence[Fold], settings: Settings) -> Cohort:
    """The cohort with its sides as they are in the first fold."""
    held = {case.id for case in folds[0].cohort.part(Split.VALIDATION)}
    cases = tuple(
        case if case.split is Split.TEST else replace(case, split=Split.VALIDATION if case.id in held else Split.TRAIN)
        for case in cohort.cases
    )
    source = f"{len(folds)} folds, {'one a site' if settings.folds == 'site' else 'by patient'}"
    say(f"Folds     {source}, in place of that split; they share the budget")
    return replace(cohort, cases=cases, split_source=f"{source}; the counts are those of the first")


def write_splits(file: Path, cohort: Cohort, folds: Sequence[Fold]) -> None:
    fold = {case.id: one.name for one in folds for case in one.cohort.part(Split.VALIDATION)}
    rows = (
        {"case": c.id, "patient": c.patient, "split": c.split, "fold": fold.get(c.id), "group": c.group}
        for c in cohort.cases
    )
    write_csv(file, ["case", "patient", "split", *["fold"] * bool(folds), *["group"] * bool(cohort.group)], rows)


def inherited_keys(weights: str) -> Keys:
    """The cases that the starting weights were trained on."""
    source = Path(weights)
    if weights in (NO_WEIGHTS, PRETRAINED) or not source.exists():
        return Keys.none(complete=True)
    folder = source.parent if source.is_file() else source / "model" if (source / "model").is_dir() else source
    return Keys.beside(folder).inherited()


def shareable_plan(plan: Plan) -> Plan:
    """Without the path of local weights."""
    if plan.network.weights in (NO_WEIGHTS, PRETRAINED):
        return plan
    return plan.model_copy(update={"network": plan.network.model_copy(update={"weights": "local"})})
