"""The clinical side of a cohort's training cases."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from imaging.clinical.encoding import Chosen, Encoding, fit_encoding
from imaging.clinical.goal import Goal
from imaging.clinical.options import ClinicalOptions
from imaging.core.terms import Split
from imaging.data import Case, Cohort
from imaging.data.folds import inner_split
from imaging.data.studies import as_studies
from imaging.evaluation.intervals import Codes, Floats, codes

_CHOOSING, _ENOUGH = 0.2, 400  # the share of the training patients that is held out, and the most that are


@dataclass(frozen=True, eq=False)
class ClinicalRows:
    """One row a study."""

    ids: list[str]
    rows: list[Mapping[str, str]]
    truth: Floats
    patients: Codes
    goal: Goal
    chosen: Chosen

    @classmethod
    def of(cls, cohort: Cohort) -> Self:
        studies = as_studies(cohort.part(Split.TRAIN))
        return cls(
            ids=[study.id for study in studies],
            rows=[study.columns for study in studies],
            truth=np.array([cohort.labels.encode(study) for study in studies], float),
            patients=codes(study.patient or number for number, study in enumerate(studies)),
            goal=Goal.of(cohort.labels, cohort.task),
            chosen=Chosen(cohort.features, cohort.text),
        )

    def encoding(self, options: ClinicalOptions) -> Encoding:
        return fit_encoding(self.rows, self.truth, self.patients, self.goal, self.chosen, options)


def choosing_cases(cohort: Cohort) -> tuple[Case, ...]:
    """The training cases that the network of a joint model is not taught. Other models have none."""
    if not cohort.joint:
        return ()
    patients = len({case.patient or case.study for case in cohort.part(Split.TRAIN)})
    return inner_split(cohort, min(_CHOOSING, _ENOUGH / patients)).part(Split.VALIDATION)
