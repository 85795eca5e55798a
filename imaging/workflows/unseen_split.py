"""Validation cases for a run whose starting weights have seen part of its data, as after pretraining."""

from dataclasses import replace

import numpy as np

from imaging.core.progress import say, warn
from imaging.core.terms import Split, Task
from imaging.data import Cohort
from imaging.data.duplicates import find_copies
from imaging.data.folds import inner_split
from imaging.data.overlap import Keys, find_overlap
from imaging.data.problems import Log
from imaging.data.screening import apply_labels, strata
from imaging.data.splits import leaks
from imaging.workflows.settings import Settings

_SLACK = 1.5  # times the share that was asked for, before the unseen patients are split again


def validate_on_unseen(cohort: Cohort, inherited: Keys, settings: Settings) -> Cohort:
    """Cases that the weights have seen cannot be reported on, so a split that was made here is made from the others."""
    if not len(inherited.rows) or settings.seen_cases == "keep":
        return cohort
    pool = [case for case in cohort.cases if case.split is not Split.TEST]
    seen = find_overlap(inherited, pool, cohort.facts).cases
    held = pool if settings.folds else cohort.part(Split.VALIDATION)
    if not (lost := sum(case.id in seen for case in held)):
        return cohort
    ours = "held back" in cohort.split_source and not settings.folds and settings.task is not Task.ANOMALY
    if ours and (chosen := _choose(cohort, seen, settings)):
        say(f"Split     made again: {len(chosen)} validation cases that the starting weights have not seen")
        sides = {case.id: Split.VALIDATION if case.id in chosen else Split.TRAIN for case in pool}
        cases = tuple(replace(case, split=sides.get(case.id, case.split)) for case in cohort.cases)
        taught = [cohort.labels.encode(case) for case in cases if case.split is Split.TRAIN and cohort.labels.numeric]
        source = f"{cohort.split_source}, from those that the starting weights had not seen"
        return replace(cohort, cases=cases, labels=cohort.labels.scaled_to(np.array(taught)), split_source=source)
    warn(
        f"The starting weights have seen {lost} of the {len(held)} validation cases or their patients, so those cannot "
        "test the model. Give both runs one --split to keep them apart."
    )
    return cohort


def _choose(cohort: Cohort, seen: frozenset[str], settings: Settings) -> set[str]:
    """Nothing if either side would lose a label that it has."""
    pool = [case for case in cohort.cases if case.split is not Split.TEST]
    copies = [found.cases for found in find_copies({case.id: cohort.facts[case.id] for case in pool})]
    while True:  # a case that shares a patient or an image with a seen one has to stay with it
        ranked = [replace(case, split=Split.TEST if case.id in seen else Split.TRAIN) for case in pool]
        if not (tied := leaks(ranked, copies)):
            break
        seen |= set(tied)
    free = tuple(case for case in ranked if case.id not in seen)
    wanted = settings.validation * len(pool)
    if len(free) > _SLACK * wanted and len({case.patient or case.id for case in free}) > 1:
        free = inner_split(replace(cohort, cases=free), wanted / len(free), settings.seed).part(Split.VALIDATION)
    chosen = {case.id for case in free}
    present = strata(pool, apply_labels(pool, cohort.facts, cohort.labels, cohort.task, Log())[1], cohort.labels)
    for side, after in ((Split.VALIDATION, chosen), (Split.TRAIN, present.keys() - chosen)):
        before = {label for case in cohort.part(side) for label in present[case.id]}
        if before - {label for case in after for label in present[case]}:
            return set()
    return chosen
