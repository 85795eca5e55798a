"""Stretches the schedule over the time that is left, or over a number of steps."""

from dataclasses import dataclass
from time import monotonic
from typing import Any

import numpy as np
import torch
from pytorch_lightning import Callback, LightningModule, Trainer

from imaging.core.progress import warn
from imaging.networks.ranks import Ranks
from imaging.planning.describe import duration
from imaging.planning.plan import Schedule

NEVER = 2**62  # as an interval between validations
_BROKEN = 3  # steps in a row without a finite loss; float16 may overflow once and recover
_FORWARD_SHARE = 0.35  # of a training step's time, with a little to spare
_LEAST_SHARE, _FEWEST_STEPS = 0.25, 10  # of the time, and steps: training gets these whatever else needs


@dataclass(frozen=True)
class Closing:
    """The work that follows training: forward passes, counted in training batches, and other seconds."""

    batches: float
    seconds: float


class Budget(Callback):
    """Stops at the schedule's steps if it has them, else early enough for the closing work to end by `deadline`.

    On the way it has Lightning validate `checks` times. Lightning does so once more when it stops; that is skipped
    unless `last_check`, since the closing work does it. The ranks go by the clock that is furthest ahead.
    """

    def __init__(
        self,
        schedule: Schedule,
        deadline: float,
        closing: Closing,
        ranks: Ranks,
        *,
        seed: int,
        checks: int,
        last_check: bool,
    ) -> None:
        self.last_check, self.warned = last_check, False
        self.least = _LEAST_SHARE * (schedule.time or 0)
        self.steps, self.deadline, self.closing = schedule.steps, deadline, closing
        self.ranks, self.seed, self.checks, self.accumulate = ranks, seed, checks, schedule.accumulate
        self.started = self.last = monotonic()
        self.done = self.part = self.broken = 0
        self.diverged = False
        self.recent: list[float] = []
        self.share = self.before = 0.0

    def state_dict(self) -> dict[str, Any]:
        return {"done": self.done, "share": self.share}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """The rest of the schedule is stretched over the rest of the time."""
        self.done, self.share = state_dict["done"], state_dict["share"]
        self.before, self.least = self.share, self.least * (1 - self.share)

    def progress(self) -> float:
        return (self.done + 0.5) / self.steps if self.steps else self.share

    def seconds_left(self) -> float:
        step = float(np.median(self.recent)) if self.recent else 0
        if self.steps:
            return (self.steps - self.done) * step
        end = self.deadline - self.closing.seconds - self.closing.batches * step / self.accumulate * _FORWARD_SHARE
        if end < self.started + self.least and len(self.recent) >= _FEWEST_STEPS and not self.warned:
            self.warned = True
            late = duration(self.started + self.least - end)
            warn(f"Reading and validation need most of --time, so the run will be about {late} late.")
        return max(end, self.started + self.least) - monotonic()

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.started = self.last = monotonic()

    def on_train_batch_start(self, trainer: Trainer, pl_module: LightningModule, *_: Any) -> None:
        batch = self.done * self.accumulate + self.part
        seed = int(np.random.default_rng([self.seed, 4, batch, self.ranks.rank]).integers(2**31))
        torch.default_generator.manual_seed(seed)  # for dropout
        trainer.val_check_batch = NEVER

    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, outputs: Any, *_: Any) -> None:
        self.part = (self.part + 1) % self.accumulate
        if self.part:
            return
        now, checked, share = monotonic(), self._checks_due(), 0.0
        self.done, self.recent, self.last = self.done + 1, [*self.recent[-30:], now - self.last], now
        if self.steps:
            finished = self.done >= self.steps
        else:
            left, spent = self.seconds_left(), now - self.started
            share = min(self.before + (1 - self.before) * spent / (spent + max(left, 0)), self.done / _FEWEST_STEPS)
            finished = self.done >= _FEWEST_STEPS and left < self.recent[-1]
        if self.broken or self.done % 50 == 0:  # not every step: a GPU would wait
            self.broken = 0 if outputs["loss"].isfinite().item() else self.broken + 1
        own = max(share, self.share), finished or trainer.should_stop, self.broken >= _BROKEN
        self.share, stop, diverged = self.ranks.most(*own)
        trainer.should_stop, self.diverged = bool(stop or diverged), bool(diverged)
        if trainer.should_stop and not self.last_check:
            trainer.limit_val_batches = 0
        elif self._checks_due() > checked:
            trainer.val_check_batch = 1

    def _checks_due(self) -> int:
        """The last is kept clear of the end, where the finished model is validated."""
        return int(self.progress() * (self.checks + 1) * 0.97)
