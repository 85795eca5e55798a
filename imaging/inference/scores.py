"""What is kept of a segmenter's scores as they stream past."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from imaging.inference.decoding import enlarge
from imaging.planning.framing import Frame


class Scores:
    """For each plane of the mask, at the network's resolution: `winner`, the label, and `chance`, its probability.

    With `whole`, all class scores are also kept, in a temporary file, for probability maps.
    """

    def __init__(self, frame: Frame, shape: Sequence[int], outputs: int, exclusive: bool, whole: bool) -> None:
        self.frame, self.exclusive = frame, exclusive
        self.winner = np.zeros((1 if exclusive else outputs, *shape), np.uint8)
        self.chance = np.zeros(self.winner.shape, np.float16)
        self.whole = None
        if whole:
            with tempfile.TemporaryFile() as file:  # the mapping outlives the handle
                self.whole = np.memmap(file, np.float32, "w+", shape=(outputs, *shape))

    def watch(self, slabs: Iterable[Tensor]) -> Iterator[Tensor]:
        start = 0
        for slab in slabs:
            part = slice(None), slice(start, start + slab.shape[1])
            start += slab.shape[1]
            if self.exclusive:
                best, winner = slab.max(0, keepdim=True)
                chance = (slab - best).exp_().sum(0, keepdim=True).reciprocal_()
            else:
                winner, chance = slab > 0, slab.abs().sigmoid_()
            self.winner[part], self.chance[part] = winner.byte().cpu().numpy(), chance.half().cpu().numpy()
            if self.whole is not None:
                self.whole[part] = slab.cpu().numpy()
            yield slab

    def probabilities(self, shape: Sequence[int]) -> Iterator[NDArray[np.float32]]:
        """Each label's probability on the image's grid of `shape` (x first), one at a time."""
        if self.whole is None:
            raise ValueError("The scores were not kept. Predict with probabilities=True.")
        classes = torch.from_numpy(np.asarray(self.whole))
        total = torch.full(self.frame.shape, -torch.inf)
        for scores in classes if self.exclusive else ():
            torch.logaddexp(total, enlarge(scores, self.frame.shape, self.frame.stepped), out=total)
        for scores in classes[int(self.exclusive) :]:
            fine = enlarge(scores, self.frame.shape, self.frame.stepped)
            chances = np.zeros(shape, np.float32, order="F")
            self.frame.view(chances[None])[0] = ((fine - total).exp_() if self.exclusive else fine.sigmoid()).numpy()
            yield chances
