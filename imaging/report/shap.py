"""One patient's SHAP values as a table of bars."""

from textwrap import shorten

from imaging.report.assessment import Explained
from imaging.report.measures import decimals
from imaging.report.tables import Cell, Table

_SHOWN = 7


def shap_table(case: Explained) -> Table:
    """The columns that moved the answer most. Red raises it, and blue lowers it."""
    shares = sorted(case.shares, key=lambda share: -abs(share[2]))
    if rest := shares[_SHOWN + 1 :] and shares[_SHOWN:]:
        shares = [*shares[:_SHOWN], (f"{len(rest)} others", " ", sum(value for *_, value in rest))]
    largest = max(abs(value) for *_, value in shares) or 1.0
    style = f",.{decimals(largest)}f"
    rows = [
        [
            Cell(column, shorten(cell or "missing", 200, placeholder="…")),
            Cell(f"{value:+{style}}", tone="bad" * bool(value > 0), bar=max(1e-3, abs(value) / largest)),
        ]
        for column, cell, value in shares
    ]
    answer = case.base + sum(value for *_, value in shares)
    note = f"{case.caption} From {case.base:{style}} for typical values to {answer:{style}}."
    return Table(f"Case {case.case}", note, ["Column", f"Adds to {case.output}"], rows)
