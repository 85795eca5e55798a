"""The cases that a model is to predict: grouped as it was trained, and with the clinical columns that it needs."""

from collections.abc import Sequence

from imaging.core.errors import InputError, listing
from imaging.core.progress import warn
from imaging.core.terms import Task
from imaging.data import Case, Data, Inputs, find_inputs
from imaging.data.words import MISSING, canonical
from imaging.inference.joint import cells_of
from imaging.inference.model import Model
from imaging.workflows.settings import Settings


def inputs_for(model: Model, input: Data, settings: Settings) -> Inputs:
    record = model.record
    if settings.group and model.plan.task == Task.SEGMENT:
        raise InputError("--group: this model outlines each image by itself. Leave the option out.")
    needed = {"group": settings.group or record.group, "features": record.columns, "text": record.text}
    options = settings.model_copy(update=needed)
    inputs = find_inputs(input, options, unit=record.unit, channel_names=record.channel_names, cache=settings.cache)
    columns = {column for case in inputs.cases for column in case.columns}
    if record.columns and not columns:
        raise InputError(
            f"{inputs.root}: the model also needs clinical data ({listing(record.columns)}), and no table here names "
            "the images. Give one with --table; its cells may be empty."
        )
    model.check_columns(columns, str(settings.table or inputs.root))
    for note in inputs.notes:
        warn(note)
    return inputs


def clinical_gaps(model: Model, cases: Sequence[Case]) -> dict[str, dict[str, str]]:
    """Each case's further cells of predictions.csv: the columns that are blank, and those with an unknown value."""
    if not model.record.fusions:
        return {}
    rows = [cells_of(case.columns, model.record.columns) for case in cases]
    unseen = model.record.fusions[0].clinical.encoding.unseen(rows)
    if bare := [case.id for case, row in zip(cases, rows, strict=True) if len(_blanks(row)) == len(row)]:
        warn(f"{len(bare)} of {len(cases)} cases have no clinical data at all ({listing(bare, 2)}).")
    if strange := [column for column, cells in unseen.items() if cells.any()]:
        warn(f"Values that the model does not know count as missing. They are in {listing(map(repr, strange))}.")
    return {
        case.id: {
            "blank_values": "|".join(_blanks(row)),
            "unseen_values": "|".join(column for column in strange if unseen[column][place]),
        }
        for place, (case, row) in enumerate(zip(cases, rows, strict=True))
    }


def _blanks(row: dict[str, str]) -> list[str]:
    return [column for column, cell in row.items() if canonical(cell) in MISSING]
