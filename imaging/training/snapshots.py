"""An ensemble from one run."""

from copy import deepcopy
from typing import Any

from pytorch_lightning import Callback, LightningModule, Trainer
from torch import nn

from imaging.training.modules import ImagingModule


class Snapshots(Callback):
    """Runs the learning rate's schedule `count` times over, and keeps the network from each cycle but the last."""

    def __init__(self, module: ImagingModule, count: int) -> None:
        self.module, self.count, self.cycle = module, count, 0
        self.kept: list[nn.Module] = []

    def state_dict(self) -> dict[str, Any]:
        return {"cycle": self.cycle, "kept": [network.state_dict() for network in self.kept]}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.cycle, self.kept = state_dict.get("cycle", 0), []
        for state in state_dict["kept"]:
            self.kept.append(deepcopy(self.module.network))
            self.kept[-1].load_state_dict(state)

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.overall = self.module.progress
        self.module.progress = lambda: self.overall() * self.count - self.cycle

    def on_train_batch_start(self, trainer: Trainer, pl_module: LightningModule, *_: Any) -> None:
        cycle = min(int(self.overall() * self.count), self.count - 1)
        if cycle > self.cycle and trainer.global_step:
            self.cycle = cycle
            self.kept.append(deepcopy(self.module.network))
