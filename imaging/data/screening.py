"""Leave out the cases that cannot be learnt from together with the rest, and stop when too much is lost."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from imaging.core.errors import InputError, listing
from imaging.core.terms import Modality, Split, Task
from imaging.data.case import Case
from imaging.data.facts import Facts
from imaging.data.label_map import BLANK
from imaging.data.labels import Labels
from imaging.data.outlines import ReadersError, judge
from imaging.data.problems import Effect, Kind, Log
from imaging.data.words import canonical

Trait = TypeVar("Trait", bound=Hashable)
Answers = dict[str, NDArray[np.float32]]

_ALWAYS_TOLERATED = 2


def keep_alike(cases: Sequence[Case], facts: Mapping[str, Facts], modality: Modality | None, log: Log) -> list[Case]:
    """The cases with the commonest number of axes and channels, and unless one is given, the commonest modality."""

    def keep(cases: Sequence[Case], trait: Callable[[Facts], Trait], cause: str) -> list[Case]:
        counts = Counter(trait(facts[case.id]) for case in cases)
        usual = max(counts, key=lambda value: (value is not None, counts[value], str(value)), default=None)
        odd = {case.id: value for case in cases if (value := trait(facts[case.id])) not in {usual, None}}
        for case, value in odd.items():
            log.fail(Kind.UNLIKE, case, cause.format(value, usual))
        return [case for case in cases if case.id not in odd]

    kept = keep(cases, lambda one: len(one.shape), "it is {}D, but the others are {}D. Keep the two kinds apart.")
    colour = any(facts[case.id].channels == 3 and len(facts[case.id].shape) == 2 for case in kept)
    kept = keep(
        kept,
        lambda one: 3 if colour and one.channels == 1 else one.channels,
        "its number of channels is {}, but the others have {}. Export it like the others.",
    )
    cause = "its modality is {}, but the others are {}. Choose with --set series=NAME, or mix them with --modality."
    return kept if modality else keep(kept, lambda one: one.modality, cause)


def apply_labels(
    cases: Sequence[Case], facts: Mapping[str, Facts], labels: Labels, task: Task, log: Log
) -> tuple[list[Case], Answers]:
    """The cases that the label map has an answer for, and for each which labels it has (NaN where unknown)."""
    answers: Answers = {}
    remembered: dict[tuple[str, ...], NDArray[np.float32]] = {}
    blank_has_rule = any(canonical(old) == BLANK for old in labels.rewrites)
    ignored = []
    for case in cases:
        try:
            cells = tuple(case.targets.values())
            if task is not Task.SEGMENT and cells not in remembered:
                remembered[cells] = labels.encode(case)
            answer = remembered[cells] if task is not Task.SEGMENT else _outlined(facts[case.id], labels)
        except ReadersError as error:
            log.stop(Kind.CONFLICT, str(error), case.id)
            continue
        except InputError as error:
            log.fail(Kind.CONFLICT, case.id, str(error))
            continue
        if not np.isnan(answer).all():
            answers[case.id] = answer
        elif task is not Task.SEGMENT and not any(case.targets.values()) and not blank_has_rule:
            log.fail(Kind.NO_LABEL, case.id, "its label is blank. Fill it in, or remove the row.")
        else:
            ignored.append(case.id)
    if ignored:
        log.warn(
            Kind.NO_LABEL,
            f"{len(ignored)} cases have none of the chosen labels and are not used ({listing(ignored, 2)}).",
        )
    return [case for case in cases if case.id in answers], answers


def strata(cases: Sequence[Case], answers: Answers, labels: Labels) -> dict[str, list[int]]:
    """What a split spreads evenly, by case id."""
    ids = [case.id for case in cases]
    return dict(zip(ids, labels.strata(np.array([answers[name] for name in ids])), strict=True))


def _outlined(facts: Facts, labels: Labels) -> NDArray[np.float32]:
    verdict = judge(facts.outlines, labels)
    return np.where(verdict.known, verdict.inside.any(axis=0), np.nan).astype(np.float32)


def check_losses(usable: int, share: float, log: Log) -> None:
    failures = log.failures
    total = usable + len(failures)
    if failures and (not usable or len(failures) > max(_ALWAYS_TOLERATED, share * total)):
        kinds = Counter(p.kind for p in log.problems if p.effect is Effect.FAILS)
        example = next(p for p in log.problems if p.kind is kinds.most_common(1)[0][0] and p.effect is Effect.FAILS)
        mend = " `imaging inspect` lists them all" + ("; --set max_failed=1 goes on without them." if usable else ".")
        summary = listing(f"{kind}: {count}" for kind, count in kinds.most_common())
        log.stop(Kind.SETUP, f"{len(failures)} of {total} cases cannot be used ({summary}). {example}{mend}")
    elif not usable:
        log.stop(Kind.SETUP, "No case has any of the chosen labels. Check the label map and --where.")


def check_coverage(cases: Sequence[Case], answers: Answers, labels: Labels, task: Task, log: Log) -> None:
    """Every class needs a training case. A finding or a structure without one only earns a warning."""
    lacking = {}
    for side in (Split.TRAIN, Split.VALIDATION):
        held = np.array([answers[case.id] for case in cases if case.split is side]).reshape(-1, len(labels.names))
        present = np.isfinite(held) if labels.numeric else held > 0
        lacking[side] = [name for place, name in enumerate(labels.names) if not present[:, place].any()]
    lost = lacking[Split.TRAIN]
    if lost and ((task is Task.CLASSIFY and labels.exclusive) or len(lost) == len(labels.names)):
        first = f" The first case left out is {log.failures[0].case}: {log.failures[0].cause}" if log.failures else ""
        log.stop(Kind.SETUP, f"No usable training case has {listing(map(repr, lost))}. Add or mend such cases.{first}")
    elif lost:
        log.warn(Kind.NO_LABEL, f"No training case has {listing(map(repr, lost))}, so that cannot be learnt.")
    if unscored := [name for name in lacking[Split.VALIDATION] if name not in lost]:
        log.warn(Kind.NO_LABEL, f"No validation case has {listing(map(repr, unscored))}, so that cannot be scored.")
