"""Columns from which the label can be read off, alone or together.

The measure throughout is the share of the label's variance that a simple rule leaves unexplained on other patients.
"""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from imaging.clinical.cells import Column
from imaging.clinical.goal import Goal
from imaging.core.errors import listing
from imaging.evaluation.intervals import Codes, Floats

_CATEGORY, _MEASUREMENT, _TOGETHER, _NUMBER = 0.1, 0.03, 0.02, 0.003  # the most that a give-away leaves unexplained
_FEWEST_ALONE, _FEWEST_TOGETHER, _FEWEST_OF_A_CLASS = 12, 60, 4  # patients
_MOST_VALUES = 12  # of a column that counts as categories
_MOST_JOINED, _MOST_PAIRED = 5, 40


class Giveaway(NamedTuple):
    """`reason` ends a sentence about the columns. If not `sure`, they may just be very good measurements."""

    columns: tuple[str, ...]
    reason: str
    sure: bool = True


def find_giveaways(columns: Mapping[str, Column], truth: Floats, goal: Goal) -> list[Giveaway]:
    """`columns` are in the table's order, with one row a patient, in random order."""
    found: list[Giveaway] = []
    for own in [truth] if goal.kind == "class" else np.split(truth, truth.shape[1], axis=1):
        known = ~np.isnan(own).any(axis=1)
        sizes = np.sort(own[known].sum(axis=0) if goal.kind == "class" else [own[known].sum(), (1 - own[known]).sum()])
        if known.sum() >= _FEWEST_ALONE and (
            own[known].std() if goal.kind == "number" else sizes[-2] >= _FEWEST_OF_A_CLASS
        ):
            kept = {name: Column(one.numbers[known], one.words[known], one.vocabulary) for name, one in columns.items()}
            found += _search(kept, own[known], goal.kind == "number")
    return list(dict.fromkeys(found))


def _search(columns: Mapping[str, Column], truth: Floats, numeric: bool) -> Iterator[Giveaway]:
    codes = {name: column.codes() for name, column in columns.items()}
    worded = {name for name, column in columns.items() if (column.words >= 0).mean() > 0.5}
    few = {name: own for name, own in codes.items() if own.max() < min(_MOST_VALUES, len(truth) / 3) or name in worded}
    numbers = {name: _imputed(one.numbers) for name, one in columns.items() if np.isfinite(one.numbers).any()}
    taken: list[str] = []
    for name in columns:
        by_value = name in few and _left_by_cells(few[name], truth, 0.8) <= (_NUMBER if numeric else _CATEGORY)
        by_gaps = _left_by_cells(columns[name].filled.astype(np.intp), truth, 0.8) <= _MEASUREMENT
        if by_value or by_gaps or (name in numbers and _is_rule(numbers[name][:, None], truth, numeric)):
            taken.append(name)
            yield Giveaway((name,), "gives the label away: by itself it settles nearly every training case")
    if len(truth) < _FEWEST_TOGETHER:
        return
    while team := _team({name: own for name, own in few.items() if name not in taken}, truth, numeric):
        taken += team
        yield Giveaway(team, "give the label away: together they settle nearly every training case")
    if taken and not numeric:
        yield from _companions(list(columns), taken, [name for name in few if _settles_some(few[name], truth)])
    if team := _formula({name: own for name, own in numbers.items() if name not in taken}, truth, numeric):
        yield Giveaway(team, "may give the label away: a simple formula of them settles nearly every case", sure=False)


def _left_by_cells(cells: Codes, truth: Floats, covered: float) -> float:
    """Each patient is given the mean of the others in their cell. At least the share `covered` must have such."""
    sizes = np.bincount(cells)[cells]
    shared = sizes > 1
    whole = np.square(truth[shared] - truth.mean(axis=0)).sum()
    if shared.mean() < covered or whole <= covered / 2 * np.square(truth - truth.mean(axis=0)).sum():
        return 1.0
    sums = np.stack([np.bincount(cells, own) for own in truth.T], axis=1)[cells]
    others = (sums - truth)[shared] / (sizes[shared, None] - 1)
    return float(np.square(truth[shared] - others).sum() / whole)


def _team(codes: Mapping[str, Codes], truth: Floats, numeric: bool) -> tuple[str, ...]:
    """A few columns of categories whose combination settles the label: the best pair, and then the best additions."""

    def left(names: Sequence[str]) -> float:
        cells = np.zeros(len(truth), np.intp)
        for name in names:
            cells = cells * (codes[name].max() + 1) + codes[name]
            cells = np.unique(cells, return_inverse=True)[1] if cells.max() > 4 * len(cells) else cells
        return _left_by_cells(cells, truth, 0.95)

    names, limit = sorted(codes, key=lambda name: left([name]))[:_MOST_PAIRED], _NUMBER if numeric else _TOGETHER
    team: tuple[str, ...] = min(combinations(names, 2), key=left, default=())
    while team and left(team) > limit:
        longer = [(*team, name) for name in names if name not in team and len(team) < _MOST_JOINED]
        team = min(longer, key=left, default=())
    for name in team:
        if len(shorter := tuple(other for other in team if other != name)) > 1 and left(shorter) <= limit:
            team = shorter
    return tuple(name for name in codes if name in team)


