"""Trains the small CNN of a table. It takes seconds on one core, so it needs no trainer."""

import math
from time import monotonic

import numpy as np
import torch
from torch import Tensor, nn

from imaging.clinical.branch import LearntFeatures
from imaging.clinical.encoding import Encoding
from imaging.clinical.goal import Goal
from imaging.clinical.heads import Head
from imaging.evaluation.intervals import Floats

_EPOCHS, _FEWEST_STEPS, _MOST_STEPS = 20, 120, 1000
_RATE = 0.01


def fit_cnn(
    encoding: Encoding, matrix: Tensor, truth: Floats, goal: Goal, *, seed: int, steps: int | None, seconds: float
) -> tuple[LearntFeatures, Head, int]:
    """Also gives the steps taken. The learning rate falls to zero by the end of the `steps` or of the `seconds`."""
    centre, spread = np.zeros(truth.shape[1]), np.ones(truth.shape[1])
    if goal.kind == "number":
        known = np.ma.masked_invalid(truth)
        centre, spread = known.mean(axis=0).filled(0), np.ma.masked_equal(known.std(axis=0), 0).filled(1)
    answers, batch = torch.tensor((truth - centre) / spread).float(), int(np.clip(len(matrix) // 50, 64, 128))
    steps = steps or int(np.clip(_EPOCHS * len(matrix) // batch, _FEWEST_STEPS, _MOST_STEPS))
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.default_generator.manual_seed(seed)
        features = LearntFeatures(encoding)
        last = nn.Linear(features.width, truth.shape[1])
        optimiser = torch.optim.AdamW([*features.parameters(), *last.parameters()], weight_decay=0.2, fused=True)
        started, step = monotonic(), 0
        while (done := max(step / steps, (monotonic() - started) / seconds)) < 1:
            step += 1
            optimiser.param_groups[0]["lr"] = _RATE * min(1, step / 10) * math.cos(done * math.pi / 2) ** 2
            drawn = torch.randint(len(matrix), (batch,))
            optimiser.zero_grad()
            _loss(last(features(matrix[drawn])), answers[drawn], goal).backward()
            optimiser.step()
    weight, bias = last.weight.detach().numpy().T, last.bias.detach().numpy()
    return features.eval(), Head.linear(weight * spread, bias * spread + centre), step


def _loss(scores: Tensor, answers: Tensor, goal: Goal) -> Tensor:
    if goal.kind == "class":
        return nn.functional.cross_entropy(scores, answers, label_smoothing=0.02)
    each = nn.functional.huber_loss if goal.kind == "number" else nn.functional.binary_cross_entropy_with_logits
    return (each(scores, answers.nan_to_num(), reduction="none") * ~answers.isnan()).mean()
