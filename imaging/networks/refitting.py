"""Weights refitted to other input channels, another number of axes or another image size."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


@dataclass(frozen=True)
class Inputs:
    """What our network is fed, beside what theirs was.

    `channels` says, where that is known, which of their channels each of ours is, and `pairing` says it in words.
    A new channel starts with no say, unless the first layer is `frozen` and would never give it one.
    `bands` are wavelet bands. `their_plane` is the rows and columns that their encoder saw, if known.
    """

    channels: Sequence[int | None] = ()
    pairing: str = ""
    frozen: bool = False
    their_plane: Sequence[int] = ()
    bands: int = 1
    their_bands: int = 1


def refit_inputs(theirs: Tensor, count: int, inputs: Inputs) -> tuple[Tensor, str]:
    """A first layer for `count` inputs, and what was done to it."""
    ours, old = count // inputs.bands, theirs.shape[1] // inputs.their_bands
    notes = []
    if any(place is not None for place in inputs.channels):
        new = torch.full((old,), inputs.frozen / ours)
        mixing = torch.stack([new if place is None else torch.eye(old)[place] for place in inputs.channels])
        notes += [inputs.pairing] * bool(inputs.pairing)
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


def refit_positions(theirs: Tensor, shape: torch.Size, transformer: nn.Module, inputs: Inputs) -> tuple[Tensor, str]:
    """A vision transformer's position embedding, for another grid of patches. An unknown grid is taken to be square."""
    patches: Any = getattr(transformer, "patch_embed", None)
    if not getattr(patches, "grid_size", None) or theirs.ndim != 3 or theirs.shape[2] != shape[2]:
        return theirs, ""
    grid, prefix = list(patches.grid_size), shape[1] - math.prod(patches.grid_size)
    old = [side // patch for side, patch in zip(inputs.their_plane, patches.patch_size, strict=False)]
    old = old or [math.isqrt(theirs.shape[1] - prefix)] * 2
    if old == grid or math.prod(old) != theirs.shape[1] - prefix:
        return theirs, ""
    maps = theirs[:, prefix:].float().unflatten(1, old).movedim(-1, 1)
    fitted = functional.interpolate(maps, grid, mode="bicubic", antialias=True).movedim(1, -1).flatten(1, 2)
    return torch.cat([theirs[:, :prefix].float(), fitted], 1), f"resampled to {grid[1]} x {grid[0]} patches"