def _settles_some(codes: Codes, truth: Floats) -> bool:
    """Whether values that hardly occur outside one class mark a quarter or more of that class."""
    sizes, classes = np.bincount(codes), truth if truth.shape[1] > 1 else np.c_[truth, 1 - truth]
    for own in classes.T:
        hits = np.bincount(codes, own)
        telling = (sizes >= 10) & (sizes - hits <= sizes * min(0.1, (1 - own.mean()) / 5))
        if own.any() and hits[telling].sum() >= own.sum() / 4:
            return True
    return False


def _companions(order: list[str], taken: list[str], telling: list[str]) -> Iterator[Giveaway]:
    """Tables keep the results of one work-up side by side. So a telling column beside a give-away is taken for one."""
    reason = "settles a large part of the cases"
    sure, telling = listing(map(repr, taken), 2), [name for name in telling if name not in taken]
    while beside := [name for name in telling if any(abs(order.index(name) - order.index(one)) == 1 for one in taken)]:
        taken += beside
        telling = [name for name in telling if name not in beside]
        yield from (
            Giveaway((name,), f"gives the label away in part: it {reason}, and stands with {sure}") for name in beside
        )
    for name in telling:
        yield Giveaway((name,), f"may give the label away in part: like {sure}, it {reason}", sure=False)


def _formula(numbers: Mapping[str, Floats], truth: Floats, numeric: bool) -> tuple[str, ...]:
    """The fewest of the most used columns from which a small tree or a linear model works out the label."""
    names = list(numbers)
    for model in _rules(truth, numeric, len(names)) if len(names) > 1 else ():
        fitted = _fitted(model, np.stack(list(numbers.values()), axis=1), truth)
        use = np.abs(np.atleast_2d(fitted.coef_ if hasattr(fitted, "coef_") else fitted.feature_importances_)).sum(
            axis=0
        )
        for count in range(2, 1 + min(_MOST_JOINED, len(names))):
            team = tuple(names[place] for place in np.sort(np.argsort(-use)[:count]))
            if _left_by(model, np.stack([numbers[name] for name in team], axis=1), truth) <= (
                _NUMBER if numeric else _MEASUREMENT
            ):
                return team
    return ()


def _is_rule(column: Floats, truth: Floats, numeric: bool) -> bool:
    """Whether cutting a measurement gives the label. One patient may fall between two cuts."""
    slack = (
        _NUMBER
        if numeric
        else max(_MEASUREMENT, min(0.3, 1.1 * min(2, truth.shape[1]) / truth.var(axis=0).sum() / len(truth)))
    )
    models = _rules(truth, numeric, 1)
    return any(
        _left_by(model, column, truth) <= slack and (numeric or _left_on_itself(model, column, truth) <= _MEASUREMENT)
        for model in models
    )


def _rules(truth: Floats, numeric: bool, columns: int) -> list[Any]:
    from sklearn.linear_model import LinearRegression, LogisticRegression
    from sklearn.tree import DecisionTreeRegressor

    leaves = 64 if numeric else max(2, truth.shape[1]) + (1 if columns == 1 else 6)
    tree = DecisionTreeRegressor(max_leaf_nodes=leaves, min_samples_leaf=2, random_state=0)
    return [tree, LinearRegression()] if numeric else [tree] if columns == 1 else [tree, LogisticRegression(C=300)]


def _left_by(model: Any, matrix: Floats, truth: Floats) -> float:
    first = np.arange(len(truth)) % 2 == 0
    errors = sum(
        _errors(_fitted(model, matrix[side], truth[side]), matrix[~side], truth[~side]) for side in (first, ~first)
    )
    return float(errors / truth.var(axis=0).sum() / len(truth))


def _left_on_itself(model: Any, matrix: Floats, truth: Floats) -> float:
    return float(_errors(_fitted(model, matrix, truth), matrix, truth) / truth.var(axis=0).sum() / len(truth))


def _fitted(model: Any, matrix: Floats, truth: Floats) -> Any:
    if not hasattr(model, "predict_proba"):
        return model.fit(matrix, truth)
    classes = truth.argmax(axis=1) if truth.shape[1] > 1 else truth[:, 0].astype(int)
    every = np.arange(max(2, truth.shape[1]))  # one made-up row a class, in case these rows lack one
    with warnings.catch_warnings(action="ignore"):
        return model.fit(
            np.r_[matrix, np.zeros((len(every), matrix.shape[1]))],
            np.r_[classes, every],
            np.r_[np.ones(len(classes)), 1e-9 + 0 * every],
        )


def _errors(model: Any, matrix: Floats, truth: Floats) -> float:
    said = (
        model.predict_proba(matrix)[:, -truth.shape[1] :] if hasattr(model, "predict_proba") else model.predict(matrix)
    )
    return float(np.square(said.reshape(truth.shape) - truth).sum())


def _imputed(numbers: Floats) -> Floats:
    return np.asarray(np.nan_to_num((numbers - np.nanmedian(numbers)) / (np.nanstd(numbers) or 1)))
