"""Rows that repeat each other, within a table or between it and a model's training rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from imaging.clinical.cells import Sheet
from imaging.clinical.wording import words_of
from imaging.core.errors import InputError
from imaging.core.files import atomic
from imaging.data import Case
from imaging.data.overlap import KEYS, Overlap
from imaging.data.words import canonical

Hashes = NDArray[np.uint64]

_CROWDED = 0.5  # the share of all likely combinations in use, above which rows agree by chance
_SPARSE = 0.01  # the same, below which they hardly ever do
_MOST_COPIES = 50
_OWN_WORDS = 8  # a shorter text may well be written of two patients


def row_hashes(sheet: Sheet, features: Sequence[str], text: str | None) -> Hashes:
    """Equal for rows that agree in these columns, however their cells are spelt and spaced."""
    parts = [_hashed([" ".join(words_of(cell)) for cell in sheet.cells(text)])] if text else []
    for column in map(sheet.__getitem__, features):
        numbers = _hashed(np.nan_to_num(column.numbers, nan=np.inf) + 0.0)
        parts.append(np.where(column.words < 0, numbers, _hashed([*column.vocabulary, ""])[column.words]))
    hashes = np.zeros(len(sheet), np.uint64)
    for part in parts:
        hashes = _hashed(hashes ^ part)
    return hashes


def copy_keys(sheet: Sheet, features: Sequence[str], text: str | None, *, sure: bool) -> Hashes:
    """The rows' hashes, but 0 where rows are alike only because there are few ways to differ.

    Keeping rows together costs little. Leaving a row out does, and for that one has to be `sure`.
    """
    hashes = row_hashes(sheet, features, text)
    _, first, kinds, sizes = np.unique(hashes, return_index=True, return_inverse=True, return_counts=True)
    distinct = sheet.take(first)
    chance = np.prod([np.square(np.bincount(distinct[name].codes()) / len(first)).sum() for name in features])
    if len(first) * chance > (_SPARSE if sure else _CROWDED):
        lengths = np.array([len(words_of(cell)) for cell in sheet.cells(text)]) if text else np.zeros(len(sheet))
        hashes = np.where(lengths >= (_OWN_WORDS if sure else 1), hashes, 0 * hashes)
    return np.where(sizes[kinds] <= np.clip(len(hashes) // 20, 6, _MOST_COPIES), hashes, 0 * hashes)


@dataclass(frozen=True, eq=False)
class RowKeys:
    """Hashes of the rows and the patients that fitted a model, 0 where unknown. They stay outside model/."""

    rows: Hashes
    patients: Hashes

    @classmethod
    def of(cls, rows: Hashes, cases: Sequence[Case]) -> Self:
        names = [canonical(case.patient or "") for case in cases]
        return cls(rows, np.where([bool(name) for name in names], _hashed(names), np.uint64(0)))

    @classmethod
    def beside(cls, model: Path | None) -> Self:
        file = model.resolve().parent / KEYS if model and model.resolve().name == "model" else None
        if not (file and file.is_file()):
            return cls(np.zeros(1, np.uint64), np.zeros(1, np.uint64))
        try:
            with np.load(file, allow_pickle=False) as stored:
                return cls(stored["rows"], stored["patients"])
        except (OSError, ValueError, KeyError, EOFError, BadZipFile):
            raise InputError(f"{file}: the file is damaged. Copy it again, or delete it to go on unchecked.") from None

    def save(self, run: Path) -> None:
        with atomic(run / KEYS) as scratch:
            np.savez(scratch, rows=self.rows, patients=self.patients)

    def overlap(self, rows: Hashes, cases: Sequence[Case]) -> Overlap:
        new = self.of(rows, cases)
        same_rows, same_patients = (
            frozenset(cases[place].id for place in np.flatnonzero(np.isin(theirs, ours[ours > 0])).tolist())
            for theirs, ours in ((new.rows, self.rows), (new.patients, self.patients))
        )
        return Overlap(
            same_rows, same_patients, bool(self.rows.any()), bool(self.patients.all() and new.patients.all())
        )


def _hashed(values: Sequence[str] | NDArray[Any]) -> Hashes:
    from pandas.util import hash_array

    return np.asarray(hash_array(values if isinstance(values, np.ndarray) else np.array(values, object)), np.uint64)
