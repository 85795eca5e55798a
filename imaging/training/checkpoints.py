"""Checkpoints on a timer and on a signal, from which training goes on as if it had never stopped."""

import io
import math
import os
import pickle
import signal
import threading
import zipfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from time import monotonic
from typing import Any

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.plugins.io import TorchCheckpointIO
from torch import nn

from imaging.core.errors import InputError
from imaging.core.files import atomic, remove
from imaging.core.progress import say, warn
from imaging.networks.ranks import ALONE, Ranks

_OFTEN, _SHARE = 30, 0.01  # seconds between checkpoints, unless writing them would take more than this share
_FINISHED = "finished.pt"


class WholeFiles(TorchCheckpointIO):
    """A checkpoint appears whole or not at all, also after a power cut."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        if "://" in str(path):  # a callback of the user's that writes to remote storage
            return super().save_checkpoint(checkpoint, path, storage_options)
        content = io.BytesIO()  # torch would hide the cause of a failed write
        torch.save(checkpoint, content)
        with atomic(Path(path)) as scratch, scratch.open("wb") as file:
            file.write(content.getbuffer())
            file.flush()
            os.fsync(file.fileno())
        return None


class Checkpoints(Callback):
    """Those of one training, in `folder`: the last two steps that were saved and, in the end, the finished weights.

    `every` is in seconds. `saved` is called on rank 0 after each.
    """

    def __init__(
        self, folder: Path, every: float | None = None, ranks: Ranks = ALONE, saved: Callable[[], None] = lambda: None
    ) -> None:
        self.folder, self.every, self.ranks, self.saved = folder, every, ranks, saved
        self.last, self.took, self.step = monotonic(), 0.0, 0
        self.signal, self.validating = 0, False

    def begun(self) -> bool:
        return self.ranks.first(lambda: bool(self._files()))

    def latest(self) -> Path | None:
        """The newest that is not damaged."""
        return self.ranks.first(lambda: next((file for file in self._files() if _read(file)), None))

    def finished(self) -> dict[str, Any] | None:
        """What `finish` kept: the `steps`, and the state of each of the `networks`."""
        file = self.folder / _FINISHED
        return self.ranks.first(lambda: _read(file) if file.exists() else None)

    def finish(self, steps: int, networks: Sequence[nn.Module]) -> None:
        if self.ranks.leads:
            states = [network.state_dict() for network in networks]
            WholeFiles().save_checkpoint({"steps": steps, "networks": states}, self.folder / _FINISHED)
            self.saved()
            for file in self._files():
                remove(file)
        if self.signal:
            raise _stop(self.signal)

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Lightning puts the handlers back afterwards. Its own would talk to other ranks in the middle of a step."""
        self.last, self.step = monotonic(), trainer.global_step
        for number in (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ():
            if signal.getsignal(number) is not signal.SIG_IGN:
                signal.signal(number, self._on_signal)

    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, *_: Any) -> None:
        if trainer.global_step == self.step or trainer.should_stop:  # gradients still accumulate, or `finish` is next
            return
        self.step, self.validating = trainer.global_step, trainer.val_check_batch == 1
        every = min(self.every or max(_OFTEN, self.took / _SHARE), _OFTEN if self.validating else math.inf)
        number, due = self.ranks.most(self.signal, monotonic() - self.last >= every)
        if (number or due) and all(parameter.isfinite().all() for parameter in pl_module.parameters()):
            self._save(trainer)
        if number:
            say(f"Stopped at step {self.step}. The same command with --resume goes on from here.")
            raise _stop(int(number))

    def on_train_batch_start(self, trainer: Trainer, pl_module: LightningModule, *_: Any) -> None:
        self.validating = False

    def _on_signal(self, number: int, _: Any) -> None:
        """The step is finished first, unless Ctrl-C comes twice. Validation may be long, and has a checkpoint."""
        if self.validating or self.signal == number == signal.SIGINT:
            raise _stop(number)
        self.signal = number

    def _save(self, trainer: Trainer) -> None:
        started = monotonic()
        for logger in trainer.loggers:
            logger.save()
        trainer.save_checkpoint(self.folder / f"step-{self.step:09}.ckpt", weights_only=False)
        if self.ranks.leads:
            self.saved()
            for file in self._files()[2:]:
                remove(file)
        self.last = monotonic()
        self.took = self.last - started

    def _files(self) -> list[Path]:
        return sorted(self.folder.glob("step-*.ckpt"), reverse=True)


def _stop(number: int) -> BaseException:
    return KeyboardInterrupt() if number == signal.SIGINT else SystemExit(128 + number)


def _read(file: Path) -> dict[str, Any] | None:
    """None if it is damaged. torch does not look at the checksums that it writes."""
    try:
        content, whole = io.BytesIO(file.read_bytes()), False
        with suppress(Exception), zipfile.ZipFile(content) as archive:  # in memory, only damage can fail
            whole = archive.testzip() is None
        if whole:
            content.seek(0)
            return dict(torch.load(content, "cpu", weights_only=True))
    except OSError as error:
        raise InputError(f"{file}: this cannot be read ({error.strerror}). Mend that, and resume again.") from None
    except pickle.UnpicklingError:
        raise InputError(
            f"{file}: a callback's state_dict put more than tensors and plain values in this checkpoint. "
            "Allow their types with torch.serialization.add_safe_globals, and resume again."
        ) from None
    warn(f"{file} is damaged, so training goes on from an earlier point.")
    remove(file)
    return None
