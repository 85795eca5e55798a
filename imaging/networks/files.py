"""Weights files, read without running any code that they hold."""

import re
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor

from imaging.core.errors import InputError

# Training scripts save their best score beside the weights, and that is often a NumPy number.
_NUMBERS = "?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"
_SCALAR = np.float32(0).__reduce__()[0]
_ALLOWED: list[Any] = [
    np.dtype,
    *(type(np.dtype(code)) for code in _NUMBERS),
    *((_SCALAR, f"numpy.{core}.multiarray.scalar") for core in ("core", "_core")),
]
_OLD_DENSENET = re.compile(r"(denselayer\d+\.(?:norm|conv))\.([12])\.")  # as in torchvision's published files


def read_checkpoint(file: Path) -> Any:
    """All that a safetensors or PyTorch file holds."""
    try:
        if file.suffix == ".safetensors":
            return load_file(file)
        with torch.serialization.safe_globals(_ALLOWED), warnings.catch_warnings(action="ignore"):
            return torch.load(file, "cpu", weights_only=True)
    except Exception as error:  # a damaged pickle can raise nearly anything
        needed = re.search(r"GLOBAL ([\w.]+)", str(error))
        raise _refusal(file, f" ({needed[1]}, which could run code)" if needed else "") from None


def read_weights(file: Path) -> dict[str, Tensor]:
    return weights_in(read_checkpoint(file), file)


def weights_in(checkpoint: Any, file: Path) -> dict[str, Tensor]:
    """The largest set of named tensors, under whatever key it is kept."""
    level: list[Any] = [checkpoint]
    sets = []
    for _ in range(3):
        level = [part for part in level if isinstance(part, Mapping)]
        sets += [{k: v for k, v in part.items() if isinstance(k, str) and isinstance(v, Tensor)} for part in level]
        level = [inner for part in level for inner in part.values()]
    if not any(sets):
        raise _refusal(file, "")
    return {_OLD_DENSENET.sub(r"\1\2.", key): tensor for key, tensor in max(sets, key=len).items()}


def _refusal(file: Path, detail: str) -> InputError:
    return InputError(
        f"{file}: this is damaged, or holds more than plain weights{detail}. If you trust it, open it in Python with "
        "torch.load(FILE, weights_only=False) and save the weights alone: torch.save(loaded['state_dict'], NEW) for a "
        "checkpoint, or torch.save(loaded.state_dict(), NEW) for a whole network."
    )
