"""Work out the labels of a segmentation task from what the masks hold."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np

from imaging.core.errors import InputError, listing
from imaging.data.label_map import IGNORED, Rules, matches, places_of, rewrite
from imaging.data.labels import Labels
from imaging.data.options import DataOptions, LabelMap, Readers
from imaging.data.outlines import Mark, Outlines, judge
from imaging.data.structure_names import draft_label_map
from imaging.data.words import canonical, natural

Groups = dict[str, tuple[str, ...]]

_MOST_LABELS = 254
_GRAZING = 0.02  # neighbours that share less than this much of the smaller one are still exclusive


def resolve_structures(
    outlines: Sequence[Outlines], declared: Groups, options: DataOptions, share: bool = False
) -> Labels:
    """`declared` holds the names that came with the data. The user's map may use those names too."""
    marks = Counter(mark._replace(reader=0) for case in outlines for mark in case.marks)
    stored = {mark.label for mark in marks}
    rules = Rules.read(_in_stored_values(options.labels, declared), stored, share)
    rewrites = rules.rewrites | dict.fromkeys(declared.get(IGNORED, ()), IGNORED)
    kept = sorted({new for old in stored if (new := rewrite(old, rewrites)) and not _is_background(new)}, key=natural)
    groups = rules.groups or _declared(declared, rewrites, kept) or _as_stored(kept, outlines, options)
    if not groups:
        raise InputError("Every mask is empty. Check that --masks points to the masks, and that they mark something.")
    if len(groups) > _MOST_LABELS:
        raise InputError(
            f"The masks hold {len(groups)} different labels, and at most {_MOST_LABELS} can be learnt. "
            "Check that they are masks, or choose some with --set 'labels={NAME: [VALUE, ...]}'."
        )
    labels = Labels(
        names=tuple(groups),
        values=tuple(range(1, len(groups) + 1)),
        members=tuple(groups.values()),
        rewrites=rewrites,
        selective=bool(rules.groups),
        readers=options.readers,
        not_outlined=options.not_outlined,
    )
    _refuse_ignored_surroundings(outlines, labels)
    exclusive = _are_exclusive(outlines, labels)
    return labels.model_copy(update={"exclusive": exclusive, "values": _values(marks, labels, exclusive)})


def _is_background(label: str) -> bool:
    return canonical(label) in {"0", "background"}


def _is_value(label: str) -> bool:
    return bool(re.fullmatch(r"-?\d+|#[0-9a-f]{6}", label))


def _in_stored_values(label_map: LabelMap, declared: Groups) -> LabelMap:
    values = {canonical(name): stored for name, stored in declared.items()}
    translated: LabelMap = {}
    for key, entry in label_map.items():
        if isinstance(entry, tuple):
            translated[key] = tuple(value for member in entry for value in values.get(canonical(member), (member,)))
        elif canonical(key) in values and values[canonical(key)] != (entry,):
            translated |= dict.fromkeys(values[canonical(key)], values.get(canonical(entry), (entry,))[0])
        else:
            translated[key] = values.get(canonical(entry), (entry,))[0] if entry != IGNORED else entry
    return translated


def _declared(declared: Groups, rewrites: Mapping[str, str], kept: Sequence[str]) -> Groups:
    """The declared labels that some mask holds, and those that the user's map brings in."""
    groups = {name: values for name, values in declared.items() if any(matches(label, values) for label in kept)}
    renamed = [label for label in kept if label in rewrites.values() and not _is_value(label)]
    return groups | {name: (name,) for name in renamed} if groups else {}


def _as_stored(kept: Sequence[str], outlines: Sequence[Outlines], options: DataOptions) -> Groups:
    names = list({canonical(label): label for label in reversed(kept)}.values())[::-1]
    if len(names) == 1 and _is_value(names[0]):
        return {"foreground": (names[0],)}
    if names == ["1", "255"] and not options.labels and all(len(case.marks) < 2 for case in outlines):
        raise InputError(
            "Some masks hold 1 and the others 255, which could be one label or two. Say which: "
            "--set 'labels={foreground: [255, 1]}' or --set 'labels={first: [1], second: [255]}'."
        )
    for name, spellings in draft_label_map(name for name in names if not _is_value(name)).items():
        if len(spellings) > 1:
            raise InputError(
                f"{listing(spellings)} look like one structure under different names. Merge them with "
                f"--set 'labels={{{name}: [{', '.join(spellings)}]}}'; `imaging inspect` drafts the whole map."
            )
    return {name: (name,) for name in names}


def _refuse_ignored_surroundings(outlines: Sequence[Outlines], labels: Labels) -> None:
    """To ignore a body outline would leave no background around the organs, which is hardly what was meant."""
    for case in outlines if IGNORED in labels.rewrites.values() else ():
        wanted = {number for number, mark in enumerate(case.marks) if _places(mark, labels)}
        labelled = [(marks, size) for marks, size in zip(case.regions, case.sizes, strict=True) if wanted & set(marks)]
        for number, mark in enumerate(case.marks):
            around = sum(size if number in marks else -size for marks, size in labelled) > 0
            if around and rewrite(mark.label, labels.rewrites) is None:
                raise InputError(
                    f"labels: 'ignore' means that nothing inside '{mark.label}' is annotated, but the other labels lie "
                    f"inside it. To leave the structure out, write {mark.label}: 0."
                )


def _are_exclusive(outlines: Sequence[Outlines], labels: Labels) -> bool:
    lenient = labels.model_copy(update={"readers": labels.readers or Readers.UNION})
    total, shared = np.zeros((2, len(labels.names)))
    for case in outlines:
        if any(len(_places(mark, labels)) > 1 for mark in case.marks):
            return False
        with suppress(InputError):  # such a case is reported when the map is applied
            inside = judge(case, lenient).inside
            total += np.dot(case.sizes, inside)
            shared += np.dot(np.multiply(case.sizes, inside.sum(axis=1) > 1), inside)
    return bool((shared <= _GRAZING * total).all())


def _places(mark: Mark, labels: Labels) -> tuple[int, ...]:
    label = rewrite(mark.label, labels.rewrites)
    return places_of(label, labels.members) if label else ()


def _values(marks: Counter[Mark], labels: Labels, exclusive: bool) -> tuple[int | str, ...]:
    """What the training masks hold for each name. Labels that share one predicted mask need different values."""
    values: list[int | str] = []
    for place, members in enumerate(labels.members):
        behind = [mark for mark in marks if place in _places(mark, labels)]
        behind = behind or [Mark(members[0], 0, None, named=True)]
        first = min(behind, key=lambda mark: (not matches(mark.label, members[:1]), -marks[mark], str(mark.value)))
        if exclusive:
            own = first.value is not None and (not first.named or len(labels.names) == 1)
        else:
            own = first.value is not None and (first.named or len({mark.value for mark in behind}) == 1)
        values.append(first.value if own and first.value else place + 1 if exclusive else 1)
    mixed = exclusive and (len(set(values)) < len(values) or len(set(map(type, values))) > 1)
    return labels.values if mixed else tuple(values)
