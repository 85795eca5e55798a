"""Losses on class scores. Labels that are unknown for a case, and voxels that are not annotated, teach nothing."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from imaging.data import IGNORE


class ClassificationLoss(nn.Module):
    """Cross-entropy. With the `answers` of one pass over the cases, every class weighs alike.

    `ordered` grades add the ranked probability score, by which a miss costs more the further off it is.
    """

    weights: Tensor

    def __init__(self, exclusive: bool, answers: NDArray[np.float32] | None, ordered: bool = False) -> None:
        super().__init__()
        self.exclusive, self.ordered = exclusive, ordered
        weights = np.ones(1)
        if answers is not None:
            present, absent = (answers == 1).sum(axis=0).clip(1), (answers == 0).sum(axis=0).clip(1)
            weights = present.mean() / present if exclusive else (absent / present) ** 0.5
        self.register_buffer("weights", torch.tensor(weights, dtype=torch.float32), persistent=False)

    def forward(self, scores: Tensor, target: Tensor, known: Tensor) -> Tensor:
        if self.exclusive:
            costs = -scores.log_softmax(1)
            if self.ordered:
                costs = costs + (scores.softmax(1) - target).cumsum(1).square().sum(1, keepdim=True)
            return (costs * target * self.weights).sum(1).mean()
        each = functional.binary_cross_entropy_with_logits(scores, target, pos_weight=self.weights, reduction="none")
        return (each * known).sum() / known.sum().clamp(min=1)


class RegressionLoss(nn.Module):
    """Huber's loss on standardised numbers: the squared error, until it passes one standard deviation."""

    def forward(self, scores: Tensor, target: Tensor, known: Tensor) -> Tensor:
        each = functional.huber_loss(scores, target, reduction="none")
        return (each * known).sum() / known.sum().clamp(min=1)


class SegmentationLoss(nn.Module):
    """Cross-entropy, plus Dice over the whole batch."""

    def __init__(self, exclusive: bool, dice: bool) -> None:
        super().__init__()
        self.exclusive, self.dice = exclusive, dice

    def forward(self, scores: Tensor, target: Tensor, known: Tensor) -> Tensor:
        # Classes first and voxels contiguous: reductions over a few channels that are last in memory are slow.
        scores, target, known = scores.flatten(2).contiguous(), target.flatten(2), known[..., None].float()
        annotated, truth = (target != IGNORE).float(), regions(target, known.shape[1], self.exclusive).float()
        entropy: Tensor
        if self.exclusive:
            background, chances = scores.softmax(1).split([1, known.shape[1]], 1)
            hits = chances * truth
            # What is marked as background may be any label that nobody outlined in this case.
            right = hits.sum(1, keepdim=True) + (background + (1 - known).mT @ chances) * (target == 0)
            entropy = -((right + 1e-30).log() * annotated).sum() / annotated.sum().clamp(min=1)
        else:
            chances, counted = scores.sigmoid(), annotated * known
            hits = chances * truth
            entropy = functional.binary_cross_entropy_with_logits(scores, truth, counted, reduction="sum")
            entropy = entropy / counted.sum().clamp(min=1)
        if not self.dice:
            return entropy
        total = (((chances * annotated).sum(2) + truth.sum(2)) * known[..., 0]).sum(0)
        return torch.add(entropy, 1 - ((2 * hits.sum((0, 2)) + 1e-5) / (total + 1e-5)).mean())


class OwnLoss(nn.Module):
    """A user's `loss(scores, target)`. The target is one-hot, or label numbers if it has MONAI's `to_onehot_y`."""

    def __init__(self, loss: Callable[[Tensor, Tensor], Tensor], exclusive: bool) -> None:
        super().__init__()
        self.loss, self.exclusive = loss, exclusive
        parts = loss.modules() if isinstance(loss, nn.Module) else ()
        self.numbers = any(getattr(part, "to_onehot_y", False) for part in parts)

    def forward(self, scores: Tensor, target: Tensor, known: Tensor) -> Tensor:
        counted = known
        if target.ndim > 2:
            truth = regions(target, known.shape[1], self.exclusive)
            background = [~truth.any(1, keepdim=True)] if self.exclusive else []
            known = known.view(*known.shape, *[1] * (target.ndim - 2))
            counted = (target != IGNORE) & ((known.all(1, keepdim=True) | (target != 0)) if self.exclusive else known)
            target = torch.cat([*background, truth], 1).float()
        scores = torch.where(counted, scores, scores.detach())
        return self.loss(scores, target.argmax(1, keepdim=True) if self.numbers else target)


def regions(target: Tensor, count: int, exclusive: bool) -> Tensor:
    """Label planes as one boolean channel for each of `count` labels."""
    if not exclusive:
        return target == 1
    return target == torch.arange(1, count + 1, device=target.device, dtype=target.dtype).view(
        -1, *[1] * (target.ndim - 2)
    )
