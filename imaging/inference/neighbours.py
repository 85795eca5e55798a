"""The training cases that are most like a row, by the Euclidean distance between CNN features.

A run keeps its kNN model in `neighbours/`, with the cases' names. That is patient data, and stays outside model/.
"""

import csv
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from imaging.clinical.baselines import NEIGHBOURS
from imaging.clinical.cells import Rows
from imaging.core.errors import InputError
from imaging.core.files import from_cell, write_csv
from imaging.data import Case
from imaging.inference.folder import write_model
from imaging.inference.table_model import TableModel, load_table_model
from imaging.inference.table_record import read_table_record

FOLDER = "neighbours"
_CASES, _COLUMNS = "cases.csv", ("training_case", "label")
_NOTE = "The training cases, for `imaging predict --explain`. This folder holds patient data: do not share it.\n"
_LISTED = 5


@dataclass(frozen=True)
class Neighbours:
    """`cases` holds the name and the label of each case in the kNN head of `model`."""

    model: TableModel
    cases: Sequence[Sequence[str]]

    @classmethod
    def of(cls, model: TableModel) -> Self | None:
        """From the model's run or else, without names, from the model's own kNN head."""
        folder = (
            model.folder.resolve().parent / FOLDER if model.folder and model.folder.resolve().name == "model" else None
        )
        if folder and (record := read_table_record(folder)):
            finder = load_table_model(folder, record)
            return cls(finder, _read_cases(folder / _CASES, len(_labels(finder))))
        return cls(model, [("", label) for label in _labels(model)]) if NEIGHBOURS in model.plan.models else None

    def near(self, rows: Rows) -> Iterator[list[dict[str, Any]]]:
        """For each row, the most similar cases from the nearest on."""
        for distances, places in zip(*self.model.network.similar(self.model.encode(rows), _LISTED), strict=True):
            yield [
                {"rank": rank, "distance": round(float(far), 4), **dict(zip(_COLUMNS, self.cases[place], strict=True))}
                for rank, (far, place) in enumerate(zip(distances, places, strict=True), 1)
            ]


def write_neighbours(run: Path, model: TableModel, cases: Sequence[Case]) -> None:
    """`cases` are in the order of the model's kNN head."""
    write_model(run / FOLDER, model.record, model.network, _NOTE)
    kept = cases[: len(_labels(model))]
    rows = (dict(zip(_COLUMNS, (case.id, "|".join(case.targets.values())), strict=True)) for case in kept)
    write_csv(run / FOLDER / _CASES, _COLUMNS, rows)


def _labels(model: TableModel) -> list[str]:
    """As far as the head itself has them: the class or the first number."""
    answers = model.network.head(NEIGHBOURS).kept_answers
    if model.labels.numeric:
        return [f"{number:.6g}" for number in answers[:, 0].tolist()]
    return [model.labels.names[place] * model.labels.exclusive for place in answers.argmax(1).tolist()]


def _read_cases(file: Path, count: int) -> list[list[str]]:
    try:
        with file.open(newline="", encoding="utf-8") as opened:
            cases = [list(map(from_cell, row)) for row in csv.reader(opened) if len(row) == len(_COLUMNS)][1:]
    except (OSError, ValueError):
        cases = []
    if len(cases) != count:
        raise InputError(f"{file}: the file is damaged. Copy it again, or delete its folder to go on without.")
    return cases
