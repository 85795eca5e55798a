"""`imaging inspect`."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from imaging.core.errors import Failure, InputError
from imaging.core.files import write_csv, write_text
from imaging.data import Audit, Data, Effect, Kind, Problem, audit, case_table
from imaging.data.lone_table import find_table
from imaging.planning.fingerprint import take_fingerprint
from imaging.planning.hardware import this_cpu
from imaging.planning.plan import NO_WEIGHTS, PRETRAINED, Plan
from imaging.planning.planner import make_plan
from imaging.report.inspection import inspection_page
from imaging.report.inspection_summary import label_map_text
from imaging.report.inspection_text import inspection_text
from imaging.workflows.columns import with_columns
from imaging.workflows.output import FAILURES, check_output, replacing, write_failures
from imaging.workflows.prepare import plan_for
from imaging.workflows.settings import Settings, settle

PAGE = "inspection.html"
FILES = (PAGE, "cases.csv", "problems.csv", "labels.yaml", FAILURES)


@dataclass(frozen=True)
class Inspection:
    """`plan` is None where training would stop. `summary` is what the command line prints."""

    out: Path | None
    audit: Audit
    plan: Plan | None
    summary: str
    failures: tuple[Failure, ...]


def inspect(data: Data, out: str | Path | None = None, *, overwrite: bool = False, **options: Any) -> Inspection:
    """Describe the images in `data`, list every problem, and make the plan that `train` would use with these options.

    With `out`, also write a page, cases.csv and problems.csv there.
    """
    settings, folder = settle(options), None if out is None else Path(out)
    if folder:
        check_output(folder, data, FILES, overwrite)
    if table := find_table(data, settings, settings.cache):
        from imaging.workflows.table_inspection import inspect_table

        return inspect_table(table, folder, settings)
    found, plan = _with_plan(audit(data, settings, seed=settings.seed, cache=settings.cache), settings)
    summary = inspection_text(found, plan)
    if folder:
        _write(folder, found, inspection_page(found, plan))
        summary += f"\nThe page: {folder / PAGE}"
    return Inspection(folder, found, plan, summary, found.failures)


def _with_plan(found: Audit, settings: Settings) -> tuple[Audit, Plan | None]:
    if found.cohort is None:
        return found, None
    try:
        cohort = with_columns(found.cohort, settings)
        notes = [Problem(Kind.COLUMNS, Effect.WARNS, "", note) for note in cohort.notes[len(found.cohort.notes) :]]
        found = replace(found, cohort=cohort, problems=(*found.problems, *notes))
        fingerprint = take_fingerprint(cohort, settings.cache)
        if settings.network.weights in (NO_WEIGHTS, PRETRAINED):  # which needs no torch
            return found, make_plan(cohort, fingerprint, this_cpu(), settings)
        return found, plan_for(cohort, fingerprint, settings, this_cpu())
    except InputError as error:
        return replace(found, problems=(*found.problems, Problem(Kind.SETUP, Effect.STOPS, "", str(error)))), None


def _write(out: Path, found: Audit, page: str) -> None:
    """The case table holds the cases that training would use or, where there are none yet, all that could be read."""
    usable = tuple(case for case in found.cases if case.split) or found.cases
    with replacing(out, FILES):
        write_text(out / PAGE, page)
        write_csv(out / "cases.csv", *case_table(replace(found, cases=usable)))
        write_csv(out / "problems.csv", ["kind", "effect", "case", "cause"], map(asdict, found.problems))
        if found.label_map:
            write_text(out / "labels.yaml", label_map_text(found))
        write_failures(out, found.failures)
