"""Where the learning curves go."""

import csv
import os
from collections.abc import Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.loggers import CSVLogger, Logger, MLFlowLogger, TensorBoardLogger, WandbLogger

from imaging.core.errors import InputError


def check_loggers(names: Sequence[str]) -> None:
    for name in names:
        if not find_spec(name):
            raise InputError(f"loggers: {name} is not installed. Run `pip install {name}`, or take it off the list.")


def make_loggers(names: Sequence[str], folder: Path) -> list[Logger]:
    """Always `metrics.csv` in `folder`. The others write there too, unless their own environment names a server."""
    loggers: list[Logger] = [CSVLogger(folder, name="", version="")]
    if "tensorboard" in names:
        loggers.append(TensorBoardLogger(folder, name="tensorboard", version="", default_hp_metric=False))
    if "mlflow" in names:
        os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
        store = os.environ.get("MLFLOW_TRACKING_URI", f"sqlite:///{(folder / 'mlflow.db').resolve().as_posix()}")
        loggers.append(MLFlowLogger("imaging", run_name=folder.parent.name, tracking_uri=store))
    if "wandb" in names:
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        offline = os.environ.get("WANDB_MODE") != "online"
        loggers.append(WandbLogger(name=folder.parent.name, save_dir=folder, project="imaging", offline=offline))
    return loggers


class CarryOn(Callback):
    """Keeps the curves up to the checkpoint that a run resumes from. Lightning's CSV logger would start afresh."""

    def __init__(self, loggers: Sequence[Logger]) -> None:
        self.logger = next((logger for logger in loggers if isinstance(logger, CSVLogger)), None)
        self.lines: list[str] = []
        if self.logger and (file := Path(self.logger.log_dir, "metrics.csv")).exists():
            self.lines = file.read_text(encoding="utf-8", errors="replace").split("\n")[:-1]

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        for row in csv.DictReader(self.lines):
            with suppress(ValueError, KeyError, TypeError):
                if self.logger and (step := int(row["step"])) < trainer.global_step:
                    self.logger.log_metrics({name: float(cell) for name, cell in row.items() if cell}, step)
