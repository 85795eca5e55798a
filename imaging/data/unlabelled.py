"""Images without labels: to pretrain on, or to learn from beside labelled ones."""

import re
from collections.abc import Sequence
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
from imaging.data.normals import NORMAL
from imaging.data.options import DataOptions
from imaging.data.overlap import Keys, find_overlap
from imaging.data.patients import BY_IMAGE, assign_patients
from imaging.data.problems import Kind, Log
from imaging.data.screening import check_losses
from imaging.data.survey import survey
from imaging.data.tables import find_column
from imaging.data.words import canonical, fold

_ONE_CLASS = "unlabelled image"
_SPLITTING = {"patient", "modality", "validation", "max_failed"}
_WORD = re.compile(r"[^\W_]+")


def gather_unlabelled(data: Data, options: DataOptions, *, seed: int, cache: Path | None) -> Cohort:
    """Every image, checked and split as cases of one class. Labels and masks are passed over."""
    log = Log()
    found = discover(data, options.model_copy(update={"task": Task.CLASSIFY}), log, cache=cache)
    found.origins[_ONE_CLASS], found.spare_rows = "the absence of labels", []
    for draft in found.drafts:
        draft.columns[_ONE_CLASS] = NORMAL
    alike = DataOptions(task=Task.ANOMALY, target=(_ONE_CLASS,), **options.model_dump(include=_SPLITTING))
    return as_cohort(examine(found, alike, log, seed=seed, cache=cache))


def gather_beside(data: Path, options: DataOptions, labelled: Cohort, cache: Path | None) -> Cohort:
    """The images in `data` that are of the same kind as the labelled ones, all as training cases."""
    if data.resolve().is_relative_to(labelled.root.resolve()) and data.name in labelled.labels.names:
        raise InputError(f"{data}: this folder lies among the class folders, and was taken for a class. Move it out.")
    own = DataOptions(task=Task.CLASSIFY, modality=options.modality, unit=options.unit, series=options.series)
    found, log = _discover(data, own, options.images, labelled, cache)
    cases = [replace(draft.to_case(), masks=(), split=Split.TRAIN) for draft in found.drafts]
    facts = survey(cases, found.root, cache, log)
    for case in cases:
        if case.id in facts and (cause := _unlike(facts[case.id], labelled, options)):
            log.fail(Kind.UNLIKE, case.id, f"{cause}. Leave it out.")
            del facts[case.id]
    try:
        check_losses(len(facts), options.max_failed, log)
    except InputError as error:
        raise InputError(f"--unlabelled {data}: {error}") from None
    named = options.patient == BY_IMAGE or find_column(found.origins, options.patient or "")
    own = own.model_copy(update={"patient": options.patient if named else None})
    usable = [case for case in cases if case.id in facts]
    usable, source = assign_patients(usable, facts, found, own, log, splitting=False)
    failures = tuple(replace(failure, case=f"unlabelled: {failure.case}") for failure in log.failures)
    return replace(
        labelled, root=found.root, cases=tuple(usable), patient_source=source, failures=failures, notes=(), facts=facts
    )


def apart_from(pool: Cohort, held: Sequence[Case], labelled: Cohort) -> Cohort:
    """Without the `held` cases' images, copies of those, and all that may be their patients' other images.

    The two folders may name their patients differently, so an id also counts where it is part of a path.
    """
    overlap = find_overlap(Keys.of(held, labelled.facts, trained=False), pool.cases, pool.facts)
    ids = {tuple(_WORD.findall(canonical(case.patient))) for case in held if case.patient} - {()}
    lengths = set(map(len, ids))

    def in_path(case: Case) -> bool:
        words = _WORD.findall(fold(case.id))
        return any(tuple(words[at : at + length]) in ids for length in lengths for at in range(len(words)))

    known = {canonical(case.patient) for case in labelled.cases if case.patient}
    out = overlap.cases | {c.id for c in pool.cases if canonical(c.patient or "") not in known and in_path(c)}
    patients = {case.patient for case in pool.cases if case.id in overlap.images} - {None}
    return replace(pool, cases=tuple(c for c in pool.cases if c.id not in out and c.patient not in patients))


def _discover(
    data: Path, options: DataOptions, pattern: str | None, like: Cohort, cache: Path | None
) -> tuple[Found, Log]:
    """By the labelled data's --images pattern if it fits, since that may capture patients and channels."""

    def look(images: str | None) -> tuple[Found, Log]:
        log, chosen = Log(), options.model_copy(update={"images": images})
        return discover(data, chosen, log, cache=cache, unit=like.unit, channel_names=like.channel_names), log

    if pattern:
        with suppress(InputError):
            return look(pattern)
    return look(None)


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
