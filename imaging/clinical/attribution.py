"""What each column adds: to a model's score on many patients, and to its answer for one."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from imaging.clinical.encoding import Matrix
from imaging.evaluation.intervals import Floats

Score = Callable[[Matrix], Floats]
Blocks = Mapping[str, slice]

_ROWS_SCORED = 40_000  # for importance; small sets are shuffled more often
_ROWS_AT_ONCE = 8192


def permutation_importance(
    score: Score, matrix: Matrix, blocks: Blocks, measure: Callable[[Floats], float], folds: int = 1
) -> list[dict[str, Any]]:
    """How far a measure, of which more is better, falls when one column is shuffled between the rows.

    The largest `loss` comes first. `spread` is its standard deviation between shuffles. `folds` such calls
    share the work of one.
    """
    random, whole = np.random.default_rng(0), measure(score(matrix))
    repeats, found = int(np.clip(_ROWS_SCORED // (len(matrix) * len(blocks) * folds), 2, 5)), list[dict[str, Any]]()
    for column, block in blocks.items() if np.isfinite(whole) else ():
        shuffled, losses = matrix.copy(), []
        for _ in range(repeats):
            shuffled[:, block] = random.permutation(matrix[:, block])
            losses.append(whole - measure(score(shuffled)))
        found.append({"column": column, "loss": float(np.mean(losses)), "spread": float(np.std(losses))})
    return sorted(found, key=lambda entry: -entry["loss"])


def mean_importance(folds: Sequence[list[dict[str, Any]]]) -> list[dict[str, Any]]:
    """Over the folds that could be judged. One that does not use a column loses nothing by it."""
    judged, sums = list(filter(None, folds)), dict[str, Floats]()
    for one in (entry for fold in judged for entry in fold):
        sums[one["column"]] = sums.get(one["column"], np.zeros(2)) + np.array([one["loss"], one["spread"]]) / len(
            judged
        )
    ranked = sorted(sums.items(), key=lambda item: -item[1][0])
    return [{"column": column, "loss": float(loss), "spread": float(spread)} for column, (loss, spread) in ranked]


def shap_values(score: Score, row: Matrix, background: Matrix, blocks: Blocks) -> tuple[Floats, Floats]:
    """The mean score of the `background`, and for each column its Shapley value. Together they make the row's score.

    Each background row is changed into `row` column by column, in a random order and in the reverse of it. That is
    exact where no more than two columns interact, and an estimate otherwise.
    """
    owner = np.zeros(len(row), np.intp)
    for place, block in enumerate(blocks.values()):
        owner[block] = place
    turns = np.random.default_rng(0).random((len(background), len(blocks))).argsort(axis=1)
    turns, starts = np.r_[turns, len(blocks) - 1 - turns], np.r_[background, background]
    stages, step = np.arange(len(blocks) + 1)[:, None], max(1, _ROWS_AT_ONCE // (len(blocks) + 1))
    paths = (
        np.where(turns[at : at + step, None, owner] < stages, row, starts[at : at + step, None])
        for at in range(0, len(turns), step)
    )
    scores = np.concatenate([score(path.reshape(-1, len(row))) for path in paths]).reshape(len(turns), len(stages), -1)
    gains = np.take_along_axis(np.diff(scores, axis=1), turns[..., None], axis=1)
    return scores[:, 0].mean(axis=0), gains.mean(axis=0)
