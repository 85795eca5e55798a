"""`imaging predict`."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from imaging.core.errors import Failure, InputError, suggestion
from imaging.core.files import digest, remove, write_text
from imaging.core.progress import say, track, warn
from imaging.core.terms import MaskFormat, Task
from imaging.data import Inputs
from imaging.data.discovery import Data
from imaging.evaluation.familiarity import Familiarity
from imaging.inference.journal import JOURNAL, Journal
from imaging.inference.loading import load
from imaging.inference.model import Model
from imaging.inference.opening import table_model
from imaging.inference.outputs import (
    ATTENTION,
    LESIONS,
    PREDICTIONS,
    write_tables,
)
from imaging.inference.pipeline import batches, run_model, tuned_for
from imaging.networks.ranks import Ranks, joined
from imaging.workflows.output import FAILURES, check_output, replacing, room_in, write_failures
from imaging.workflows.prediction_inputs import inputs_for
from imaging.workflows.recording import Recorder, Wanted
from imaging.workflows.settings import settle
from imaging.workflows.several_devices import count_processes, launch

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
    flips: bool | None = None,
    explain: bool | None = False,
    overwrite: bool = False,
    **options: Any,
) -> Predictions:
    """Run a model over a file, a series, a folder or a table, and write predictions.csv and any masks to `out`.

    With `explain`, each case also gets a picture of where the model found its evidence.
    If `out` holds an unfinished prediction with the same model, input and options, it goes on from there.
    """
    settings, out = settle(options), Path(out)
    wanted = Wanted(format and str(format), bool(probabilities), flips, bool(explain))
    if not isinstance(model, Model) and (processes := count_processes(settings.device)) > 1:
        return launch(partial(predict, model, input, out, overwrite=overwrite, **asdict(wanted), **options), processes)
    with joined(out) as ranks:
        ranks.first(lambda: check_output(out, input, FILES, overwrite or (out / JOURNAL).exists()))
        if of_table := table_model(model):
            if format or probabilities or flips:
                raise InputError("--format, --probabilities and --flips are for images, and this is a table's model.")
            from imaging.workflows.table_prediction import predict_table

            return ranks.first(lambda: predict_table(of_table, input, out, settings, wanted.explain))
        loaded = model if isinstance(model, Model) else load(model, device=settings.device)
        _check_format(format, loaded)
        inputs = ranks.first(lambda: inputs_for(loaded, input, settings))
        return _predict(loaded, inputs, out, wanted, ranks, overwrite)


def _predict(model: Model, inputs: Inputs, out: Path, wanted: Wanted, ranks: Ranks, overwrite: bool) -> Predictions:
    """Every rank writes the files of its own cases, and rank 0 the tables."""
    signature = digest(model.identity, inputs.root.resolve(), wanted)
    recorder, journal = Recorder(model, inputs.cases, out, wanted), Journal(out, signature)

    def begin() -> set[str]:
        if journal.file.exists() and not journal.resumes and not overwrite:
            raise InputError(
                f"{out}: this folder holds an unfinished prediction with another model, input or options. "
                "Repeat that command to finish it, choose another --out, or pass --overwrite."
            )
        stack.enter_context(replacing(out, FILES, journal.resumes, overwrite))
        journal.begin()
        journal.absorb()
        journal.drop_stale(recorder.stamps)
        if journal.resumes:
            say(f"Going on with {len(inputs.cases) - len(journal.places)} of {len(inputs.cases)} cases.")
        return set(journal.places)

    @room_in(out)
    def work() -> tuple[list[Failure], set[str]]:
        own = journal if ranks.leads else Journal(out, signature, ranks.rank)
        own.begin()
        waiting = [case for case in inputs.cases if case.id not in done]
        mine = list(chain.from_iterable(batches(model, waiting)[ranks.rank :: ranks.size]))
        options: dict[str, Any] = {"flips": wanted.flips, "probabilities": wanted.probabilities}
        outcomes = run_model(tuned_for(model, len(waiting)), mine, partial(recorder.record, own), **options)
        return list(filter(None, track(outcomes, "Predicting", len(mine)))), set(own.places)

    def conclude() -> Predictions:
        journal.absorb()
        if any(finished - journal.places.keys() for _, finished in shares):
            raise InputError(f"{out}: some ranks' results are not here. All need --out on a shared file system.")
        failures = (*inputs.failures, *sorted((one for own, _ in shares for one in own), key=lambda one: one.case))
        rows = write_tables(out, journal, [case.id for case in inputs.cases if case.id in journal.places])
        write_failures(out, failures)
        drift = report_drift(model.record.familiarity, rows, out, "images")
        journal.end()
        return Predictions(out, tuple(rows), failures, drift)

    with ExitStack() as stack:
        done = ranks.first(begin)
        shares = ranks.each(work)
        return ranks.first(conclude)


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
