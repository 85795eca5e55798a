"""The network of a table model."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from imaging.clinical.baselines import CNN, NEIGHBOURS
from imaging.clinical.branch import LearntFeatures, Reader
from imaging.clinical.encoding import Encoding, Matrix
from imaging.clinical.formulas import nearest
from imaging.clinical.heads import Head
from imaging.evaluation.intervals import Codes, Floats

ON_FEATURES = (CNN, NEIGHBOURS)
_ROWS_AT_ONCE = 2048


class Panel(nn.Module):
    """From the matrix that `reader.encode` gives to the mean of its `heads`' scores.

    The heads of the CNN work on its `features`, and the others on the matrix itself.
    """

    def __init__(self, reader: Reader, heads: Mapping[str, Head], features: LearntFeatures | None) -> None:
        super().__init__()
        self.reader, self.heads = reader, nn.ModuleDict(heads)
        self.features = features if any(name in ON_FEATURES for name in heads) else None
        self.eval()

    @classmethod
    def empty(cls, encoding: Encoding, names: Sequence[str]) -> Self:
        """To load a state dict into."""
        return cls(Reader(encoding), {name: Head() for name in names}, LearntFeatures(encoding))

    def only(self, names: Sequence[str]) -> "Panel":
        return Panel(self.reader, {name: self.head(name) for name in names}, self.features)

    def head(self, name: str) -> Head:
        found = self.heads[name]
        if not isinstance(found, Head):
            raise TypeError(f"{name} is not a head.")
        return found

    def forward(self, matrix: Tensor) -> Tensor:
        flat, learnt = self.reader.flat(matrix), self.features(matrix) if self.features else None
        return torch.stack([head(learnt if name in ON_FEATURES else flat) for name, head in self.heads.items()]).mean(0)

    @torch.no_grad()
    def scores(self, matrix: Tensor | Matrix) -> Floats:
        parts = torch.as_tensor(matrix, device=next(self.buffers()).device).split(_ROWS_AT_ONCE)
        return np.concatenate([self(some).cpu().numpy() for some in parts], dtype=float)

    @torch.no_grad()
    def similar(self, matrix: Tensor, count: int) -> tuple[Floats, Codes]:
        """The Euclidean distances to each row's nearest training cases, and their places in the kNN head."""
        cases = self.head(NEIGHBOURS).kept_cases
        if self.features is None or cases is None:
            raise ValueError("This panel keeps no training cases.")
        found = [nearest(self.features(some), cases, count) for some in matrix.split(_ROWS_AT_ONCE)]
        return np.concatenate([own for own, _ in found], dtype=float), np.concatenate([own for _, own in found])
