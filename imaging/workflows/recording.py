"""From one case's prediction to its files and its line in the journal."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from imaging.core.errors import Failure, InputError
from imaging.core.files import digest
from imaging.data import Case, case_stamp
from imaging.inference.joint import cells_of
from imaging.inference.journal import Journal
from imaging.inference.model import Model
from imaging.inference.outputs import (
    ATTENTION,
    SHAP,
    answer_row,
    attention_rows,
    lesion_rows,
    mask_row,
    output_names,
    study_row,
    trust_row,
)
from imaging.inference.predictions import MaskPrediction, Prediction
from imaging.workflows.prediction_inputs import clinical_gaps


@dataclass(frozen=True)
class Wanted:
    """The options of `predict` that change what is written."""

    format: str | None
    probabilities: bool
    flips: bool | None
    explain: bool


class Recorder:
    """`stamps` change with anything that a case's result depends on, apart from the model and the options."""

    def __init__(self, model: Model, cases: Sequence[Case], out: Path, wanted: Wanted) -> None:
        self.model, self.out, self.wanted = model, out, wanted
        self.names, self.gaps = output_names(cases), clinical_gaps(model, cases)
        self.stamps = {case.id: self._stamp(case) for case in cases}
        self.explained = None
        if wanted.explain:
            from imaging.workflows.explaining import explainer

            self.explained = explainer(model)

    def record(self, journal: Journal, case: Case, found: Prediction) -> Failure | None:
        name, details = self.names[case.id], {}
        if isinstance(found, MaskPrediction):
            row = mask_row(found, self.out, name, self.wanted.format, self.wanted.probabilities)
            lesions = lesion_rows(found)
        else:
            row, lesions = answer_row(found) | self.gaps.get(case.id, {}), []
            if case.group:
                row, details[ATTENTION] = row | study_row(found), attention_rows(found)
            if self.explained and self.model.record.fusions:
                from imaging.workflows.explaining import shap_row

                details[SHAP] = [shap_row(self.model, case, found)]
        try:
            row |= trust_row(found)
            row |= self.explained(case, found, self.out, f"explanations/{name}") if self.explained else {}
        except InputError as error:
            return Failure(case.id, str(error))
        stamp = self._stamp(case) if case.group else self.stamps[case.id]  # a study that lost an image is tried again
        journal.add(case.id, stamp=stamp, row=row, lesions=lesions, details=details)
        return None

    def _stamp(self, case: Case) -> str:
        return digest(case_stamp(case), self.names[case.id], cells_of(case.columns, self.model.record.columns))
