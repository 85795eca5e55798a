"""Every problem of a data set in one pass."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from imaging.core.errors import Failure
from imaging.core.terms import Modality, Task
from imaging.data.case import Case
from imaging.data.cohort import Cohort, as_cohort
from imaging.data.discovery import Data, discover
from imaging.data.duplicates import Copies
from imaging.data.examination import examine
from imaging.data.facts import Facts
from imaging.data.labels import Labels
from imaging.data.options import DataOptions
from imaging.data.problems import Effect, Log, Problem
from imaging.data.structure_names import draft_label_map
from imaging.data.words import natural


@dataclass(frozen=True)
class Audit:
    """`cases` are all that could be read; those that training would use have a split.

    `cohort` is what training would get, or None if it would stop. `counts` gives the cases of each label in each split,
    and `structures` the cases that hold each name or value in their masks, before any label map.
    """

    root: Path
    task: Task | None
    cases: tuple[Case, ...]
    labels: Labels | None
    modality: Modality | None
    channel_names: tuple[str, ...]
    patient_source: str
    split_source: str
    facts: Mapping[str, Facts]
    problems: tuple[Problem, ...]
    failures: tuple[Failure, ...]
    copies: tuple[Copies, ...]
    counts: Mapping[str, Mapping[str, int]]
    structures: Mapping[str, int]
    label_map: Mapping[str, list[str]]
    cohort: Cohort | None


def audit(data: Data, options: DataOptions, *, seed: int, cache: Path | None) -> Audit:
    """Take the steps of `gather`, but note each problem and go on. Only a folder without images is refused."""
    log = Log(keep_going=True)
    work = examine(discover(data, options, log, cache=cache), options, log, seed=seed, cache=cache)
    stopped = any(problem.effect is Effect.STOPS for problem in log.problems)
    used = {case.id: case for case in work.cases}
    names = work.labels.names if work.labels and not work.labels.numeric else ()
    counts: dict[str, Counter[str]] = {name: Counter() for name in names}
    for case in work.cases:
        for place in np.flatnonzero(work.answers[case.id] > 0) if names and case.id in work.answers else ():
            counts[names[place]][case.split or ""] += 1
    marks = [facts.outlines.marks for facts in work.facts.values()]
    structures = Counter(label for held in marks for label in {mark.label for mark in held})
    return Audit(
        root=work.found.root,
        task=work.task,
        cases=tuple(used.get(case.id) or replace(case, split=None) for case in work.readable),
        labels=work.labels,
        modality=work.modality,
        channel_names=work.found.channel_names,
        patient_source=work.patient_source,
        split_source=work.split_source,
        facts=work.facts,
        problems=tuple(dict.fromkeys(log.problems)),
        failures=log.failures,
        copies=tuple(work.copies),
        counts=counts,
        structures={name: structures[name] for name in sorted(structures, key=natural)},
        label_map=draft_label_map({mark.label for held in marks for mark in held if mark.named}),
        cohort=None if stopped else as_cohort(work),
    )
