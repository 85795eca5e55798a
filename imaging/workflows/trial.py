"""Finds a plan that the device can really train, by trying one step."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from imaging.core.errors import InputError
from imaging.core.progress import warn
from imaging.core.terms import Task
from imaging.data import Cohort
from imaging.networks.device import find_hardware
from imaging.networks.ranks import Ranks
from imaging.planning.fingerprint import Fingerprint
from imaging.planning.hardware import Hardware, this_cpu
from imaging.planning.plan import Plan
from imaging.training.datamodule import ImagingData
from imaging.training.fit import trial_step
from imaging.training.modules import ImagingModule
from imaging.workflows.prepare import data_for, plan_for
from imaging.workflows.settings import Settings

MakeModule = Callable[[ImagingData], ImagingModule]


@dataclass(frozen=True)
class Ready:
    data: ImagingData
    module: ImagingModule
    hardware: Hardware


def set_up(
    cohort: Cohort,
    fingerprint: Fingerprint,
    settings: Settings,
    make_module: MakeModule,
    ranks: Ranks,
    fixed: Plan | None = None,
) -> Ready:
    """Rank 0 settles the plan, unless it is `fixed`, and fetches any weights. The other ranks then follow it."""
    hardware, found = ranks.each(lambda: find_hardware(settings.device))[ranks.rank], []

    def lead() -> tuple[Plan, Hardware]:
        found.append(_tried(cohort, fingerprint, settings, make_module, hardware, fixed))
        return found[0].data.plan, found[0].hardware

    plan, theirs = ranks.first(lead)
    if ranks.leads:
        return found[0]
    data = data_for(cohort, fingerprint, settings, plan)
    return Ready(data, make_module(data), replace(theirs, index=hardware.index))


def _tried(
    cohort: Cohort,
    fingerprint: Fingerprint,
    settings: Settings,
    make_module: MakeModule,
    hardware: Hardware,
    fixed: Plan | None,
) -> Ready:
    """Short of memory, the batch is split, and then the plan shrinks. Other failures lead to float32, then the CPU."""
    plan = fixed or plan_for(cohort, fingerprint, settings, hardware)
    while True:
        data = data_for(cohort, fingerprint, settings, plan)
        module = make_module(data)
        try:
            trial_step(module, data, hardware)
        except (RuntimeError, ValueError) as error:
            cause, schedule = str(error).strip().partition("\n")[0], plan.schedule
            failed, full = f"{hardware.name} ({schedule.precision})", "out of memory" in cause
            if full and schedule.batch > (1 if plan.task == Task.SEGMENT else 3):
                plan = _split_batch(plan)
                mend = f"batches of {plan.schedule.batch}, {plan.schedule.accumulate} to a step"
            elif hardware.kind == "cpu" or (full and fixed):
                raise InputError(
                    f"A trial step on inputs of shape {(plan.channels, *plan.shape)} failed: {cause}\n"
                    "Check your network, loss and transforms against that shape, or set another network.size."
                ) from error
            elif full and hardware.memory > 2**30:
                hardware, mend = replace(hardware, memory=hardware.memory // 2), "a plan for half the memory"
                plan = plan_for(cohort, fingerprint, settings, hardware)
            else:
                hardware = this_cpu() if schedule.precision == "32-true" else replace(hardware, precision="32-true")
                plan = plan if fixed else plan_for(cohort, fingerprint, settings, hardware)
                plan = _changed(plan, "a trial step failed otherwise", precision="32-true")
                mend = f"{hardware.name} in float32"
            warn(f"A trial step failed on {failed}: {cause}\nGoing on with {mend}.")
        else:
            return Ready(data, module, hardware)


def _split_batch(plan: Plan) -> Plan:
    batch, accumulate = plan.schedule.batch, plan.schedule.accumulate
    return _changed(plan, "the whole batch did not fit the memory", batch=(batch + 1) // 2, accumulate=2 * accumulate)


def _changed(plan: Plan, reason: str, **schedule: object) -> Plan:
    reasons = plan.reasons | {f"schedule.{key}": reason for key in schedule}
    return plan.model_copy(update={"schedule": plan.schedule.model_copy(update=schedule), "reasons": reasons})
