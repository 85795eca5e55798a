"""Fits a head to the features of a frozen encoder: one pass over the training cases, and no gradient step."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from time import monotonic
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from imaging.clinical.goal import Goal
from imaging.clinical.heads import Head, Tensors
from imaging.core.progress import track, warn
from imaging.data import Case
from imaging.evaluation.intervals import Floats, codes, deal
from imaging.inference.anomaly import AnomalyDetector, distances, summarise
from imaging.inference.frozen import FrozenClassifier, with_head
from imaging.networks.build import memory_format
from imaging.networks.device import autocast
from imaging.planning.hardware import Hardware
from imaging.planning.plan import NO_WEIGHTS
from imaging.training.datamodule import ImagingData
from imaging.transforms.windows import on_canvas

_FEWEST, _MOST_NORMAL = 64, 2000  # cases: read whatever the time, and enough for a Gaussian
_MOST_ROWS = 10_000  # for heads that keep their cases, or grow slow with them
_FOLDS, _SPECIFICITY = 5, 0.95


@torch.no_grad()
def fit_frozen(
    plain: nn.Module, data: ImagingData, hardware: Hardware, deadline: float, specificity: float | None
) -> nn.Module:
    """The classifier's encoder under the plan's head. Time is left before `deadline` to validate."""
    if data.plan.network.weights == NO_WEIGHTS:
        warn("The frozen encoder has random weights. For better features, run `imaging pretrain` and pass --weights.")
    network = with_head(plain, data.plan).to(hardware.device).eval()
    if isinstance(network, AnomalyDetector):
        cases, views = _features(network.views, data, hardware, deadline, _MOST_NORMAL)
        network.normal = _fit_normal(views, cases, specificity or _SPECIFICITY)
    elif isinstance(network, FrozenClassifier):
        embed = network.embed
        cases, (rows,) = _features(lambda images: [embed(images)], data, hardware, deadline, data.training_cases)
        _fit_head(network.cpu(), rows, cases, data)
    return network


def _features(
    encode: Callable[[Tensor], list[Tensor]], data: ImagingData, hardware: Hardware, deadline: float, most: int
) -> tuple[list[Case], list[Tensor]]:
    """Of training cases in random order, as many as there is time for."""
    plan, store, size = data.plan, data.store, data.plan.schedule.batch
    order = np.random.default_rng(data.seed).permutation(data.training_cases)[:most].tolist()
    cases: list[Case] = []
    parts, started, scored = [], monotonic(), len(data.cohort.cases) - data.training_cases
    for first in track(range(0, len(order), size), "Encoding", math.ceil(len(order) / size)):
        if len(cases) >= _FEWEST and monotonic() + (monotonic() - started) * scored / len(cases) > deadline:
            warn(f"--time allowed for only {len(cases)} of the {len(order)} training cases.")
            break
        if entries := {place: entry for place in order[first : first + size] if (entry := store.get(place))}:
            images = torch.stack([on_canvas(one.image.float(), plan.shape).cpu() for one in entries.values()])
            with autocast(hardware.kind, hardware.precision):
                found = encode(images.to(hardware.device, memory_format=memory_format(plan.dims)))
            parts.append([one.float().cpu() for one in found])
            cases += [store.cases[place] for place in entries]
    return cases, [torch.cat(own) for own in zip(*parts, strict=True)]


def _fit_head(network: FrozenClassifier, features: Tensor, cases: Sequence[Case], data: ImagingData) -> None:
    mean, spread = features.mean(0), _spread(features.var(0))
    rows, labels, head = (features - mean) / spread, data.labels, data.plan.network.head
    truth = (np.stack([labels.encode(case) for case in cases]) - labels.centre) / labels.spread
    goal, most = Goal.of(labels, data.plan.task), None if head == "logistic" else _MOST_ROWS
    network.scaling = Tensors({"mean": mean, "spread": spread})
    network.fitted = Head.fit(
        partial(_estimator, head, goal, truth, data.seed), rows[:most].numpy(), truth[:most], goal
    )
    some = rows[: 2 * rows.shape[1]]
    scores, ridge = network.fitted(some), 0.1 * some.shape[1] * torch.eye(len(some))
    network.head.weight.copy_(torch.linalg.solve(some @ some.T + ridge, scores - scores.mean(0)).T @ some)


def _estimator(head: str, goal: Goal, truth: Floats, seed: int) -> Any:
    """Settings for many correlated features and few cases."""
    from sklearn import ensemble, linear_model, neighbors, svm

    regress, cases = goal.kind == "number", int(np.isfinite(truth).sum(axis=0).min())
    if head == "logistic":
        return linear_model.Ridge(300) if regress else linear_model.LogisticRegression(C=0.03, max_iter=300)
    if head == "svm":
        return (svm.SVR if regress else svm.SVC)(C=3)
    if head == "knn":
        kind = neighbors.KNeighborsRegressor if regress else neighbors.KNeighborsClassifier
        return kind(int(np.clip(math.sqrt(cases), 1, 25)), algorithm="brute")
    kind = ensemble.HistGradientBoostingRegressor if regress else ensemble.HistGradientBoostingClassifier
    leaf = int(np.clip(cases // 20, 1, 20))
    return kind(max_leaf_nodes=6, min_samples_leaf=leaf, max_features=0.1, max_bins=31, random_state=seed)


def _fit_normal(views: Sequence[Tensor], cases: Sequence[Case], specificity: float) -> Tensors:
    """The scale of the score and its zero come from patients who were left out of a fit."""
    patients = codes(case.patient or number for number, case in enumerate(cases))
    owners = patients if patients.any() else np.arange(len(cases))
    folds, held_out = torch.from_numpy(deal(owners, np.zeros_like(owners), _FOLDS)), []
    for fold in folds.unique():
        held_out.append(summarise([distances(view[folds == fold], *_gaussian(view[folds != fold])) for view in views]))
    levels = torch.cat(held_out)
    weights = 1 / levels.std(0).clamp(min=1e-3)
    weights /= (levels @ weights).std().clamp(min=1e-3)
    scores = (levels @ weights).sort().values
    place = min(len(scores), math.ceil(specificity * (len(scores) + 1))) - 1
    arrays = {"weights": weights, "limit": scores[place]}
    for at, view in enumerate(views):
        arrays[f"mean{at}"], arrays[f"whitening{at}"] = _gaussian(view)
    return Tensors(arrays)


def _gaussian(view: Tensor) -> tuple[Tensor, Tensor]:
    """The mean at each place, and what whitens the rest. The fewer the images, the less correlations are trusted."""
    mean = view.mean(0, keepdim=True)
    rows = (view - mean).flatten(0, -2)
    covariance = (rows.T @ rows / len(rows)).double()
    spread, doubt = _spread(covariance.diagonal()), max(0.01, rows.shape[1] / (rows.shape[1] + len(rows)))
    identity = torch.eye(len(spread), dtype=torch.float64)
    root = torch.linalg.cholesky(torch.lerp(covariance / spread.outer(spread), identity, doubt))
    return mean, (torch.linalg.solve_triangular(root, identity, upper=False) / spread).T.float()


def _spread(variances: Tensor) -> Tensor:
    """With a floor, so that a feature which hardly moved in training does not outweigh all others later."""
    return (variances + 0.01 * variances.mean() + 1e-12).sqrt()
