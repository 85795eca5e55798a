"""`imaging pretrain`."""

import json
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from time import monotonic
from typing import Any

from imaging.core.cache_folder import cache_folder
from imaging.core.errors import Failure
from imaging.core.files import write_text
from imaging.core.progress import say, warn
from imaging.core.terms import Split, Task
from imaging.data import Cohort, Labels
from imaging.data.discovery import Data
from imaging.data.overlap import KEYS, Keys
from imaging.data.unlabelled import gather_unlabelled
from imaging.networks.ranks import joined
from imaging.planning.fingerprint import Fingerprint, take_fingerprint
from imaging.planning.plan import Plan
from imaging.workflows.attempt import MODEL, Attempt
from imaging.workflows.output import FAILURES, read_failures, write_failures
from imaging.workflows.prepare import plan_for, show_cohort, show_plan
from imaging.workflows.run import inherited_keys, shareable_plan, write_splits
from imaging.workflows.run_state import RunState, remembered_device
from imaging.workflows.settings import Settings, settle
from imaging.workflows.several_devices import count_processes, launch

_METRICS = "metrics.json"
_FILES = ("splits.csv", _METRICS, "logs", KEYS, FAILURES)
_MOST_SCORED = 64  # validation cases
_CARD = """# Starting weights for {plan.dims}D images

A masked autoencoder: a U-Net over `{plan.network.backbone}` that learned to fill in hidden blocks of {cases} images.
It has learned no labels, and predicts nothing. Train from it with `imaging train DATA --weights MODEL`.
This is research software, not a medical device.

Training started from {origin}, and took {steps} steps.
On {scored[cases]} images that it had not seen, its mean squared error over hidden voxels is {scored[error]:.3f}.
Filling in each image's mean gives {scored[error_of_mean]:.3f}.
"""


@dataclass(frozen=True)
class Pretraining:
    """`out` is what `weights=` takes, and `metrics` is what metrics.json holds."""

    out: Path
    plan: Plan
    steps: int
    metrics: dict[str, Any]
    failures: tuple[Failure, ...]


def pretrain(
    data: Data, out: str | Path, *, overwrite: bool = False, resume: bool = False, **options: Any
) -> Pretraining:
    """Train a masked autoencoder on the images in `data`, which need no labels, and write the run folder `out`.

    `options` are those of the command line. With `resume`, a run that was stopped goes on.
    """
    started, out, settings = monotonic(), Path(out), settle(options)
    if (processes := count_processes(remembered_device(out, settings, resume))) > 1:
        return launch(partial(pretrain, data, out, overwrite=overwrite, resume=resume, **options), processes)
    with joined(out) as ranks:
        _pretrain(
            data, Attempt(data, out, _FILES, settings, ranks, started=started, overwrite=overwrite, resume=resume)
        )
    state = RunState.written(out)
    return Pretraining(out, state.plan, state.steps, json.loads((out / _METRICS).read_bytes()), read_failures(out))


def _pretrain(data: Data, attempt: Attempt) -> None:
    out, settings, ranks = attempt.out, attempt.settings, attempt.ranks
    cohort, fingerprint, inherited = ranks.first(lambda: _study(data, settings))
    attempt.check(cohort)
    if attempt.finished and attempt.plan:
        with attempt.writing(attempt.plan, cohort):
            return

    from imaging.inference.folder import Record, write_model
    from imaging.training.fit import fit
    from imaging.training.loggers import check_loggers, make_loggers
    from imaging.training.reconstruction import ReconstructionModule, finish
    from imaging.training.snapshots import Snapshots
    from imaging.workflows.trial import set_up

    check_loggers(settings.loggers)
    used = replace(cohort, cases=cohort.part(Split.TRAIN) + cohort.part(Split.VALIDATION)[:_MOST_SCORED])
    fixed = attempt.plan or ranks.first(lambda: _plan(used, fingerprint, settings))
    ready = set_up(
        used, fingerprint, settings, lambda d: ReconstructionModule(d.plan, d.module().network), ranks, fixed
    )
    prepared, module, plan = ready.data, ready.module, ready.data.plan
    show_plan(plan)
    deadline = attempt.deadline(plan)
    halfway = (monotonic() + deadline) / 2
    ranks.each(lambda: prepared.fill(ready.hardware, until=halfway, part=slice(ranks.rank, None, ranks.size)))

    with attempt.writing(plan, cohort):
        ranks.first(lambda: write_splits(out / "splits.csv", cohort, ()))
        steps = fit(
            module,
            prepared,
            ready.hardware,
            deadline=deadline,
            loggers=make_loggers(settings.loggers, out / "logs"),
            callbacks=(),
            snapshots=Snapshots(module, 1),
            tested=(0, 1),
            checkpoints=attempt.checkpoints(),
        )
        if not ranks.leads:
            return
        scored, trained = finish(module, prepared, ready.hardware), cohort.part(Split.TRAIN)
        attempt.note(steps)
        write_text(out / _METRICS, json.dumps({"validation": scored}, indent=1))
        write_failures(out, (*cohort.failures, *prepared.store.failures.values()))
        (inherited + Keys.of(trained, cohort.facts, trained=True)).save(out)
        origin = f"pretraining on unlabelled images, and that from {prepared.origin}"
        record = Record(plan=shareable_plan(plan), labels=cohort.labels, unit=cohort.unit, origin=origin)
        card = _CARD.format(plan=plan, cases=len(trained), origin=prepared.origin, steps=steps, scored=scored)
        write_model(
            out / MODEL, record.model_copy(update={"channel_names": cohort.channel_names}), module.network, card
        )


def _study(data: Data, settings: Settings) -> tuple[Cohort, Fingerprint, Keys]:
    """The images are planned for as a segmenter's, with one output a channel, and measured as a classifier's: whole."""
    cohort = gather_unlabelled(data, settings, seed=settings.seed, cache=settings.cache)
    show_cohort(cohort, "fill in hidden blocks of the images")
    say(f"Cache     {cache_folder(settings.cache, '')} (holds patient images; safe to delete)")
    if tested := len(cohort.part(Split.TEST)):
        warn(
            f"{tested} images are on the test side of the data's own split, and are not used. --split none takes them."
        )
    channels = range(1, 1 + max(cohort.facts[case.id].channels for case in cohort.cases))
    outputs = Labels(names=tuple(f"channel {number}" for number in channels), exclusive=False, selective=True)
    cohort = replace(cohort, labels=outputs)
    fingerprint = take_fingerprint(cohort, settings.cache)
    return replace(cohort, task=Task.SEGMENT), fingerprint, inherited_keys(settings.network.weights)


def _plan(cohort: Cohort, fingerprint: Fingerprint, settings: Settings) -> Plan:
    from imaging.networks.device import find_hardware

    plan = plan_for(cohort, fingerprint, settings, find_hardware(settings.device))
    network = plan.network.model_copy(update={"head": "reconstruction", "deep_supervision": False})
    unused = ("schedule.loss", "schedule.foreground", "network.overlap")
    reasons = {key: reason for key, reason in plan.reasons.items() if key not in unused}
    schedule = plan.schedule.model_copy(update={"foreground": 0})
    return plan.model_copy(update={"network": network, "schedule": schedule, "reasons": reasons})
