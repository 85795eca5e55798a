"""Agreement on ordered grades."""

import numpy as np

from imaging.evaluation.intervals import Codes, Draws, Resample, ratio


def grade_draws(truth: Codes, called: Codes, grades: int, resample: Resample) -> dict[str, Draws]:
    """Cohen's kappa with quadratic and with linear weights. One imagined patient is graded right, and one by chance."""
    everyone = np.ones(len(truth), bool)
    counts = resample.totals(truth * grades + called, grades**2, everyone).reshape(-1, grades, grades)
    shares = np.bincount(truth, minlength=grades) / max(1, len(truth))
    extra = resample.imagined(0.5)[:, :2] * resample.cases_each(everyone)
    counts += np.tensordot(extra, [np.diag(shares), np.outer(shares, shares)], 1)
    apart = np.abs(np.subtract.outer(np.arange(grades), np.arange(grades)))

    def kappa(costs: Codes) -> Draws:
        by_chance = np.einsum("di,dj,ij->d", counts.sum(axis=2), counts.sum(axis=1), costs)
        return 1 - ratio((counts * costs).sum(axis=(1, 2)) * counts.sum(axis=(1, 2)), by_chance)

    within_one = resample.proportion(np.abs(truth - called) <= 1, everyone)
    return {"kappa": kappa(apart**2), "linear_kappa": kappa(apart), "within_one_grade": within_one}
