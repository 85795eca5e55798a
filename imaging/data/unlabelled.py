"""Images without labels: to pretrain on, or to learn from beside labelled ones."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from imaging.core.errors import InputError
from imaging.core.terms import Split, Task
from imaging.data.case import Case
from imaging.data.cohort import Cohort, as_cohort
from imaging.data.discovery import Data, discover
from imaging.data.draft import Found
from imaging.data.examination import examine
from imaging.data.facts import Facts
from imaging.data.folders import class_folders
from imaging.data.normals import NORMAL
from imaging.data.options import DataOptions
from imaging.data.overlap import Keys, find_overlap
from imaging.data.patients import BY_IMAGE, assign_patients, patient_column
from imaging.data.problems import Kind, Log
from imaging.data.screening import check_losses
from imaging.data.survey import survey
from imaging.data.tables import find_column
from imaging.data.tree import TABLES
from imaging.data.words import canonical, words

_FOLDER = "unlabelled image"
_SPLITTING = {"patient", "modality", "validation", "max_failed"}


def gather_unlabelled(data: Data, options: DataOptions, *, seed: int, cache: Path | None) -> Cohort:
    """Every image, checked and split as cases of one class. Labels and masks are passed over."""
    log = Log()
    found = discover(data, options.model_copy(update={"task": Task.CLASSIFY, "unlabelled": None}), log, cache=cache)
    found.origins[_FOLDER], found.spare_rows, folders = "the absence of labels", [], _class_folders(found)
    for draft in found.drafts:
        draft.columns[_FOLDER] = folders.get(draft.id, NORMAL)
    alike = options.model_dump(include=_SPLITTING) | {
        "task": Task.ANOMALY,
        "target": _FOLDER,
        "labels": {NORMAL: ["*"]},
    }
    return as_cohort(examine(found, DataOptions.model_validate(alike), log, seed=seed, cache=cache))


def gather_beside(data: Path, options: DataOptions, labelled: Cohort, cache: Path | None) -> Cohort:
    """The images in `data` that are of the same kind as the labelled ones, all as training cases."""
    own = DataOptions(task=Task.CLASSIFY, modality=options.modality, unit=options.unit, series=options.series)

    def look(**more: object) -> tuple[Found, Log]:
        log, chosen = Log(), own.model_copy(update=more)
        return discover(data, chosen, log, cache=cache, unit=labelled.unit, channel_names=labelled.channel_names), log

    try:
        pattern = options.images  # it may capture patients and channels
        found, log = look(images=pattern)
    except InputError:
        pattern, (found, log) = None, look()
    for table in _tables(data, options, labelled.root):
        with suppress(InputError):
            _copy_patients(look(images=pattern, table=table, key=options.key)[0], found, options)
    folders, classes = _class_folders(found), set(map(canonical, labelled.labels.names))
    folders = folders if classes & set(map(canonical, folders.values())) else {}
    cases = [replace(draft.to_case(), targets={_FOLDER: folders.get(draft.id, "")}, masks=()) for draft in found.drafts]
    facts = survey(cases, found.root, cache, log)
    for case in cases:
        if case.id in facts and (cause := _unlike(facts[case.id], labelled, options)):
            log.fail(Kind.UNLIKE, case.id, f"{cause}. Leave it out.")
            del facts[case.id]
    try:
        check_losses(len(facts), options.max_failed, log)
    except InputError as error:
        raise InputError(f"--unlabelled {data}: {error}") from None
    usable = [case for case in cases if case.id in facts]
    usable, source = assign_patients(usable, facts, found, _naming(found, options), log, splitting=False)
    plain = tuple(replace(case, targets={}, split=Split.TRAIN) for case in usable)
    failures = tuple(replace(failure, case=f"unlabelled: {failure.case}") for failure in log.failures)
    return replace(labelled, root=found.root, cases=plain, patient_source=source, failures=failures, facts=facts)


def apart_from(pool: Cohort, held: Sequence[Case], labelled: Cohort) -> Cohort:
    """Without the `held` cases' images, copies of those, and all that may be their patients' other images.

    The two folders may name their patients differently, so DICOM's ids count too, and ids that stand in a path.
    """
    overlap = find_overlap(Keys.of(held, labelled.facts, trained=False), pool.cases, pool.facts)
    out, ids = set(overlap.cases), {words(case.patient) for case in held if case.patient} - {()}
    if len({labelled.facts[case.id].tags.get("patient") for case in labelled.cases}) > 1:
        tagged = {labelled.facts[case.id].tags.get("patient") for case in held} - {None, ""}
        out |= {case.id for case in pool.cases if pool.facts[case.id].tags.get("patient") in tagged}
    stated = pool.patient_source.startswith(("column", "{"))
    out |= {case.id for case in pool.cases if not (stated and case.patient) and _stands_in(ids, case.id)}
    patients = {case.patient for case in pool.cases if case.id in overlap.images} - {None}
    return replace(pool, cases=tuple(c for c in pool.cases if c.id not in out and c.patient not in patients))


def patients_compare(pool: Cohort, labelled: Cohort) -> bool:
    """Whether all patients are known, and named in the same way on both sides."""
    ours, theirs = ({case.patient for case in side.cases} for side in (labelled, pool))
    kinds = {re.sub(r"[({';].*", "", side.patient_source) for side in (labelled, pool)}
    return None not in ours | theirs and (len(kinds) == 1 or not ours.isdisjoint(theirs))


def _stands_in(ids: Collection[tuple[str, ...]], path: str) -> bool:
    """A bare number counts only as the path's first, since later ones are those of slices and visits."""
    found = words(path)
    runs = {found[start:end] for start in range(len(found)) for end in range(start + 1, len(found) + 1)}
    first = next((word for word in found if word.isdecimal()), None)
    return any(run in ids for run in runs if len(run) > 1 or not run[0].isdecimal() or run[0] == first)


