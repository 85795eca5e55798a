"""`torch.compile`, for runs that are long enough to repay it."""

import torch

from imaging.core.progress import say, warn
from imaging.planning.hardware import Hardware
from imaging.training.datamodule import ImagingData
from imaging.training.fit import trial_step
from imaging.training.modules import ImagingModule

_SECONDS, _STEPS = 1200, 10_000  # compiling takes a minute or two


def repays_compiling(data: ImagingData, hardware: Hardware) -> bool:
    """Not for studies, whose batches change shape from step to step."""
    long = (data.plan.schedule.time or 0) >= _SECONDS or (data.plan.schedule.steps or 0) >= _STEPS
    return hardware.kind == "cuda" and long and not data.cohort.group


def compile_loss(module: ImagingModule, data: ImagingData, hardware: Hardware) -> None:
    """Compile network and loss as one, for training steps only. If a trial step fails, they stay as they are."""
    say("Compiling the network.")
    vars(module)["batch_loss"] = torch.compile(module.batch_loss, dynamic=False)
    try:
        trial_step(module, data, hardware)
    except Exception as error:  # the compiler and its back ends share no base class
        del vars(module)["batch_loss"]
        module.zero_grad()
        warn(f"Compiling failed, so training goes on without: {str(error).strip().splitlines()[0]}")
