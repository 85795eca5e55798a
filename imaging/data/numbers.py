"""Targets that are measurements, and classes that are ordered grades."""

import math
import re
from collections.abc import Sequence

from imaging.core.errors import InputError, listing, suggestion
from imaging.data.words import MISSING, canonical, words

_NOT_MEASURED = MISSING | {"none", "unknown"}
_DECIMAL_COMMA = re.compile(r"[+-]?(0,\d+|\d+,(\d{1,2}|\d{4,}))")  # 1,200 could be either
_FEWEST_GRADES, _MOST_GRADES = 3, 6  # more numbered classes are mostly kinds, not grades
_SCALES = (
    ("a", "b", "c", "d", "e", "f"),
    ("0", "i", "ii", "iii", "iv", "v", "vi"),
    ("no", "none", "normal", "minimal", "mild", "moderate", "severe", "proliferate", "proliferative"),
    ("low", "medium", "intermediate", "high"),
)


def as_number(cell: str) -> float | None:
    """NaN for a cell that says there is no value, and None for any other that is no number."""
    cell = cell.strip()
    if cell.lower() in _NOT_MEASURED:
        return math.nan
    try:
        number = float(cell.replace(",", ".") if _DECIMAL_COMMA.fullmatch(cell) else cell)
    except ValueError:
        return None
    return number if abs(number) < 1e30 and "_" not in cell else None


def in_order(names: Sequence[str], given: Sequence[str]) -> tuple[str, ...] | None:
    """The classes from the lowest grade to the highest, or None if they are no grades. `given` is the setting."""
    spelt = {canonical(name): name for name in names}
    if tuple(given) == ("none",):
        return None
    if given:
        order = list(dict.fromkeys(map(canonical, given)))
        if unplaced := [name for key, name in spelt.items() if key not in order]:
            raise InputError(f"grades: {listing(map(repr, unplaced))} is not in the list. Name every class, in order.")
        if unknown := [grade for grade in given if canonical(grade) not in spelt]:
            raise InputError(f"grades: no case has the class '{unknown[0]}'. {suggestion(unknown[0], names)}")
        return tuple(spelt[key] for key in order)
    if not _FEWEST_GRADES <= len(names) <= _MOST_GRADES:
        return None
    if all(name.isdecimal() for name in names):
        return tuple(sorted(names, key=int))
    spelt = {words(name)[0]: name for name in names if words(name)}  # `No_DR` goes by its first word
    scale = next((scale for scale in _SCALES if spelt.keys() <= set(scale) and len(spelt) == len(names)), None)
    return tuple(spelt[key] for key in scale if key in spelt) if scale else None
