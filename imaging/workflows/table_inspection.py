"""`imaging inspect`, for a table without images."""

from dataclasses import asdict
from pathlib import Path

from imaging.clinical.cohort import TableCohort, gather_rows
from imaging.core.errors import InputError
from imaging.core.files import write_csv, write_text
from imaging.data import Audit, Cohort, Effect, Kind, Problem
from imaging.data.problems import Log
from imaging.data.tables import Table
from imaging.data.words import bare
from imaging.report.table_inspection import table_inspection
from imaging.workflows.inspect import FILES, PAGE, Inspection
from imaging.workflows.output import replacing, write_failures
from imaging.workflows.settings import Settings

_OWN = ("case", "patient", "split")


def inspect_table(table: Table, out: Path | None, settings: Settings) -> Inspection:
    """Without `--features` or `--text`, every column is looked at as if it were to be learnt from."""
    log, found = Log(), None
    try:
        every = {} if settings.features or settings.text else {"features": ("all",)}
        found = gather_rows(table, settings.model_copy(update=every), log, settings.seed)
    except InputError as error:
        log.problems.append(Problem(Kind.SETUP, Effect.STOPS, "", str(error)))
    summary, page = table_inspection(table, found, log.problems)
    if out:
        with replacing(out, FILES):
            write_text(out / PAGE, page)
            write_csv(out / "problems.csv", ["kind", "effect", "case", "cause"], map(asdict, log.problems))
            write_failures(out, log.failures)
            if found:
                _write_cases(out / "cases.csv", table, found.cohort)
        summary += f"\nThe page: {out / PAGE}"
    return Inspection(out, _audit(table, found, log), None, summary, log.failures)


def _write_cases(file: Path, table: Table, cohort: Cohort) -> None:
    rows = ({**case.columns, "case": case.id, "patient": case.patient, "split": case.split} for case in cohort.cases)
    write_csv(file, [*_OWN, *(column for column in table.columns if bare(column) not in _OWN)], rows)


def _audit(table: Table, found: TableCohort | None, log: Log) -> Audit:
    cohort = found.cohort if found else None
    return Audit(
        root=table.path or Path(table.name),
        task=cohort.task if cohort else None,
        cases=cohort.cases if cohort else (),
        labels=cohort.labels if cohort else None,
        modality=None,
        channel_names=(),
        patient_source=cohort.patient_source if cohort else "",
        split_source=cohort.split_source if cohort else "",
        facts={},
        problems=tuple(log.problems),
        failures=log.failures,
        copies=(),
        counts={},
        structures={},
        label_map={},
        cohort=cohort,
    )
