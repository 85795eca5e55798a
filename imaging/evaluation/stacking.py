"""How much to believe each of several models, from cases that none of them was trained on."""

from collections.abc import Sequence

import numpy as np

from imaging.evaluation.intervals import Codes, Floats

_SPREAD = 0.5  # of the prior on each weight


def stacked(parts: Floats, weights: Sequence[float] | Floats, prior: Sequence[float] | Floats) -> Floats:
    """The `prior` scores, moved by a weighted sum of what each part (P, N, K) adds to them."""
    return np.asarray(np.tensordot(weights, parts - np.asarray(prior), 1) + prior)


def fit_weights(
    parts: Floats, truth: Floats, patients: Codes, prior: Floats, start: Sequence[float], kind: str
) -> Floats:
    """Weights of 0 or more, held near `start` so that a few cases cannot throw them far.

    The scores are log-odds for the `kind`s class and findings, and else numbers on the scale of the `truth`.
    """
    from scipy.optimize import minimize

    noise = max(1e-6, min(np.nanmean((part - truth) ** 2) for part in parts))
    share = (len(np.unique(patients)) / len(patients)) ** 0.5  # one patient's cases say much the same

    def cost(weights: Floats) -> float:
        scores = stacked(parts, weights, prior)
        if kind == "class":
            losses = truth * (np.logaddexp.reduce(scores, axis=1, keepdims=True) - scores)
        elif kind == "findings":
            losses = np.logaddexp(0, scores) - truth * scores
        else:
            losses = (scores - truth) ** 2 / (2 * noise)
        return float(share * np.nansum(losses) + np.square(weights - start).sum() / (2 * _SPREAD**2))

    return np.asarray(minimize(cost, start, method="L-BFGS-B", bounds=[(0, None)] * len(parts)).x)
