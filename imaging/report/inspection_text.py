"""An audit as text for the terminal."""

import re
from collections.abc import Iterator, Sequence

from imaging.data import Audit
from imaging.planning.describe import plan_rows
from imaging.planning.plan import Plan
from imaging.report.inspection_summary import PLAN_NOTE, groups, label_map_text, overview, verdict
from imaging.report.page import printable

_MOST = 20  # lines of one kind
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def inspection_text(audit: Audit, plan: Plan | None) -> str:
    parts = [aligned(overview(audit))]
    if audit.counts:
        counts = [(f"  {name}", f"{sum(sides.values()):,}") for name, sides in audit.counts.items()]
        parts.append(f"Cases with each label\n{aligned(counts)}")
    if audit.label_map:
        counts = [(f"  {name}", f"{count:,}") for name, count in audit.structures.items()]
        parts.append(f"Cases with each structure, as it is named in the masks\n{aligned(counts)}")
        parts.append(f"A draft of the label map, for --config\n{label_map_text(audit).rstrip()}")
    if plan:
        parts.append(f"{PLAN_NOTE}\n{aligned([(f'  {key}', *rest) for key, *rest in plan_rows(plan)])}")
    parts += [*_problems(audit), verdict(audit).text]
    return for_terminal("\n\n".join(parts))


def for_terminal(text: str) -> str:
    return _CONTROL.sub("?", printable(text))


def _problems(audit: Audit) -> Iterator[str]:
    for group in groups(audit):
        lines = [
            f"{group.kind.capitalize()}: {len(group.problems):,} ({group.effect})",
            *map(str, group.problems[:_MOST]),
        ]
        if len(group.problems) > _MOST:
            lines.append(f"and {len(group.problems) - _MOST:,} more, which --out writes to problems.csv")
        yield "\n  ".join(lines)


def aligned(rows: Sequence[Sequence[str]]) -> str:
    widths = [min(40, max(map(len, column))) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
