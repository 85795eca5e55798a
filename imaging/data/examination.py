"""The one path from a folder or a table to checked, split cases. Training and the audit both take it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from imaging.core.errors import listing
from imaging.core.terms import Modality, Split, Task
from imaging.data.case import Case
from imaging.data.classes import resolve_classes
from imaging.data.draft import Found
from imaging.data.duplicates import Copies, find_copies
from imaging.data.facts import Facts
from imaging.data.labels import Labels
from imaging.data.normals import train_on_normals, with_normals
from imaging.data.options import DataOptions
from imaging.data.outliers import find_outliers
from imaging.data.outside import adapt_labels
from imaging.data.patients import UNKNOWN, assign_patients, patient_column
from imaging.data.problems import Kind, Log
from imaging.data.roles import FOLDER_COLUMN, FOLDERS, choose_task, with_masks, with_targets
from imaging.data.screening import Answers, apply_labels, check_coverage, check_losses, keep_alike, strata
from imaging.data.shortcuts import find_shortcuts
from imaging.data.splits import carve_validation, leaks
from imaging.data.structures import resolve_structures
from imaging.data.studies import assign_groups, keep_agreed, share_labels
from imaging.data.survey import survey
from imaging.data.tables import need_column


@dataclass
class Examination:
    """Filled in step by step. Where the log keeps going, a step that fails leaves its part as it was.

    `readable` are all cases that could be read, and `cases` those of them that are still usable.
    """

    found: Found
    options: DataOptions
    log: Log
    share: bool = False
    task: Task | None = None
    labels: Labels | None = None
    cases: list[Case] = field(default_factory=list)
    readable: list[Case] = field(default_factory=list)
    facts: dict[str, Facts] = field(default_factory=dict)
    answers: Answers = field(default_factory=dict)
    copies: list[Copies] = field(default_factory=list)
    patient_source: str = UNKNOWN
    split_source: str = "not split"

    @property
    def modality(self) -> Modality | None:
        in_headers = Counter(modality for case in self.cases if (modality := self.facts[case.id].modality))
        return (
            self.options.modality
            or self.found.descriptor.modality
            or max(in_headers, key=in_headers.__getitem__, default=None)
        )


def examine(
    found: Found,
    options: DataOptions,
    log: Log,
    *,
    seed: int,
    cache: Path | None,
    labels: Labels | None = None,
    share: bool = False,
) -> Examination:
    """With `labels`, that map is applied and every case is a test case."""
    work = Examination(found, options, log, share, cases=[draft.to_case() for draft in found.drafts if log.keep_going])
    with log.step():
        _label(work, labels)
    _read(work, cache)
    with log.step():
        _name_patients(work, splitting=labels is None)
    with log.step():
        _group(work)
    with log.step():
        _apply_labels(work, labels)
    if labels is not None:
        check_losses(len(work.cases), 1.0, log)
        work.cases = [replace(case, split=Split.TEST) for case in work.cases]
        return work
    check_losses(len(work.cases), options.max_failed, log)
    _compare(work)
    with log.step():
        split_cases(work, seed)
    return work


def _label(work: Examination, given: Labels | None) -> None:
    """What needs no pixels comes first, so that a wrong option is reported at once."""
    found, options = work.found, work.options
    task = choose_task(found, options, given)
    patient_column(found, options)
    if options.site:
        need_column(found.origins, options.site, "--site")
    if task is Task.SEGMENT:
        work.cases = with_masks(found, options, work.log)
    elif task is Task.ANOMALY:
        task, (work.cases, work.labels) = Task.CLASSIFY, with_normals(found, options, work.log)
    else:
        work.cases = [replace(case, masks=()) for case in with_targets(found, options, given, work.log)]
        if work.cases and given is None:
            work.labels = resolve_classes(work.cases, options, work.share)
    work.task = task


def _read(work: Examination, cache: Path | None) -> None:
    """An audit also reads the images that have no label."""
    labelled = {case.id for case in work.cases}
    others = [draft for draft in work.found.drafts if work.log.keep_going and draft.id not in labelled]
    wanted = [*work.cases, *(replace(draft.to_case(), masks=()) for draft in others)]
    work.facts = survey(wanted, work.found.root, cache, work.log)
    work.readable = [case for case in wanted if case.id in work.facts]
    usable = [case for case in work.readable if case.id in labelled]
    work.cases = keep_alike(usable, work.facts, work.options.modality, work.log)


def _name_patients(work: Examination, *, splitting: bool) -> None:
    work.cases, work.patient_source = assign_patients(
        work.cases, work.facts, work.found, work.options, work.log, splitting=splitting
    )
    pairs = {(case.patient, *case.targets.values()) for case in work.cases}
    patients = {case.patient for case in work.cases}
    in_folders = work.found.origins.get(FOLDER_COLUMN) == FOLDERS and work.labels is not None
    if splitting and in_folders and 1 < len(patients) == len(pairs) == len({pair[1:] for pair in pairs}):
        work.task = work.labels = None
        work.log.stop(
            Kind.SETUP,
            f"{work.found.root}: each folder holds one patient, so the folders are no classes. "
            "Add a table of labels and name its column with --target.",
        )


def _group(work: Examination) -> None:
    if work.cases:
        tags = {name: facts.tags for name, facts in work.facts.items()}
        work.cases = assign_groups(work.cases, work.options, work.found, lambda case: tags[case.id], work.log)


def _apply_labels(work: Examination, given: Labels | None) -> None:
    declared = work.found.descriptor.labels
    if given is not None:
        work.labels = adapt_labels(given, declared, work.options)
    elif work.task is Task.SEGMENT and work.cases:
        outlines = [work.facts[case.id].outlines for case in work.cases]
        work.labels = resolve_structures(outlines, declared, work.options, work.share)
    if work.task and work.labels:
        cases = share_labels(work.cases, work.labels) if work.options.group else work.cases
        cases, work.answers = apply_labels(cases, work.facts, work.labels, work.task, work.log)
        work.cases = keep_agreed(cases, work.answers, work.log) if work.options.group else cases


def _compare(work: Examination) -> None:
    """Duplicates, outliers and shortcuts."""
    log = work.log
    work.copies = find_copies(work.facts)
    disputed = 0
    for copies in work.copies:
        answers = {work.answers[case].tobytes() for case in copies.cases if case in work.answers}
        differ = work.task is not Task.SEGMENT and len(answers) > 1
        disputed += differ
        how = "the same image as" if copies.exact else "a re-saved or resized copy of"
        for case in copies.cases[1:]:
            log.warn(Kind.DUPLICATE, f"{how} {copies.cases[0]}" + (", and the labels differ." if differ else "."), case)
    if work.copies:
        log.warn(
            Kind.DUPLICATE,
            f"{len(work.copies)} images occur more than once (such as {listing(work.copies[0].cases, 2)})"
            + (f", {disputed} of them with different labels" if disputed else "")
            + ". Copies are kept on one side of the split.",
        )
    for case, reason in find_outliers({case.id: work.facts[case.id] for case in work.cases}):
        log.warn(Kind.OUTLIER, reason, case)
    if work.task is Task.CLASSIFY and work.labels and work.cases and work.answers:
        encoded = np.array([work.answers[case.id] for case in work.cases])
        for sentence in find_shortcuts(work.cases, work.facts, work.labels, encoded, work.options.site):
            log.warn(Kind.SHORTCUT, sentence)


def split_cases(work: Examination, seed: int) -> None:
    given = work.found.split_source if any(case.split not in {None, Split.TRAIN} for case in work.cases) else ""
    if any(case.split for case in work.cases):
        unplaced = [case.id for case in work.cases if case.split is None]
        if unplaced:
            phrase = f"{len(unplaced)} cases have no side in {work.found.split_source} and are not used"
            work.log.warn(Kind.SETUP, f"{phrase} ({listing(unplaced, 2)}).")
        work.cases = _without_leaks(work, [case for case in work.cases if case.split])
    if given:
        work.split_source = f"given by {given}"
    if not (work.task and work.labels and work.cases):
        return
    training = [case for case in work.cases if case.split in {None, Split.TRAIN}]
    if not training:
        work.log.stop(
            Kind.SETUP, f"{given} leaves no case to train on. Mend it, or pass --split none to have one made."
        )
        return
    if work.share and len({case.patient or case.id for case in training}) == 1:
        work.cases = [replace(case, split=case.split or Split.TRAIN) for case in work.cases]
    elif not any(case.split is Split.VALIDATION for case in work.cases):
        present = strata(training, work.answers, work.labels)
        copies = [copies.cases for copies in work.copies]
        carved = carve_validation(training, present, copies, fraction=work.options.validation, seed=seed)
        by_id = {case.id: case for case in carved}
        work.cases = _without_leaks(work, [by_id.get(case.id, case) for case in work.cases])
        unit = "patients" if work.patient_source != UNKNOWN else "groups" if work.options.group else "images"
        made = f"{work.options.validation:.0%} of the {'training ' if given else ''}{unit} held back for validation"
        work.split_source = f"given by {given}, with {made}" if given else f"{made}, stratified, seed {seed}"
    if work.options.task is Task.ANOMALY:
        work.cases = train_on_normals(work.cases, work.answers, work.copies, carved=not given)
    elif not work.share:
        check_coverage(work.cases, work.answers, work.labels, work.task, work.log)
    taught = [work.answers[case.id] for case in work.cases if case.split is Split.TRAIN]
    work.labels = work.labels.scaled_to(np.array(taught)) if taught else work.labels


def _without_leaks(work: Examination, cases: Sequence[Case]) -> list[Case]:
    found = leaks(cases, [copies.cases for copies in work.copies])
    for case, reason in sorted(found.items()):
        work.log.warn(Kind.LEAK, f"it {reason}, so it is not used.", case)
    if found:
        case, reason = min(found.items())
        work.log.warn(
            Kind.LEAK,
            f"{len(found)} cases are left out because their patient or image is on two sides of the split: "
            f"{case} {reason}{', for one' if len(found) > 1 else ''}.",
        )
    return [case for case in cases if case.id not in found]
