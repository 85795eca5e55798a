"""The Lightning modules."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from pytorch_lightning import LightningModule
from torch import Tensor, nn
from torch.nn import functional

from imaging.core.terms import Task
from imaging.data import IGNORE
from imaging.evaluation.ranking import roc_auc
from imaging.inference.tiling import score_slabs
from imaging.networks.build import memory_format
from imaging.planning.plan import Plan
from imaging.training.losses import regions
from imaging.training.optimising import freeze, make_optimiser, set_rates
from imaging.transforms.batch import Batch


class ImagingModule(LightningModule):
    """What both tasks share. `progress` says how far the schedule is, from 0 to 1; by default, the trainer's steps."""

    def __init__(self, plan: Plan, network: nn.Module, loss: nn.Module, exclusive: bool) -> None:
        super().__init__()
        self.plan, self.loss, self.exclusive = plan, loss, exclusive
        self.network = network.to(memory_format=memory_format(plan.dims)).train()
        self.progress: Callable[[], float] = self._share_of_steps
        self.findings: list[Tensor] = []
        freeze(self.network, plan)

    def forward(self, image: Tensor) -> Any:
        return self.network(image.to(memory_format=memory_format(self.plan.dims)))

    def batch_loss(self, batch: Batch) -> Tensor:
        """Coarser heads, if there are any, each count half as much as the one before."""
        found = self(batch["image"])
        heads = found if isinstance(found, list | tuple) else [found]
        losses = []
        for level, scores in enumerate(heads):
            target = batch["target"]
            if scores.shape[2:] != target.shape[2:]:
                target = functional.interpolate(target, scores.shape[2:], mode="nearest-exact")
            with torch.autocast(scores.device.type, enabled=False):
                losses.append(self.loss(scores.float(), target, batch["known"]) / 2**level)
        return torch.stack(losses).sum() / (2 - 2.0 ** (1 - len(heads)))

    def training_step(self, batch: Batch) -> Tensor:
        loss = self.batch_loss(batch)
        self.log("loss", loss.detach(), batch_size=len(batch["image"]))
        return loss

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return make_optimiser(self, self.network, self.plan)

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        set_rates(self.trainer.optimizers[0], self.plan, self.progress())

    def on_validation_epoch_start(self) -> None:
        self.findings = []

    def _share_of_steps(self) -> float:
        total = self.trainer.estimated_stepping_batches
        return (self.global_step + 0.5) / total if 0 < total < math.inf else self.plan.schedule.warmup


class ClassificationModule(ImagingModule):
    """For one answer an image. Logs `loss`, and `validation_auc`: the mean over classes.

    For numbers it logs `validation_error`: the mean absolute error, in standard deviations of the training cases.
    """

    def scores(self, batch: Batch) -> Tensor:
        scores: Tensor = self(batch["image"])
        return scores.float()

    def validation_step(self, batch: Batch) -> None:
        scores = self.scores(batch)
        truth = batch["target"].masked_fill(~batch["known"], torch.nan)
        self.findings.append(torch.stack([truth, scores.log_softmax(1) if self.exclusive else scores]).cpu())

    def on_validation_epoch_end(self) -> None:
        truth, scores = torch.cat(self.findings, 1).numpy()
        if self.plan.task == Task.REGRESS:
            self.log("validation_error", float(np.nanmean(np.abs(scores - truth))))
            return
        areas = np.array([roc_auc(*column) for column in zip(truth.T, scores.T, strict=True)])
        if np.isfinite(areas).any():
            self.log("validation_auc", float(np.nanmean(areas)))


class SegmentationModule(ImagingModule):
    """Logs `loss`, and `validation_dice`: the mean over whole cases and labels, at the network's resolution."""

    def validation_step(self, batch: Batch) -> None:
        target, known, start = batch["target"], batch["known"][0], 0
        counts = torch.zeros(2, len(known), device=target.device)
        for slab in score_slabs(self, batch["image"][0], self.plan.shape, self.plan.network.overlap):
            wanted = target[:, :, start : start + slab.shape[1]]
            start += slab.shape[1]
            labels = slab.argmax(0, keepdim=True) if self.exclusive else slab > 0
            found = regions(labels[None].to(torch.uint8), len(known), self.exclusive) & (wanted != IGNORE)
            truth = regions(wanted, len(known), self.exclusive)
            counts += torch.stack([2 * (found & truth), found.byte() + truth]).flatten(3).sum(3)[:, 0]
        self.findings.append((counts[0] / counts[1])[known].cpu())

    def on_validation_epoch_end(self) -> None:
        self.log("validation_dice", torch.cat(self.findings).nanmean())
