"""Fits every model to the training rows, and chooses and calibrates by inner folds of those same rows."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from time import monotonic

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor

from imaging.clinical.baselines import CNN, NEIGHBOURS, TITLES, entrants, fit_baseline, title
from imaging.clinical.branch import LearntFeatures, Reader
from imaging.clinical.cells import Rows, Sheet
from imaging.clinical.encoding import Chosen, fit_encoding
from imaging.clinical.fitting import fit_cnn
from imaging.clinical.goal import Goal
from imaging.clinical.heads import Head
from imaging.clinical.options import ClinicalOptions
from imaging.clinical.panel import Panel
from imaging.clinical.winner import ClinicalPlan, Winner, calibrated
from imaging.core.errors import InputError
from imaging.evaluation.calibration import Calibration, Calibrator, as_probabilities
from imaging.evaluation.comparison import Answer
from imaging.evaluation.intervals import Codes, Flags, Floats, deal

CHOSEN = "Chosen model"
_INNER_FOLDS = 4
_ENOUGH_HELD = 450  # rows; once the inner folds have scored so many, the remaining folds are skipped
_MOST_INNER, _MOST_HELD = 10_000, 4000
_BLENDED = 3
_MOST_CELLS = 4 * 10**7  # of the matrix that a classical model learns from


@dataclass(frozen=True, eq=False)
class Contest:
    """`panel` has every model that there was time for, and `calibrations` are by the names that are averaged.

    `held_out` are the winner's scores for the training rows from the inner folds, and NaN for rows that none held out.
    `neighbours` are the training rows in the kNN head's order. `steps` are those that the CNN took.
    """

    goal: Goal
    panel: Panel
    winner: Winner
    calibrations: Mapping[tuple[str, ...], Calibration]
    held_out: Floats
    neighbours: Codes
    steps: int

    def answers(self, rows: Rows) -> dict[str, Answer]:
        """The chosen model's, and then each model's by its title."""
        with threadpool_limits(1):
            matrix = self.panel.reader.encode(rows)
            scores = {name: self.panel.only([name]).scores(matrix) for name in self.panel.heads}
        teams = {CHOSEN: self.winner.spec.models} | {title(name, self.goal): (name,) for name in scores}
        return {
            key: calibrated(_mean(scores, team), self.calibrations.get(team), self.goal.kind)
            for key, team in teams.items()
        }


@dataclass
class _Round:
    """Some training rows, encoded by rules that were fitted to them alone, and the models fitted so far."""

    places: Codes
    reader: Reader
    matrix: Tensor
    truth: Floats
    heads: dict[str, Head] = field(default_factory=dict)
    features: LearntFeatures | None = None
    steps: int = 0

    @torch.no_grad()
    def fit(self, name: str, goal: Goal, seed: int, steps: int | None, seconds: float) -> None:
        if name in (CNN, NEIGHBOURS):
            if self.features is None:
                self.features, self.heads[CNN], self.steps = fit_cnn(
                    self.reader.encoding, self.matrix, self.truth, goal, seed=seed, steps=steps, seconds=seconds
                )
            if name == CNN:
                return
            rows = torch.cat([self.features(some) for some in self.matrix.split(2048)])
        else:
            rows = self.reader.flat(self.matrix[: _MOST_CELLS // self.reader.flat(self.matrix[:1]).shape[1]])
        self.heads[name] = fit_baseline(name, rows.numpy(), self.truth[: len(rows)], goal, seed)

    def panel(self, names: Sequence[str]) -> Panel:
        return Panel(self.reader, {name: self.heads[name] for name in names}, self.features)


def hold_contest(
    rows: Rows,
    truth: Floats,
    patients: Codes,
    goal: Goal,
    chosen: Chosen,
    options: ClinicalOptions,
    *,
    seed: int,
    seconds: float | None = None,
    specificity: float | None = None,
    steps: int | None = None,
    winners: Sequence[str] = (),
    first_fold: Flags | None = None,
) -> Contest:
    """`patients` are the rows that must stay together. `steps` are the CNN's.

    `winners` settles the contest: they are fitted first, whatever the `seconds`.
    `first_fold` marks the rows that make up the first inner fold.
    """
    sheet, random = Sheet.of(rows), np.random.default_rng(seed)
    truth, deadline = np.asarray(truth, float), monotonic() + (math.inf if seconds is None else seconds)

    def prepare(places: Codes) -> _Round:
        reader = Reader.fresh(fit_encoding(sheet.take(places), truth[places], patients[places], goal, chosen, options))
        if options.oversample and goal.kind != "number":
            places = _oversampled(places, goal.strata(truth[places]), random)
        places = random.permutation(places)
        return _Round(places, reader, reader.encode(sheet.take(places)), truth[places])

    with threadpool_limits(1):  # these fits are small, and more threads only get in each other's way
        final, parts = prepare(np.arange(len(sheet))), _inner_folds(patients, goal.strata(truth), random, first_fold)
        inner = [prepare(training) for training, _ in parts]
        matrices = [one.reader.encode(sheet.take(held)) for one, (_, held) in zip(inner, parts, strict=True)]
        scores, longest = dict[str, Floats](), 0.0
        for name in dict.fromkeys([*winners, *entrants(goal)]):
            started, is_free = monotonic(), name == NEIGHBOURS and final.features is not None
            if scores and name not in winners and not is_free and started + longest > deadline:
                continue
            for one in (*inner, final):
                one.fit(name, goal, seed, steps, max(1.0, deadline - started) / (len(inner) + 2))
            scores[name] = np.concatenate(
                [one.panel([name]).scores(own) for one, own in zip(inner, matrices, strict=True)]
            )
            longest = max(longest, monotonic() - started)

        held = np.concatenate([held for _, held in parts])
        judge = _Judge(goal, truth[held], patients[held], specificity)
        for name in scores:
            if fitted := judge.calibration(scores[name]):
                scores[name] = scores[name] * fitted.scales + fitted.shifts
                final.heads[name].rescale(fitted.scales, fitted.shifts)
        ranked = sorted(scores, key=lambda name: judge.loss(scores[name]))
        best = tuple(winners or min([ranked[:1], ranked[:_BLENDED]], key=lambda team: judge.loss(_mean(scores, team))))
        teams = [best, *((name,) for name in scores)]
        calibrations = {team: fitted for team in teams if (fitted := judge.calibration(_mean(scores, team)))}
    neighbours = final.places if goal.kind == "class" else final.places[~np.isnan(final.truth[:, 0])]
    plan = ClinicalPlan(
        kind=goal.kind,
        encoding=final.reader.encoding,
        models=best,
        calibration=calibrations.get(best),
        chosen=not winners,
    )
    held_out = np.full(truth.shape, np.nan)
    held_out[held] = _mean(scores, best)
    panel = final.panel([name for name in TITLES if name in scores])
    return Contest(goal, panel, Winner(plan, final.panel(best)), calibrations, held_out, neighbours, final.steps)


@dataclass(frozen=True, eq=False)
class _Judge:
    """The rows that the inner folds held out."""

    goal: Goal
    truth: Floats
    patients: Codes
    specificity: float | None

    def calibration(self, scores: Floats) -> Calibration | None:
        if self.goal.kind == "number":
            return None
        start, exclusive = np.zeros(scores.shape[1]), self.goal.kind == "class"
        return Calibrator(start, exclusive, self.goal.positive, self.specificity).fit(scores, self.truth, self.patients)

    def loss(self, scores: Floats) -> float:
        """The log loss or the squared error, which chance moves less than it does AUC or accuracy."""
        if self.goal.kind == "number":
            return float(np.nanmean((scores - self.truth) ** 2 / np.nanvar(self.truth, axis=0).clip(1e-12)))
        chances = as_probabilities(scores, self.goal.kind == "class")
        absent = 0 if self.goal.kind == "class" else (1 - self.truth) * np.log(1 - chances)
        return float(-np.nanmean(self.truth * np.log(chances) + absent))


def _inner_folds(
    patients: Codes, strata: Codes, random: np.random.Generator, first: Flags | None
) -> list[tuple[Codes, Codes]]:
    """The rows to train on and the rows to hold out, for as many folds as it takes to tell the models apart."""
    if len(np.unique(patients)) < 2 * _INNER_FOLDS:
        raise InputError(
            f"Only {len(np.unique(patients))} different patients are left to train on, and choosing a model of "
            f"clinical data takes {2 * _INNER_FOLDS}. Add patients, or name the right column with --patient."
        )
    folds, parts = deal(patients, strata, _INNER_FOLDS), list[tuple[Codes, Codes]]()
    if first is not None:
        folds[first], folds[~first] = 0, 1 + deal(patients[~first], strata[~first], _INNER_FOLDS - 1)
    while len(parts) < _INNER_FOLDS and sum(len(held) for _, held in parts) < _ENOUGH_HELD:
        training, held = (random.permutation(np.flatnonzero((folds == len(parts)) == side)) for side in (False, True))
        parts.append((training[:_MOST_INNER], held[:_MOST_HELD]))
    return parts


def _oversampled(places: Codes, strata: Codes, random: np.random.Generator) -> Codes:
    """With rows of the rarer classes repeated until all are equally common."""
    kinds, sizes = np.unique(strata, return_counts=True)
    return np.concatenate([np.resize(random.permutation(places[strata == kind]), sizes.max()) for kind in kinds])


def _mean(scores: Mapping[str, Floats], names: Sequence[str]) -> Floats:
    return np.asarray(np.mean([scores[name] for name in names], axis=0))
