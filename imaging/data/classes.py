"""Work out the classes from the cases' target cells."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal

from imaging.core.errors import InputError, listing, suggestion
from imaging.core.terms import Task
from imaging.data.case import Case
from imaging.data.label_map import BLANK, IGNORED, Rules, places_of, rewrite
from imaging.data.labels import SEPARATOR, Labels
from imaging.data.numbers import as_number, in_order
from imaging.data.options import DataOptions, LabelMap
from imaging.data.words import HEALTHY, NO_FINDING, YES, canonical, natural, tidy

_FEW_BLANKS = 0.05
_NOT_GIVEN = ("?", "_")
_MOST_CLASSES = 20  # more are taken for ids or measurements when most of them occur just once or twice


def resolve_classes(cases: Sequence[Case], options: DataOptions, share: bool = False) -> Labels:
    targets = tuple(cases[0].targets)
    cells = Counter(cell for case in cases for cell in case.targets.values())
    if options.task is Task.REGRESS:
        labels = _numbers(targets, cases, options)
    else:
        labels = _findings(targets, options) if len(targets) > 1 else _classes(targets[0], cells, options, share)
    if options.grades not in ((), ("none",)) and not labels.ordered:
        raise InputError("grades: this orders the classes of one column, one class a case. Leave it out.")
    if labels.cells == "columns":
        for column, cell in sorted({item for case in cases for item in case.targets.items()}):
            labels.answers({column: cell})  # refuses a cell that is neither yes nor no
    if not options.group or labels.cells == "columns":  # in a study, a blank takes the label of the other images
        _check_blanks(cases, labels)
    return labels


def _numbers(targets: tuple[str, ...], cases: Sequence[Case], options: DataOptions) -> Labels:
    if options.positive:
        raise InputError("--positive names one of two classes, but --task regress learns a number. Leave it out.")
    rewrites = Rules.read(options.labels, ()).rewrites
    for column in targets:
        cells = {cell for stored in {case.targets[column] for case in cases} if (cell := rewrite(stored, rewrites))}
        words = sorted(cell for cell in cells if as_number(cell) is None)
        if 2 * len(words) > len(cells):
            raise InputError(
                f"--task regress needs numbers, but column '{column}' holds {listing(map(repr, words), 4)}. Name "
                "another with --target. If these are grades, leave --task out and order them with --set grades=[A,B,C]."
            )
        if len(cells) < 2:
            raise InputError(f"Column '{column}' has fewer than two different numbers. Name another with --target.")
    return Labels(names=targets, exclusive=False, rewrites=rewrites, targets=targets, cells="number")


def _findings(targets: tuple[str, ...], options: DataOptions) -> Labels:
    rules = Rules.read(options.labels, ())
    if options.positive:
        raise InputError("--positive names one of two classes, but each of these columns is a finding. Leave it out.")
    short = tuple(target.rpartition(":")[2] for target in targets)
    names = short if len(set(short)) == len(short) else targets
    return Labels(names=names, exclusive=False, rewrites=rules.rewrites, targets=targets, cells="columns")


def _classes(target: str, cells: Counter[str], options: DataOptions, share: bool) -> Labels:
    listed = any(SEPARATOR in cell for cell in cells)
    stored: Counter[str] = Counter()
    for cell, count in cells.items():
        stored.update(dict.fromkeys((part.strip() for part in cell.split(SEPARATOR)), count))
    unknown = {mark: IGNORED for mark in _NOT_GIVEN if mark in stored and not _is_named(mark, options.labels)}
    rules = Rules.read({**options.labels, **unknown}, [label for label in stored if label], share)
    counts = _count_spellings(stored, rules)
    nothing = {"0", *NO_FINDING} if listed else set()
    groups = rules.groups or {name: (name,) for name in sorted(counts, key=natural) if canonical(name) not in nothing}
    sizes = {name: counts[name] for name in groups}
    shared = False
    if rules.groups:
        places = {label: places_of(label, tuple(groups.values())) for label in counts}
        sizes = {name: sum(counts[label] for label in counts if at in places[label]) for at, name in enumerate(groups)}
        shared = any(len(found) > 1 for found in places.values())
    kind: Literal["class", "list"] = "list" if listed or shared else "class"
    _check_classes(target, sizes, kind == "class" and not share)
    grades = in_order(tuple(groups), options.grades) if kind == "class" else None
    names = grades or tuple(groups)
    return Labels(
        names=names,
        ordered=bool(grades),
        exclusive=kind == "class",
        positive=choose_positive(sizes, options.positive, kind),
        members=tuple(groups[name] for name in names),
        rewrites=rules.rewrites,
        selective=bool(rules.groups),
        targets=(target,),
        cells=kind,
    )


def _is_named(label: str, label_map: LabelMap) -> bool:
    return label in label_map or any(
        label == entry or (isinstance(entry, tuple) and label in entry) for entry in label_map.values()
    )


def _count_spellings(stored: Counter[str], rules: Rules) -> Counter[str]:
    """Cases a label. Spellings that differ only in letter case count under the commonest."""
    counts: Counter[str] = Counter()
    shown: dict[str, str] = {}
    for old, count in sorted(stored.items(), key=lambda item: (-item[1], item[0])):
        if label := rewrite(old, rules.rewrites):
            counts[shown.setdefault(canonical(label), label)] += count
    return counts


def _check_classes(target: str, sizes: dict[str, int], needs_two: bool) -> None:
    if not sizes:
        raise InputError(f"Column '{target}' holds no labels. Fill it in, or name another with --target.")
    if len(sizes) == 1 and needs_two:
        raise InputError(
            f"Every case has the class '{next(iter(sizes))}', and a classifier needs at least two. "
            "Add cases of another class, or name another column with --target."
        )
    if len(sizes) > _MOST_CLASSES and sum(size <= 2 for size in sizes.values()) > len(sizes) / 2:
        raise InputError(
            f"Column '{target}' has {len(sizes)} values ({listing(sizes, 3)}), most of them in one or two cases: "
            "ids or measurements, not classes. Name another with --target, or group them with --set labels=... "
            "To learn a measurement, pass --task regress."
        )


def choose_positive(sizes: dict[str, int], chosen: str | None, kind: str) -> str | None:
    """The class that the user chose, else the one that is not called healthy, else the rarer."""
    binary = len(sizes) == 2 and kind == "class"
    if chosen is not None:
        named = [name for name in sizes if canonical(name) == canonical(chosen)]
        if not named:
            raise InputError(f"--positive: there is no class '{chosen}'. {suggestion(tidy(chosen), sizes)}")
        if not binary:
            raise InputError(
                f"--positive names one of two classes, but there are {len(sizes)} labels ({listing(sizes)}). "
                "Leave it out, or merge them into two with --set 'labels={yes: [A, B], no: [C]}'."
            )
        return named[0]
    if not binary:
        return None
    return min(sizes, key=lambda name: (_sounds_healthy(name, sizes), canonical(name) not in YES, sizes[name], name))


def _sounds_healthy(name: str, names: Iterable[str]) -> bool:
    denials = {no + canonical(other) for no in ("no", "not") for other in names}
    return canonical(name) in HEALTHY | denials or bool(re.match(r"(no|not|without)[ _-]|non", canonical(name)))


def _check_blanks(cases: Sequence[Case], labels: Labels) -> None:
    if any(canonical(old) == BLANK for old in labels.rewrites):
        return
    for column in labels.targets:
        blanks = sum(not case.targets[column] for case in cases)
        if blanks > max(2, _FEW_BLANKS * len(cases)):
            meaning = "NAME" if labels.exclusive else "0"
            raise InputError(
                f"Column '{column}' is blank for {blanks} of {len(cases)} cases, which could mean 'absent' or "
                f"'unknown'. Say which: --set 'labels={{blank: {meaning}}}' or --set 'labels={{blank: ignore}}'."
            )
