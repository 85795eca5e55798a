"""Trains the networks that make up a model: one, or one a fold, each with its snapshots."""

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from time import monotonic

from pytorch_lightning import Callback
from torch import Tensor, nn

from imaging.core.errors import Failure
from imaging.core.progress import say
from imaging.core.terms import Split
from imaging.data import Case
from imaging.data.folds import Fold
from imaging.planning.hardware import Hardware
from imaging.training.checkpoints import Checkpoints
from imaging.training.compiling import compile_loss, repays_compiling
from imaging.training.datamodule import ImagingData
from imaging.training.fit import fit
from imaging.training.frozen import fit_frozen
from imaging.training.loggers import make_loggers
from imaging.training.modules import ImagingModule
from imaging.training.snapshots import Snapshots
from imaging.workflows.prepare import data_for
from imaging.workflows.settings import Settings


@dataclass(frozen=True)
class Job:
    """One training: a fold, or the whole run."""

    data: ImagingData
    module: ImagingModule
    logs: Path
    checkpoints: Checkpoints
    teacher: Callback | None = None


@dataclass(frozen=True)
class Trained:
    """`validation` are the cases that these networks have not seen."""

    networks: list[nn.Module]
    steps: int
    validation: tuple[Case, ...]
    failures: tuple[Failure, ...]


def plan_jobs(
    prepared: ImagingData,
    module: ImagingModule,
    folds: Sequence[Fold],
    settings: Settings,
    network: nn.Module | None,
    loss: Callable[[Tensor, Tensor], Tensor] | None,
    logs: Path,
    checkpoints: Callable[[str], Checkpoints],
) -> list[Job]:
    """All folds share one plan, so that their networks can be averaged. Each has a seed of its own."""
    if not folds:
        return [Job(prepared, module, logs, checkpoints("training"))]
    prepared.store.reside("cpu", 0)
    jobs = []
    for number, fold in enumerate(folds):
        own = settings.model_copy(update={"seed": settings.seed + number})
        data = data_for(fold.cohort, prepared.fingerprint, own, prepared.plan)
        name = f"fold-{number + 1}"
        jobs.append(Job(data, data.module(deepcopy(network), loss), logs / name, checkpoints(name)))
    return jobs


def fit_each(
    jobs: Sequence[Job],
    tested: int,
    hardware: Hardware,
    settings: Settings,
    deadline: float,
    callbacks: Sequence[Callback],
) -> Iterator[Trained]:
    """Each job gets an equal share of the time that is left when its turn comes. `tested` cases follow the last."""
    for done, job in enumerate(jobs):
        left = len(jobs) - done
        end = monotonic() + (deadline - monotonic()) / left
        if job.checkpoints.begun():  # it has had part of its share
            end = min(end, deadline - (left - 1) * (job.data.plan.schedule.time or 0))
        if len(jobs) > 1:
            say(f"Fold {done + 1} of {len(jobs)}")
            job.data.fill(hardware, until=(monotonic() + end) / 2)
        if job.data.plan.network.head != "trained":
            fitted = [fit_frozen(job.module.network, job.data, hardware, end, settings.specificity)]
            yield _trained(job, fitted, 0)
            continue
        if settings.compile or (settings.compile is None and repays_compiling(job.data, hardware)):
            compile_loss(job.module, job.data, hardware)
        snapshots = Snapshots(job.module, settings.snapshots)
        steps = fit(
            job.module,
            job.data,
            hardware,
            deadline=end,
            loggers=make_loggers(settings.loggers, job.logs),
            callbacks=callbacks,
            snapshots=snapshots,
            tested=(tested, len(jobs)) if left == 1 else (0, 1),
            checkpoints=job.checkpoints,
            teacher=job.teacher,
        )
        yield _trained(job, [*snapshots.kept, job.module.network], steps)


def _trained(job: Job, networks: list[nn.Module], steps: int) -> Trained:
    job.data.store.reside("cpu", 0)
    failures = tuple(dict(chain(*job.checkpoints.ranks.gather([*job.data.store.failures.items()]))).values())
    return Trained(networks, steps, job.data.cohort.part(Split.VALIDATION), failures)
