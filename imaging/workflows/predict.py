"""`imaging predict`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from imaging.core.errors import Failure, InputError, suggestion
from imaging.core.files import digest, remove, write_text
from imaging.core.progress import say, track, warn
from imaging.core.terms import MaskFormat, Task
from imaging.data import Case, case_stamp
from imaging.data.discovery import Data
from imaging.evaluation.familiarity import Familiarity
from imaging.inference.joint import cells_of
from imaging.inference.journal import JOURNAL, Journal
from imaging.inference.loading import load
from imaging.inference.model import Model
from imaging.inference.opening import table_model
from imaging.inference.outputs import (
    ATTENTION,
    LESIONS,
    PREDICTIONS,
    SHAP,
    answer_row,
    attention_rows,
    lesion_rows,
    mask_row,
    output_names,
    study_row,
    trust_row,
    write_tables,
)
from imaging.inference.pipeline import run_model, tuned_for
from imaging.inference.predictions import MaskPrediction, Prediction
from imaging.workflows.output import FAILURES, check_output, replacing, write_failures
from imaging.workflows.prediction_inputs import clinical_gaps, inputs_for
from imaging.workflows.settings import settle

_DRIFT = "drift.txt"
FILES = (PREDICTIONS, LESIONS, ATTENTION, "masks", "probabilities", "explanations", _DRIFT, FAILURES, JOURNAL)


@dataclass(frozen=True)
class Predictions:
    """`rows` are those of predictions.csv. `drift` is set if the images as a whole are unlike the training images."""

    out: Path
    rows: tuple[dict[str, Any], ...]
    failures: tuple[Failure, ...]
    drift: str | None = None


def predict(
    model: str | Path | Model,
    input: Data,
    out: str | Path,
    *,
    format: MaskFormat | str | None = None,
    probabilities: bool | None = False,
    flips: bool | None = False,
    explain: bool | None = False,
    overwrite: bool = False,
    **options: Any,
) -> Predictions:
    """Run a model over a file, a series, a folder or a table, and write predictions.csv and any masks to `out`.

    With `explain`, each case also gets a picture of where the model found its evidence.
    If `out` holds an unfinished prediction with the same model, input and options, it goes on from there.
    """
    settings, out, probabilities, flips = settle(options), Path(out), bool(probabilities), bool(flips)
    check_output(out, input, FILES, overwrite or (out / JOURNAL).exists())
    if of_table := table_model(model):
        if format or probabilities or flips:
            raise InputError("--format, --probabilities and --flips are for images, and this is a model of a table.")
        from imaging.workflows.table_prediction import predict_table

        return predict_table(of_table, input, out, settings, bool(explain))
    loaded = model if isinstance(model, Model) else load(model, device=settings.device)
    _check_format(format, loaded)
    inputs = inputs_for(loaded, input, settings)
    journal = Journal(
        out, digest(loaded.identity, inputs.root.resolve(), str(format), probabilities, flips, bool(explain))
    )
    if journal.file.exists() and not journal.resumes and not overwrite:
        raise InputError(
            f"{out}: this folder holds an unfinished prediction with another model, input or options. "
            "Repeat that command to finish it, choose another --out, or pass --overwrite."
        )
    names, gaps = output_names(inputs.cases), clinical_gaps(loaded, inputs.cases)

    def stamp(case: Case) -> str:
        return digest(case_stamp(case), names[case.id], cells_of(case.columns, loaded.record.columns))

    stamps = {case.id: stamp(case) for case in inputs.cases}
    explained = None
    if explain:
        from imaging.workflows.explaining import explainer, shap_row

        explained = explainer(loaded)

    def finish(case: Case, found: Prediction) -> Failure | None:
        details = {}
        if isinstance(found, MaskPrediction):
            row, lesions = mask_row(found, out, names[case.id], format, probabilities), lesion_rows(found)
        else:
            row, lesions = answer_row(found) | gaps.get(case.id, {}), []
            if case.group:
                row, details[ATTENTION] = row | study_row(found), attention_rows(found)
            if explain and loaded.record.fusions:
                details[SHAP] = [shap_row(loaded, case, found)]
        try:
            row |= trust_row(found) | (
                explained(case, found, out, f"explanations/{names[case.id]}") if explained else {}
            )
        except InputError as error:
            return Failure(case.id, str(error))
        done = stamp(case) if case.group else stamps[case.id]  # a study that lost an image is tried again on resuming
        journal.add(case.id, stamp=done, row=row, lesions=lesions, details=details)
        return None

    with replacing(out, FILES, resume=journal.resumes):
        journal.begin()
        journal.drop_stale(stamps)
        waiting = [case for case in inputs.cases if case.id not in journal.places]
        if journal.resumes:
            say(f"Going on with {len(waiting)} of {len(inputs.cases)} cases.")
        outcomes = run_model(tuned_for(loaded, len(waiting)), waiting, finish, flips=flips, probabilities=probabilities)
        failures = [*inputs.failures, *filter(None, track(outcomes, "Predicting", len(waiting)))]
        rows = write_tables(out, journal, [case.id for case in inputs.cases if case.id in journal.places])
        write_failures(out, failures)
        drift = report_drift(loaded.record.familiarity, rows, out, "images")
        journal.end()
    return Predictions(out, tuple(rows), tuple(failures), drift)


def report_drift(usual: Familiarity | None, rows: Sequence[dict[str, Any]], out: Path, cases: str) -> str | None:
    file = out / _DRIFT
    remove(file)
    if not usual:
        return None
    found = usual.drift([row["unfamiliarity"] for row in rows], cases)
    message: str | None = found["message"]
    if message:
        write_text(file, f"{message}\n")
        warn(message)
    elif found["unfamiliar"]:
        warn(f"{found['unfamiliar']} of {len(rows)} {cases} are unlike those of training; see the column 'unfamiliar'.")
    return message


def _check_format(format: str | None, model: Model) -> None:
    if format is None:
        return
    if format not in list(MaskFormat):
        raise InputError(f"--format: '{format}' is not a mask format. {suggestion(format, MaskFormat)}")
    if model.plan.task != Task.SEGMENT:
        raise InputError("--format: this model writes no masks. Leave the option out.")
    if format == MaskFormat.PNG and model.plan.dims == 3:
        raise InputError("--format: PNG cannot hold this model's volumes. Use nifti, dicom-seg or rtstruct.")
