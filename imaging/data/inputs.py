"""The cases to predict on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache as remembered
from pathlib import Path

from imaging.core.errors import Failure, InputError
from imaging.data.case import Case
from imaging.data.discovery import Data, discover
from imaging.data.facts import Facts
from imaging.data.options import DataOptions, Unit
from imaging.data.patients import BY_IMAGE, patient_column
from imaging.data.problems import Kind, Log
from imaging.data.studies import as_studies, assign_groups
from imaging.data.survey import survey
from imaging.data.tree import TABLES


@dataclass(frozen=True)
class Inputs:
    root: Path
    cases: tuple[Case, ...]
    failures: tuple[Failure, ...] = ()
    notes: tuple[str, ...] = ()


def find_inputs(
    input: Data, options: DataOptions, *, unit: Unit, channel_names: Sequence[str], cache: Path | None = None
) -> Inputs:
    """Every image in a file, a folder or a table, grouped as the model's training cases were.

    Masks are passed over. A table inside a folder counts only if an option asks for it or for one of its columns.
    No pixel is read, unless groups go by DICOM headers.
    """
    log = Log()
    found = discover(input, options, log, cache=cache, unit=unit, channel_names=channel_names, labelled=False)
    one_image = isinstance(input, str | Path) and Path(input).is_file() and Path(input).suffix.lower() not in TABLES
    for cell, place, _ in found.spare_rows if found.table_chosen and not one_image else ():
        log.fail(Kind.NO_IMAGE, cell, f"{place} names it, but there is no such image. Add it, or remove the row.")
    if not found.drafts:
        first = f" {log.failures[0].case}: {log.failures[0].cause}" if log.failures else ""
        raise InputError(f"{found.root}: there is no image that this model can take.{first}")
    cases = [replace(draft.to_case(), masks=()) for draft in found.drafts]
    if options.group and options.patient != BY_IMAGE:  # so that no group joins two patients
        column = patient_column(found, options)
        patients = [draft.get(column) if column else draft.patient for draft in found.drafts]
        cases = [replace(case, patient=patient or None) for case, patient in zip(cases, patients, strict=True)]

    @remembered
    def facts() -> dict[str, Facts]:
        return survey(cases, found.root, cache, Log())  # prediction reports those that cannot be read

    def tags(case: Case) -> Mapping[str, str]:
        return facts()[case.id].tags if case.id in facts() else {}

    studies = as_studies(assign_groups(cases, options, found, tags, log))
    return Inputs(found.root, tuple(studies), log.failures, log.notes)