def _class_folders(found: Found) -> dict[str, str]:
    """As targets, these keep class folders from being taken for patients."""
    with suppress(InputError):
        return class_folders([draft.id for draft in found.drafts])
    return {}


def _tables(data: Path, options: DataOptions, root: Path) -> list[Path]:
    """The labelled data's tables that may list the unlabelled images too."""
    if options.table:
        return [file.absolute() for file in (options.table, root / options.table) if file.is_file()][:1]
    inside = root.resolve() in data.resolve().parents
    return sorted(file for file in root.iterdir() if file.suffix.lower() in TABLES) if inside else []


def _naming(found: Found, options: DataOptions) -> DataOptions:
    named = options.patient == BY_IMAGE or find_column(found.origins, options.patient or "")
    return DataOptions(patient=options.patient if named else None)


def _copy_patients(listed: Found, found: Found, options: DataOptions) -> None:
    """To images that have no column of patients yet."""
    column = patient_column(listed, _naming(listed, options))
    if column and not patient_column(found, _naming(found, options)):
        patients = {draft.id: draft.get(column) for draft in listed.drafts}
        found.origins[column] = listed.origins[column]
        for draft in found.drafts:
            draft.cells[column] = patients.get(draft.id, "")


def _unlike(facts: Facts, labelled: Cohort, options: DataOptions) -> str | None:
    dims = len(labelled.facts[labelled.cases[0].id].shape)
    if len(facts.shape) != dims:
        return f"it is {len(facts.shape)}D, and the labelled images are {dims}D"
    if not options.modality and labelled.modality and facts.modality not in (None, labelled.modality):
        return f"its modality is {facts.modality}, and that of the labelled images is {labelled.modality}"
    if facts.channels != labelled.facts[labelled.cases[0].id].channels:
        channels = max(labelled.facts[case.id].channels for case in labelled.cases)
        if facts.channels != channels and (facts.channels, channels, dims) != (1, 3, 2):
            return f"it has {facts.channels} channel(s), and the labelled images have {channels}"
    return None
