"""`imaging train`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Any, TypeVar

from imaging.core.errors import InputError
from imaging.core.progress import say
from imaging.core.terms import Split
from imaging.data import Cohort
from imaging.data.discovery import Data
from imaging.data.factors import find_factors
from imaging.data.folds import Fold, make_folds
from imaging.data.lone_table import find_table
from imaging.data.overlap import Keys
from imaging.networks.ranks import joined
from imaging.planning.describe import duration
from imaging.planning.fingerprint import Fingerprint, take_fingerprint
from imaging.planning.plan import CUSTOM_BACKBONE, Choices
from imaging.workflows.attempt import CHECKPOINTS, Attempt
from imaging.workflows.few_label_options import check_methods
from imaging.workflows.prepare import show_plan, study
from imaging.workflows.run import (
    FILES,
    Run,
    cross_validated,
    finished_run,
    inherited_keys,
    shareable_plan,
    write_splits,
)
from imaging.workflows.run_state import remembered_device
from imaging.workflows.self_training import find_pools, pseudo_labels
from imaging.workflows.settings import Settings, settle
from imaging.workflows.several_devices import count_processes, launch
from imaging.workflows.unseen_split import validate_on_unseen

if TYPE_CHECKING:
    from pytorch_lightning import Callback
    from torch import Tensor, nn

    from imaging.workflows.assessment import Factors

    Loss = Callable[[Tensor, Tensor], Tensor]

Budgeted = TypeVar("Budgeted", bound=Choices)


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
        return finished_run(out, None, settings)
    with joined(out) as ranks:
        attempt = Attempt(data, out, FILES, settings, ranks, started=started, overwrite=overwrite, resume=resume)
        return _train(data, attempt, network, loss, callbacks) or finished_run(out, network, settings)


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


def _scaled(choices: Budgeted, factor: float) -> Budgeted:
    """With that much of the time or the steps."""
    time, steps = choices.schedule.time, choices.schedule.steps
    budget = {"steps": max(1, round(steps * factor))} if steps else {"time": round(time * factor, 9)} if time else {}
    return choices.model_copy(update={"schedule": choices.schedule.model_copy(update=budget)})
