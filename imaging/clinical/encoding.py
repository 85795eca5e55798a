"""How a row of cells becomes a row of numbers. It is fitted on training patients, and travels in the model."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import PositiveFloat, PositiveInt

from imaging.clinical.cells import FEW_VALUES, FEWEST_SHARERS, Column, Rows, Sheet, patients_with
from imaging.clinical.goal import Goal
from imaging.clinical.identifiers import is_id_name, names_people, why_identifier
from imaging.clinical.options import ClinicalOptions
from imaging.clinical.wording import FEWEST_WRITERS, Wording
from imaging.core.errors import InputError, listing, suggestion
from imaging.core.schema import Schema
from imaging.data.tables import find_column
from imaging.evaluation.intervals import Codes, Flags, Floats

Matrix = NDArray[np.float32]

_MOST_CATEGORIES = 64
_TYPICAL = 16
_STRAIGHT = 4  # standard deviations, beyond which a number grows only by its logarithm


@dataclass(frozen=True)
class Chosen:
    """The columns to learn from. `notes` call out those that should not be, and `left_out` gives the reasons.

    `alarms` are the notes about columns that are used all the same.
    """

    features: tuple[str, ...]
    text: str | None = None
    notes: tuple[str, ...] = ()
    left_out: Mapping[str, str] = field(default_factory=dict)
    alarms: tuple[str, ...] = ()


class Feature(Schema):
    """One column. Its number, if it has a `spread`, is scaled and a missing one imputed with the `centre`.

    Each of the `categories` gets a mark. With `gaps`, so does a cell that is empty or was never seen.
    `typical` are values at even steps through the training cases, to explain a prediction against.
    """

    column: str
    centre: float = 0
    spread: PositiveFloat | None = None
    categories: tuple[float | str, ...] = ()
    gaps: bool = False
    typical: tuple[float | str, ...] = ()

    @classmethod
    def fit(cls, name: str, column: Column, patients: Codes) -> Self:
        """Of an identifier no value is kept, even if the user has named it."""
        numbers, private = column.numbers[~np.isnan(column.numbers)], bool(why_identifier(name, column, patients))
        distinct, places = np.unique(column.numbers, return_inverse=True)
        distinct = distinct[~np.isnan(distinct)]
        scaled = len(distinct) > 1
        shared = dict[float | str, int](zip(column.vocabulary, patients_with(column.words, patients), strict=False))
        if len(distinct) <= FEW_VALUES and len(distinct) != 2:
            shared |= zip(distinct.tolist(), patients_with(places, patients), strict=False)
        common = sorted(
            (value for value in shared if shared[value] >= FEWEST_SHARERS), key=lambda v: (-shared[v], str(v))
        )
        made = cls(
            column=name,
            centre=float(f"{np.median(numbers):.{1 if private else 17}g}") if scaled else 0,
            spread=float(numbers.clip(*np.quantile(numbers, [0.01, 0.99])).std() or numbers.std()) if scaled else None,
            categories=() if private and (is_id_name(name) or names_people(name)) else tuple(common[:_MOST_CATEGORIES]),
        )
        known = made.knows(column)
        if not scaled and len(made.categories) == 1 and known.all():
            return cls(column=name)
        gaps = bool(known.any() and len(np.unique(patients[~known])) >= FEWEST_SHARERS)
        return made.model_copy(update={"gaps": gaps, "typical": () if private else _typical(column, known)})

    @property
    def width(self) -> int:
        return (self.spread is not None) + len(self.categories) + self.gaps

    def knows(self, column: Column) -> Flags:
        numbered = ~np.isnan(column.numbers) & (self.spread is not None)
        return np.asarray(np.any([numbered, *map(column.holds, self.categories)], axis=0))

    def encode(self, column: Column) -> Matrix:
        parts: list[Floats | Flags] = []
        if self.spread is not None:
            far = np.nan_to_num((column.numbers - self.centre) / self.spread)
            parts.append(far.clip(-_STRAIGHT, _STRAIGHT) + np.sign(far) * np.log1p((abs(far) - _STRAIGHT).clip(0)))
        parts += map(column.holds, self.categories)
        parts += [~self.knows(column)] if self.gaps else []
        return np.array(parts, np.float32).reshape(self.width, len(column.words)).T


class Text(Schema):
    """A column of free text: its `wording`, or else the name of a pretrained `encoder`. `width` numbers hold a text."""

    column: str
    width: PositiveInt
    wording: Wording | None = None
    encoder: str | None = None


class Encoding(Schema):
    """A row of the matrix holds each feature in turn, and then the text."""

    features: tuple[Feature, ...] = ()
    text: Text | None = None

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(self.blocks)

    @property
    def inputs(self) -> tuple[list[str], str | None]:
        """The features' columns, and the text's."""
        return [feature.column for feature in self.features], self.text.column if self.text else None

    @property
    def blocks(self) -> dict[str, slice]:
        parts: list[Feature | Text] = [*self.features, *filter(None, [self.text])]
        ends = accumulate(part.width for part in parts)
        return {part.column: slice(end - part.width, end) for part, end in zip(parts, ends, strict=True)}

    @property
    def feature_width(self) -> int:
        return sum(feature.width for feature in self.features)

    @property
    def width(self) -> int:
        return self.feature_width + (self.text.width if self.text else 0)

    @property
    def kept(self) -> tuple[str, ...]:
        """What this holds of the training patients, for the model card."""
        said = []
        if self.features:
            said.append(
                f"For each column the model keeps {_TYPICAL} typical values, which are not linked to each other, and "
                f"the categories that at least {FEWEST_SHARERS} "
                "training patients share (or rows, if patients are not known)."
            )
        if self.text and self.text.wording:
            said.append(
                f"The model keeps {len(self.text.wording.words):,} words of the training texts, each found in those of "
                f"at least {FEWEST_WRITERS} patients. A rare word or a name among them could point to a patient: "
                "read the list in model.json before you share it."
            )
        return tuple(said)

    def check(self, columns: Iterable[str], where: str) -> dict[str, str]:
        """What a table with these columns calls each one that is needed."""
        columns = list(columns)
        found = {name: column for name in self.columns if (column := find_column(columns, name))}
        found = {name: own for name, own in found.items() if own == name or list(found.values()).count(own) == 1}
        if lacking := [name for name in self.columns if name not in found]:
            spare = [column for column in columns if column not in found.values()]
            hint = f" {suggestion(lacking[0], spare)}" if spare else ""
            raise InputError(
                f"{where}: the model needs the column{'s' * (len(lacking) > 1)} {listing(map(repr, lacking))}. "
                f"Add or rename what is missing; cells may be empty.{hint}"
            )
        return found

    def numbers(self, rows: Rows) -> Matrix:
        """The features' part of the matrix."""
        sheet = Sheet.of(rows)
        blocks = [feature.encode(sheet[feature.column]) for feature in self.features]
        return np.concatenate([np.zeros((len(sheet), 0), np.float32), *blocks], axis=1)

    def unseen(self, rows: Rows) -> dict[str, Flags]:
        """The cells that are filled, but with a value that the model does not know and takes for missing."""
        sheet = Sheet.of(rows)
        columns = ((feature, sheet[feature.column]) for feature in self.features)
        return {feature.column: column.filled & ~feature.knows(column) for feature, column in columns}

    def background(self) -> Matrix:
        """Rows of typical values in random combinations, so that none is a patient's. They have no text."""
        random, matrix = np.random.default_rng(0), np.zeros((_TYPICAL, self.width), np.float32)
        for feature, block in zip(self.features, self.blocks.values(), strict=False):
            cells = np.resize([str(value) for value in feature.typical] or [""], _TYPICAL)
            matrix[:, block] = feature.encode(Column.read(random.permutation(cells).tolist()))
        return matrix


