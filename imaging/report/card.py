"""The model card: the report's facts, without anything about a single patient."""

import re
from collections.abc import Iterator, Mapping

from imaging.data import Cohort
from imaging.inference.folder import Record
from imaging.inference.table_record import TableRecord
from imaging.report.evaluation import data_table, plan_table, subject
from imaging.report.measures import Summary, counted
from imaging.report.page import printable
from imaging.report.tables import (
    Cell,
    Table,
    count_table,
    fold_table,
    importance_table,
    measure_tables,
    model_table,
    subgroup_tables,
)
from imaging.report.verdict import verdict

_MARKUP = re.compile(r"[\\*|\[\]]|(?<![^\W_])_|_(?![^\W_])")


def model_card(record: Record | TableRecord, metrics: Mapping[str, Summary], cohort: Cohort) -> str:
    return printable("\n\n".join(_blocks(record, metrics, cohort))) + "\n"


def heading(record: Record | TableRecord) -> Iterator[str]:
    yield f"# A {subject(record)}"
    yield (
        f"Labels: {as_text(', '.join(record.labels.names))}. Run it with `imaging predict MODEL INPUT --out DIR`.\n"
        "This is research software, not a medical device."
    )


def _blocks(record: Record | TableRecord, metrics: Mapping[str, Summary], cohort: Cohort) -> Iterator[str]:
    yield from heading(record)
    if isinstance(record, Record) and record.columns:
        yield f"It also needs the columns {as_text(', '.join(record.columns))}, in a table that names the images."
    if record.kept:
        yield "## Data derived from single patients"
        yield "\n".join(f"- {as_text(line)}" for line in (*record.kept, "No patient id, case name or path is kept."))
    for name, summary in metrics.items():
        said = verdict(name, summary, record)
        yield f"## On {name} cases"
        yield from (f"**{as_text(alarm)}**" for alarm in said.alarms)
        yield as_text(" ".join(said.findings))
        yield "\n".join(f"- {as_text(line)}" for line in (*said.warnings, *said.notes))
        tables = *measure_tables(summary), count_table(summary), model_table(summary), importance_table(summary)
        for table in (*filter(None, tables), *subgroup_tables(summary, shareable=True)):
            yield from markdown_table(table)
        if "folds" in summary:
            yield from markdown_table(fold_table(summary))
    yield "## Data"
    yield from markdown_table(data_table(cohort))
    yield (
        f"The audit of the data gave {counted(len(cohort.notes), 'warning')} and left out "
        f"{counted(len(cohort.failures), 'case')}. They name cases, so only the run's report.html lists them."
    )
    yield "## Plan"
    yield from markdown_table(plan_table(record))


def markdown_table(table: Table) -> Iterator[str]:
    def words(place: int, cell: Cell) -> str:
        return as_text(f"{cell.text} ({cell.aside})" if cell.aside and place else cell.text)

    if table.title:
        yield f"### {as_text(table.title)}"
    if table.note:
        yield as_text(table.note.strip())
    rows = [
        map(as_text, table.head),
        ["---"] * len(table.head),
        *(map(words, range(len(row)), row) for row in table.rows),
    ]
    yield "\n".join(f"| {' | '.join(row)} |" for row in rows)


def as_text(text: str) -> str:
    """Users' text stays text in Markdown, and in the HTML that is made from it."""
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split())).replace("&", "&amp;").replace("<", "&lt;")
