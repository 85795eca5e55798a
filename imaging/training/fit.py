"""Runs Lightning's loop within a budget."""

import signal
from collections.abc import Sequence
from copy import deepcopy
from time import monotonic

import numpy as np
import torch
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.loggers import Logger

from imaging.core.errors import InputError
from imaging.core.memory import reuse_freed_memory
from imaging.core.terms import Task
from imaging.core.threads import cpu_count
from imaging.networks.device import autocast
from imaging.networks.ranks import ALONE
from imaging.planning.hardware import Hardware
from imaging.planning.plan import BatchAugment
from imaging.planning.sizes import count_tiles
from imaging.training.budget import NEVER, Budget, Closing
from imaging.training.checkpoints import Checkpoints
from imaging.training.datamodule import ImagingData
from imaging.training.depthwise import fast_depthwise
from imaging.training.display import Display
from imaging.training.engine import placement, plain_lightning
from imaging.training.loggers import CarryOn
from imaging.training.modules import ImagingModule
from imaging.training.snapshots import Snapshots
from imaging.transforms.batch import RandWarp

_CHECKING_SHARE = 0.03  # of training, spent on the learning curve's validation points


class Diverged(InputError):
    """The loss or the weights are no longer finite."""


def trial_step(module: ImagingModule, data: ImagingData, hardware: Hardware) -> None:
    """One step that changes nothing, to find out before the run starts whether the network fits data and device.

    A GPU meanwhile holds as much as resident cases, the optimiser and DDP will take later.
    """
    plan = data.plan
    buffers = deepcopy(dict(module.named_buffers()))
    batch = data.augment(data.sampler.draw(0), 0, hardware.device)
    if plan.augment.batch.warp:  # which this one draw may have passed over
        RandWarp(BatchAugment(warp=1), plan.shape, [1] * plan.dims, plan.task == Task.SEGMENT)(batch)
    module.to(hardware.device)
    later = data.resident_bytes(hardware) + 12 * sum(weight.numel() for weight in module.parameters())
    _reserved = torch.empty(later * (hardware.kind == "cuda"), dtype=torch.uint8, device=hardware.device)
    with autocast(hardware.kind, plan.schedule.precision):
        with torch.no_grad():
            found = module.eval()(batch["image"][:1])
        wanted = (1, plan.outputs, *(plan.shape if plan.task == Task.SEGMENT else ()))
        if getattr(found, "shape", None) != wanted:
            raise InputError(
                f"network: for input of shape {(1, plan.channels, *plan.shape)} its scores must have shape {wanted}, "
                f"not {tuple(found.shape) if hasattr(found, 'shape') else type(found).__name__}. "
                f"Build it with {plan.outputs} outputs."
            )
        loss = module.train().batch_loss(batch)
    loss.backward()
    if hardware.kind != "cpu":
        optimiser = module.configure_optimizers()
        for group in optimiser.param_groups:
            group["lr"] = 0.0
        optimiser.step()
    module.zero_grad()
    module.load_state_dict(buffers, strict=False)