def fit_encoding(
    rows: Rows, truth: Floats, patients: Codes, goal: Goal, chosen: Chosen, options: ClinicalOptions
) -> Encoding:
    """From training rows. A column that never varies among them is dropped."""
    sheet = Sheet.of(rows)
    features = [feature for name in chosen.features if (feature := Feature.fit(name, sheet[name], patients)).width]
    if options.select_features:
        strengths = [relevance(feature.encode(sheet[feature.column]), truth).max() for feature in features]
        features = [features[place] for place in np.sort(np.argsort(strengths)[::-1][: options.select_features])]
    if not features and not chosen.text:
        raise InputError(
            f"--features: nothing can be learnt from {listing(map(repr, chosen.features))}: no number varies, and no "
            f"category tells {FEWEST_SHARERS} training patients from the others. Name other columns, or add cases."
        )
    text = _text(chosen.text, sheet, patients, options.text_encoder) if chosen.text else None
    return Encoding(features=tuple(features), text=text)


def relevance(matrix: Matrix, truth: Floats) -> Floats:
    """Each column's strongest correlation with a class, finding or number."""
    ours, theirs = matrix - matrix.mean(axis=0), np.ma.masked_invalid(truth).anom(axis=0).filled(0)
    sizes = np.outer(np.linalg.norm(ours, axis=0), np.linalg.norm(theirs, axis=0))
    return np.asarray((np.abs(ours.T @ theirs) / sizes.clip(1e-12)).max(axis=1))


def _text(column: str, sheet: Sheet, patients: Codes, encoder: str | None) -> Text:
    if encoder:
        from imaging.clinical.sentences import fetch, shareable_name

        return Text(column=column, width=fetch(encoder).width, encoder=shareable_name(encoder))
    wording = Wording.fit(sheet.cells(column), patients)
    if not wording.words:
        raise InputError(
            f"--text: no word of column '{column}' occurs for {FEWEST_WRITERS} training patients. Name another column."
        )
    return Text(column=column, width=wording.length, wording=wording)


def _typical(column: Column, known: Flags) -> tuple[float | str, ...]:
    """Numbers are rounded, so that none singles out a record."""
    order = np.lexsort((column.numbers, column.words))
    places = order[((np.arange(_TYPICAL) + 0.5) * len(order) / _TYPICAL).astype(int)]
    return tuple(
        "" if not known[place] else column.vocabulary[word] if word >= 0 else float(f"{column.numbers[place]:.4g}")
        for place, word in zip(places, column.words[places], strict=True)
    )
