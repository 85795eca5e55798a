"""Which weights learn, and how fast at each point of the schedule."""

import torch
from torch import nn

from imaging.planning.plan import NO_WEIGHTS, Plan
from imaging.training.muon import Muon


def freeze(network: nn.Module, plan: Plan) -> None:
    layers = [layer for layer in _encoder(network).modules() if list(layer.parameters(recurse=False))]
    for layer in layers[: round(plan.schedule.frozen * len(layers))]:
        for parameter in layer.parameters(recurse=False):
            parameter.requires_grad = False


def make_optimiser(module: nn.Module, network: nn.Module, plan: Plan) -> torch.optim.Optimizer:
    """For all that `module` has to learn: the `network`, and any weights of its loss."""
    schedule = plan.schedule
    pretrained = set(_encoder(network).parameters()) if plan.network.weights != NO_WEIGHTS else set()
    groups: dict[tuple[float, float], list[nn.Parameter]] = {}
    for parameter in module.parameters():
        if parameter.requires_grad:
            peak = schedule.learning_rate * (schedule.encoder_rate if parameter in pretrained else 1)
            groups.setdefault((peak, schedule.weight_decay * (parameter.ndim > 1)), []).append(parameter)
    kind = Muon if schedule.optimiser == "muon" else torch.optim.AdamW
    settings = [{"params": own, "peak": peak, "weight_decay": decay} for (peak, decay), own in groups.items()]
    return kind(settings, betas=(0.9, 0.99), fused=True)


def set_rates(optimiser: torch.optim.Optimizer, plan: Plan, progress: float) -> None:
    """Warm up, hold, then fall in a straight line to zero."""
    schedule = plan.schedule
    factor = min(1, max(0.02, progress / (schedule.warmup or 1e-9)), max(0, 1 - progress) / (schedule.decay or 1e-9))
    for group in optimiser.param_groups:
        group["lr"] = group["peak"] * factor


def _encoder(network: nn.Module) -> nn.Module:
    return getattr(network, "encoder", nn.Identity())
