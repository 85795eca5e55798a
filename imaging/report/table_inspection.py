"""An inspection of a table without images, for the terminal and as a page."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from imaging.clinical.cells import Column, Sheet
from imaging.clinical.cohort import TableCohort
from imaging.core.errors import listing
from imaging.core.terms import Split
from imaging.data import Effect, Problem
from imaging.data.tables import Table as Source
from imaging.report.inspection_text import aligned, for_terminal
from imaging.report.page import render
from imaging.report.tables import Cell, Table

_MOST = 20  # problems in the terminal
_MOST_ON_PAGE = 200


def table_inspection(source: Source, found: TableCohort | None, problems: Sequence[Problem]) -> tuple[str, str]:
    """The text and the page. `found` is None where training would stop."""
    stops = [problem for problem in problems if problem.effect is Effect.STOPS]
    verdict = (
        f"Training would stop. {stops[0]}"
        if stops
        else f"Ready to train with {len(found.cohort.cases) if found else 0:,} rows."
    )
    listed = sorted(problems, key=lambda problem: (list(Effect).index(problem.effect), bool(problem.case)))
    lines = [(str(problem.effect), str(problem)) for problem in listed]
    parts: list[tuple[str, list[str], Sequence[Sequence[str]]]] = [
        ("", ["Table", source.name], _overview(source, found)),
        ("Columns", ["Column", "Holds", "Empty", "Use"], _columns(source, found)),
        ("Problems", ["Effect", "Cause"], lines[:_MOST_ON_PAGE]),
    ]
    more = f"\nand {len(lines) - _MOST:,} more, which --out writes to problems.csv" * (len(lines) > _MOST)
    blocks = [aligned([head, *rows]) for _, head, rows in parts[:2]]
    blocks += ["\n".join(f"{effect.capitalize()}: {cause}" for effect, cause in lines[:_MOST]) + more, verdict]
    tables = [Table(title, "", head, [list(map(Cell, row)) for row in rows]) for title, head, rows in parts if rows]
    tone = "bad" if stops else "warn" if problems else "good"
    page = render("table_inspection.html", name=source.name, verdict=verdict, tone=tone, tables=tables)
    return for_terminal("\n\n".join(filter(None, blocks))), page


def _overview(source: Source, found: TableCohort | None) -> list[tuple[str, ...]]:
    rows: list[tuple[str, ...]] = [
        ("Rows", f"{len(source.rows):,}" + "; no header, so columns go by position" * source.positional)
    ]
    if found:
        cohort, sides = found.cohort, Counter(case.split for case in found.cohort.cases)
        sizes = zip(cohort.labels.names, np.nansum(found.sample.truth, axis=0), strict=True)
        labels = listing(
            cohort.labels.names if cohort.labels.numeric else (f"{name} ({size:,.0f})" for name, size in sizes), 30
        )
        rows += [
            (
                "Task",
                f"{cohort.task}: {labels}" + f"; positive: {cohort.labels.positive}" * bool(cohort.labels.positive),
            ),
            ("Patients", cohort.patient_source),
            (
                "Split",
                f"{', '.join(f'{sides[side]:,} {side}' for side in Split if sides[side])}; {cohort.split_source}",
            ),
        ]
    return rows


def _columns(source: Source, found: TableCohort | None) -> list[tuple[str, ...]]:
    uses: dict[str, str] = {}
    if found:
        uses |= dict.fromkeys(found.chosen.left_out, "left out: see below") | dict.fromkeys(
            found.chosen.features, "feature"
        )
        uses |= {found.chosen.text or "": "text"} | dict.fromkeys(found.cohort.labels.targets, "label")
    sheet = Sheet.of(source.rows)
    return [
        (name, _holds(sheet[name]), f"{(~sheet[name].filled).sum():,}", uses.get(name, "")) for name in source.columns
    ]


def _holds(column: Column) -> str:
    numbers, words = column.numbers[~np.isnan(column.numbers)], column.vocabulary
    parts = [f"{len(np.unique(numbers)):,} numbers, {numbers.min():.4g} to {numbers.max():.4g}"] if len(numbers) else []
    parts += [listing(words) if sum(map(len, words)) < 30 else f"{len(words):,} different texts"] if words else []
    return "yes or no" if not words and set(np.unique(numbers)) == {0, 1} else "; ".join(parts) or "nothing"
