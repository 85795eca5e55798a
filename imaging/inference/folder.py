"""The model folder: weights, and a record of everything else that prediction needs. No pickle and no code."""

import json
from pathlib import Path
from typing import Self

from pydantic import PositiveInt, model_validator
from safetensors.torch import save_file
from torch import nn

from imaging.core.errors import InputError
from imaging.core.files import atomic
from imaging.core.schema import Schema
from imaging.data import Labels
from imaging.data.options import Unit
from imaging.evaluation.appearance import appearance_size
from imaging.evaluation.calibration import Calibration
from imaging.evaluation.familiarity import Familiarity
from imaging.inference.joint import Fusion
from imaging.planning.plan import Plan

FORMAT = 2
RECORD, WEIGHTS, CARD = "model.json", "model.safetensors", "README.md"


class Record(Schema):
    """model.json. `origin` says which weights training started from, and `members` how many networks are averaged.

    `group` names the columns that make a study. With clinical data, each member has one of the `fusions`.
    """

    format: int = FORMAT
    plan: Plan
    labels: Labels
    unit: Unit
    channel_names: tuple[str, ...] = ()
    origin: str = "random weights"
    members: PositiveInt = 1
    calibration: Calibration | None = None
    familiarity: Familiarity | None = None
    group: tuple[str, ...] = ()
    fusions: tuple[Fusion, ...] = ()

    @property
    def columns(self) -> tuple[str, ...]:
        """The clinical columns that prediction needs."""
        return tuple(dict.fromkeys(name for fusion in self.fusions for name in fusion.clinical.encoding.columns))

    @property
    def text(self) -> str | None:
        """The one of those that is free text."""
        return next((text.column for fusion in self.fusions if (text := fusion.clinical.encoding.text)), None)

    @property
    def kept(self) -> tuple[str, ...]:
        """What the model holds of single patients, in sentences."""
        if self.plan.network.head in ("svm", "knn"):
            return ("The head holds the encoder's features of training images, with their labels.",)
        return tuple(dict.fromkeys(sentence for fusion in self.fusions for sentence in fusion.clinical.kept))

    @property
    def calibrated(self) -> Calibration:
        """The calibration, or else one that changes nothing."""
        return self.calibration or Calibration.neutral(len(self.labels.names), self.labels.exclusive)

    @model_validator(mode="after")
    def _sizes_agree(self) -> Self:
        classes, fitted = len(self.labels.names), self.calibrated
        if {len(fitted.scales), len(fitted.shifts), len(fitted.thresholds) or classes} != {classes}:
            raise ValueError("the calibration does not fit the labels.")
        if {len(self.labels.centre), len(self.labels.spread), *(len(one.prior) for one in self.fusions)} - {1, classes}:
            raise ValueError("the scale of the scores does not fit the labels.")
        if usual := self.familiarity:
            sizes = set(map(len, (usual.centre, usual.spread, *usual.directions)))
            if sizes != {appearance_size(self.plan.dims, self.plan.channels)}:
                raise ValueError("the familiarity does not fit the plan.")
        return self


def write_model(folder: Path, record: Schema, network: nn.Module, card: str) -> None:
    state = {key: tensor.detach().cpu().contiguous().clone() for key, tensor in network.state_dict().items()}
    with atomic(folder) as scratch:
        scratch.mkdir()
        (scratch / RECORD).write_text(record.model_dump_json(indent=1), encoding="utf-8")
        (scratch / CARD).write_text(card, encoding="utf-8")
        save_file(state, scratch / WEIGHTS)
        (scratch / WEIGHTS).chmod((scratch / RECORD).stat().st_mode)  # safetensors makes it private


def find_model(path: Path) -> Path:
    """The model folder, given itself or its run folder."""
    for folder in (path, path / "model"):
        if (folder / RECORD).is_file():
            return folder
    cause = "this run did not finish" if (path / "config.yaml").exists() else f"there is no {RECORD} here"
    raise InputError(f"{path}: {cause}. Give the --out folder of a finished `imaging train`, or its model/ folder.")


def read_record(folder: Path) -> Record:
    file = folder / RECORD
    try:
        values = json.loads(file.read_bytes())
        newer = values["format"] > FORMAT
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(f"{file}: the file is damaged. Copy the model folder again.") from None
    if values.get("input") == "table":
        raise InputError(f"{folder}: this is a model of a table, and one of images is needed here. Give another.")
    if newer:
        raise InputError(f"{file}: this model has format {values['format']}, from a newer release. Upgrade imaging.")
    return Record.parse(values, f"{file} is damaged")
