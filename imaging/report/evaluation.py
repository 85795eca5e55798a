"""report.html, for a run's own validation and for an outside test set."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from imaging.core.errors import Failure
from imaging.core.terms import Split, Task
from imaging.data import Cohort
from imaging.data.problems import Log as Problems
from imaging.data.screening import apply_labels
from imaging.inference.folder import Record
from imaging.inference.table_record import TableRecord
from imaging.planning.describe import plan_rows
from imaging.report.assessment import Assessment
from imaging.report.learning import Log, learning_plots
from imaging.report.measures import plural, unit_of
from imaging.report.page import render
from imaging.report.plots import case_map, result_plots
from imaging.report.shap import shap_table
from imaging.report.tables import (
    Cell,
    Table,
    comparison_table,
    count_table,
    fold_table,
    importance_table,
    measure_tables,
    model_table,
    subgroup_tables,
)
from imaging.report.verdict import verdict

_MOST_FAILURES = 20
_KINDS = {"xray": "X-rays", "ct": "CT", "mri": "MRI", "mammogram": "mammograms"}


def evaluation_page(
    assessments: Sequence[Assessment],
    record: Record | TableRecord,
    cohort: Cohort,
    failures: Sequence[Failure],
    logs: Sequence[Log] = (),
) -> str:
    """Test cases, if there are any, come before validation cases."""
    parts = [
        {
            "name": part.name,
            "verdict": verdict(part.name, part.summary, record),
            "plots": result_plots(part.results),
            "counts": count_table(part.summary),
            "measures": list(measure_tables(part.summary)),
            "against": comparison_table(part.summary) if "against" in part.summary else None,
            "folds": fold_table(part.summary) if "folds" in part.summary else None,
            "subgroups": list(subgroup_tables(part.summary)),
            "models": model_table(part.summary),
            "importance": importance_table(part.summary),
            "explained": [shap_table(one) for one in part.explained],
            "cases": plural(unit_of(part.summary)),
            "worst": part.worst,
            "map": case_map(part),
        }
        for part in sorted(assessments, key=lambda part: part.name != Split.TEST)
    ]
    return render(
        "evaluation.html",
        subject=subject(record),
        record=record,
        parts=parts,
        learning=learning_plots(logs),
        plan=plan_table(record),
        cohort=cohort,
        was_split=bool(cohort.part(Split.TRAIN)),
        data=data_table(cohort),
        failures=failures,
        most_failures=_MOST_FAILURES,
    )


def subject(record: Record | TableRecord) -> str:
    kind = {Task.SEGMENT: "segmenter", Task.REGRESS: "regression model"}.get(record.plan.task, "classifier")
    if isinstance(record, TableRecord):
        return f"{kind} for {'tables' if record.plan.encoding.features else 'text'}"
    kind = "anomaly detector" if record.plan.network.head == "anomaly" else kind
    grouped = f", with one prediction for each {' and '.join(record.group)}" if record.group else ""
    return f"{record.plan.dims}D {kind} for {_KINDS.get(record.plan.modality, 'images')}{grouped}"


def plan_table(record: Record | TableRecord) -> Table:
    if isinstance(record, TableRecord):
        return Table("", "", ["Part", "What", "How"], [list(map(Cell, row)) for row in record.plan.rows()])
    several = f" The model is the average of {record.members} such networks." if record.members > 1 else ""
    rows = [[Cell(text) for text in row] for row in plan_rows(record.plan)]
    return Table("", f"Training started from {record.origin}.{several}", ["Setting", "Value", "Why"], rows)


def data_table(cohort: Cohort) -> Table:
    """Cases and patients on each side of the split, and the cases that hold each label."""
    unit = "Images" if cohort.facts[cohort.cases[0].id].shape else "Rows"
    _, answers = apply_labels(cohort.cases, cohort.facts, cohort.labels, cohort.task, Problems())
    sides = {split: cases for split in Split if (cases := cohort.part(split))}
    own = {split: np.array([answers[case.id] for case in cases]) for split, cases in sides.items()}
    held = {split: (np.isfinite(of) if cohort.labels.numeric else of > 0).sum(axis=0) for split, of in own.items()}
    patients = [Counter(case.patient for case in cases if case.patient) for cases in sides.values()]
    rows = [
        [unit, *(f"{len(cases):,}" for cases in sides.values())],
        ["Patients", *(f"{len(named):,}" if named else "not known" for named in patients)],
        *(
            [f"{unit} with {name}", *(f"{counts[place]:,}" for counts in held.values())]
            for place, name in enumerate(cohort.labels.names)
        ),
    ]
    return Table("", "", ["", *(split.capitalize() for split in sides)], [list(map(Cell, row)) for row in rows])
