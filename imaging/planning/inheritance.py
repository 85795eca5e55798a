"""What a plan takes over from the plan of the model that training starts from."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imaging.core.terms import Modality, Task
from imaging.planning.fingerprint import LEVELS
from imaging.planning.plan import STAGED_BACKBONES, Intensity, Plan, Preprocessing

_LEAST_INSIDE = 0.9  # of the voxels that matter, for a window to suit new data


def inherited_network(earlier: Plan, task: Task, dims: int) -> dict[str, Any]:
    """The settings without which the weights would not fit. Strides and kernels go with the number of axes."""
    kept = {"backbone", "norm", "arguments", "decoder_blocks"} | ({"wavelet"} if dims == 2 else set())
    kept |= set() if Task.SEGMENT in (task, earlier.task) else {"pooling"}
    shapes = {"kernels", "strides"} if earlier.dims == dims else set()
    if earlier.network.backbone in STAGED_BACKBONES:
        kept |= {"features", "blocks", *shapes}
    elif earlier.task == task == Task.SEGMENT:
        kept |= {"features", *shapes}
    return {
        key: value for key, value in earlier.network.model_dump(include=kept).items() if value not in ((), {}, "none")
    }


def turned_settings(settings: Mapping[str, Any], axes: Sequence[str]) -> dict[str, Any]:
    """Nested settings that were given for the image's own axes, for the `axes` that the weights ask for."""
    letters = [axis[-1] for axis in axes]
    turned = dict(settings)
    for key, value in settings.items():
        if isinstance(value, Mapping) and key != "arguments":
            turned[key] = turned_settings(value, axes)
        elif key in ("spacing", "size", "limit", "zoom") and len(value or ()) == len(axes):
            turned[key] = [value["xyz".index(letter)] for letter in letters]
        elif key == "flips":
            turned[key] = sorted("xyz"[letters.index(letter)] for letter in value if letter in letters)
    return turned


def is_kin(earlier: Plan, modality: Modality) -> bool:
    """Whether its images may be of the same kind as ours."""
    return earlier.modality == modality or Modality.OTHER in (earlier.modality, modality)


def learned_zoom(earlier: Plan, rules: Preprocessing, dims: int) -> NDArray[Any] | None:
    """The zoom at which our preprocessed images have the scale that the earlier network saw, if that is known."""
    theirs, zoom = earlier.preprocessing, np.array(earlier.network.zoom)
    if earlier.dims != dims or bool(theirs.spacing) != bool(rules.spacing):
        return None
    if theirs.spacing and rules.spacing:
        ratio = np.divide(rules.spacing, theirs.spacing)
        ratio[2:] = 1 if theirs.keep_slices else ratio[2:]
        return np.asarray(zoom * ratio)
    return np.asarray(zoom * (max(theirs.size) / max(rules.size) if theirs.size and rules.size else 1))


def learned_size(earlier: Plan, dims: int) -> tuple[int, ...]:
    """Instance normalisation takes its statistics from the patch, so a larger one would change every feature."""
    bound = (earlier.task, earlier.dims, earlier.network.norm) == (Task.SEGMENT, dims, "instance")
    return earlier.network.size if bound else ()


def still_suits(theirs: Intensity, ours: Intensity, histogram: NDArray[Any]) -> bool:
    """Whether the earlier rule may stand in for the one that our data would get. It must clip little that matters."""
    if theirs.method in ("hounsfield", "window"):
        inside = histogram[(theirs.low <= LEVELS) & (theirs.high >= LEVELS)].sum() >= _LEAST_INSIDE * histogram.sum()
        return bool(inside) and ours.method == "hounsfield"
    if theirs.method == "fixed":
        return bool(np.average(abs(LEVELS - theirs.mean), weights=histogram + 1e-12) < 3 * theirs.std)
    return ours.method != "hounsfield" and theirs.method in (ours.method, "zscore", "minmax")
