"""A search over a few settings, in short trainings on an inner split of the training cases."""

import math
from collections.abc import Callable, Mapping
from copy import deepcopy
from time import monotonic
from typing import Any

import optuna
from pytorch_lightning import Callback, LightningModule, Trainer
from torch import Tensor, nn

from imaging.core.errors import InputError
from imaging.core.progress import console, say, warn
from imaging.core.terms import Split
from imaging.data.folds import inner_split
from imaging.planning.hardware import Hardware
from imaging.planning.plan import Plan
from imaging.training.datamodule import ImagingData
from imaging.training.fit import fit
from imaging.training.snapshots import Snapshots
from imaging.workflows.few_label_options import SEARCHABLE
from imaging.workflows.prepare import data_for
from imaging.workflows.settings import Settings
from imaging.workflows.trial import Ready

Loss = Callable[[Tensor, Tensor], Tensor]
_JUDGING = 0.25  # share of the training patients
_SIGNS = {"validation_auc": 1, "validation_dice": 1, "validation_error": -1}


class _Judge(Callback):
    """The last validation score of a training, such that more is better."""

    name, score = "score", math.nan

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        for name in _SIGNS.keys() & trainer.callback_metrics.keys():
            self.name, self.score = (
                name.removeprefix("validation_"),
                _SIGNS[name] * trainer.callback_metrics[name].item(),
            )


def search(ready: Ready, network: nn.Module | None, loss: Loss | None, settings: Settings, until: float) -> Plan:
    """The plan with the best settings found. The trials share the plan's steps, or the time `until`.

    The plan's own settings go first, and win a tie. That trial also fixes the number of steps for the others.
    """
    plan, names, inner = ready.data.plan, settings.search, inner_split(ready.data.cohort, _JUDGING, settings.seed)
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = optuna.samplers.TPESampler(seed=settings.seed, n_startup_trials=max(3, settings.trials // 3))
    study = optuna.create_study(direction="maximize", sampler=sampler)
    space = {name: _distribution(name, _own(plan, name)) for name in names}
    study.enqueue_trial({name: _own(plan, name) for name in names})
    steps = plan.schedule.steps and max(1, plan.schedule.steps // settings.trials)
    share, took, results = (until - monotonic()) / settings.trials, 0.0, []
    while len(results) < settings.trials:
        if monotonic() + took > until and results:
            break
        started, trial, judge = monotonic(), study.ask(space), _Judge()
        values = {name: float(f"{v:.3g}") if isinstance(v, float) else v for name, v in trial.params.items()}
        budget = {"steps": steps, "time": None if steps else max(share, 0.1)}
        own = data_for(inner, ready.data.fingerprint, settings, _with(plan, values, budget))
        steps = _try(own, deepcopy(network), deepcopy(loss), ready.hardware, started + share, judge) or steps
        study.tell(trial, judge.score if math.isfinite(judge.score) else -math.inf)
        took = monotonic() - started
        results.append((judge.score, values))
        tried = ", ".join(f"{name} {value}" for name, value in values.items())
        say(f"Trial {len(results)}: {tried}; {judge.name} {abs(judge.score):.3f} after {steps} steps")
    if len(results) < settings.trials:
        warn(f"--time allowed for only {len(results)} of the {settings.trials} trials.")
    _, best = max(results, key=lambda result: result[0] if math.isfinite(result[0]) else -math.inf)
    reason = f"the best of {len(results)} trials, judged on {len(inner.part(Split.VALIDATION))} of the training cases"
    reasons = plan.reasons | {f"{SEARCHABLE[name][0]}.{name}": reason for name in names}
    return _with(plan, best, {}).model_copy(update={"reasons": reasons})


def _try(
    data: ImagingData,
    network: nn.Module | None,
    loss: Loss | None,
    hardware: Hardware,
    deadline: float,
    judge: _Judge,
) -> int:
    """The steps taken, or 0 if training diverged."""
    quiet, console.quiet = console.quiet, True
    try:
        module = data.module(network, loss)
        data.fill(hardware, until=(monotonic() + deadline) / 2)
        snapshots = Snapshots(module, 1)
        return fit(
            module, data, hardware, deadline=deadline, loggers=[], callbacks=[judge], snapshots=snapshots, tested=(0, 1)
        )
    except InputError:
        judge.score = math.nan
        return 0
    finally:
        console.quiet = quiet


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
