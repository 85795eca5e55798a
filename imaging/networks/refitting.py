"""Weights refitted to other input channels, another number of axes or another image size."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional


@dataclass(frozen=True)
class Inputs:
    """`channels` says, where that is known, which of their channels each of ours is. `bands` are wavelet bands."""

    channels: Sequence[int | None] = ()
    bands: int = 1
    their_bands: int = 1


def refit_inputs(theirs: Tensor, count: int, inputs: Inputs) -> tuple[Tensor, str]:
    """A first layer for `count` inputs, and what was done to it. New inputs start with no say."""
    ours, old = count // inputs.bands, theirs.shape[1] // inputs.their_bands
    notes = []
    if any(place is not None for place in inputs.channels):
        mixing = torch.tensor([[float(place == other) for other in range(old)] for place in inputs.channels])
        notes += ["input channels matched by name"] * (not torch.equal(mixing, torch.eye(old)))
    else:
        mixing = torch.eye(ours) if ours == old else torch.full((ours, old), 1 / ours)
        notes += [f"from {old} input channels to {ours}"] * (ours != old)
    notes += [f"from {inputs.their_bands} wavelet bands to {inputs.bands}"] * (inputs.bands != inputs.their_bands)
    if not notes:
        return theirs, ""
    mixing = torch.kron(torch.eye(inputs.bands, inputs.their_bands), mixing)
    return torch.einsum("ij,oj...->oi...", mixing, theirs.float()), " and ".join(notes)


def refit_kernel(theirs: Tensor, shape: torch.Size, layer: nn.Module) -> tuple[Tensor, str]:
    """A convolution that gives what it gave before on an image that is the same in every slice."""
    if min(theirs.ndim, len(shape)) < 4 or theirs.shape[:2] != shape[:2] or theirs.shape == shape:
        return theirs, ""
    sides = (1, *shape[2:])[-3:]
    strides = (1, 1, 1, *getattr(layer, "stride", ()))[-3:]
    kernel = theirs.float() if theirs.ndim == 5 else theirs.float().unsqueeze(2)
    for axis, (side, stride) in enumerate(zip(sides, strides, strict=True), start=2):
        spare = side - kernel.shape[axis]
        if spare and getattr(layer, "transposed", False):
            kernel = kernel.mean(axis, keepdim=True).repeat_interleave(side, axis)
        elif spare and (side == 1 or (kernel.shape[axis] == 1 and stride > 1)):  # so that no slice is stepped over
            kernel = kernel.sum(axis, keepdim=True).repeat_interleave(side, axis) / side
        elif spare > 0 and spare % 2 == 0:
            kernel = functional.pad(kernel, [0, 0] * (4 - axis) + [spare // 2] * 2)
        elif spare:
            return theirs, ""
    same = theirs.ndim == len(shape)
    return kernel.reshape(shape), "kernel resized" if same else f"from {theirs.ndim - 2}D to {len(shape) - 2}D"


def refit_positions(theirs: Tensor, shape: torch.Size, transformer: nn.Module) -> tuple[Tensor, str]:
    """A vision transformer's position embedding, for another grid of patches."""
    grid = getattr(getattr(transformer, "patch_embed", None), "grid_size", None)
    if not grid or theirs.ndim != 3 or theirs.shape == shape or theirs.shape[2] != shape[2]:
        return theirs, ""
    prefix = shape[1] - grid[0] * grid[1]
    if not ((theirs.shape[1] - prefix) ** 0.5).is_integer():
        return theirs, ""
    from timm.layers.pos_embed import resample_abs_pos_embed

    fitted = resample_abs_pos_embed(theirs, list(grid), num_prefix_tokens=prefix)
    return torch.as_tensor(fitted), f"resampled to {grid[1]} x {grid[0]} patches"
