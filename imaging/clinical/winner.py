"""The model that a contest has chosen, as it is stored: a plan for model.json, and a module for the weights."""

from collections.abc import Iterator
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator
from torch import nn

from imaging.clinical.baselines import NEIGHBOURS, TITLES, title
from imaging.clinical.cells import Rows
from imaging.clinical.encoding import Encoding
from imaging.clinical.goal import Goal
from imaging.clinical.panel import Panel
from imaging.core.errors import listing, suggestion
from imaging.core.schema import Schema
from imaging.core.terms import Task
from imaging.evaluation.calibration import Calibration
from imaging.evaluation.comparison import Answer
from imaging.evaluation.intervals import Floats

_KEPT = {
    "svm": "The SVM keeps the values of its support vectors, which are rows of single training patients. Anyone with "
    "the model can read them back, and could recognise a patient by them.",
    NEIGHBOURS: "The kNN head keeps the CNN features and the label of single training patients. Anyone with the model "
    "could find out from them whether a given row was among those.",
    "forest": "The forest's leaves may each hold the labels of as few as two training rows.",
}


class ClinicalPlan(Schema):
    """The scores of the `models` are averaged, and then calibrated. `chosen` is unset if the user named them."""

    kind: Literal["class", "findings", "number"]
    encoding: Encoding
    models: tuple[str, ...] = Field(min_length=1)
    calibration: Calibration | None = None
    chosen: bool = True

    @property
    def task(self) -> Task:
        return Task.REGRESS if self.kind == "number" else Task.CLASSIFY

    @property
    def name(self) -> str:
        names = [title(name, Goal(self.kind)) for name in self.models]
        return names[0] if len(names) == 1 else f"Mean of {', '.join(names[:-1])} and {names[-1]}"

    @property
    def kept(self) -> tuple[str, ...]:
        """What the model holds of single patients, in sentences."""
        return (*(_KEPT[name] for name in self.models if name in _KEPT), *self.encoding.kept)

    def rows(self) -> Iterator[tuple[str, str, str]]:
        """The plan in words."""
        yield "model", self.name, "lowest loss in inner folds of the training rows" if self.chosen else "set by you"
        features, text = self.encoding.features, self.encoding.text
        if numbers := [one.column for one in features if one.spread]:
            yield "numbers", listing(numbers, 200), "scaled; a missing one takes the training median"
        if categories := [one.column for one in features if one.categories]:
            yield "categories", listing(categories, 200), "a mark for each; a rare or unseen one counts as missing"
        if text:
            how = (
                f"pretrained encoder {text.encoder}, frozen"
                if text.encoder
                else "word embeddings; TF-IDF for baselines"
            )
            yield "text", text.column, how

    @model_validator(mode="after")
    def _is_known(self) -> Self:
        for name in self.models:
            if name not in TITLES:
                raise ValueError(f"'{name}' is no model of a table. {suggestion(name, TITLES)}")
        if (self.calibration is None) != (self.kind == "number"):
            raise ValueError("the calibration does not fit the task.")
        return self


class Winner(nn.Module):
    """Without a `panel` it is empty, and takes on the state dict of a winner with the same `spec`."""

    def __init__(self, spec: ClinicalPlan, panel: Panel | None = None) -> None:
        super().__init__()
        self.spec, self.panel = spec, panel or Panel.empty(spec.encoding, spec.models)

    def answer(self, rows: Rows) -> Answer:
        return calibrated(self.panel.scores(self.panel.reader.encode(rows)), self.spec.calibration, self.spec.kind)

    def values(self, rows: Rows) -> Floats:
        """Calibrated probabilities, or numbers."""
        return self.answer(rows).values


def calibrated(scores: Floats, calibration: Calibration | None, kind: str) -> Answer:
    if calibration is None:
        return Answer(scores, np.ones_like(scores))
    return Answer(calibration.probabilities(scores, kind == "class"), calibration.cuts(len(scores)))
