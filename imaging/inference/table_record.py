"""What a model of a table without images keeps in model.json."""

import json
from pathlib import Path
from typing import Self

from pydantic import model_validator

from imaging.clinical.winner import ClinicalPlan
from imaging.core.errors import InputError
from imaging.core.schema import Schema
from imaging.data import Labels
from imaging.evaluation.calibration import Calibration
from imaging.evaluation.familiarity import Familiarity
from imaging.inference.folder import RECORD

TABLE_FORMAT = 2
_OF_TABLES = "table"


class TableRecord(Schema):
    """model.json of a table model. `positions` are all the columns of a training table that had no header."""

    format: int = TABLE_FORMAT
    input: str = _OF_TABLES
    plan: ClinicalPlan
    labels: Labels
    positions: tuple[str, ...] = ()
    familiarity: Familiarity | None = None

    @property
    def kept(self) -> tuple[str, ...]:
        return self.plan.kept

    @property
    def calibrated(self) -> Calibration:
        return self.plan.calibration or Calibration.neutral(len(self.labels.names), self.labels.exclusive)

    @model_validator(mode="after")
    def _sizes_agree(self) -> Self:
        fitted, usual, classes = self.plan.calibration, self.familiarity, len(self.labels.names)
        if fitted and {len(fitted.scales), len(fitted.shifts), len(fitted.thresholds) or classes} != {classes}:
            raise ValueError("the calibration does not fit the labels.")
        if usual and set(map(len, (usual.centre, usual.spread, *usual.directions))) != {
            self.plan.encoding.feature_width
        }:
            raise ValueError("the familiarity does not fit the columns.")
        return self


def read_table_record(folder: Path) -> TableRecord | None:
    """None if the folder holds anything else."""
    file = folder / RECORD
    try:
        values = json.loads(file.read_bytes())
        if values["input"] != _OF_TABLES:
            return None
        newer = values["format"] > TABLE_FORMAT
    except (OSError, ValueError, KeyError, TypeError):
        return None
    if newer:
        raise InputError(f"{file}: this model has format {values['format']}, from a newer release. Upgrade imaging.")
    return TableRecord.parse(values, f"{file} is damaged")
