"""Which device to use, and at what precision."""

import re
from contextlib import AbstractContextManager
from typing import Any

import torch

from imaging.core.errors import InputError
from imaging.core.launcher import find_place
from imaging.planning.hardware import Hardware, this_cpu


def list_devices(device: str) -> list[tuple[str, int]]:
    """The kind and number of each. `auto` is a CUDA GPU, else an Apple GPU, else the CPU.

    Under a launcher, `auto` and `cuda` are all the GPUs, since each process takes one.
    """
    present = {"cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available()), "cpu": 1}
    if device == "auto":
        device = next(kind for kind, count in present.items() if count)
    if device == "cuda:all" or (device == "cuda" and find_place().size > 1):
        device = ",".join(map(str, range(present["cuda"] or 1)))
    devices = []
    for word in device.split(","):
        named = re.fullmatch(r"(cpu|cuda|mps)(?::(\d+))?|(\d+)", word.strip())
        if not named:
            raise InputError(
                f"--device: '{word}' is not a device. Use auto, cpu, mps, cuda, cuda:N, cuda:0,1 or cuda:all."
            )
        kind, index = named[1] or "cuda", int(named[2] or named[3] or 0)
        if index >= present[kind]:
            raise InputError(
                f"--device: PyTorch finds no {kind}:{index} on this machine. Leave the option out, or use cpu."
            )
        devices.append((kind, index))
    if {kind for kind, _ in devices} != {"cpu"} and len({index for k, index in devices if k == kind}) < len(devices):
        raise InputError(f"--device: '{device}' mixes kinds of device or names one twice. List each GPU once.")
    return devices


def find_hardware(device: str = "auto") -> Hardware:
    """This process's device."""
    devices = list_devices(device)
    kind, index = devices[find_place().local % len(devices)]
    if kind == "cpu":
        return this_cpu()
    if kind == "mps":
        return Hardware("mps", "an Apple GPU", 1.5e12, torch.mps.recommended_max_memory() // 2)
    card = torch.cuda.get_device_properties(index)
    rate = card.multi_processor_count * {7: 1.5e11, 8: 3e11}.get(card.major, 5e11 if card.major > 8 else 8e10)
    precision: Any = "bf16-mixed" if card.major >= 8 else "16-mixed" if card.major == 7 else "32-true"
    return Hardware("cuda", card.name, rate, card.total_memory, precision, index)


def autocast(kind: str, precision: str) -> AbstractContextManager[Any]:
    dtype = torch.float16 if precision == "16-mixed" else torch.bfloat16
    return torch.autocast(kind, dtype, enabled=precision != "32-true")
