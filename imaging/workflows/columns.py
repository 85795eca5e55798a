"""Settles which clinical columns join the images. `train` and `inspect` share this."""

from dataclasses import replace

from imaging.clinical.beside_images import ClinicalRows
from imaging.clinical.screening import choose_columns, reserved_columns
from imaging.core.errors import InputError
from imaging.data import Cohort, DataOptions


def with_columns(cohort: Cohort, options: DataOptions) -> Cohort:
    """With its `features` and `text`, as the training cases decide them, and with notes on those that are suspect."""
    if not (options.features or options.text):
        return cohort
    table, labels = ClinicalRows.of(cohort), cohort.labels
    columns = list(dict.fromkeys(column for row in table.rows for column in row))
    reserved = reserved_columns(columns, options, labels.targets)
    if not set(columns) - reserved:
        raise InputError(f"{cohort.root}: no table gives clinical columns for these images. Name one with --table.")
    chosen = choose_columns(
        table.rows,
        table.truth,
        table.patients,
        table.goal,
        features=options.features,
        text=options.text,
        reserved=reserved,
        names=(*labels.names, *labels.targets),
    )
    if own := [name for name in (*chosen.features, chosen.text) if name in labels.targets]:
        raise InputError(f"Column '{own[0]}' is the label, so it cannot be an input. Leave it out of --features.")
    notes = (*cohort.notes, *chosen.notes)
    return replace(cohort, features=chosen.features, text=chosen.text, notes=notes, called_out=chosen.alarms)
