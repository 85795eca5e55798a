"""Runs a model over labelled cases, read from their files as `predict` would."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imaging.core.errors import Failure, InputError
from imaging.core.progress import track
from imaging.core.terms import Task
from imaging.data import IGNORE, Case, Cohort, load_annotation
from imaging.data.studies import as_studies
from imaging.evaluation.masks import Agreement, compare_planes
from imaging.inference.features import last_features
from imaging.inference.model import Model
from imaging.inference.pipeline import run_model
from imaging.inference.predictions import MaskPrediction, Prediction, WholePrediction
from imaging.inference.studies import heaviest_first, study_networks
from imaging.report.worst import WorstOutlines


@dataclass(frozen=True, eq=False)
class Observation:
    """What is kept of one prediction: raw `scores` or numbers, or a segmenter's `agreements` with the truth.

    The views of a study's `case` come heaviest first. A mask is too large to keep as `found`.
    """

    case: Case
    model: Model
    uncertainty: float | None
    unfamiliarity: float | None
    features: NDArray[Any]
    scores: Sequence[float] = ()
    agreements: Sequence[Agreement] = ()
    found: WholePrediction | None = None


@dataclass
class Observer:
    """Collects observations of a cohort's cases, from one model or from each fold's.

    Features of different networks cannot be compared, so without `one_network` they are the images' appearance.
    """

    cohort: Cohort
    tolerance: float
    one_network: bool = True
    observations: list[Observation] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    worst: WorstOutlines = field(default_factory=WorstOutlines)

    def __post_init__(self) -> None:
        self.in_millimetres = all(self.cohort.facts[case.id].spacing for case in self.cohort.cases)

    def observe(self, model: Model, cases: Sequence[Case]) -> None:
        if self.cohort.task is Task.SEGMENT or self.cohort.group or study_networks(model.network):
            self._collect(model, as_studies(cases), None)
        else:
            with last_features(model.network) as features:
                self._collect(model, cases, features if self.one_network else None)

    def keep_to(self, failed: Mapping[str, Failure]) -> None:
        """Drop the cases that have failed, here or under another model. Refuse to go on without any."""
        self.failures = list(failed.values())
        self.observations = [one for one in self.observations if one.case.id not in failed]
        if not self.observations:
            raise InputError(f"No case could be scored. The first, {self.failures[0].case}: {self.failures[0].cause}")

    def _collect(self, model: Model, cases: Sequence[Case], features: Callable[[], NDArray[Any]] | None) -> None:
        def finish(case: Case, found: Prediction) -> Observation | Failure:
            if isinstance(found, MaskPrediction):
                kept = found.uncertainty, found.unfamiliarity, found.appearance
                return Observation(case, model, *kept, agreements=self._compare(case, found))
            place = features() if features else found.evidence.ravel() if self.one_network else found.appearance
            if np.isfinite(found.scores).all():
                doubt, study = None if model.labels.numeric else found.uncertainty, heaviest_first(case, found)
                return Observation(study, model, doubt, found.unfamiliarity, place, found.scores, found=found)
            return Failure(case.id, "the network's scores for it are not finite numbers. Train again.")

        for outcome in track(run_model(model, cases, finish), "Validating", len(cases)):
            if isinstance(outcome, Failure):
                self.failures.append(outcome)
            else:
                self.observations.append(outcome)

    def _compare(self, case: Case, found: MaskPrediction) -> list[Agreement]:
        image, labels = found.image, self.cohort.labels
        truth, dims = load_annotation(case, image, labels), len(image.shape)
        steps = image.affine[:3, :dims].T if self.in_millimetres else np.eye(dims)
        agreements = compare_planes(
            truth.planes, found.regions.planes, truth.known, steps, ignore=IGNORE, tolerance=self.tolerance
        )
        self.worst.offer(case.id, truth.planes, found, agreements, self.cohort.modality)
        return agreements
