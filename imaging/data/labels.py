"""The resolved label map, which travels in the model."""

from collections.abc import Mapping
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveFloat

from imaging.core.errors import InputError, listing
from imaging.core.schema import Schema
from imaging.data.case import Case
from imaging.data.label_map import places_of, rewrite
from imaging.data.numbers import as_number
from imaging.data.options import Readers
from imaging.data.words import NO, NO_FINDING, YES, canonical, tidy

SEPARATOR = "|"


class Labels(Schema):
    """What a model tells apart, and how stored labels become that. It holds no patient data.

    `names` are the classes, or the structures without background. `values` are what predicted masks hold for each.
    `members` lists the stored labels behind each name, after `rewrites`. A stored label that is behind none is passed
    over if `selective`, and refused otherwise.
    `cells` says how the `targets` columns are written: one class, a list such as `A|B`, one column a finding, or
    numbers. A network learns a number less its `centre`, over its `spread`. `ordered` classes are grades, lowest first.
    """

    names: tuple[str, ...]
    exclusive: bool = True
    positive: str | None = None
    values: tuple[int | str, ...] = ()
    members: tuple[tuple[str, ...], ...] = ()
    rewrites: dict[str, str] = Field(default_factory=dict)
    selective: bool = False
    targets: tuple[str, ...] = ()
    cells: Literal["class", "list", "columns", "number"] = "class"
    readers: Readers | None = None
    not_outlined: Literal["unknown", "background"] = "unknown"
    ordered: bool = False
    centre: tuple[float, ...] = (0.0,)
    spread: tuple[PositiveFloat, ...] = (1.0,)

    @property
    def numeric(self) -> bool:
        return self.cells == "number"

    def encode(self, case: Case) -> NDArray[np.float32]:
        """One-hot, multi-hot or the numbers, with NaN where this case's label is unknown."""
        return np.array(self.answers(case.targets), dtype=np.float32)

    def scaled_to(self, answers: NDArray[np.float32]) -> Self:
        """With the centre and spread of these cases' numbers."""
        if not self.numeric:
            return self
        known = np.ma.masked_invalid(answers.astype(float))
        centre, spread = known.mean(axis=0).filled(0).tolist(), known.std(axis=0).filled(0).tolist()
        return self.model_copy(update={"centre": tuple(centre), "spread": tuple(one or 1.0 for one in spread)})

    def standardised(self, values: NDArray[Any]) -> NDArray[np.float64]:
        """Numbers as a network learns them. Classes stay as they are."""
        return np.asarray((values - self.centre) / self.spread)

    def numbers(self, scores: NDArray[np.float64]) -> NDArray[np.float64]:
        """A network's outputs in the targets' own units."""
        return np.asarray(scores * self.spread + self.centre)

    def strata(self, answers: NDArray[np.float32]) -> list[list[int]]:
        """For each case, what a split spreads evenly: its labels, or the quarter that its first number lies in."""
        if not self.numeric:
            return [np.flatnonzero(row > 0).tolist() for row in answers]
        first = np.nan_to_num(answers[:, 0])
        return [[quarter] for quarter in (4 * np.searchsorted(np.sort(first), first) // len(first)).tolist()]

    def answers(self, targets: Mapping[str, str]) -> list[float]:
        if self.numeric:
            return [self._number(column, targets.get(column, "")) for column in self.targets]
        if self.cells == "columns":
            return [self._answer(column, targets.get(column, "")) for column in self.targets]
        cell = next(iter(targets.values()), "")
        parts = [part.strip() for part in cell.split(SEPARATOR)] if self.cells == "list" else [cell]
        found = [self.places(part) for part in parts if part or len(parts) == 1]
        marked = {place for places in found for place in places or ()}
        unknown = None in found or (self.exclusive and not marked)
        return [1.0 if place in marked else np.nan if unknown else 0.0 for place in range(len(self.names))]

    def places(self, stored: str) -> list[int] | None:
        """Where in `names` a stored label counts. None if it is ignored, or blank with no rule."""
        label = rewrite(stored, self.rewrites)
        if not label:
            return None
        places = list(places_of(label, self.members or tuple((name,) for name in self.names)))
        if not places and not self.selective and not self._means_nothing(label):
            raise InputError(
                f"its label '{stored}' is none of the model's ({listing(self.names)}). "
                f"Say what it means with --set 'labels={{{stored}: NAME}}', or with 'ignore' as the name."
            )
        return places[:1] if self.exclusive and not self.values else places

    def _means_nothing(self, label: str) -> bool:
        nothing = {"0", "background"} if self.values else {"0", *NO_FINDING} if self.cells == "list" else set()
        return canonical(label) in nothing

    def _number(self, column: str, cell: str) -> float:
        meant = rewrite(cell, self.rewrites) or ""
        number = as_number(cell if meant == tidy(cell) else meant)
        if number is None:
            raise InputError(
                f"'{cell}' in column '{column}' is not a number. "
                f"Mend it, or say what it means with --set 'labels={{\"{cell}\": ignore}}' or a number for 'ignore'."
            )
        return number

    def _answer(self, column: str, cell: str) -> float:
        answer = canonical(rewrite(cell, self.rewrites) or "")
        if answer and answer not in YES | NO:
            raise InputError(
                f"'{cell}' in column '{column}' is neither yes nor no. "
                f"Say what it means with --set 'labels={{{cell}: ignore}}', or with 0 or 1 in place of 'ignore'."
            )
        return float(answer in YES) if answer else np.nan
