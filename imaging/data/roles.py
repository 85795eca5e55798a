"""Decide the task and the targets, and keep the cases that are labelled for it."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from imaging.core.errors import InputError, listing
from imaging.core.terms import Task
from imaging.data.case import Case
from imaging.data.draft import Draft, Found
from imaging.data.folders import class_folders
from imaging.data.label_map import BLANK
from imaging.data.labels import Labels
from imaging.data.options import DataOptions
from imaging.data.problems import Kind, Log
from imaging.data.tables import find_column, need_column
from imaging.data.words import MASK_WORDS, TARGET_COLUMNS, canonical, split_folder, split_named, words

FOLDER_COLUMN = "label"
FOLDERS = "the folders' names"


def choose_task(found: Found, options: DataOptions, labels: Labels | None) -> Task:
    if options.target and options.task is Task.SEGMENT:
        raise InputError("--target names classes, but --task asks for segmentation. Leave one of them out.")
    has_masks = bool(found.strays) or any(draft.masks for draft in found.drafts)
    task = options.task or (Task.SEGMENT if has_masks and not options.target else Task.CLASSIFY)
    if labels is not None:
        task = Task.SEGMENT if labels.values else Task.REGRESS if labels.numeric else Task.CLASSIFY
    given = [name for name in ("group", "features", "text") if getattr(options, name)]
    if given and task not in (Task.CLASSIFY, Task.REGRESS):
        raise InputError(
            f"--{given[0]} is for learning a class or a number, and the task here is '{task}'. "
            "Name the column to learn with --target, or leave the option out."
        )
    return task


def with_masks(found: Found, options: DataOptions, log: Log) -> list[Case]:
    """The cases of a segmentation task."""
    if not any(draft.masks for draft in found.drafts):
        seen = f"the names of the masks ({listing(found.strays, 2)}) fit none" if found.strays else "none was found"
        raise InputError(
            f"{found.root}: the images ({listing((draft.id for draft in found.drafts), 2)}) need masks, but {seen}. "
            "Keep images/ beside masks/ with equal names, or describe the layout, as in "
            "--images '{patient}/ct.nii.gz' --masks '{patient}/organs/{label}.nii.gz'."
        )
    for draft in found.drafts:
        if "mask" in draft.disputes:
            log.stop(Kind.CONFLICT, f"its rows disagree: {draft.disputes['mask']}. Remove the wrong one.", draft.id)
    if not (options.where or options.series or found.table_chosen or found.passed_over):
        for stray in found.strays:
            log.fail(Kind.NO_IMAGE, stray, "no image has this mask's name. Add the image, or remove the mask.")
    _report_spare_rows(
        found, lambda column: not MASK_WORDS.isdisjoint(words(column)) and column not in found.origins, log
    )
    if any(canonical(old) == BLANK and new == "0" for old, new in options.labels.items()):
        outlined = {_part(draft) for draft in found.drafts if draft.masks} | {frozenset[str]()}
        return [draft.to_case() for draft in _labelled(found, lambda draft: _part(draft) in outlined, "", log)]
    cause = "it has no mask. Add one, or say that such images show nothing with --set 'labels={blank: 0}'."
    return [draft.to_case() for draft in _labelled(found, lambda draft: bool(draft.masks), cause, log)]


def with_targets(found: Found, options: DataOptions, labels: Labels | None, log: Log) -> list[Case]:
    """The cases of a classification task."""
    columns = _target_columns(found, options, labels)
    keys = labels.targets if labels and labels.targets else columns
    if len(keys) != len(columns):
        raise InputError(f"The model needs {len(keys)} target columns ({listing(keys)}). Name them with --target.")
    for draft in found.drafts:
        for column in filter(draft.disputes.__contains__, columns):
            mend = "Keep one row, or write several findings as A|B."
            mend += " To use one table only, pass it with --table." * (len(draft.tables) > 1)
            log.stop(Kind.CONFLICT, f"its rows disagree on '{column}': {draft.disputes[column]}. {mend}", draft.id)
    _report_spare_rows(found, lambda column: find_column(columns, column) is not None or ":" in column, log)
    origin = found.origins[columns[0]]
    cause = f"{origin} has no row for it. Add one, or pass the table with --table to use only the images it lists."
    drafts = _labelled(
        found,
        lambda draft: any(column in draft.cells or column in draft.columns for column in columns),
        "it lies in no class folder. Move it into one." if origin == FOLDERS else cause,
        log,
    )
    return [
        replace(draft.to_case(), targets={key: draft.get(column) for key, column in zip(keys, columns, strict=True)})
        for draft in drafts
    ]


def _target_columns(found: Found, options: DataOptions, labels: Labels | None) -> tuple[str, ...]:
    """The columns named, else those the model was trained on, else one with a usual title, else the folders."""
    if options.target and (options.target != (FOLDER_COLUMN,) or _family(found, FOLDER_COLUMN)):
        return tuple(dict.fromkeys(column for name in options.target for column in _need_family(found, name)))
    if not options.target:
        if labels and labels.targets and all(find_column(found.origins, name) for name in labels.targets):
            return tuple(need_column(found.origins, name, "--target") for name in labels.targets)
        for name in TARGET_COLUMNS:
            if family := _family(found, name):
                return family
    classes = class_folders([draft.id for draft in found.drafts])
    if len(set(classes.values())) < 2 and (found.joined or found.unjoined or not classes):
        if options.target and not found.unjoined:
            return _need_family(found, FOLDER_COLUMN)
        columns = f" The columns are {listing(found.origins, 20)}." if found.joined else ""
        strangers = f" {listing(found.unjoined)} names none of the images." if found.unjoined else ""
        raise InputError(
            f"{found.root}: no labels were found for the images.{strangers} Name a table's column with --target, "
            f"sort the images into one folder a class, or point to masks with --masks.{columns}"
        )
    for draft in found.drafts:
        if draft.id in classes:
            draft.columns[FOLDER_COLUMN] = classes[draft.id]
    found.origins[FOLDER_COLUMN] = FOLDERS
    return (FOLDER_COLUMN,)


def _family(found: Found, name: str) -> tuple[str, ...]:
    """The column of this name, or all that are called `name:FINDING`, or the one called `TITLE:name`."""
    if find_column(found.origins, name):
        return (need_column(found.origins, name, "--target"),)
    return tuple(column for column in found.origins if ":" in column and find_column(column.split(":", 1), name))


def _need_family(found: Found, name: str) -> tuple[str, ...]:
    return _family(found, name) or (need_column(found.origins, name, "--target"),)


def _labelled(found: Found, has: Callable[[Draft], bool], cause: str, log: Log) -> list[Draft]:
    """Images without labels are failures, unless none on their side has one, as in a contest's test set."""
    kept = [draft for draft in found.drafts if has(draft)]
    labelled_parts = {_part(draft) for draft in kept}
    passed_over: list[str] = []
    for draft in found.drafts:
        if not has(draft):
            if kept and _part(draft) not in labelled_parts:
                passed_over.append(draft.id)
            else:
                log.fail(Kind.NO_LABEL, draft.id, cause)
    if passed_over:
        log.warn(
            Kind.NO_LABEL,
            f"{len(passed_over)} images lie in folders without labels and are not used ({listing(passed_over, 2)}).",
        )
    return kept


def _part(draft: Draft) -> frozenset[str]:
    """The split folders above a case. Other names that mention a side, such as `Set_Training_007`, count as one."""
    sides = {name: split_named(name) for name in draft.id.replace("::", "/").split("/")[:-1]}
    return frozenset(name if split_folder(name) else side.value for name, side in sides.items() if side)


def _report_spare_rows(found: Found, holds_labels: Callable[[str], bool], log: Log) -> None:
    """A row with a label and no image is a failure. A table without labels may well list more than is here."""
    verdicts: dict[Sequence[str], bool] = {}
    for cell, place, columns in found.spare_rows:
        if verdicts.setdefault(columns, verdicts.get(columns) or any(map(holds_labels, columns))):
            log.fail(Kind.NO_IMAGE, cell, f"{place} names it, but there is no such image. Add it, or remove the row.")
