"""A trained model of a table without images."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

import numpy as np
from threadpoolctl import threadpool_limits
from torch import Tensor

from imaging.clinical.attribution import shap_values
from imaging.clinical.cells import Rows, Sheet
from imaging.clinical.encoding import Matrix
from imaging.clinical.winner import ClinicalPlan, Winner, calibrated
from imaging.core.errors import InputError, listing
from imaging.data import DataOptions, Labels
from imaging.data.lone_table import read_table
from imaging.data.tables import Table, from_frame
from imaging.evaluation.calibration import decide, uncertainty
from imaging.evaluation.comparison import Answer
from imaging.evaluation.intervals import Floats
from imaging.inference.folder import WEIGHTS
from imaging.inference.predictions import ClassPrediction, NumberPrediction
from imaging.inference.table_record import TableRecord
from imaging.networks.files import read_weights

if TYPE_CHECKING:
    from pandas import DataFrame

RowPrediction = ClassPrediction | NumberPrediction


@dataclass(frozen=True)
class Shares:
    """SHAP values of one `output`: the probability of a class, or a number. `base` and `values` add up to it."""

    output: str
    base: float
    values: dict[str, float]


class TableModel:
    """`network` is a plain module from encoded rows, as `encode` gives them, to scores. It runs on the CPU."""

    def __init__(self, record: TableRecord, winner: Winner, folder: Path | None = None) -> None:
        self.record, self.winner, self.network, self.folder = record, winner, winner.panel, folder

    @property
    def plan(self) -> ClinicalPlan:
        return self.record.plan

    @property
    def labels(self) -> Labels:
        return self.record.labels

    @overload
    def predict(self, rows: Mapping[str, Any]) -> RowPrediction: ...
    @overload
    def predict(self, rows: "str | Path | DataFrame") -> list[RowPrediction]: ...
    def predict(self, rows: Any) -> RowPrediction | list[RowPrediction]:
        """For one row, as a mapping from columns to cells; or for each row of a file or a DataFrame, in order."""
        found = self.predictions(self.encode(self._table(rows).rows))
        return found[0] if isinstance(rows, Mapping) else found

    def explain(self, row: Mapping[str, Any]) -> Shares:
        """What each column adds to the answer for one row."""
        return self.shares(self.encode(self._table(row).rows)[0].numpy())

    def read(self, data: "str | os.PathLike[str] | DataFrame", options: DataOptions) -> Table:
        """A table with the columns that the model needs, under the names that it knows."""
        return self.fitted_to(read_table(data, options, self.plan.encoding.columns))

    def fitted_to(self, table: Table) -> Table:
        names = self._by_position(table) if self.record.positions and table.positional else {}
        if not names:
            names = {own: name for name, own in self.plan.encoding.check(table.columns, table.name).items()}
        columns = tuple(names.get(column, column) for column in table.columns)
        if columns == table.columns:
            return table
        return replace(
            table, columns=columns, rows=tuple(dict(zip(columns, row.values(), strict=True)) for row in table.rows)
        )

    def encode(self, rows: Rows) -> Tensor:
        return self.network.reader.encode(Sheet.of(rows))

    def answer(self, matrix: Tensor | Matrix) -> Answer:
        return calibrated(self.network.scores(matrix), self.plan.calibration, self.plan.kind)

    def values(self, matrix: Matrix) -> Floats:
        return self.answer(matrix).values

    def unfamiliarity(self, matrix: Tensor) -> Floats | None:
        usual = self.record.familiarity
        return usual.distance(matrix[:, : len(usual.centre)].double().numpy()) if usual else None

    def predictions(self, matrix: Tensor) -> list[RowPrediction]:
        (values, cuts), names, exclusive = self.answer(matrix), self.labels.names, self.labels.exclusive
        distances = self.unfamiliarity(matrix)
        named = [dict(zip(names, row, strict=True)) for row in values.tolist()]
        strange = [None] * len(named) if distances is None else distances.tolist()
        if self.labels.numeric:
            return [NumberPrediction(own, unfamiliarity=far) for own, far in zip(named, strange, strict=True)]
        parts = decide(values, cuts, exclusive).tolist(), named, uncertainty(values, exclusive).tolist(), strange
        return [
            ClassPrediction("|".join(compress(names, calls)), own, uncertainty=doubt, unfamiliarity=far)
            for calls, own, doubt, far in zip(*parts, strict=True)
        ]

    def shares(self, row: Matrix, background: Matrix | None = None) -> Shares:
        """For the positive class, or else the likeliest; for the first number."""
        encoding, labels = self.plan.encoding, self.labels
        background = encoding.background() if background is None else background
        with threadpool_limits(1):
            base, values = shap_values(self.values, row, background, encoding.blocks)
        place = 0 if labels.numeric else int((base + values.sum(axis=0)).argmax())
        place = labels.names.index(labels.positive) if labels.positive else place
        output = labels.names[place] if labels.numeric else f"p_{labels.names[place]}"
        return Shares(output, float(base[place]), dict(zip(encoding.columns, values[:, place].tolist(), strict=True)))

    def _table(self, rows: Any) -> Table:
        if not isinstance(rows, Mapping):
            return self.read(rows, DataOptions())
        from pandas import DataFrame

        return self.fitted_to(replace(from_frame(DataFrame([rows])), name="The row"))

    def _by_position(self, table: Table) -> dict[str, str]:
        """A file without a header has the training table's columns, with or without those of the label."""
        every = self.record.positions
        if table.path is None and set(table.columns) <= set(every):
            return {}
        for names in (every, [name for name in every if name not in self.labels.targets], self.plan.encoding.columns):
            if len(names) == len(table.columns):
                return dict(zip(table.columns, names, strict=True))
        raise InputError(
            f"{table.name} has {len(table.columns)} columns and no header, and the model learnt from a table of "
            f"{len(every)}. Give the same columns in the same order; "
            f"the label ({listing(self.labels.targets)}) may be left out."
        )


def load_table_model(folder: Path, record: TableRecord) -> TableModel:
    """One trial row shows whether the tensors fit each other."""
    model = TableModel(record, Winner(record.plan), folder.absolute())
    try:
        model.network.load_state_dict(read_weights(folder / WEIGHTS))
        scores = model.network.scores(model.encode([{}]))
        if scores.shape != (1, len(record.labels.names)) or not np.isfinite(scores).all():
            raise ValueError("they give no scores for the labels")
    except (RuntimeError, ValueError, IndexError, KeyError, TypeError) as error:
        detail = " ".join(str(error).split())[:300]
        raise InputError(
            f"{folder / WEIGHTS}: the weights do not fit the model ({detail}). Copy the model folder again."
        ) from None
    return model
