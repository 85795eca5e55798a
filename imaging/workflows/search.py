"""A search over a few settings, in short trainings on an inner split of the training cases."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from time import monotonic
from typing import Any

import optuna
from pydantic import TypeAdapter, ValidationError
from pytorch_lightning import Callback, LightningModule, Trainer
from torch import Tensor, nn

from imaging.core.cache_folder import cache_folder
from imaging.core.errors import InputError
from imaging.core.files import digest, write_text
from imaging.core.progress import console, say, warn
from imaging.core.schema import Schema
from imaging.core.terms import Split, Task
from imaging.data.folds import inner_split
from imaging.planning.hardware import Hardware
from imaging.planning.plan import NO_WEIGHTS, Plan
from imaging.training.datamodule import ImagingData
from imaging.training.fit import Diverged, fit
from imaging.training.snapshots import Snapshots
from imaging.workflows.attempt import Attempt
from imaging.workflows.few_label_options import SEARCHABLE
from imaging.workflows.prepare import data_for
from imaging.workflows.trial import Ready

Loss = Callable[[Tensor, Tensor], Tensor]
_JUDGING = 0.25  # share of the training patients
_FEWEST_STEPS = 30  # of a trial, where the time decides
_SIGNS = {"validation_auc": 1, "validation_dice": 1, "validation_error": -1}


class _Trial(Schema):
    """`score` is None if training diverged. More is better."""

    values: dict[str, Any]
    score: float | None
    measure: str
    steps: int
    seconds: float

    @property
    def merit(self) -> float:
        return -math.inf if self.score is None else self.score


_TRIALS = TypeAdapter(list[_Trial])


class _Judge(Callback):
    """Keeps the last validation score of a training."""

    measure, score = "score", math.nan

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        for name in _SIGNS.keys() & trainer.callback_metrics.keys():
            self.measure = name.removeprefix("validation_")
            self.score = _SIGNS[name] * trainer.callback_metrics[name].item()


def search(ready: Ready, network: nn.Module | None, loss: Loss | None, attempt: Attempt, until: float) -> Plan:
    """The plan with the best settings found. The trials share the plan's steps, or the time `until`.

    The plan's own settings go first, and win a tie. That trial also fixes the number of steps for the others.
    """
    settings, plan = attempt.settings, ready.data.plan
    _check_effect(plan, settings.search)
    inner, file = inner_split(ready.data.cohort, _JUDGING, settings.seed), _journal(ready.data, attempt)
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = optuna.samplers.TPESampler(seed=settings.seed, n_startup_trials=max(3, settings.trials // 3))
    study = optuna.create_study(direction="maximize", sampler=sampler)
    space = {name: _distribution(name, _own(plan, name)) for name in settings.search}
    study.enqueue_trial({name: _own(plan, name) for name in settings.search})

    done: list[_Trial] = []
    with suppress(OSError, ValidationError):
        done = _TRIALS.validate_json(file.read_bytes()) if attempt.resume else []
    for earlier in done:
        study.tell(study.ask(space), earlier.merit)
    share, spent = (until - monotonic()) / settings.trials, sum(trial.seconds for trial in done)
    attempt.started -= spent
    while not done or (len(done) < settings.trials and monotonic() + spent + done[-1].seconds < until):
        asked = study.ask(space)
        values = {name: float(f"{v:.3g}") if isinstance(v, float) else v for name, v in asked.params.items()}
        steps = max(1, plan.schedule.steps // settings.trials) if plan.schedule.steps else None
        steps = next((trial.steps for trial in done if trial.steps), steps)
        own = _with(plan, values, {"steps": steps, "time": None if steps else max(share, 0.1)})
        data = data_for(inner, ready.data.fingerprint, settings, own)
        done.append(trial := _try(values, data, deepcopy(network), deepcopy(loss), ready.hardware))
        study.tell(asked, trial.merit)
        with suppress(OSError):
            write_text(file, _TRIALS.dump_json(done).decode())
        outcome = "no score" if trial.score is None else f"{trial.measure} {abs(trial.score):.3f}, {trial.steps} steps"
        say(f"Trial {len(done)}: {', '.join(f'{name} {value}' for name, value in values.items())}; {outcome}")
        if plan.schedule.time and 0 < trial.steps < _FEWEST_STEPS:
            warn(f"Trials of {trial.steps} steps say nothing, so the plan stays as it is. Give a search more --time.")
            return plan
    if all(trial.score is None for trial in done):
        warn("No trial gave a score, so the plan stays as it is. The training cases may be too few to split again.")
        return plan
    if len(done) < settings.trials:
        warn(f"--time allowed for only {len(done)} of the {settings.trials} trials.")
    reason = f"the best of {len(done)} trials, judged on {len(inner.part(Split.VALIDATION))} of the training cases"
    reasons = plan.reasons | {f"{SEARCHABLE[name][0]}.{name}": reason for name in settings.search}
    return _with(plan, max(done, key=lambda trial: trial.merit).values, {}).model_copy(update={"reasons": reasons})


def _check_effect(plan: Plan, names: Sequence[str]) -> None:
    idle = {"encoder_rate": plan.network.weights == NO_WEIGHTS, "foreground": plan.task != Task.SEGMENT}
    if name := next(filter(idle.get, names), None):
        only = "segmenters" if name == "foreground" else "pretrained weights"
        raise InputError(f"--search: {name} has no effect here, since it is for {only} only. Leave it out.")


def _journal(data: ImagingData, attempt: Attempt) -> Path:
    """Where finished trials are kept for --resume. The run folder is not written to before the plan is fixed."""
    settings, cohort = attempt.settings, data.cohort
    cases = [(case.id, case.targets, cohort.facts[case.id].content) for case in cohort.part(Split.TRAIN)]
    plan = data.plan.model_dump_json(exclude={"reasons"})
    key = digest(attempt.out.resolve(), plan, cohort.labels, settings.search, settings.trials, data.seed, cases)
    return cache_folder(settings.cache, "trials") / f"{key}.json"


def _try(
    values: dict[str, Any], data: ImagingData, network: nn.Module | None, loss: Loss | None, hardware: Hardware
) -> _Trial:
    started, judge, steps = monotonic(), _Judge(), 0
    deadline = started + (data.plan.schedule.time or math.inf)
    quiet, console.quiet = console.quiet, True
    try:
        module = data.module(network, loss)
        data.fill(hardware, until=(started + deadline) / 2)
        snapshots = Snapshots(module, 1)
        with suppress(Diverged):
            steps = fit(
                module,
                data,
                hardware,
                deadline=deadline,
                loggers=[],
                callbacks=[judge],
                snapshots=snapshots,
                tested=None,
            )
    finally:
        console.quiet = quiet
    score = judge.score if steps and math.isfinite(judge.score) else None
    return _Trial(values=values, score=score, measure=judge.measure, steps=steps, seconds=monotonic() - started)


def _own(plan: Plan, name: str) -> Any:
    return getattr(plan.schedule if SEARCHABLE[name][0] == "schedule" else plan.augment.batch, name)


def _distribution(name: str, own: Any) -> optuna.distributions.BaseDistribution:
    """Widened, if need be, to hold the plan's `own` value."""
    span = SEARCHABLE[name][1]
    if isinstance(span, list):
        return optuna.distributions.CategoricalDistribution(span)
    low, high = min(span[0], own), max(span[1], own)
    return optuna.distributions.FloatDistribution(low, high, log=low > 0)


def _with(plan: Plan, values: Mapping[str, Any], budget: Mapping[str, Any]) -> Plan:
    own = {name: value for name, value in values.items() if SEARCHABLE[name][0] == "schedule"}
    batch = plan.augment.batch.model_copy(update={name: values[name] for name in values.keys() - own.keys()})
    schedule, augment = (
        plan.schedule.model_copy(update={**own, **budget}),
        plan.augment.model_copy(update={"batch": batch}),
    )
    return plan.model_copy(update={"schedule": schedule, "augment": augment})
