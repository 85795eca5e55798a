"""Has a model seen these images or patients before?

The keys hold thumbnails and hashed patient ids. They are patient data, and stay in the run folder, outside model/.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from imaging.core.errors import InputError
from imaging.core.files import atomic, digest
from imaging.data.case import Case
from imaging.data.duplicates import find_copies
from imaging.data.facts import SIDE, Facts
from imaging.data.words import canonical

KEYS = "overlap-keys.npz"
OVERLAPS, CLEAR, UNCHECKED = "overlaps", "does not overlap", "could not be checked"
_ROW = np.dtype(
    [
        ("content", "S32"),
        ("patient", "S32"),
        ("thumbnail", f"V{SIDE * SIDE}"),
        ("detail", "f4"),
        ("shape", "i4", 2),
        ("trained", "?"),
    ]
)


@dataclass(frozen=True, eq=False)
class Keys:
    """A row for each case that fitted a model. Those that were not `trained` on fitted only its calibration.

    Not `complete` if the weights came from a model whose own cases are not known.
    """

    rows: NDArray[Any]
    complete: bool = True

    @classmethod
    def of(cls, cases: Sequence[Case], facts: Mapping[str, Facts], *, trained: bool) -> Self:
        pairs = ((case, facts[case.id]) for case in cases)
        rows = [(f.content, _patient_key(case), f.thumbnail, f.detail, f.shape[:2], trained) for case, f in pairs]
        return cls(np.array(rows, _ROW))

    @classmethod
    def none(cls, *, complete: bool) -> Self:
        return cls(np.empty(0, _ROW), complete)

    @classmethod
    def beside(cls, model: Path) -> Self:
        """The keys of the run that a model folder lies in."""
        file = model.resolve().parent / KEYS
        if model.resolve().name != "model" or not file.is_file():
            return cls.none(complete=False)
        try:
            with np.load(file, allow_pickle=False) as stored:
                return cls(stored["rows"].astype(_ROW, casting="equiv"), bool(stored["complete"]))
        except (OSError, ValueError, KeyError, TypeError, EOFError, BadZipFile):
            raise InputError(f"{file}: the file is damaged. Copy it again, or delete it to go on unchecked.") from None

    def save(self, run: Path) -> None:
        with atomic(run / KEYS) as scratch:
            np.savez(scratch, rows=self.rows, complete=self.complete)

    def inherited(self) -> Self:
        """What passes on with the weights."""
        return replace(self, rows=self.rows[self.rows["trained"]])

    def __add__(self, other: "Keys") -> "Keys":
        return Keys(np.concatenate([self.rows, other.rows]), self.complete and other.complete)


@dataclass(frozen=True)
class Overlap:
    """`images` and `patients` are the ids of the cases that the model has seen, or whose patient id it has."""

    images: frozenset[str]
    patients: frozenset[str]
    images_checked: bool
    patients_checked: bool

    @property
    def cases(self) -> frozenset[str]:
        return self.images | self.patients

    def summary(self) -> dict[str, Any]:
        def status(found: frozenset[str], checked: bool) -> str:
            return OVERLAPS if found else CLEAR if checked else UNCHECKED

        return {
            "status": status(self.cases, self.images_checked and self.patients_checked),
            "images": status(self.images, self.images_checked),
            "patients": status(self.patients, self.patients_checked),
            "same_image": len(self.images),
            "same_patient": len(self.patients),
        }


def find_overlap(keys: Keys, cases: Sequence[Case], facts: Mapping[str, Facts]) -> Overlap:
    """Re-saved and resized copies count as the same image."""
    rows = keys.rows[np.unique(keys.rows["content"], return_index=True)[1]]
    ours = {f"+{case.id}": facts[case.id] for case in cases}
    theirs = {
        f"-{number}": replace(
            facts[cases[0].id],
            content=row["content"].decode(),
            thumbnail=row["thumbnail"].tobytes(),
            detail=float(row["detail"]),
            shape=tuple(row["shape"].tolist()),
        )
        for number, row in enumerate(rows)
    }
    sets = [copies.cases for copies in find_copies(ours | theirs)] if theirs else []
    images = {name[1:] for names in sets if not theirs.keys().isdisjoint(names) for name in names if name in ours}
    groups = {case.group for case in cases if case.id in images} - {None}
    images |= {case.id for case in cases if case.group in groups}
    known = set(np.char.decode(keys.rows["patient"]).tolist()) if theirs else set()
    patients = {case.id for case in cases if case.patient is not None and _patient_key(case) in known}
    named = "" not in known and all(case.patient is not None for case in cases)
    return Overlap(frozenset(images), frozenset(patients), keys.complete, keys.complete and named)


def _patient_key(case: Case) -> str:
    return "" if case.patient is None else digest(canonical(case.patient))
