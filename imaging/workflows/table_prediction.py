"""`imaging predict` and `imaging evaluate`, for a model of a table without images."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from torch import Tensor

from imaging.clinical.cells import Sheet
from imaging.clinical.cohort import gather_test_rows, list_rows
from imaging.clinical.copies import RowKeys, row_hashes
from imaging.core.errors import InputError, listing
from imaging.core.files import write_csv, write_text
from imaging.core.progress import say, track, warn
from imaging.data import Data
from imaging.data.factors import find_factors
from imaging.data.overlap import Overlap
from imaging.data.patients import patient_column
from imaging.inference.neighbours import Neighbours
from imaging.inference.opening import table_model
from imaging.inference.outputs import PREDICTIONS, SHAP, answer_row, trust_row
from imaging.inference.table_model import TableModel
from imaging.report.evaluation import evaluation_page
from imaging.workflows import evaluate, predict
from imaging.workflows.assessment import REPORT, without_seen, write_numbers
from imaging.workflows.output import replacing, write_failures
from imaging.workflows.settings import Settings
from imaging.workflows.table_assessment import Scored, assess_rows, table_results

_SIMILAR = "explanations/similar.csv"


def predict_table(model: TableModel, input: Data, out: Path, settings: Settings, explain: bool) -> predict.Predictions:
    """One row of predictions.csv for each row of the table, in its order."""
    found = list_rows(model.read(input, settings), settings, sides=False)
    cases, patient = [draft.id for draft in found.drafts], patient_column(found, settings)
    sheet = Sheet.of([draft.cells for draft in found.drafts])
    matrix, unseen = model.encode(sheet), _unseen_values(model, sheet)
    rows = [
        {"case": draft.id, **({"patient": draft.get(patient)} if patient else {}), **answer_row(one), **trust_row(one)}
        for draft, one in zip(found.drafts, model.predictions(matrix), strict=True)
    ]
    for place, row in enumerate(rows) if unseen else ():
        row["unseen_values"] = "|".join(column for column, cells in unseen.items() if cells[place])
    explanations = _explanations(model, cases, sheet, matrix) if explain else {}
    with replacing(out, predict.FILES):
        for name, own in explanations.items():
            write_csv(out / name, list(own[0]), own)
            say(f"Explanations: {out / name}")
        drift = predict.report_drift(model.record.familiarity, rows, out, "rows")
        write_csv(out / PREDICTIONS, list(rows[0]), rows)
    return predict.Predictions(out, tuple(rows), (), drift)


def evaluate_table(
    model: TableModel, data: Data, out: Path, settings: Settings, against: object
) -> evaluate.Evaluation:
    other = None if against is None else table_model(against)
    if against is not None and other is None:
        raise InputError("--against: one model is of a table and the other of images. Evaluate each by itself.")
    models = [model, other] if other else [model]
    evaluate.check_comparable(model, models[-1])
    table = model.read(data, settings)
    spellings = [one.plan.encoding.check(table.columns, table.name) for one in models]
    cohort, whole = gather_test_rows(table, settings, model.labels)
    overlaps = [
        RowKeys.beside(one.folder).overlap(
            row_hashes(_respelt(whole.sheet, own), *one.plan.encoding.inputs), cohort.cases
        )
        for one, own in zip(models, spellings, strict=True)
    ]
    new = without_seen(cohort.cases, _either(overlaps[0], overlaps[-1]), settings.seen_cases == "keep")
    sample, factors = whole.of(new.cases), find_factors(cohort, settings.by, settings.site)
    _unseen_values(model, sample.sheet)
    theirs = other.winner.answer(_respelt(sample.sheet, spellings[-1])) if other else None
    rival = table_results(other, sample, theirs, settings.specificity) if other and theirs else None
    scored, facts = [Scored.by(model, sample)], {"overlap": new.overlap}
    part = assess_rows("test", model, sample, scored, factors, facts, settings.specificity, rival)
    with replacing(out, evaluate.FILES):
        metrics = write_numbers(out, evaluate.FILES[0], [part])
        write_text(out / REPORT, evaluation_page([part], model.record, cohort, cohort.failures))
        write_failures(out, cohort.failures)
    return evaluate.Evaluation(out, metrics, cohort.failures)


def _respelt(sheet: Sheet, spellings: dict[str, str]) -> Sheet:
    """With the columns under the names that a model knows."""
    if all(name == own for name, own in spellings.items()):
        return sheet
    rows = zip(*map(sheet.cells, spellings.values()), strict=True)
    return Sheet.of([dict(zip(spellings, cells, strict=True)) for cells in rows])


def _either(first: Overlap, second: Overlap) -> Overlap:
    checked = first.images_checked and second.images_checked, first.patients_checked and second.patients_checked
    return Overlap(first.images | second.images, first.patients | second.patients, *checked)


def _unseen_values(model: TableModel, sheet: Sheet) -> dict[str, Any]:
    unseen = {column: cells for column, cells in model.plan.encoding.unseen(sheet).items() if cells.any()}
    for column, cells in unseen.items():
        values = listing(map(repr, dict.fromkeys(sheet.take(cells).cells(column))), 3)
        warn(
            f"Column '{column}' has values that the model does not know ({values}) "
            f"in {cells.sum():,} of {len(cells):,} rows. They count as missing."
        )
    return unseen


def _explanations(
    model: TableModel, cases: Sequence[str], sheet: Sheet, matrix: Tensor
) -> dict[str, list[dict[str, Any]]]:
    background = model.plan.encoding.background()
    shares = (model.shares(row, background) for row in track(matrix.numpy(), "Explaining", len(cases)))
    files: dict[str, list[dict[str, Any]]] = {
        SHAP: [
            {"case": case, "output": own.output, "base": own.base}
            | {f"shap_{name}": v for name, v in own.values.items()}
            for case, own in zip(cases, shares, strict=True)
        ]
    }
    if neighbours := Neighbours.of(model):
        files[_SIMILAR] = [
            {"case": case, **one} for case, near in zip(cases, neighbours.near(sheet), strict=True) for one in near
        ]
    else:
        warn("No similar cases are listed: they are kept in the run folder, and this model came without it.")
    return files
