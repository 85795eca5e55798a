"""The models that compete for a table, with settings that follow from its size."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from imaging.clinical.encoding import Matrix, relevance
from imaging.clinical.goal import Goal
from imaging.clinical.heads import Head
from imaging.evaluation.intervals import Floats

_LARGE = 10_000  # rows, from which fewer and bolder trees do
_FOREST_ROWS = 30_000
CNN, NEIGHBOURS = "cnn", "cnn-knn"
# Quickest first: a short --time leaves out the last.
TITLES = {
    "logistic": "Logistic regression",
    "naive-bayes": "Naive Bayes",
    "tree": "Decision tree",
    "boosting": "Gradient boosting",
    "forest": "Random forest",
    "svm": "SVM",
    "mlp": "MLP",
    CNN: "1D CNN",
    NEIGHBOURS: "CNN features with kNN",
}


class Recipe(NamedTuple):
    """`make` gives a new model. It learns from at most so many `rows`, and so many of the most relevant `columns`."""

    make: Callable[[], Any]
    rows: int = 10**6
    columns: int = 10**6


def title(name: str, goal: Goal) -> str:
    return "Linear regression" if (name, goal.kind) == ("logistic", "number") else TITLES[name]


def entrants(goal: Goal) -> list[str]:
    return [name for name in TITLES if (name, goal.kind) != ("naive-bayes", "number")]


def fit_baseline(name: str, rows: Matrix, truth: Floats, goal: Goal, seed: int) -> Head:
    """`rows` are in random order, since a model may take only the first."""
    recipe = _recipes(len(rows), truth.shape[1], goal.kind == "number", seed)[name]
    rows, truth = rows[: recipe.rows], truth[: recipe.rows]
    columns = np.argsort(-relevance(rows, truth))[: recipe.columns] if rows.shape[1] > recipe.columns else None
    return Head.fit(recipe.make, rows, truth, goal, columns)


def _recipes(rows: int, outputs: int, regress: bool, seed: int) -> dict[str, Recipe]:
    from sklearn import ensemble, linear_model, naive_bayes, neighbors, neural_network, svm, tree

    def either(classifier: Any, regressor: Any, **settings: Any) -> Callable[[], Any]:
        return lambda: (regressor if regress else classifier)(**settings)

    many, large = max(1, outputs // 3), rows >= _LARGE
    boosting = either(
        ensemble.HistGradientBoostingClassifier,
        ensemble.HistGradientBoostingRegressor,
        max_iter=max(20, (80 if large else 150) // many),
        learning_rate=min(0.25, (0.15 if large else 0.05) * many),
        max_leaf_nodes=int(np.clip(math.sqrt(rows) / 5, 4, 31)),
        min_samples_leaf=int(np.clip(rows // (15 * outputs), 2, 20)),
        l2_regularization=1.0,
        max_bins=127 if large else 63,
        early_stopping=False,
        random_state=seed,
    )
    forest = either(
        ensemble.RandomForestClassifier,
        ensemble.RandomForestRegressor,
        n_estimators=50 if large else 100,
        max_features=0.4 if regress else "sqrt",
        min_samples_leaf=2 + min(rows, 20_000) // 2000,
        max_samples=8000 / min(rows, _FOREST_ROWS) if rows > 8000 else None,
        random_state=seed,
    )
    one_tree = either(
        tree.DecisionTreeClassifier,
        tree.DecisionTreeRegressor,
        max_leaf_nodes=max(4 * outputs, round(math.sqrt(rows) / 2)),
        min_samples_leaf=3,
        random_state=seed,
    )
    mlp = either(
        neural_network.MLPClassifier,
        neural_network.MLPRegressor,
        hidden_layer_sizes=(64,),
        alpha=min(1.0, 1000 / rows / many),
        learning_rate_init=0.005,
        max_iter=int(np.clip(30_000 // rows, 10, 150)),
        random_state=seed,
    )
    nearest = int(np.clip(math.sqrt(rows / outputs), 3, 50))
    return {
        "logistic": Recipe(
            lambda: linear_model.Ridge() if regress else linear_model.LogisticRegression(C=0.3, max_iter=200)
        ),
        "naive-bayes": Recipe(lambda: naive_bayes.GaussianNB(var_smoothing=0.03)),
        "tree": Recipe(one_tree, rows=30_000),
        "boosting": Recipe(boosting, columns=max(128, 1000 // many)),
        "forest": Recipe(forest, rows=_FOREST_ROWS),
        "svm": Recipe(either(svm.SVC, svm.SVR, C=1.0 + 2 * (outputs > 2)), rows=4000),
        "mlp": Recipe(mlp, rows=40_000),
        NEIGHBOURS: Recipe(
            either(
                neighbors.KNeighborsClassifier, neighbors.KNeighborsRegressor, n_neighbors=nearest, algorithm="brute"
            ),
            rows=10_000,
        ),
    }
