"""Folds for cross-validation: by patient, or one a site."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Literal

from imaging.core.errors import InputError, listing
from imaging.core.terms import Split
from imaging.data.case import Case
from imaging.data.cohort import Cohort
from imaging.data.duplicates import find_copies
from imaging.data.factors import sites
from imaging.data.problems import Log
from imaging.data.screening import apply_labels, strata
from imaging.data.splits import carve_validation, leaks


@dataclass(frozen=True)
class Fold:
    """`cohort` holds this fold as its validation cases and the other folds as its training cases."""

    name: str
    cohort: Cohort


def make_folds(cohort: Cohort, folds: int | Literal["site"], site: str | None, seed: int) -> list[Fold]:
    """Each case that is not a test case is validated in exactly one fold."""
    pool = [case for case in cohort.cases if case.split is not Split.TEST]
    present, copies = _ties(cohort, pool)
    names = _by_site(cohort, pool, site) if folds == "site" else _by_patient(pool, present, copies, folds, seed)
    made = []
    for name in dict.fromkeys(sorted(names.values(), key=lambda name: (len(name), name))):
        sided = [replace(case, split=Split.VALIDATION if names[case.id] == name else Split.TRAIN) for case in pool]
        leaking = leaks(sided, copies)
        kept = tuple(case for case in sided if case.id not in leaking)
        taught = {label for case in kept if case.split is Split.TRAIN for label in present[case.id]}
        lost = sorted({label for labels in present.values() for label in labels} - taught)
        if lost and not cohort.labels.numeric:
            raise InputError(
                f"--folds: without fold '{name}', no case of {listing(cohort.labels.names[place] for place in lost)} "
                "is left to train on. Add cases, or leave the option out."
            )
        made.append(Fold(name, replace(cohort, cases=kept)))
    return made


def inner_split(cohort: Cohort, fraction: float, seed: int = 0) -> Cohort:
    """The training cases alone, with a share of their patients as validation cases: for choices that need held-out
    cases and must not touch those that are reported.
    """
    pool = list(cohort.part(Split.TRAIN))
    present, copies = _ties(cohort, pool)
    return replace(cohort, cases=tuple(carve_validation(pool, present, copies, fraction=fraction, seed=seed)))


def _ties(cohort: Cohort, pool: list[Case]) -> tuple[dict[str, list[int]], list[tuple[str, ...]]]:
    """What to spread evenly, and the copies to keep together."""
    _, answers = apply_labels(pool, cohort.facts, cohort.labels, cohort.task, Log())
    copies = find_copies({case.id: cohort.facts[case.id] for case in pool})
    return strata(pool, answers, cohort.labels), [found.cases for found in copies]


def _by_patient(
    pool: list[Case], present: dict[str, list[int]], copies: list[tuple[str, ...]], count: int, seed: int
) -> dict[str, str]:
    names: dict[str, str] = {}
    for number in range(1, count):
        rest = [case for case in pool if case.id not in names]
        try:
            carved = carve_validation(rest, present, copies, fraction=1 / (count - number + 1), seed=seed)
        except InputError:
            raise InputError(f"--folds: there are too few patients for {count} folds. Ask for fewer.") from None
        names |= {case.id: str(number) for case in carved if case.split is Split.VALIDATION}
    return {case.id: names.get(case.id, str(count)) for case in pool}


def _by_site(cohort: Cohort, pool: list[Case], site: str | None) -> dict[str, str]:
    names = dict(zip((case.id for case in pool), sites(pool, cohort.facts, site), strict=True))
    sizes = Counter(names.values())
    if "" in sizes or len(sizes) < 2:
        unplaced = [case for case, name in names.items() if not name]
        cause = f"no site is known for {listing(unplaced, 2)}" if unplaced else "all cases come from one site"
        raise InputError(f"--folds site: {cause}. Name a column that gives every case's site with --site.")
    return names
