"""A site's turn in a round."""

import signal
from typing import Any

import numpy as np
import torch
from flwr.common import NDArrays
from pytorch_lightning import Callback, LightningModule, Trainer
from torch import Tensor, nn

from imaging.core.memory import reuse_freed_memory
from imaging.core.terms import Task
from imaging.core.threads import cpu_count
from imaging.federation.agreement import Agreement
from imaging.federation.balance import pooled_loss
from imaging.federation.wire import set_weights, weights_of
from imaging.networks.build import build_network
from imaging.networks.ranks import ALONE
from imaging.planning.hardware import Hardware
from imaging.planning.plan import Plan
from imaging.training.datamodule import ImagingData
from imaging.training.depthwise import fast_depthwise
from imaging.training.engine import placement, plain_lightning
from imaging.training.losses import SegmentationLoss
from imaging.training.modules import ImagingModule
from imaging.training.sampling import Sampler

_OWN_STATISTICS = 0.3  # of the schedule; after it, a classifier normalises with the averaged statistics of all sites


def plan_at_site(plan: Plan) -> Plan:
    """A site does not balance the classes by its own counts."""
    return plan.model_copy(update={"schedule": plan.schedule.model_copy(update={"balance": False})})


def module_at_site(agreement: Agreement, data: ImagingData) -> ImagingModule:
    """Its weights are random: those to start from come with each round."""
    plan, labels = agreement.record.plan, agreement.record.labels
    if plan.task is Task.CLASSIFY:
        return data.module_of(build_network(plan), pooled_loss(plan, labels, agreement.known, agreement.counts))
    return data.module_of(build_network(plan), SegmentationLoss(labels.exclusive, "dice" in plan.schedule.loss))


class Proximal(nn.Module):
    """FedProx (Li et al., 2020): a loss that also pulls the weights back to where they are now."""

    def __init__(self, loss: nn.Module, network: nn.Module, pull: float) -> None:
        super().__init__()
        self.loss, self.pull = loss, pull
        self.pairs = [(weight, weight.detach().clone()) for weight in network.parameters() if weight.requires_grad]

    def forward(self, *arguments: Tensor) -> Tensor:
        drift = torch.stack([(weight - start).square().sum() for weight, start in self.pairs]).sum()
        return torch.add(self.loss(*arguments), drift, alpha=self.pull / 2)


class LocalTraining(Callback):
    """One schedule runs over all the rounds, and the optimiser's moments stay at the site from one to the next."""

    def __init__(
        self, data: ImagingData, module: ImagingModule, hardware: Hardware, agreement: Agreement, seed: int
    ) -> None:
        self.data, self.module, self.hardware, self.agreement, self.seed = data, module, hardware, agreement, seed
        self.loss = module.loss
        self.normalising = [layer for layer in module.modules() if getattr(layer, "track_running_stats", False)]
        self.moments: dict[str, Any] | None = None
        self.losses: list[Tensor] = []
        reuse_freed_memory()
        torch.set_num_threads(min(torch.get_num_threads(), cpu_count()))

    def train(self, weights: NDArrays, number: int, steps: int) -> tuple[NDArrays, float]:
        """The weights after this many steps in round `number`, and the mean loss on the way."""
        data, module, pull = self.data, self.module, self.agreement.pull
        set_weights(module.network, weights)
        module.to(self.hardware.device).train()
        module.loss = Proximal(self.loss, module.network, pull) if pull else self.loss
        module.progress = lambda: (number + (module.global_step + 0.5) / steps) / self.agreement.rounds
        data.seed = int(np.random.default_rng([self.seed, number]).integers(2**31))
        data.sampler, self.losses = Sampler(data.store, data.sampler.order.tolist(), data.seed), []
        torch.manual_seed(data.seed)  # for dropout
        with plain_lightning(), fast_depthwise(module):
            trainer = Trainer(
                **placement(self.hardware, ALONE),
                precision=data.plan.schedule.precision,
                accumulate_grad_batches=data.plan.schedule.accumulate,
                max_steps=steps,
                callbacks=[self],
                logger=False,
                enable_checkpointing=False,
                enable_progress_bar=False,
                enable_model_summary=False,
                limit_val_batches=0,
            )
            try:
                trainer.fit(module, datamodule=data)
            except SystemExit:  # Lightning turns both signals into ordinary exits
                raise (SystemExit(128 + signal.SIGTERM) if trainer.received_sigterm else KeyboardInterrupt()) from None
        loss = float(torch.stack(self.losses).mean()) * data.plan.schedule.accumulate
        self.moments = trainer.optimizers[0].state_dict() if np.isfinite(loss) else None
        return weights_of(module.network), loss

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self.moments:
            trainer.optimizers[0].load_state_dict(self.moments)

    def on_train_batch_start(self, trainer: Trainer, pl_module: LightningModule, *_: Any) -> None:
        """FixBN (Zhong et al., 2023). A batch's own statistics hide a class that most of a site's cases share."""
        if self.data.plan.task is Task.CLASSIFY and self.module.progress() > _OWN_STATISTICS:
            for layer in self.normalising:
                layer.eval()

    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, outputs: Any, *_: Any) -> None:
        self.losses.append(outputs["loss"])
