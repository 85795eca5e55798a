"""`imaging.prepare`: from a folder to a plan and a Lightning data module."""

from functools import partial
from typing import TYPE_CHECKING, Any

from rich.table import Table

from imaging.core.cache_folder import cache_folder
from imaging.core.errors import listing
from imaging.core.progress import console, say, warn
from imaging.core.terms import Split
from imaging.data import Cohort, gather
from imaging.data.discovery import Data
from imaging.planning.describe import plan_rows
from imaging.planning.fingerprint import Fingerprint, take_fingerprint
from imaging.planning.hardware import Hardware
from imaging.planning.plan import Plan
from imaging.workflows.columns import with_columns
from imaging.workflows.settings import Settings, settle

if TYPE_CHECKING:
    from imaging.training.datamodule import ImagingData


def prepare(data: Data, **options: Any) -> "ImagingData":
    """A `LightningDataModule` with `.plan`, `.labels` and `.module()`. It takes the options of `train`."""
    settings = settle(options)
    cohort, fingerprint = study(data, settings)

    from imaging.networks.device import find_hardware

    plan = plan_for(cohort, fingerprint, settings, find_hardware(settings.device))
    show_plan(plan)
    return data_for(cohort, fingerprint, settings, plan)


def study(data: Data, settings: Settings, share: bool = False) -> tuple[Cohort, Fingerprint]:
    """Find, check, split and measure the cases, and say what was found."""
    cohort = with_columns(gather(data, settings, seed=settings.seed, cache=settings.cache, share=share), settings)
    show_cohort(cohort, "find what is unlike the normal images" * (settings.network.head == "anomaly"))
    say(f"Cache     {cache_folder(settings.cache, '')} (holds patient images; safe to delete)")
    return cohort, take_fingerprint(cohort, settings.cache)


def show_cohort(cohort: Cohort, task: str = "") -> None:
    counts = [f"{len(cohort.part(split))} {split}" for split in Split if cohort.part(split)]
    positive = f" (positive: {cohort.labels.positive})" if cohort.labels.positive else ""
    task = task or f"{cohort.task}: {listing(cohort.labels.names)}{positive}"
    say(f"Task      {task}")
    say(f"Cases     {', '.join(counts)}; {cohort.split_source}")
    say(f"Patients  {cohort.patient_source}")
    for title, line in cohort.studies():
        say(f"{title:<10}{line}")
    for note in cohort.notes:
        warn(note)
    if cohort.failures:
        warn(f"{len(cohort.failures)} left out, starting with {cohort.failures[0].case}: {cohort.failures[0].cause}")


def plan_for(cohort: Cohort, fingerprint: Fingerprint, settings: Settings, hardware: Hardware) -> Plan:
    from imaging.training.start import plan_training

    return plan_training(cohort, fingerprint, hardware, settings)


def data_for(cohort: Cohort, fingerprint: Fingerprint, settings: Settings, plan: Plan) -> "ImagingData":
    from imaging.training.datamodule import ImagingData
    from imaging.training.studies import StudyData

    kind = partial(StudyData, options=settings) if cohort.group or cohort.joint else partial(ImagingData)
    return kind(
        cohort, fingerprint, plan, seed=settings.seed, cache=settings.cache, cache_bytes=settings.cache_gb * 1e9
    )


def show_plan(plan: Plan) -> None:
    say(f"\nPlan for {plan.dims}D images of modality '{plan.modality}'. Change any line with --set KEY=VALUE.")
    table = Table(box=None, show_header=False)
    table.add_column(no_wrap=True)
    for row in plan_rows(plan):
        table.add_row(*row)
    console.print(table, "", soft_wrap=False)
