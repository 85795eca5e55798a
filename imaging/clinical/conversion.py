"""The arrays that a fitted scikit-learn model predicts from. `formulas` says what each means."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, Any]


def convert(model: Any) -> tuple[str, Arrays]:
    """The name of the model's formula, and its arguments."""
    if hasattr(model, "support_vectors_"):
        return _support_vectors(model)
    if hasattr(model, "coef_"):
        return "layers", {"weight0": np.atleast_2d(model.coef_).T, "bias0": np.atleast_1d(model.intercept_)}
    if hasattr(model, "coefs_") and model.activation == "relu":
        weights = {f"weight{depth}": weight for depth, weight in enumerate(model.coefs_)}
        return "layers", weights | {f"bias{depth}": bias for depth, bias in enumerate(model.intercepts_)}
    if hasattr(model, "theta_"):
        return "gaussians", {"means": model.theta_, "variances": model.var_, "priors": model.class_prior_}
    if hasattr(model, "_predictors"):
        return "trees", _boosted(model)
    if hasattr(model, "n_neighbors") and model.effective_metric_ == "euclidean":
        answers = np.eye(len(model.classes_))[model._y] if hasattr(model, "classes_") else model._y.reshape(-1, 1)
        voting = {"count": model.n_neighbors, "by_distance": model.weights == "distance"}
        return "neighbours", {"cases": model._fit_X, "answers": answers, "shares": hasattr(model, "classes_"), **voting}
    if hasattr(model, "tree_") or hasattr(model, "bootstrap"):
        return "trees", _averaged(model)
    raise TypeError(f"{model!r} cannot be stored as tensors.")


def _support_vectors(model: Any) -> tuple[str, Arrays]:
    if model.kernel != "rbf":
        raise TypeError("Only the RBF kernel can be stored. For a linear one, use LinearSVC.")
    weights, classes = model.dual_coef_.T, len(getattr(model, "classes_", ()))
    arrays = {"cases": model.support_vectors_, "gamma": model._gamma, "bias": model.intercept_}
    if classes < 3:
        return "kernel", arrays | {"weight": weights}
    owner, pairs = np.repeat(np.arange(classes), model.n_support_), list(combinations(range(classes), 2))
    dense = np.stack([(owner == i) * weights[:, j - 1] + (owner == j) * weights[:, i] for i, j in pairs], axis=1)
    duels = [
        [place + len(pairs) * (own == j) for place, (i, j) in enumerate(pairs) if own in (i, j)]
        for own in range(classes)
    ]
    return "kernel", arrays | {"weight": dense, "duels": duels}


def _averaged(model: Any) -> Arrays:
    trees = [one.tree_ for one in getattr(model, "estimators_", [model])]
    nodes = [
        (tree.feature, tree.threshold, tree.children_left, tree.children_right, tree.children_left < 0)
        for tree in trees
    ]
    values = np.concatenate([tree.value[:, 0] for tree in trees]) / len(trees)
    return _joined(nodes) | {"values": values, "shares": hasattr(model, "classes_")}


def _boosted(model: Any) -> Arrays:
    trees = [(output, tree.nodes) for stage in model._predictors for output, tree in enumerate(stage)]
    fields = ("feature_idx", "num_threshold", "left", "right", "is_leaf")
    start = model._baseline_prediction.ravel()
    outputs = np.eye(len(start))
    values = np.concatenate([nodes["value"][:, None] * outputs[output] for output, nodes in trees])
    values[: len(trees[0][1])] += start
    return _joined([[nodes[field] for field in fields] for _, nodes in trees]) | {"values": values, "shares": False}


def _joined(trees: Sequence[Sequence[NDArray[Any]]]) -> Arrays:
    """From each tree's columns, thresholds, left and right children and leaves. A leaf leads to itself."""
    column, threshold, left, right, leaf = map(np.concatenate, zip(*trees, strict=True))
    sizes = [len(tree[0]) for tree in trees]
    roots, leaf = np.cumsum([0, *sizes[:-1]]), leaf.astype(bool)
    branches = np.where(leaf[:, None], np.arange(len(leaf))[:, None], np.c_[left, right] + roots.repeat(sizes)[:, None])
    single = threshold.astype(np.float32)  # rounded down, so that every float32 input falls on the same side
    single = np.where(single > threshold, np.nextafter(single, np.float32(-np.inf)), single)
    return {"roots": roots, "column": np.where(leaf, 0, column), "threshold": single, "branches": branches}
