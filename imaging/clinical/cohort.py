"""From a table without images to labelled, checked and split cases: one a row, in the table's order."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from imaging.clinical.cells import FEW_VALUES, Sheet
from imaging.clinical.copies import copy_keys
from imaging.clinical.encoding import Chosen
from imaging.clinical.goal import Goal
from imaging.clinical.identifiers import is_id_name, names_people, why_identifier
from imaging.clinical.screening import choose_columns, name_columns, reserved_columns
from imaging.core.errors import InputError, listing
from imaging.core.terms import Split, Task
from imaging.data import Case, Cohort, Facts, Labels
from imaging.data.classes import resolve_classes
from imaging.data.cohort import as_cohort
from imaging.data.draft import Draft, Found
from imaging.data.duplicates import Copies, find_copies
from imaging.data.examination import Examination, split_cases
from imaging.data.facts import Intensity
from imaging.data.given_split import apply_given_split
from imaging.data.groups import Groups
from imaging.data.options import DataOptions
from imaging.data.outlines import Outlines
from imaging.data.outside import adapt_labels
from imaging.data.patients import assign_patients, patient_column
from imaging.data.problems import Kind, Log
from imaging.data.roles import choose_task, with_targets
from imaging.data.screening import apply_labels, check_losses
from imaging.data.tables import Table, find_column, need_column
from imaging.data.where import apply_where
from imaging.data.words import MISSING, TARGET_COLUMNS
from imaging.evaluation.intervals import Codes, Floats, codes

# A row has no picture. Its `content` is set if it has copies, and so little `detail` makes only exact ones count.
_NO_IMAGE = Facts((), 0, None, None, {}, Intensity(0, 0, 0, 0), "", b"", 0, Outlines())
_EXACT_ONLY = 1e-3
_UNKNOWN = "unknown, so the split is by row"


@dataclass(frozen=True, eq=False)
class Sample:
    """Cases with their cells and their truth. Rows with one number in `groups` are one patient's, or copies."""

    cases: Sequence[Case]
    sheet: Sheet
    truth: Floats
    groups: Codes

    @cached_property
    def _places(self) -> dict[str, int]:
        return {case.id: place for place, case in enumerate(self.cases)}

    @property
    def patients(self) -> Codes:
        return codes(case.patient or place for place, case in enumerate(self.cases))

    def of(self, cases: Sequence[Case]) -> "Sample":
        places = np.array([self._places[case.id] for case in cases], np.intp)
        return Sample(cases, self.sheet.take(places), self.truth[places], self.groups[places])


@dataclass(frozen=True, eq=False)
class TableCohort:
    cohort: Cohort
    sample: Sample
    chosen: Chosen

    @property
    def goal(self) -> Goal:
        return Goal.of(self.cohort.labels, self.cohort.task)


def list_rows(table: Table, options: DataOptions, *, sides: bool = True) -> Found:
    """A row goes by its cell in a column of unique ids, or else by its number from 1."""
    if options.group:
        raise InputError(f"--group gathers images, and {table.name} names none. Keep rows together with --patient.")
    titled = sorted(filter(is_id_name, table.columns), key=lambda name: name != "case")
    keys = [need_column(table.columns, options.key, "key")] if options.key else titled
    spare = ["" if any(row.values()) else f"row {place}" for place, row in enumerate(table.rows, 1)]
    offered = ([cell or other for cell, other in zip(table.cells(key), spare, strict=True)] for key in keys)
    names = next((cells for cells in offered if all(cells) and len(set(cells)) == len(cells)), None)
    if options.key and not names:
        raise InputError(f"key: column '{options.key}' is blank or the same in some rows. Name a column of unique ids.")
    drafts = [
        Draft(names[place] if names else str(place + 1), {}, cells=row, row=table.where(place))
        for place, row in enumerate(table.rows)
    ]
    found = Found(table.path or Path(table.name), drafts, origins=dict.fromkeys(table.columns, table.name), joined=True)
    if sides or options.where:
        apply_given_split(found, options)
        apply_where(found, options.where)
    return found


def gather_rows(table: Table, options: DataOptions, log: Log, seed: int) -> TableCohort:
    """For training."""
    if not (options.features or options.text):
        raise InputError(f"{table.name}: this table names no images. Say what to learn from, as in --features all.")
    work, targets = _labelled(table, options, log, None)
    check_losses(len(work.cases), options.max_failed, log)
    sides = [name for name in table.columns if work.found.split_source == work.found.describe(name)]
    reserved = {*sides, "split", *reserved_columns(table.columns, work.options, targets)}
    named, further, text = name_columns(table.columns, options.features, options.text, reserved)
    if label := next((name for name in targets if name in (*named, text)), None):
        raise InputError(f"Column '{label}' is the label, so it cannot be learnt from. Take it out of the options.")

    whole = _sample(work)
    _find_copies(
        work, whole, [*named, *further], text, [name for name in table.columns if name not in {*reserved, text}]
    )
    whole = replace(whole, groups=_groups(whole, work.copies))
    split_cases(work, seed)
    work.split_source = work.split_source.replace(" images held", " rows held")
    cohort = as_cohort(work)
    training, goal = whole.of(cohort.part(Split.TRAIN)), Goal.of(cohort.labels, cohort.task)
    chosen = choose_columns(
        training.sheet,
        training.truth,
        training.groups,
        goal,
        features=options.features,
        text=text,
        reserved=reserved,
        names=(*cohort.labels.names, *targets),
    )
    for note in chosen.notes:
        log.warn(Kind.SHORTCUT, note)
    source = cohort.patient_source if cohort.cases[0].patient else _UNKNOWN
    cohort = replace(cohort, patient_source=source, notes=log.notes, features=chosen.features, text=text)
    return TableCohort(cohort, whole.of(cohort.cases), chosen)


