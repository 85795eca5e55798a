"""Which way up an image is put, and which part of it is kept."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from imaging.io import Image
from imaging.io.mask import Region

_GLANCE = {2: 256, 3: 96}  # samples an axis from which a crop is found
_ABOVE_BLANK = 0.04  # of the intensity range: over compression noise and air, under soft tissue

Box = tuple[slice, ...]


@dataclass(frozen=True)
class Frame:
    """A turn and a crop, in array order (z, y, x). Both only re-index, so a frame is also its own inverse.

    Along the `stepped` axes, scores come back to this grid from the nearest slice and are not interpolated.
    """

    order: tuple[int, ...]
    flips: tuple[int, ...]
    whole: tuple[int, ...]
    box: Box
    stepped: tuple[int, ...] = ()

    def view(self, array: NDArray[Any]) -> NDArray[Any]:
        """The framed part of a C,X,Y[,Z] array. Writing to the view writes to the array."""
        turned = array.transpose(0, *(axis + 1 for axis in self.order))
        return np.flip(turned, tuple(axis + 1 for axis in self.flips))[(slice(None), *self.box)]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(side.stop - side.start for side in self.box)

    def spacing(self, image: Image) -> tuple[float, ...] | None:
        return image.spacing and tuple(image.spacing[axis] for axis in self.order)


def frame(image: Image, orientation: str, crop: str, axes: Sequence[str] = ()) -> Frame:
    dims = len(image.shape)
    order, flips = _to_ras(image) if orientation == "RAS" and dims == 3 else (tuple(range(dims))[::-1], ())
    if axes:
        picks = [(dims - 1 - "xyz".index(axis[-1]), axis[0] == "-") for axis in reversed(axes)]
        flips = tuple(place for place, (old, reverse) in enumerate(picks) if (old in flips) != reverse)
        order = tuple(order[old] for old, _ in picks)
    whole = tuple(image.shape[axis] for axis in order)
    everything = Frame(order, flips, whole, tuple(slice(0, side) for side in whole))
    if crop == "none" and orientation != "facing":
        return everything
    if crop == "nonzero":
        region = Region.around(np.asarray(everything.view(image.array).any(axis=0)))
        return Frame(order, flips, whole, region.box) if region else everything

    steps = [max(1, side // _GLANCE[dims]) for side in whole]
    filled = _filled(everything.view(image.array)[(slice(None), *(slice(None, None, s) for s in steps))], image.padding)
    breast = _largest_part(filled) if dims == 2 and (crop == "breast" or orientation == "facing") else filled
    box = everything.box if crop == "none" else _bounds(breast if crop == "breast" else filled, steps, whole)
    if orientation == "facing" and dims == 2 and _faces_left(breast):
        flips, box = tuple({*flips} ^ {1}), (box[0], slice(whole[1] - box[1].stop, whole[1] - box[1].start))
    return Frame(order, flips, whole, box)


def axes_from_ras(image: Image, stored: Sequence[str]) -> tuple[str, ...]:
    """The `axes` that take a volume from RAS to where `stored` takes it from the order of this image's file."""
    order, flips = _to_ras(image)
    places = [(order.index("xyz".index(axis[-1])), axis[0] == "-") for axis in stored or "xyz"]
    return tuple("-" * ((place in flips) != reverse) + "zyx"[place] for place, reverse in places)


def glance(array: NDArray[Any], padding: float | None, samples: int = 2**16) -> NDArray[np.float32]:
    """Evenly spread values of one channel, without padding, for statistics."""
    step = max(1, round((array.size / samples) ** (1 / array.ndim)))
    values = array[(slice(None, None, step),) * array.ndim].ravel()
    real = values if padding is None else values[values != padding]
    return (real if real.size else values).astype(np.float32)


def _to_ras(image: Image) -> tuple[tuple[int, ...], tuple[int, ...]]:
    from nibabel.orientations import io_orientation

    world_axes, senses = io_orientation(image.affine).T
    order = tuple(int(axis) for axis in np.argsort(-world_axes))
    return order, tuple(place for place, axis in enumerate(order) if senses[axis] < 0)


def _filled(channels: NDArray[Any], padding: float | None) -> NDArray[np.bool_]:
    """Where any channel is brighter than its own blank level."""
    filled = np.zeros(channels.shape[1:], bool)
    for channel in channels:
        values = np.sort(glance(channel, padding, 2**12))
        low, high = values[0], values[int(0.99 * (values.size - 1))]
        bright = channel > low + _ABOVE_BLANK * (high - low)
        filled |= bright if padding is None else bright & (channel != padding)
    return filled


def _largest_part(filled: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The breast: what remains largest once markers and film edges are cut loose."""
    opened = cv2.morphologyEx(filled.astype(np.uint8), cv2.MORPH_OPEN, np.ones((5, 5), np.uint8))
    count, parts, statistics, _ = cv2.connectedComponentsWithStats(opened)
    return np.asarray(parts == 1 + statistics[1:, cv2.CC_STAT_AREA].argmax()) if count > 1 else filled


def _faces_left(breast: NDArray[np.bool_]) -> bool:
    """A breast is tallest at the chest wall and narrows to the nipple."""
    heights = np.trim_zeros(breast.sum(axis=0))
    half = len(heights) // 2
    return bool(heights[:half].sum() < heights[len(heights) - half :].sum())


def _bounds(filled: NDArray[np.bool_], steps: list[int], whole: tuple[int, ...]) -> Box:
    box = []
    for axis, (step, side) in enumerate(zip(steps, whole, strict=True)):
        places = np.flatnonzero(filled.any(axis=tuple(other for other in range(filled.ndim) if other != axis))) * step
        margin = step + side // 64
        start, stop = (places[0] - margin, places[-1] + 1 + margin) if places.size else (0, side)
        box.append(slice(int(max(start, 0)), int(min(stop, side))))
    return tuple(box)