def fit(
    module: ImagingModule,
    data: ImagingData,
    hardware: Hardware,
    *,
    deadline: float,
    loggers: Sequence[Logger],
    callbacks: Sequence[Callback],
    snapshots: Snapshots,
    tested: tuple[int, int] | None,
    checkpoints: Checkpoints | None = None,
    teacher: Callback | None = None,
) -> int:
    """Train, leaving time before `deadline` to validate. Returns the number of steps taken.

    `tested` counts the test cases that follow, and the folds whose networks each has to go through. It is None
    if no report follows.
    With `checkpoints`, training goes on from the last of them, and on all their ranks. A `teacher` changes batches.
    """
    if done := checkpoints and checkpoints.finished():
        snapshots.load_state_dict({"kept": done["networks"][:-1]})
        module.network.load_state_dict(done["networks"][-1])
        return int(done["steps"])
    ranks = checkpoints.ranks if checkpoints else ALONE
    schedule, (test_cases, folds) = data.plan.schedule, tested or (0, 1)
    validated = data.held_out
    passes = snapshots.count * (validated + test_cases * folds) + validated * bool(callbacks)
    closing = _closing(data, validated + test_cases, passes)
    closing = closing if tested else Closing(closing.batches / 2, 0)
    steps = schedule.steps or max(0, deadline - monotonic()) / 0.15
    affordable = _CHECKING_SHARE * steps / (_closing(data, validated, validated).batches / 3)
    checks = int(ranks.most(min(20, affordable))[0])
    budget = Budget(schedule, deadline, closing, ranks, seed=data.seed, checks=checks, last_check=bool(callbacks))
    module.progress = budget.progress
    reuse_freed_memory()
    torch.set_num_threads(min(torch.get_num_threads(), cpu_count()))

    own = [budget, Display(budget), CarryOn(loggers), snapshots, *filter(None, [teacher])]
    with plain_lightning(), fast_depthwise(module):
        trainer = Trainer(
            **placement(hardware, ranks),
            precision=schedule.precision,
            accumulate_grad_batches=schedule.accumulate,
            max_epochs=-1,
            logger=list(loggers),
            callbacks=[*own, *callbacks, *filter(None, [checkpoints])],
            default_root_dir=loggers[0].save_dir if loggers else None,
            enable_checkpointing=any(hasattr(callback, "best_model_path") for callback in callbacks),
            enable_progress_bar=False,
            enable_model_summary=False,
            num_sanity_val_steps=0,
            limit_val_batches=1.0 if checks or callbacks else 0,
            val_check_interval=NEVER,
            check_val_every_n_epoch=None,
            log_every_n_steps=min(schedule.steps or 50, 10 if hardware.kind == "cpu" else 50),
        )
        try:
            latest = checkpoints.latest() if checkpoints else None
            trainer.fit(module, datamodule=data, ckpt_path=latest, weights_only=True)
        except SystemExit as stop:  # Lightning turns both signals into ordinary exits
            pressed = isinstance(stop.__context__, KeyboardInterrupt)
            raise (KeyboardInterrupt() if pressed else SystemExit(128 + signal.SIGTERM)) from None
    for buffer, first in zip(module.buffers(), ranks.first(lambda: [b.cpu() for b in module.buffers()]), strict=True):
        buffer.copy_(first)
    if budget.diverged or not all(tensor.isfinite().all() for tensor in module.network.state_dict().values()):
        raise Diverged(
            "Training diverged: the loss or the weights are no longer finite numbers, so no model was saved. "
            f"Train again with --overwrite --set schedule.learning_rate={schedule.learning_rate / 10:g}."
        )
    if checkpoints:
        checkpoints.finish(budget.done, [*snapshots.kept, module.network])
    return budget.done


def _closing(data: ImagingData, cases: int, passes: int) -> Closing:
    """An estimate of what it takes to predict and score this many cases from their files, and to report on them.

    `passes` counts each case once for every network that it goes through.
    """
    plan, tiles, scored = data.plan, 1.0, 0
    if plan.task == Task.SEGMENT:
        scored = 40 + 2 * plan.outputs  # nanoseconds a voxel; most of it goes to surface distances and lesions
        tiles = float(np.mean([count_tiles(shape, plan.network.size, plan.network.overlap) for shape in data.shapes]))
    voxels = float(data.fingerprint.shapes.prod(axis=1).mean())
    each = 0.004 + voxels * (20 * plan.channels + scored) * 1e-9
    reads = cases + min(cases, 8) * (plan.task != Task.SEGMENT)  # the worst cases are read again, to be shown
    seconds = 2.5 + 0.03 * plan.outputs + reads * each / min(cpu_count(), cases, 4)
    return Closing(passes * tiles / plan.schedule.batch, seconds)
