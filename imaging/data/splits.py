"""Seeded splits by patient, stratified by label, that do not depend on the order of the files."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from imaging.core.errors import InputError
from imaging.core.files import digest
from imaging.core.terms import Split
from imaging.data.case import Case
from imaging.data.groups import Groups

_LARGEST_GROUP = 0.1  # copies join patients into groups of up to this share of the cases
_RANK = {Split.TRAIN: 0, Split.VALIDATION: 1, Split.TEST: 2, None: 0}


def carve_validation(
    cases: Sequence[Case],
    present: Mapping[str, Collection[int]],
    copies: Iterable[Sequence[str]],
    *,
    fraction: float,
    seed: int,
) -> list[Case]:
    """Move a share of the patients to validation. `present` gives each case's labels, `copies` sets of case ids."""
    groups = _groups(cases, copies)
    if len(groups) < 2:
        raise InputError(
            "All training cases belong to one patient, so none can be held back for validation. "
            "Add patients, or name the right column with --patient."
        )
    labels = {key: {label for case in group for label in present[case.id]} for key, group in groups.items()}
    held = {case.id for key in _draw(labels, fraction, seed) for case in groups[key]}
    return [replace(case, split=Split.VALIDATION if case.id in held else Split.TRAIN) for case in cases]


def leaks(cases: Sequence[Case], copies: Iterable[Sequence[str]]) -> dict[str, str]:
    """The cases whose patient or image also stands on a later side of the split, each with the reason."""
    by_id = {case.id: case for case in cases}
    patients, studies = defaultdict(list), defaultdict(list)
    for case in cases:
        if case.group is not None and case.patient is None:
            studies[case.group].append(case)
        if case.patient is not None:
            patients[case.patient].append(case)
    sets = [("is a copy of", [by_id[name] for name in names if name in by_id]) for names in copies]
    sets += [("shares its patient with", group) for group in patients.values()]
    sets += [("shares its group with", group) for group in studies.values()]
    found: dict[str, str] = {}
    for relation, group in sets:
        last = max(group, key=lambda case: _RANK[case.split], default=None)
        for case in group:
            if last and _RANK[case.split] < _RANK[last.split]:
                found[case.id] = f"{relation} the {last.split} case {last.id}"
    return found


def _groups(cases: Sequence[Case], copies: Iterable[Sequence[str]]) -> dict[str, list[Case]]:
    """Cases that stay together, under a key that only their own names decide."""
    owner = {c.id: f"case {c.study}" if c.patient is None else f"patient {c.patient}" for c in cases}
    sizes = Counter(owner.values())
    limit = max(_LARGEST_GROUP * len(cases), 2 * max(sizes.values(), default=0), 4)
    joined = Groups(sizes)
    for names in sorted(sorted(owner[name] for name in names if name in owner) for names in copies):
        for other in names[1:]:
            joined.join(names[0], other, limit)
    groups = defaultdict(list)
    for case in cases:
        groups[joined.find(owner[case.id])].append(case)
    return groups


def _draw(labels: Mapping[str, set[int]], fraction: float, seed: int) -> list[str]:
    """Each group counts under its rarest label. A label that two groups have ends up on both sides."""
    frequency = Counter(label for held in labels.values() for label in held)
    strata = defaultdict(list)
    for key in sorted(labels, key=lambda key: digest(seed, key)):
        strata[min(((frequency[label], label) for label in labels[key]), default=(len(labels) + 1, -1))].append(key)
    drawn: list[str] = []
    taken: Counter[int] = Counter()
    seen = 0
    for (_, label), keys in sorted(strata.items()):
        seen += len(keys)
        wanted = max(round(fraction * seen) - len(drawn), int(label >= 0 and not taken[label]))
        for key in keys[: min(wanted, len(keys) if label >= 0 else len(keys) - 1)]:
            if all(taken[other] + 1 < frequency[other] for other in labels[key]):
                drawn.append(key)
                taken.update(labels[key])
    return drawn or [max(strata.items())[1][0]]
