"""What a network is sized for."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imaging.core.terms import Task


@dataclass(frozen=True)
class Problem:
    """What the network has to deal with, after preprocessing."""

    task: Task
    cases: int
    scored: int  # cases that are predicted after training
    shape: NDArray[Any]  # of a typical case
    canvas: NDArray[Any]  # that holds nearly any case
    spacing: NDArray[Any]
    thinnest: NDArray[Any]  # voxels across the thinnest label
    outputs: int
    slicewise: bool = False  # a volume is seen one slice at a time
    learned_zoom: NDArray[Any] | None = None  # shows the images at the scale that the starting weights know
    learned_size: tuple[int, ...] = ()  # their patch, where their normalisation depends on it

    @property
    def dims(self) -> int:
        return len(self.shape)

    def shrink(self, sides: NDArray[Any], voxels: float) -> NDArray[Any]:
        """The zoom that brings `sides` within `voxels`. The finest axes give way first."""
        zoom = np.ones(self.dims)
        while np.prod(np.maximum(sides * zoom, 1)) > max(voxels, 1):
            steps = np.where(sides * zoom > 1, self.spacing / zoom, np.inf)
            zoom[steps < 1.02 * steps.min()] *= 0.98
        return zoom
