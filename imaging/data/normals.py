"""The cases of anomaly detection: two classes, of which only the normal one is trained on."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

from imaging.core.errors import InputError, listing, suggestion
from imaging.core.files import digest
from imaging.core.terms import Split
from imaging.data.case import Case
from imaging.data.draft import Found
from imaging.data.duplicates import Copies
from imaging.data.folders import class_folders
from imaging.data.label_map import Rules, matches, rewrite
from imaging.data.labels import Labels
from imaging.data.options import DataOptions
from imaging.data.problems import Kind, Log
from imaging.data.roles import FOLDER_COLUMN, FOLDERS, with_targets
from imaging.data.screening import Answers
from imaging.data.splits import leaks
from imaging.data.tables import find_column
from imaging.data.words import HEALTHY, NO, TARGET_COLUMNS, YES, natural

NORMAL, ABNORMAL = "normal", "abnormal"
_PLAINLY_NORMAL = tuple(sorted(HEALTHY - {"benign"} | {"good", "ok"}))
_NEGATED = ("no *", "no_*", "no-*", "not *", "not_*", "without *", "without_*")
_FEWEST_NORMAL = 5
_ENOUGH_ABNORMAL = 200  # validation cases


def with_normals(found: Found, options: DataOptions, log: Log) -> tuple[list[Case], Labels]:
    """Without labels, every image is normal."""
    if not options.target and not find_column(found.origins, *TARGET_COLUMNS):
        _label_by_folder(found, log)
    cases = [replace(case, masks=()) for case in with_targets(found, options, None, log)]
    targets = tuple(cases[0].targets) if cases else ()
    if len(targets) > 1:
        raise InputError("--target: anomaly detection takes one column, which says whether a case is normal.")
    stored = {cell for case in cases for cell in case.targets.values()}
    rules = Rules.read(options.labels, stored - {""})
    names = sorted(filter(None, {rewrite(cell, rules.rewrites) for cell in stored}), key=natural)
    classes = rules.groups or {name: (name,) for name in names}
    normal = _normal_classes(classes, options.positive)
    usual = [spelling for name in normal for spelling in classes[name]]
    others = [spelling for name in classes if name not in normal for spelling in classes[name]]
    if abnormal := [name for name in names if not matches(name, usual)]:
        log.warn(Kind.SETUP, f"Only {listing(normal)} counts as normal. Other cases are scored, and not trained on.")
    usual += [word for word in _PLAINLY_NORMAL if not any(matches(name, [word]) for name in abnormal)]
    return cases, Labels(
        names=(NORMAL, ABNORMAL),
        positive=ABNORMAL,
        members=(tuple(dict.fromkeys(usual)), tuple(others) if rules.groups and others else ("*",)),
        rewrites=rules.rewrites,
        selective=True,
        targets=targets,
    )


def train_on_normals(cases: Sequence[Case], answers: Answers, copies: Sequence[Copies], carved: bool) -> list[Case]:
    """Without abnormal training cases. If the split was `carved` here, they are validated on where nothing leaks."""
    spare = {case.id for case in cases if case.split is Split.TRAIN and answers[case.id][1]}
    kept = [case for case in cases if case.id not in spare]
    if (count := sum(case.split is Split.TRAIN for case in kept)) < _FEWEST_NORMAL:
        mend = "Add normal ones, or name them with --set 'labels={normal: [NAME]}'." if spare else "Add some."
        raise InputError(f"Only {count} images are left to train on, and it takes at least {_FEWEST_NORMAL}. {mend}")
    # Ranked before the training cases, a spare case leaks if it shares a patient or an image with any other.
    ranked = [replace(case, split=Split.TRAIN if case.id in spare else Split.TEST) for case in cases]
    free = spare - leaks(ranked, [found.cases for found in copies]).keys() if carved else set()
    room = _ENOUGH_ABNORMAL - sum(case.split is Split.VALIDATION and bool(answers[case.id][1]) for case in kept)
    in_order = sorted((case for case in cases if case.id in free), key=lambda case: digest(case.patient or case.id))
    moved = {case.id: replace(case, split=Split.VALIDATION) for case in in_order[: max(0, room)]}
    return [moved.get(case.id, case) for case in cases if case.id in moved or case.id not in spare]


def _label_by_folder(found: Found, log: Log) -> None:
    """A training folder without classes in it holds normal images."""
    classes = class_folders([draft.id for draft in found.drafts])
    several = len(set(classes.values())) > 1
    if not several:
        _refuse_unnamed_labels(found)
        log.warn(Kind.NO_LABEL, "No labels were found, so every image is taken as normal.")
    for draft in found.drafts:
        if several and draft.id in classes:
            draft.columns[FOLDER_COLUMN] = classes[draft.id]
        elif not several or draft.side is Split.TRAIN:
            draft.columns[FOLDER_COLUMN] = NORMAL
    found.origins[FOLDER_COLUMN] = FOLDERS if several else "the absence of labels"


def _refuse_unnamed_labels(found: Found) -> None:
    cells = defaultdict(set)
    for draft in found.drafts:
        for column in found.origins:
            cells[column].add(draft.get(column))
    for column, values in cells.items():
        if len(values - {""}) > 1 and any(matches(value, HEALTHY - NO - {"none"}) for value in values):
            raise InputError(
                f"{found.describe(column)} seems to say which images are normal ({listing(sorted(values), 3)}). "
                f"Name it with --target {column}, or pass --table none if all are."
            )


def _normal_classes(classes: Collection[str], positive: str | None) -> list[str]:
    if positive is not None:
        if not any(matches(name, [positive]) for name in classes):
            raise InputError(f"--positive: there is no class '{positive}'. {suggestion(positive, classes)}")
        classes = [name for name in classes if not matches(name, [positive])]
    if len(classes) == 1 and (positive or not matches(next(iter(classes)), [ABNORMAL, *YES])):
        return list(classes)
    for words in (_PLAINLY_NORMAL, _NEGATED, HEALTHY):
        if normal := [name for name in classes if matches(name, words)]:
            return normal
    raise InputError(
        f"--task anomaly learns from normal images, and none of the classes ({listing(classes)}) is plainly that. "
        "Say which are with --set 'labels={normal: [NAME, NAME]}'."
    )
