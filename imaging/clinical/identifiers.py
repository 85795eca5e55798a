"""Columns that name a row and say nothing about a patient. The label plays no part in finding them."""

import re

import numpy as np

from imaging.clinical.cells import FEW_VALUES, FEWEST_SHARERS, Column, patients_with
from imaging.data.words import PATIENT_COLUMNS, bare, words
from imaging.evaluation.intervals import Codes

_ID_WORDS = {"id", "uid", "uuid", "identifier", "idx", "accession", "mrn", "unnamed", "filename"}
_COUNTED = {"case", "study", "sample", "record", "row", "serial", "visit", "admission", "exam", "series", "s", "sl"}
_NUMBER_WORDS = {"no", "nr", "num", "number", "code"}
_NAMES = {"name", "surname", "forename", "firstname", "lastname", "fullname", "familyname", "givenname"}
_DATE = re.compile(r"\d{1,4}[-/.](\d{1,2}|[a-z]{3})[-/.]\d{1,4}\b")
_FEWEST = 20  # patients, below which values may all differ by chance
_SENTENCE = 4  # words


def is_id_name(name: str) -> bool:
    parts = set(words(name))
    numbered = bool(parts & _COUNTED and parts & _NUMBER_WORDS)
    return bare(name) in (*PATIENT_COLUMNS, "case", "index", "row", "no") or numbered or bool(parts & _ID_WORDS)


def names_people(name: str) -> bool:
    """Whether a title is a person's name, or an id of nothing more particular than a case: `ID`, but not `site_id`."""
    return bare(name) in _NAMES or (is_id_name(name) and set(words(name)) <= _ID_WORDS | _COUNTED | _NUMBER_WORDS)


def why_identifier(name: str, column: Column, patients: Codes) -> str | None:
    """The end of a sentence about the column, or None if it is none."""
    if (column.numbers % 1 > 0).mean() > 0.5:
        return None
    filled = column.filled
    codes, owners = column.codes()[filled], len(np.unique(patients[filled]))
    distinct, sharers = len(np.unique(codes)), patients_with(codes, patients[filled])
    if distinct < 2:
        return None
    worded = column.words[filled] >= 0
    whole = bool((column.numbers[filled][~worded] % 1 == 0).all())
    many = distinct > min(owners / 2, FEW_VALUES * (1 if names_people(name) else 5))
    if whole and (bare(name) in (*PATIENT_COLUMNS, *_NAMES) or (many and is_id_name(name))):
        return "is an identifier, going by its name and its many values"
    if distinct > FEW_VALUES and 2 * sum(bool(_DATE.match(word)) for word in column.vocabulary) > distinct:
        return "holds dates, which name a visit and will not come again"
    if distinct > FEW_VALUES and (worded & (sharers[codes] < FEWEST_SHARERS)).mean() > 0.5:
        if np.median([word.count(" ") + 1 for word in column.vocabulary]) >= _SENTENCE:
            return "is free text, which --text can learn from"
        return "is an identifier or a name: most of its values belong to one or two patients"
    if whole and not worded.any() and owners >= _FEWEST and len(codes) and (sharers[codes] == 1).mean() > 0.98:
        numbers = column.numbers[filled]
        steps = np.diff(numbers)
        if (steps >= 0).all() or (steps <= 0).all() or distinct**2 > 16 * np.ptp(numbers):
            return "is an identifier: a running number that no two patients share"
    return None
