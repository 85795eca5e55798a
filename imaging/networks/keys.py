"""The names of tensors, under whatever wrappers a training script has put round them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import count, takewhile

from torch import Tensor


def aligned(ours: Iterable[str], theirs: Iterable[str]) -> dict[str, str]:
    """Their name for each of ours, under the one prefix, such as `module.`, that gives the most."""
    wanted = {_parts(key): key for key in ours}
    found: dict[tuple[str, ...], dict[str, str]] = defaultdict(dict)
    for key in theirs:
        parts = _parts(key)
        for start in range(len(parts)):
            if parts[start:] in wanted:
                found[parts[:start]][wanted[parts[start:]]] = key
    return max(found.values(), key=len, default={})


def under(state: Mapping[str, Tensor], marker: str) -> dict[str, Tensor]:
    """The tensors of the network that has one named `marker`, without their prefix. Empty if there is none."""
    prefixes = [key.removesuffix(marker) for key in state if f".{key}".endswith(f".{marker}")]
    if not prefixes:
        return {}
    prefix = min(prefixes, key=len)
    return {key.removeprefix(prefix): tensor for key, tensor in state.items() if key.startswith(prefix)}


def how_many(state: Mapping[str, Tensor], pattern: str, first: int = 0) -> int:
    """For how many numbers in a row, put in for `{}`, some name starts with `pattern`."""
    return len(list(takewhile(lambda at: any(key.startswith(pattern.format(at)) for key in state), count(first))))


def is_volumetric(state: Mapping[str, Tensor]) -> bool:
    return any(tensor.ndim == 5 for tensor in state.values())


def _parts(key: str) -> tuple[str, ...]:
    """timm writes `stages_0` for `stages.0` in feature pyramids, and our own wrappers hold an `inner`."""
    return tuple(part for part in key.replace("_", ".").split(".") if part != "inner")
