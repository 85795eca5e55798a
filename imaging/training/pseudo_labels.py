"""Self-training: the network labels plain images, and learns its confident answers on changed copies of them."""

import math
from time import monotonic
from typing import Any

import numpy as np
import torch
from pytorch_lightning import Callback, Trainer
from torch import Tensor, distributed, nn

from imaging.core.progress import warn
from imaging.core.terms import Task
from imaging.core.threads import thread_map
from imaging.data import IGNORE
from imaging.planning.plan import Augment, Plan
from imaging.training.datamodule import ImagingData
from imaging.training.sampling import Sampler
from imaging.transforms.batch import Batch, batch_augmentation

_PREPARING = 0.2  # of the time, at most
_START = 0.3  # of the schedule; before that, the network's answers are not worth learning


def pool_plan(plan: Plan) -> Plan:
    """For drawing unlabelled images: as they are, evenly, and half a batch at a time."""
    schedule = plan.schedule.model_copy(
        update={"batch": max(1, plan.schedule.batch // 2), "balance": False, "foreground": 0}
    )
    return plan.model_copy(update={"schedule": schedule, "augment": Augment()})


class PseudoLabels(Callback):
    """Swaps up to half of each batch for images of the `pool`, so a step needs no more memory than before.

    It needs no state in a checkpoint, and logs `confident`: the share of unlabelled images or voxels learned from.
    """

    def __init__(self, plan: Plan, pool: ImagingData, confidence: float) -> None:
        self.pool, self.confidence, self.exclusive = pool, confidence, pool.labels.exclusive
        pool.augmentation = batch_augmentation(_stronger(plan), self.exclusive)

    def on_fit_start(self, trainer: Trainer, pl_module: Any) -> None:
        """Preprocesses on all cores, and keeps to the images that there was time for: the rest would stall steps."""
        pool, ready = self.pool, []
        until = monotonic() + _PREPARING * (pool.plan.schedule.time or math.inf)
        order = np.random.default_rng(pool.seed).permutation(pool.training_cases).tolist()
        weight = int(pool.fingerprint.shapes.prod(axis=1).mean()) * 8 * pool.plan.channels
        for place, _ in zip(order, thread_map(pool.store.__getitem__, order, weigh=lambda _: weight), strict=True):
            ready.append(place)
            if monotonic() > until and len(ready) < len(order):
                warn(f"--time allowed for only {len(ready)} of the {len(order)} unlabelled images.")
                break
        pool.sampler = Sampler(pool.store, ready, pool.seed)

    def on_fit_end(self, trainer: Trainer, pl_module: Any) -> None:
        self.pool.store.reside("cpu", 0)

    def on_train_batch_start(self, trainer: Trainer, pl_module: Any, batch: Batch, batch_idx: int) -> None:
        if pl_module.progress() < _START or len(batch["image"]) < 2:
            return
        parts, rank = trainer.accumulate_grad_batches, trainer.global_rank
        step = trainer.global_step * parts + batch_idx % parts
        drawn = self.pool.sampler.draw(step, rank, trainer.world_size)
        images = drawn["image"][: len(batch["image"]) // 2].to(batch["image"].device)
        if trainer.world_size > 1:
            _follow_rank_zero(pl_module)
        modes = [(layer, layer.training) for layer in pl_module.modules()]
        with torch.no_grad(), trainer.precision_plugin.forward_context():
            scores = pl_module.eval()(images).float()
        for layer, mode in modes:
            layer.training = mode
        labelled, sure = self.label(scores)
        changed = self.pool.augment({"image": images, **labelled}, step, images.device, rank)
        taken = sure.flatten(1).any(1)
        for key, new in changed.items():
            old = batch[key][: len(new)]
            old.copy_(torch.where(taken.view(-1, *[1] * (new.ndim - 1)), new, old))
        pl_module.log("confident", sure.float().mean(), batch_size=len(images))

    def label(self, scores: Tensor) -> tuple[Batch, Tensor]:
        """The `target` and `known` that these scores suggest, and where they are sure enough."""
        if self.exclusive:
            chances, answers = scores.softmax(1).max(1, keepdim=True)
        else:
            chances, answers = scores.abs().sigmoid(), scores > 0
        sure = chances >= self.confidence
        if self.pool.plan.task == Task.SEGMENT:
            known = sure.new_ones(len(scores), len(self.pool.labels.names))
            return {"target": answers.to(torch.uint8).masked_fill(~sure, IGNORE), "known": known}, sure
        target = torch.zeros_like(scores).scatter_(1, answers, 1) if self.exclusive else answers.float()
        return {"target": target, "known": sure.expand_as(scores).clone()}, sure


def _follow_rank_zero(module: nn.Module) -> None:
    """Label with rank 0's normalisation statistics: those are what a checkpoint holds."""
    if buffers := [buffer for buffer in module.buffers() if buffer.is_floating_point()]:
        joined = torch.cat([buffer.flatten() for buffer in buffers])
        distributed.broadcast(joined, 0)
        for buffer, values in zip(buffers, joined.split([buffer.numel() for buffer in buffers]), strict=True):
            buffer.copy_(values.view(buffer.shape))


def _stronger(plan: Plan) -> Plan:
    """The plan's own changes, more often and further. One that is switched off stays off."""
    mild = plan.augment.batch
    tones = {name: min(2 * getattr(mild, name), 0.6) for name in ("brightness", "contrast", "gamma", "noise")}
    strong = mild.model_copy(update={"warp": float(mild.warp > 0), **tones})
    return plan.model_copy(update={"augment": Augment(batch=strong)})
