"""A masked autoencoder: blocks of an image are hidden, and a U-Net learns to fill them in."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from imaging.core.errors import InputError
from imaging.planning.hardware import Hardware
from imaging.planning.plan import Plan
from imaging.training.datamodule import ImagingData
from imaging.training.modules import ImagingModule
from imaging.transforms.batch import Batch
from imaging.transforms.windows import on_canvas

HIDDEN = 0.6  # share of the blocks
_BLOCKS, _SMALLEST_BLOCK, _LARGEST_BLOCK = 8, 2, 16  # along each side; voxels
_SETTLING = 24  # batches


def hide(images: Tensor, generator: torch.Generator | None = None) -> Tensor:
    """Which voxels to hide, in all channels alike. Drawn on the host, whose generator follows the seed and the step."""
    shape = images.shape[2:]
    grid = [math.ceil(side / min(max(side / _BLOCKS, _SMALLEST_BLOCK), _LARGEST_BLOCK)) for side in shape]
    places = torch.rand(len(images), math.prod(grid), generator=generator).argsort(1)
    blocks = (places < max(1, round(HIDDEN * places.shape[1]))).view(len(images), 1, *grid)
    return functional.interpolate(blocks.float().to(images.device), shape, mode="nearest-exact") > 0


class ReconstructionModule(ImagingModule):
    """Logs `loss` and `validation_error`: the mean squared error over hidden voxels."""

    def __init__(self, plan: Plan, network: nn.Module) -> None:
        super().__init__(plan, network, nn.Identity(), exclusive=True)

    def batch_loss(self, batch: Batch) -> Tensor:
        return self.errors(batch["image"], hide(batch["image"]))[0]

    def errors(self, images: Tensor, hidden: Tensor) -> Tensor:
        """The network's error, and that of filling in each channel's mean over what can be seen."""
        space, shown = tuple(range(2, images.ndim)), images.masked_fill(hidden, 0)
        mean = shown.sum(space, keepdim=True) / (~hidden).sum(space, keepdim=True).clamp(min=1)
        sums = [((guess - images).square() * hidden).sum() for guess in (self(shown).float(), mean)]
        return torch.stack(sums) / (hidden.sum() * images.shape[1])

    def held_out_errors(self, image: Tensor, number: int) -> Tensor:
        """On the middle of one whole case, with blocks that only its `number` decides."""
        images = on_canvas(image.float(), self.plan.shape)[None].to(self.device)
        return self.errors(images, hide(images, torch.Generator().manual_seed(number)))

    def validation_step(self, batch: Batch, batch_idx: int) -> None:
        self.log("validation_error", self.held_out_errors(batch["image"][0], batch_idx)[0], batch_size=1)


@torch.no_grad()
def finish(module: Any, data: ImagingData, hardware: Hardware) -> dict[str, Any]:
    """The errors on the validation cases. Batch normalisation is then set for whole images, as later uses give it."""
    module.to(hardware.device).eval()
    entries = filter(None, map(data.store.get, range(data.training_cases, len(data.store.cases))))
    errors = [module.held_out_errors(entry.image, number) for number, entry in enumerate(entries)]
    if not errors:
        raise InputError("No validation image could be read again. Check the files, and go on with --resume.")
    for step in range(_SETTLING):
        module.train()(data.augment(data.sampler.draw(step), step, hardware.device)["image"])
    error, of_mean = torch.stack(errors).mean(0).tolist()
    return {"cases": len(errors), "error": error, "error_of_mean": of_mean}
