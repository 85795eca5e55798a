"""Joins trained networks with a model of the clinical data, by what each is worth on held-out training patients."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass

import numpy as np
from torch import nn

from imaging.clinical.baselines import entrants, title
from imaging.clinical.beside_images import ClinicalRows, choosing_cases
from imaging.clinical.contest import CHOSEN, Contest, hold_contest
from imaging.core.errors import listing
from imaging.core.progress import say, warn
from imaging.core.terms import Split
from imaging.data import Case, Cohort, Labels
from imaging.evaluation.calibration import Calibration, Calibrator
from imaging.evaluation.comparison import Answer
from imaging.evaluation.intervals import Codes, Floats
from imaging.evaluation.stacking import fit_weights
from imaging.inference.folder import Record
from imaging.inference.joint import Fusion, JointModel
from imaging.inference.model import Model
from imaging.inference.studies import study_networks, with_members
from imaging.planning.hardware import Hardware
from imaging.workflows.observation import Observation, Observer
from imaging.workflows.settings import Settings

_CONTEST_SHARE, _WANTED = 0.2, 8  # of --time at most; or up to twice that, to give each fold these seconds
_START = (1 / 3, 1 / 3, 2 / 3)  # the network's two heads say much the same, and so share their weight


@dataclass(frozen=True, eq=False)
class _Side:
    """The clinical side of one training. The `choosing` cases are those that its network has not seen."""

    cohort: Cohort
    table: ClinicalRows
    contest: Contest
    choosing: tuple[Case, ...]


class Joining:
    """`cohorts` are the folds, or the whole run. Their clinical models are fitted at once, before any network is."""

    def __init__(self, cohorts: Sequence[Cohort], settings: Settings, time: float | None) -> None:
        say("Fitting models of the clinical data alone.")
        seconds = time and min(max(_CONTEST_SHARE * time, _WANTED * len(cohorts)), 2 * _CONTEST_SHARE * time)
        seconds = seconds and seconds / len(cohorts)
        self.sides = [_fit_side(cohort, settings, seconds) for cohort in cohorts]
        self.joined, goal = 0, self.sides[0].table.goal
        lacking = (name for name in entrants(goal) if any(name not in side.contest.panel.heads for side in self.sides))
        self.skipped = [title(name, goal) for name in lacking]
        if self.skipped:
            warn(f"--time left no room for these baselines: {listing(self.skipped)}.")

    def join(self, networks: Sequence[nn.Module], record: Record, hardware: Hardware) -> list[nn.Module]:
        """For the networks of the next training."""
        side, self.joined = self.sides[self.joined], self.joined + 1
        return [_weighed(network, side, record, hardware) for network in networks]

    def baselines(self, observations: Sequence[Observation]) -> dict[str, Answer]:
        """Each case is answered by the folds that did not train on it. Only baselines that all had time for count."""
        found = list(self._answers(observations))
        counts = np.sum([new for new, _ in found], axis=0)[:, None]
        return {
            name: Answer(*sum(np.array(answers[name]) * new[:, None] for new, answers in found) / counts)
            for name in found[0][1]
            if name != CHOSEN and all(name in answers for _, answers in found)
        }

    def _answers(self, observations: Sequence[Observation]) -> Iterator[tuple[Floats, dict[str, Answer]]]:
        for side in self.sides:
            pool = {case.study for case in side.cohort.cases} - set(side.table.ids)
            new = [one.case.id in pool or one.case.split is Split.TEST for one in observations]
            yield np.array(new, float), side.contest.answers([one.case.columns for one in observations])


def _fit_side(cohort: Cohort, settings: Settings, seconds: float | None) -> _Side:
    table, choosing = ClinicalRows.of(cohort), choosing_cases(cohort)
    contest = hold_contest(
        table.rows,
        table.truth,
        table.patients,
        table.goal,
        table.chosen,
        settings,
        seed=settings.seed,
        seconds=seconds,
        specificity=settings.specificity,
        first_fold=np.isin(table.ids, [case.study for case in choosing]),
    )
    return _Side(cohort, table, contest, choosing)


def _weighed(network: nn.Module, side: _Side, record: Record, hardware: Hardware) -> JointModel:
    labels, table = record.labels, side.table
    winner = deepcopy(side.contest.winner)  # it moves to the device, and shares layers with baselines that stay
    prior = _prior(table.truth, labels)
    neutral = Calibration.neutral(len(labels.names), labels.exclusive)
    fusion = Fusion(clinical=winner.spec, calibrations=(neutral, neutral), weights=_START, prior=prior.tolist())
    model, observer = JointModel(study_networks(network)[0], fusion, winner), Observer(side.cohort, 0)
    observer.observe(Model(with_members(record, [model]), model, hardware), side.choosing)

    place = {name: number for number, name in enumerate(table.ids)}
    seen = [(place[one.case.id], one.found.parts) for one in observer.observations if one.found]
    seen = [(row, parts) for row, parts in seen if np.isfinite(side.contest.held_out[row]).all()]
    if seen:
        rows, parts = [row for row, _ in seen], np.stack([own for _, own in seen], axis=1)
        parts[2] = labels.standardised(side.contest.held_out[rows])  # the stored table model has seen these rows
        model.fusion = _fitted(fusion, parts, labels.standardised(table.truth[rows]), table.patients[rows])
    return model


def _prior(truth: Floats, labels: Labels) -> Floats:
    """The scores that say no more than how common each label is, or what the mean number is."""
    usual = np.ma.masked_invalid(truth).mean(axis=0).filled(0)
    if labels.numeric:
        return labels.standardised(usual)
    usual = usual.clip(1e-4, 1 - 1e-4)
    return np.asarray(np.log(usual if labels.exclusive else usual / (1 - usual)))


def _fitted(fusion: Fusion, parts: Floats, truth: Floats, patients: Codes) -> Fusion:
    kind, calibrations = fusion.clinical.kind, list(fusion.calibrations)
    for place in range(len(calibrations)) if kind != "number" else ():
        fit = Calibrator(np.zeros(truth.shape[1]), kind == "class").fit(parts[place], truth, patients)
        calibrations[place], parts[place] = fit, parts[place] * fit.scales + fit.shifts
    weights = fit_weights(parts, truth, patients, np.array(fusion.prior), _START, kind)
    return fusion.model_copy(update={"calibrations": tuple(calibrations), "weights": tuple(weights.tolist())})
