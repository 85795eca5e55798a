"""What an audit comes to, in the words that the terminal and the page share."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import yaml

from imaging.core.errors import listing
from imaging.core.terms import Split
from imaging.data import Audit, Effect, Kind, Problem

PLAN_NOTE = "What training would use on this machine's CPU; a GPU gets a larger network. Change a line with --set."
_TONES = {Effect.STOPS: "bad", Effect.FAILS: "warn", Effect.WARNS: "warn"}


class Verdict(NamedTuple):
    text: str
    tone: str


class Group(NamedTuple):
    kind: Kind
    effect: Effect
    tone: str
    problems: list[Problem]


def verdict(audit: Audit) -> Verdict:
    stops = [problem for problem in audit.problems if problem.effect is Effect.STOPS]
    if stops:
        return Verdict(f"Training would stop. {stops[0]}", "bad")
    used = sum(case.split is not None for case in audit.cases)
    parts = [f"Ready to train with {_count(used, 'case')}."]
    if audit.failures:
        parts.append(f"{_count(len(audit.failures), 'case')} would be left out.")
    if kinds := [group.kind for group in groups(audit) if group.effect is Effect.WARNS]:
        parts.append(f"Look at: {listing(kinds)}.")
    return Verdict(" ".join(parts), "warn" if len(parts) > 1 else "good")


def groups(audit: Audit) -> list[Group]:
    """Problems by kind, the gravest first. A warning that only sums up those about single cases is left out."""
    grouped = defaultdict(list)
    for problem in audit.problems:
        grouped[list(Effect).index(problem.effect), list(Kind).index(problem.kind)].append(problem)
    ordered = [sorted(problems, key=lambda problem: problem.case) for _, problems in sorted(grouped.items())]
    ordered = [[p for p in each if p.case or p.effect is Effect.STOPS or not each[-1].case] for each in ordered]
    return [Group(each[0].kind, each[0].effect, _TONES[each[0].effect], each) for each in ordered]


def overview(audit: Audit) -> list[tuple[str, str]]:
    facts = [audit.facts[case.id] for case in audit.cases]
    sides = Counter(case.split for case in audit.cases)
    patients = {case.patient for case in audit.cases} - {None}
    positive = f" (positive: {audit.labels.positive})" if audit.labels and audit.labels.positive else ""
    labels = f": {listing(audit.labels.names)}{positive}" if audit.labels else ""
    overlap = "; a case may have several" if audit.counts and audit.labels and not audit.labels.exclusive else ""
    counts = ", ".join(f"{sides[side]:,} {side}" for side in Split if sides[side])
    rows = [
        ("Task", f"{audit.task}{labels}{overlap}" if audit.task else "none yet"),
        ("Cases", f"{len(facts):,} readable" + (f", {len(audit.failures):,} left out" if audit.failures else "")),
        ("Patients", f"{len(patients):,}, from {audit.patient_source}" if patients else audit.patient_source),
        *(audit.cohort.studies() if audit.cohort else ()),
        ("Split", f"{counts}; {audit.split_source}" if counts else audit.split_source),
        ("Modality", str(audit.modality or "not stated in the files; name it with --modality")),
    ]
    if not facts:
        return rows
    ((axes, _),) = Counter(len(one.shape) for one in facts).most_common(1)
    alike = [one for one in facts if len(one.shape) == axes]
    spacings = [one.spacing[:axes] for one in alike if one.spacing]
    channels = listing(sorted({one.channels for one in facts}))
    low, high = min(one.intensity.low for one in facts), max(one.intensity.high for one in facts)
    return [
        *rows,
        ("Channels", f"{channels} ({listing(audit.channel_names)})" if audit.channel_names else channels),
        ("Size", _spread([one.shape for one in alike], "pixels" if axes == 2 else "voxels")),
        ("Spacing", _spread(spacings, "mm") if spacings else "not stated in the files"),
        ("Intensity", f"about {figure(low)} to {figure(high)}"),
    ]


def label_map_text(audit: Audit) -> str:
    """The drafted map as a config."""
    content = {"labels": dict(audit.label_map)}
    return yaml.safe_dump(content, sort_keys=False, default_flow_style=None, allow_unicode=True, width=120)


def figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{round(value, 6) + 0:.3g}"


def _spread(rows: Sequence[Sequence[float]], unit: str) -> str:
    low, median, high = (" x ".join(map(figure, row)) for row in np.percentile(rows, [0, 50, 100], 0, method="lower"))
    return f"{median} {unit}" if low == high else f"median {median} {unit}, from {low} to {high}"


def _count(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'s' * (number != 1)}"