def gather_test_rows(table: Table, options: DataOptions, labels: Labels) -> tuple[Cohort, Sample]:
    """For a model with these labels. Every row is a test case."""
    work, _ = _labelled(table, options, Log(), labels)
    check_losses(len(work.cases), 1.0, work.log)
    work.cases = [replace(case, split=Split.TEST) for case in work.cases]
    work.patient_source = work.patient_source if work.cases[0].patient else "unknown"
    return as_cohort(work), _sample(work)


def _labelled(table: Table, options: DataOptions, log: Log, given: Labels | None) -> tuple[Examination, list[str]]:
    """Also gives the target columns, as this table calls them."""
    found = list_rows(table, options, sides=given is None)
    found.drafts = [draft for draft in found.drafts if any(draft.cells.values())]
    if not (options.patient or patient_column(found, options)):
        options = options.model_copy(update={"patient": _repeating_id(found)})
    usual = [find_column(table.columns, name) for name in (given.targets if given else ())]
    usual = usual if usual and all(usual) else [find_column(table.columns, *TARGET_COLUMNS)]
    if not options.target and not all(usual):
        how = "It has no header, so its columns go by position" if table.positional else "Its columns are"
        raise InputError(f"{table.name}: name the column of labels with --target. {how}: {listing(table.columns, 30)}.")
    targets = [need_column(table.columns, name, "--target") for name in options.target or filter(None, usual)]
    if options.site:
        need_column(table.columns, options.site, "--site")
    work = Examination(found, options, log, task=choose_task(found, options, given))
    if work.task not in (Task.CLASSIFY, Task.REGRESS):
        raise InputError(f"--task {work.task} needs images, and {table.name} names none. Leave the option out.")
    cases = with_targets(found, options.model_copy(update={"target": tuple(targets)}), given, log)
    blank = MISSING - {"", "?", "_", "-", "--", *map(str.lower, options.labels)} if work.task is Task.CLASSIFY else ()
    cases = [
        replace(case, targets={key: "" if cell.lower() in blank else cell for key, cell in case.targets.items()})
        if any(cell.lower() in blank for cell in case.targets.values())
        else case
        for case in cases
    ]
    work.labels = adapt_labels(given, {}, options) if given else resolve_classes(cases, options)
    work.facts = dict.fromkeys((case.id for case in cases), _NO_IMAGE)
    if patient_column(found, options):
        cases, work.patient_source = assign_patients(cases, work.facts, found, options, log, splitting=given is None)
    work.cases, work.answers = apply_labels(cases, work.facts, work.labels, work.task, log)
    return work, targets


def _repeating_id(found: Found) -> str | None:
    """Rows that share an id or a name are taken for one patient's, which is the safe side."""
    cells = {name: [draft.get(name) for draft in found.drafts] for name in filter(names_people, found.origins)}
    counts = {name: len(set(own)) for name, own in cells.items() if all(own) and FEW_VALUES < len(set(own)) < len(own)}
    return min(counts, key=lambda name: (not is_id_name(name), counts[name]), default=None)


def _sample(work: Examination) -> Sample:
    truth = np.array([work.answers[case.id] for case in work.cases], float)
    return Sample(work.cases, Sheet.of([case.columns for case in work.cases]), truth, np.arange(len(truth)))


def _find_copies(work: Examination, whole: Sample, inputs: list[str], text: str | None, others: list[str]) -> None:
    """Copies agree in the inputs or, where those are too few to tell, in every column. Identifiers do not count."""
    patients = whole.patients
    for columns in (inputs, others):
        telling = [name for name in columns if not why_identifier(name, whole.sheet[name], patients)]
        if (keys := copy_keys(whole.sheet, telling, text, sure=bool(work.found.split_source))).any():
            break
    _, kinds, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    for place in np.flatnonzero((sizes[kinds] > 1) & (keys > 0)).tolist():
        work.facts[whole.cases[place].id] = replace(_NO_IMAGE, content=str(keys[place]), detail=_EXACT_ONLY)
    work.copies = find_copies(work.facts)
    if work.copies:
        repeats = sum(len(copies.cases) - 1 for copies in work.copies)
        work.log.warn(
            Kind.DUPLICATE,
            f"{repeats:,} rows repeat another row (such as {listing(work.copies[0].cases, 2)}). "
            "Copies are kept on one side of the split.",
        )


def _groups(whole: Sample, copies: Sequence[Copies]) -> Codes:
    """Copies join their patients, into groups of up to a tenth of them."""
    owners = dict(zip((case.id for case in whole.cases), whole.patients.tolist(), strict=True))
    joined, limit = Groups[int](), max(6, len(set(owners.values())) // 10)
    for first, *others in (one.cases for one in copies):
        for other in others:
            joined.join(owners[first], owners[other], limit)
    return codes(map(joined.find, owners.values()))
