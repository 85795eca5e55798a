import numpy as np
import pytest
import torch
from safetensors.torch import load, save
from sklearn import ensemble, linear_model, naive_bayes, neighbors, neural_network, svm, tree

from imaging.clinical.goal import Goal
from imaging.clinical.heads import Head

RANDOM = np.random.default_rng(0)
ROWS, NEW = RANDOM.normal(size=(2, 120, 4)).astype(np.float32)
SIGNAL = ROWS[:, 0] + ROWS[:, 1] * ROWS[:, 2] + RANDOM.normal(0, 0.5, 120)
CLASSIFIERS = [
    linear_model.LogisticRegression(),
    naive_bayes.GaussianNB(),
    tree.DecisionTreeClassifier(max_depth=4, random_state=0),
    ensemble.RandomForestClassifier(5, random_state=0),
    ensemble.HistGradientBoostingClassifier(max_iter=5),
    neural_network.MLPClassifier((8, 6), max_iter=10, random_state=0),
    neighbors.KNeighborsClassifier(weights="distance"),
]
REGRESSORS = [
    linear_model.Ridge(),
    ensemble.RandomForestRegressor(5, random_state=0),
    ensemble.HistGradientBoostingRegressor(max_iter=5),
    svm.SVR(),
    neighbors.KNeighborsRegressor(),
]


def stored_scores(model, truth, goal):
    """By a head that has been through a file, and knew nothing of its kind before."""
    state = Head.fit(lambda: model, ROWS, truth, Goal(goal)).state_dict()
    head = Head()
    head.load_state_dict(load(save({key: value.contiguous() for key, value in state.items()})))
    return head(torch.from_numpy(NEW))


def classes(count):
    return np.eye(count)[SIGNAL.argsort().argsort() * count // len(SIGNAL)]


@pytest.mark.parametrize("count", [2, 4])
@pytest.mark.parametrize("model", CLASSIFIERS, ids=lambda model: type(model).__name__)
def test_a_stored_classifier_gives_the_probabilities_of_scikit_learn(model, count):
    chances = stored_scores(model, classes(count), "class").softmax(1)
    np.testing.assert_allclose(chances, model.predict_proba(NEW), atol=4e-3)


def test_a_stored_svm_gives_the_margins_of_scikit_learn():
    model = svm.SVC(decision_function_shape="ovo")
    scores = stored_scores(model, classes(2), "class")
    np.testing.assert_allclose(scores[:, 1] - scores[:, 0], model.decision_function(NEW), atol=1e-4)
    scores, (ab, ac, bc) = stored_scores(model, classes(3), "class"), model.decision_function(NEW).T
    np.testing.assert_allclose(scores.T, np.minimum([ab, -ab, -ac], [ac, bc, -bc]), atol=1e-4)


@pytest.mark.parametrize("model", REGRESSORS, ids=lambda model: type(model).__name__)
def test_a_stored_regressor_answers_in_the_units_of_the_target(model):
    truth = 100 + 30 * SIGNAL
    scores = stored_scores(model, truth[:, None], "number")
    np.testing.assert_allclose(scores[:, 0], model.predict(NEW) * truth.std() + truth.mean(), atol=1e-2)


def test_findings_are_learnt_from_the_rows_that_know_them_and_an_absent_one_is_never_called():
    truth = np.c_[ROWS[:, 0] > 0, np.zeros(len(ROWS))]
    truth[::3, 0] = np.nan
    scores = stored_scores(linear_model.LogisticRegression(), truth, "findings").numpy()
    assert ((scores[:, 0] > 0) == (NEW[:, 0] > 0)).mean() > 0.9
    assert (scores[:, 1] < -10).all()
