"""From the user's folder or table to usable, checked, split cases."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from imaging.core.errors import Failure, listing
from imaging.core.terms import Modality, Split, Task
from imaging.data.case import Case
from imaging.data.discovery import Data, discover
from imaging.data.examination import Examination, examine
from imaging.data.facts import Facts
from imaging.data.labels import Labels
from imaging.data.options import DataOptions, Unit
from imaging.data.problems import Log
from imaging.data.studies import ALONE, describe_groups


@dataclass(frozen=True)
class Cohort:
    """`channel_names` is empty where nothing names the channels. `facts` holds what was seen of each case, by id.

    `unit` says what a model of these cases makes of DICOM slices: volumes of whole series, or pictures one by one.
    A case is one image, also where the columns in `group` gather them into studies. `features` and `text` are the
    clinical columns that join the images, and `called_out` says which of them should not.
    """

    root: Path
    task: Task
    cases: tuple[Case, ...]
    labels: Labels
    modality: Modality | None
    channel_names: tuple[str, ...]
    unit: Unit
    patient_source: str
    split_source: str
    failures: tuple[Failure, ...] = ()
    notes: tuple[str, ...] = ()
    facts: Mapping[str, Facts] = field(default_factory=dict, repr=False)
    group: tuple[str, ...] = ()
    features: tuple[str, ...] = ()
    text: str | None = None
    called_out: tuple[str, ...] = ()
    max_failed: float = 0.05

    @property
    def joint(self) -> bool:
        return bool(self.features or self.text)

    def studies(self) -> list[tuple[str, str]]:
        """Titled lines on the grades, the groups and the clinical columns, where there are any."""
        grades = [("Grades", f"{' < '.join(self.labels.names)}; if these have no order, --set grades=none")]
        groups = [("Groups", describe_groups(self.cases, self.group))] if self.group else []
        clinical = [("Clinical", listing(filter(None, (*self.features, self.text)), 40))]
        return grades * self.labels.ordered + groups + clinical * self.joint

    def part(self, split: Split) -> tuple[Case, ...]:
        return tuple(case for case in self.cases if case.split == split)


def gather(
    data: Data,
    options: DataOptions,
    *,
    seed: int,
    cache: Path | None,
    labels: Labels | None = None,
    unit: Unit | None = None,
    channel_names: Sequence[str] = (),
    share: bool = False,
) -> Cohort:
    """Find, read, check and split the cases.

    To evaluate a model, pass its `labels`, `unit` and `channel_names`: every case is then a test case.
    A `share` is one site's part of a data set: it may lack labels, and may be too small to hold any patient back.
    """
    log = Log()
    found = discover(data, options, log, cache=cache, unit=unit, channel_names=channel_names)
    return as_cohort(examine(found, options, log, seed=seed, cache=cache, labels=labels, share=share))


def as_cohort(work: Examination) -> Cohort:
    if work.task is None or work.labels is None:
        raise ValueError("An examination that found no labels makes no cohort.")
    return Cohort(
        root=work.found.root,
        task=work.task,
        cases=tuple(work.cases),
        labels=work.labels,
        modality=work.modality,
        channel_names=work.found.channel_names,
        unit="series" if len(work.facts[work.cases[0].id].shape) == 3 else "file",
        patient_source=work.patient_source,
        split_source=work.split_source,
        failures=work.log.failures,
        notes=work.log.notes,
        facts=work.facts,
        group=() if work.options.group == ALONE else work.options.grouping,
        max_failed=work.options.max_failed,
    )
