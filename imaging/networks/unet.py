"""A U-Net over any encoder that returns its feature maps, finest first."""

from collections.abc import Iterable, Sequence

from torch import Tensor, nn
from torch.nn import functional

from imaging.networks.convolutional import Layers


class DecoderStage(nn.Module):
    """Narrows the coarse map before enlarging it, and adds the skip: half the work of concatenating."""

    def __init__(self, layers: Layers, coarse: int, skip: int, outputs: int, kernel: Sequence[int]) -> None:
        super().__init__()
        self.narrow = layers.pointwise(coarse, outputs, bias=False)
        self.skip = nn.Identity() if skip == outputs else layers.pointwise(skip, outputs, bias=False)
        self.mix = layers.unit(outputs, outputs, kernel)

    def forward(self, coarse: Tensor, skip: Tensor) -> Tensor:
        mixed: Tensor = self.mix(functional.interpolate(self.narrow(coarse), size=skip.shape[2:]) + self.skip(skip))
        return mixed


class UNet(nn.Module):
    """Scores for every voxel of the input. In training, with several heads, a list of them from fine to coarse.

    Each stage of the `decoder`, finest first, takes the coarser map and a skip. `width` counts the channels of
    `features`, and is infinite where the head is not linear in each voxel's own.
    """

    def __init__(
        self, encoder: nn.Module, decoder: Iterable[nn.Module], head: Iterable[nn.Module], width: float
    ) -> None:
        super().__init__()
        self.encoder, self.decoder, self.head = encoder, nn.ModuleList(decoder), nn.ModuleList(head)
        self.width = width

    def forward(self, image: Tensor) -> Tensor | list[Tensor]:
        maps = self._decoded(image, len(self.head) if self.training else 1)
        scores = [head(features) for head, features in zip(self.head, maps, strict=False)]
        finest = self._enlarged(scores[0], image)
        return [finest, *scores[1:]] if len(scores) > 1 else finest

    def features(self, image: Tensor) -> Tensor:
        """What `head[0]` turns into scores. It is linear, so features may be blended first and scored afterwards."""
        return self._enlarged(self._decoded(image, 1)[0], image)

    def _decoded(self, image: Tensor, levels: int) -> list[Tensor]:
        skips = list(self.encoder(image))
        maps = [skips.pop()]
        for stage in reversed(list(self.decoder)):
            maps = [stage(maps[0], skips.pop()), *maps[: levels - 1]]
        return maps

    def _enlarged(self, maps: Tensor, image: Tensor) -> Tensor:
        if maps.shape[2:] == image.shape[2:]:
            return maps
        return functional.interpolate(maps, size=image.shape[2:], mode="bilinear" if image.ndim == 4 else "trilinear")
