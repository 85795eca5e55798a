"""Which weights learn, and how fast at each point of the schedule.

A layer that waits for its turn has a rate of zero and nothing else, so the rates follow from the progress alone.
Every rank and every resumed run has the same gradients and the same optimiser.
"""

from typing import Any

import torch
from torch import nn

from imaging.planning.plan import NO_WEIGHTS, Plan
from imaging.training.muon import Muon

_TIERS = 5  # into which a pretrained encoder's layers are cut


def freeze(network: nn.Module, plan: Plan) -> None:
    """Frozen layers of a pretrained encoder also keep their normalisation statistics."""
    layers = _encoder_layers(network)
    for layer in layers[: round(plan.schedule.frozen * len(layers))]:
        for parameter in layer.parameters(recurse=False):
            parameter.requires_grad = False
        if plan.network.weights != NO_WEIGHTS and getattr(layer, "track_running_stats", False):
            layer.register_forward_pre_hook(_keep_statistics)


def make_optimiser(module: nn.Module, network: nn.Module, plan: Plan) -> torch.optim.Optimizer:
    """For all that `module` has to learn: the `network`, and any weights of its loss."""
    schedule, tiers = plan.schedule, _tiers(network) if plan.network.weights != NO_WEIGHTS else {}
    groups: dict[tuple[float, float, float], list[nn.Parameter]] = {}
    for parameter in module.parameters():
        if parameter.requires_grad:
            peak, start = schedule.learning_rate, 0.0
            if (tier := tiers.get(parameter)) is not None:
                peak *= schedule.encoder_rate * schedule.layer_decay**tier
                start = schedule.unfreeze * (tier + 1) / _TIERS
            groups.setdefault((peak, start, schedule.weight_decay * (parameter.ndim > 1)), []).append(parameter)
    kind = Muon if schedule.optimiser == "muon" else torch.optim.AdamW
    settings = [
        {"params": own, "peak": peak, "start": start, "weight_decay": decay}
        for (peak, start, decay), own in groups.items()
    ]
    return kind(settings, betas=(0.9, 0.99), fused=True)


def set_rates(optimiser: torch.optim.Optimizer, plan: Plan, progress: float) -> None:
    """From each group's own start: warm up, hold, then fall in a straight line to zero."""
    schedule = plan.schedule
    falling = max(0, 1 - progress) / (schedule.decay or 1e-9)
    for group in optimiser.param_groups:
        since = progress - group["start"]
        rising = max(0.02, since / (schedule.warmup or 1e-9)) if since >= 0 or not group["start"] else 0
        group["lr"] = group["peak"] * min(1, rising, falling)


def _encoder_layers(network: nn.Module) -> list[nn.Module]:
    """Those that have weights, from the input on. In a network that names no `encoder`, all but the last."""
    encoder = getattr(network, "encoder", network)
    layers = [layer for layer in encoder.modules() if list(layer.parameters(recurse=False))]
    return layers[:-1] if encoder is network else layers


def _tiers(network: nn.Module) -> dict[nn.Parameter, int]:
    """For each of the encoder's weights: 0 in the last fifth of its layers, up to 4 next to the input."""
    layers = _encoder_layers(network)[::-1]
    return {
        parameter: place * _TIERS // len(layers)
        for place, layer in enumerate(layers)
        for parameter in layer.parameters(recurse=False)
    }


def _keep_statistics(layer: nn.Module, inputs: Any) -> None:
    layer.training = False
