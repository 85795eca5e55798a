"""How each kind of classical model turns rows of numbers into scores: log-odds, margins or predicted numbers."""

from collections.abc import Callable

import torch
from torch import Tensor

_LEAST_SHARE = 1e-3  # added to votes, so that no class is ruled out
_DEEPEST = 10_000


def layers(rows: Tensor, **arrays: Tensor) -> Tensor:
    """A linear model, or several layers with ReLU between them."""
    for depth in range(len(arrays) // 2):
        rows = (rows.relu() if depth else rows) @ arrays[f"weight{depth}"] + arrays[f"bias{depth}"]
    return rows


def gaussians(rows: Tensor, means: Tensor, variances: Tensor, priors: Tensor) -> Tensor:
    gaps = [((rows - mean).square() / variance).sum(1) for mean, variance in zip(means, variances, strict=True)]
    return (priors.log() - (torch.stack(gaps, 1) + variances.log().sum(1)) / 2).log_softmax(1)


def trees(
    rows: Tensor, roots: Tensor, column: Tensor, threshold: Tensor, branches: Tensor, values: Tensor, shares: Tensor
) -> Tensor:
    """The sum of the `values` of the leaves that a row reaches. If those are `shares` of the classes, its logarithm."""
    nodes, onward = roots.expand(len(rows), -1), branches.flatten()
    for _ in range(_DEEPEST):
        above = rows.gather(1, column.take(nodes)) > threshold.take(nodes)
        nodes, last = onward.take(2 * nodes + above), nodes
        if torch.equal(nodes, last):
            break
    total = torch.nn.functional.embedding_bag(nodes, values, mode="sum")
    return (total + _LEAST_SHARE).log() if shares else total


def kernel(
    rows: Tensor, cases: Tensor, gamma: Tensor, weight: Tensor, bias: Tensor, duels: Tensor | None = None
) -> Tensor:
    """An RBF support-vector machine. Of many classes, each scores its worst margin in its `duels` with the others."""
    margins = torch.cdist(rows, cases).square().mul(-gamma).exp() @ weight + bias
    return margins if duels is None else torch.cat([margins, -margins], 1)[:, duels].amin(2)


def neighbours(
    rows: Tensor, cases: Tensor, answers: Tensor, count: Tensor, by_distance: Tensor, shares: Tensor
) -> Tensor:
    distances, places = nearest(rows, cases, int(count))
    weights = 1 / distances.clamp(1e-6) if by_distance else torch.ones_like(distances)
    mean = (answers[places] * weights[..., None]).sum(1) / weights.sum(1, keepdim=True)
    return (mean + _LEAST_SHARE).log() if shares else mean


def nearest(rows: Tensor, cases: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The Euclidean distances to each row's nearest cases, and their places."""
    distances, places = torch.cdist(rows, cases).topk(min(count, len(cases)), largest=False)
    return distances, places


# A stored model names its formula by its place here, so new ones go last.
FORMULAS: dict[str, Callable[..., Tensor]] = {
    formula.__name__: formula for formula in (layers, gaussians, trees, kernel, neighbours)
}
