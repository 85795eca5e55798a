import numpy as np
import pytest
from sklearn import metrics

from imaging.evaluation.classification import Classified
from imaging.evaluation.regression import Regressed
from imaging.evaluation.summary import summarise


def regressed(truth, values):
    return Regressed(("age",), np.arange(len(truth)), truth[:, None], values[:, None])


def test_errors_are_those_of_scikit_learn_and_bland_and_altman():
    random = np.random.default_rng(0)
    truth = random.normal(100, 20, 200)
    values = truth + random.normal(2, 5, 200)
    found, errors = summarise(regressed(truth, values))["per_image"]["overall"], values - truth
    expected = {
        "mae": metrics.mean_absolute_error(truth, values),
        "rmse": metrics.root_mean_squared_error(truth, values),
        "r2": metrics.r2_score(truth, values),
        "correlation": np.corrcoef(truth, values)[0, 1],
        "bias": errors.mean(),
        "lower_limit": errors.mean() - 1.96 * errors.std(ddof=1),
        "upper_limit": errors.mean() + 1.96 * errors.std(ddof=1),
    }
    assert {name: one["value"] for name, one in found.items()} == pytest.approx(expected)
    assert found["bias"]["high"] - found["bias"]["low"] == pytest.approx(2 * 1.96 * errors.std() / 200**0.5, rel=0.15)


def test_a_constant_answer_raises_an_alarm_and_a_group_with_larger_errors_is_flagged():
    random = np.random.default_rng(0)
    truth, sites = random.normal(size=200), np.repeat(["near", "far"], 100)
    assert "learned nothing" in summarise(regressed(truth, 0 * truth))["alarms"][0]
    values = truth + random.normal(0, np.where(sites == "far", 0.5, 0.1))
    groups = summarise(regressed(truth, values), {"site": sites.tolist()})["subgroups"]["site"]
    assert {group["group"]: group["flagged"] for group in groups} == {"far": ["mae"], "near": []}


def test_weighted_kappa_is_that_of_scikit_learn():
    random = np.random.default_rng(0)
    truth = random.integers(0, 4, 150)
    called = (truth + random.integers(-2, 3, 150) * (random.random(150) < 0.4)).clip(0, 3)
    chances = 0.1 + 0.6 * np.eye(4)[called]
    said = chances, chances, np.ones_like(chances), chances > 0.5
    summary = summarise(Classified(tuple("abcd"), True, None, np.arange(150), np.eye(4)[truth], *said, ordered=True))
    found = summary["per_image"]["overall"]
    assert summary["kappa"] == pytest.approx(metrics.cohen_kappa_score(truth, called, weights="quadratic"))
    assert found["linear_kappa"]["value"] == pytest.approx(metrics.cohen_kappa_score(truth, called, weights="linear"))
    assert found["kappa"]["low"] < summary["kappa"] - 0.03 < summary["kappa"] + 0.03 < found["kappa"]["high"]
