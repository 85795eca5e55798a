"""Images that belong together, such as the views of one breast, and get one prediction."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from imaging.core.errors import InputError, listing, suggestion
from imaging.data.case import Case, View
from imaging.data.draft import Found
from imaging.data.folders import patients_in_paths
from imaging.data.labels import Labels
from imaging.data.options import DataOptions
from imaging.data.problems import Kind, Log
from imaging.data.screening import Answers
from imaging.data.tables import find_column, need_column
from imaging.data.words import MISSING, PATIENT_COLUMNS, SIDE_COLUMNS, STUDY_COLUMNS, canonical, tidy

ALONE = ("none",)
_FOLDER = "folder"
_IN_HEADERS = {"patient": PATIENT_COLUMNS, "study": STUDY_COLUMNS, "laterality": SIDE_COLUMNS}

Tags = Callable[[Case], Mapping[str, str]]


def assign_groups(cases: Sequence[Case], options: DataOptions, found: Found, tags: Tags, log: Log) -> list[Case]:
    """Each case with its group, which is its values joined by slashes, and with that group's patient and texts.

    An image that lacks a value is a group by itself, and so is every image with the name `none`. `tags` gives a
    case's DICOM header.
    """
    names = options.grouping
    if not names:
        return list(cases)
    if names == ALONE or (len(cases) == 1 and not found.joined):
        return [replace(case, group=case.id) for case in cases]
    values = list(zip(*(_values(cases, name, found, tags) for name in names), strict=True))
    keys = ["/".join(_escaped(one) for one in own) if len(own) > 1 else own[0] for own in values]
    if alone := [case.id for case, own in zip(cases, values, strict=True) if not all(own)]:
        phrase = f"{len(alone)} images have no value for --group {','.join(names)} and stand alone"
        log.warn(Kind.SETUP, f"{phrase} ({listing(alone, 2)}).")
    keyed = (replace(c, group=key if all(own) else c.id) for c, own, key in zip(cases, values, keys, strict=True))
    text, groups = options.text and find_column(found.origins, options.text), by_group(keyed)
    _check_anonymous(groups, found, log)
    return sorted((case for images in groups.values() for case in _united(images, text)), key=lambda case: case.id)


def share_labels(cases: Sequence[Case], labels: Labels) -> list[Case]:
    """An image whose label is blank or ignored takes that of its group."""

    def unknown(case: Case) -> bool:
        with suppress(InputError):  # a wrong label is reported later
            return bool(np.isnan(labels.encode(case)).all())
        return False

    known = {case.study: case.targets for case in cases if not unknown(case)}
    return [replace(case, targets=known.get(case.study, case.targets)) if unknown(case) else case for case in cases]


def keep_agreed(cases: Sequence[Case], answers: Answers, log: Log) -> list[Case]:
    """Without the groups whose images have different labels."""
    disputed = set()
    for name, images in by_group(cases).items():
        if len({answers[case.id].tobytes() for case in images}) > 1:
            labels = listing(sorted({"|".join(case.targets.values()) for case in images}), 3)
            cause = (
                f"the images of '{name}' have different labels ({labels}). Add a column that parts them to --group "
                "or, if one of these says nothing, pass --set 'labels={THAT: ignore}'."
            )
            disputed.add(name)
            for case in images:
                log.fail(Kind.CONFLICT, case.id, cause)
    return [case for case in cases if case.study not in disputed]


def by_group(cases: Iterable[Case]) -> dict[str, list[Case]]:
    """A case without a group stands alone, under its id."""
    groups = defaultdict(list)
    for case in cases:
        groups[case.study].append(case)
    return dict(groups)


def as_studies(cases: Iterable[Case]) -> list[Case]:
    """One case a group, with all its images as views. Where their cells differ, the commonest counts."""
    return [_merged(name, images) if images[0].group else images[0] for name, images in by_group(cases).items()]


def describe_groups(cases: Sequence[Case], names: Sequence[str]) -> str:
    sizes = [len(images) for images in by_group(cases).values()]
    each = f"{min(sizes)}" if min(sizes) == max(sizes) else f"{min(sizes)} to {max(sizes)}"
    return f"{len(sizes):,} by {', '.join(names)}, with {each} images each"


def _united(images: Sequence[Case], text: str | None) -> list[Case]:
    patients = sorted({canonical(case.patient): case.patient for case in images if case.patient}.values())
    if len(patients) > 1:
        raise InputError(
            f"--group: '{images[0].group}' holds images of several patients ({listing(patients, 3)}). "
            "Add the patient's column to --group."
        )
    notes = sorted({case.columns.get(text, "") for case in images}) if text else []
    shared = {text: " ".join(note for note in notes if canonical(note) not in MISSING)} if text else {}
    return [replace(case, patient=next(iter(patients), None), columns={**case.columns, **shared}) for case in images]


def _check_anonymous(groups: Mapping[str, Sequence[Case]], found: Found, log: Log) -> None:
    """Where all headers name one patient, only their studies tell people apart."""
    studies = {draft.id: draft.study for draft in found.drafts}
    mixed = [name for name, images in groups.items() if len({studies[case.id] for case in images} - {""}) > 1]
    if mixed and len({draft.patient for draft in found.drafts} - {""}) == 1:
        log.warn(
            Kind.SETUP,
            f"All files have one PatientID, and the group '{mixed[0]}' holds several DICOM studies. "
            "If those are of different people, add 'study' to --group.",
        )


def _merged(name: str, images: Sequence[Case]) -> Case:
    cells: dict[str, Counter[str]] = defaultdict(Counter)
    for case in images:
        for column, cell in case.columns.items():
            cells[column][cell] += canonical(cell) not in MISSING
    columns = {column: max(sorted(counts), key=counts.__getitem__) for column, counts in cells.items()}
    views = tuple(View(view.channels, view.name or case.id) for case in images for view in case.views)
    return replace(images[0], id=name, views=views, columns=columns)


def _values(cases: Sequence[Case], name: str, found: Found, tags: Tags) -> list[str]:
    """From the column of this name or a like one, else from the headers, else from the paths. In one spelling."""
    tag = next((tag for tag, titles in _IN_HEADERS.items() if find_column([name], *titles)), "")
    filled = [column for column in found.origins if any(case.columns.get(column) for case in cases)]
    cells: Sequence[str] = []
    if column := find_column(filled, name, *_IN_HEADERS.get(tag, ())):
        need_column(found.origins, column, "--group")
        cells = [case.columns.get(column, "") for case in cases]
    elif name == _FOLDER:
        cells = [case.id.partition("::")[0].rpartition("/")[0] or found.root.name for case in cases]
    elif tag and any(draft.study for draft in found.drafts):
        cells = [tags(case).get(tag, "") for case in cases]
    elif tag == "patient":
        cells = patients_in_paths(cases)[0]
    if not any(cells):
        raise InputError(
            f"--group: nothing gives '{name}' for the images in {found.root}. "
            + (f"{suggestion(name, filled)} " if filled else "")
            + f"Give a table with that column (--table), capture it from the paths (--images '{{{name}}}_*'), or pass "
            "--group folder for one prediction a folder or --group none for one an image."
        )
    spelling = {canonical(cell): tidy(cell) for cell in sorted(set(cells), reverse=True)}
    return [spelling[canonical(cell)] for cell in cells]


def _escaped(value: str) -> str:
    return value.replace("%", "%25").replace("/", "%2F")
