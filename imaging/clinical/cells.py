"""Cells as typed, read column by column as numbers, words or nothing."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from imaging.data.words import MISSING, canonical
from imaging.evaluation.intervals import Codes, Flags, Floats

FEWEST_SHARERS = 3  # patients who must have a category for a model to keep it
FEW_VALUES = 10  # a column with no more numbers than this may be categories written as numbers
_ANSWERS = dict.fromkeys(("yes", "y", "true"), 1.0) | dict.fromkeys(("no", "n", "false"), 0.0)
_NUMBER = re.compile(r"(?:[<>]=?|[≤≥~])? ?([+-]?(?:\d+[.,]?\d*|\.\d+|[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?)) ?%?")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}((\.\d{3}){1,5},\d+|( \d{3}){1,5}(,\d+)?)")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")


@dataclass(frozen=True, eq=False)
class Column:
    """Each cell has a number, or a place in `vocabulary`, or neither. Yes and no count as 1 and 0."""

    numbers: Floats
    words: Codes
    vocabulary: Sequence[str]

    @classmethod
    def read(cls, cells: Sequence[str]) -> Self:
        import pandas as pd

        places, distinct = pd.factorize(np.array(cells, object))
        numbers = np.array(pd.to_numeric(distinct, errors="coerce"), float)
        words, vocabulary = np.full(len(distinct), -1), dict[str, int]()
        for place in np.flatnonzero(~np.isfinite(numbers)).tolist():
            word = canonical(normalize("NFKC", distinct[place]))
            numbers[place] = _number(word)
            if math.isnan(numbers[place]) and word not in MISSING:
                words[place] = vocabulary.setdefault(word, len(vocabulary))
        return cls(numbers[places], words[places], list(vocabulary))

    @property
    def filled(self) -> Flags:
        return (self.words >= 0) | ~np.isnan(self.numbers)

    def holds(self, value: float | str) -> Flags:
        if not isinstance(value, str):
            return np.asarray(self.numbers == value)
        return np.asarray(self.words == (self.vocabulary.index(value) if value in self.vocabulary else -2))

    def codes(self) -> Codes:
        """A number from 0 for each different value. Being empty is one of them."""
        numbers = np.unique(self.numbers, return_inverse=True)[1]
        return np.unique(np.where(self.words >= 0, -1 - self.words, numbers), return_inverse=True)[1]


@dataclass(frozen=True, eq=False)
class Sheet:
    """Some of a table's rows. A column is read once, however the rows are divided afterwards."""

    source: Sequence[Mapping[str, str]]
    places: Codes
    read: dict[str, Column] = field(default_factory=dict)

    @classmethod
    def of(cls, rows: "Rows") -> "Sheet":
        return rows if isinstance(rows, Sheet) else cls(rows, np.arange(len(rows)))

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, name: str) -> Column:
        if name not in self.read:
            self.read[name] = Column.read([row.get(name, "") for row in self.source])
        whole = self.read[name]
        return Column(whole.numbers[self.places], whole.words[self.places], whole.vocabulary)

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(name for names in dict.fromkeys(map(tuple, self.source)) for name in names))

    def cells(self, name: str) -> list[str]:
        return [self.source[place].get(name, "") for place in self.places.tolist()]

    def take(self, keep: NDArray[Any] | slice) -> Self:
        return replace(self, places=self.places[keep])


Rows = Sequence[Mapping[str, str]] | Sheet


def patients_with(codes: Codes, patients: Codes) -> Codes:
    """How many patients have each code from 0 up. Negative codes are not counted."""
    span = int(patients.max(initial=0)) + 1
    pairs = np.sort((codes * span + patients)[codes >= 0])
    return np.bincount(pairs[np.diff(pairs, prepend=-1) > 0] // span)


def _number(word: str) -> float:
    """Also from `<0.5`, `45%`, `1,200`, `0,5` and `1.200,5`."""
    if _GROUPED.fullmatch(word):
        return float(word.replace(" ", "").replace(".", "").replace(",", "."))
    if found := _NUMBER.fullmatch(word.replace("\N{MINUS SIGN}", "-")):
        number = float(found[1].replace(",", "" if _THOUSANDS.fullmatch(found[1]) else "."))
        return number if math.isfinite(number) else math.nan
    return _ANSWERS.get(word, math.nan)
