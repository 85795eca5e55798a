"""The command line. It parses and prints; each verb is the Python function of the same name."""

import inspect
import signal
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
import typer.core

import imaging
from imaging.core.errors import Failure, InputError
from imaging.core.launcher import find_place
from imaging.core.terms import MaskFormat, Modality, Task

if TYPE_CHECKING:
    from imaging.workflows.train import Run

typer.core.HAS_RICH = False  # or releases before 0.21 put backslashes in plain help
app = typer.Typer(
    help="Train and run classifiers and segmenters for X-ray, CT, MRI and mammograms.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
Verb = Callable[..., None]
_FOR_LABELS = ("task", "target", "positive", "site", "group", "features", "text")


def option(name: str, kind: Any, metavar: str | None, help: str) -> inspect.Parameter:
    declared = typer.Option(f"--{name}", metavar=metavar, help=help, show_default=False)
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, declared]
    )


DATA_OPTIONS = [
    option("table", Path, "FILE", "A CSV or Excel table that names the images."),
    option("images", str, "PATTERN", "Where the images are, such as '{patient}/{patient}_{channel}.nii.gz'."),
    option("masks", str, "PATTERN", "Where the masks are, such as '{patient}/organs/{label}.nii.gz'."),
    option("where", list[str], "COL=VALUE", "Keep only the cases with this value. May be repeated."),
    option("split", str, "COL|FILE", "Use your own split into train, validation and test."),
    option("target", str, "COL,COL", "The column or columns that hold the classes."),
    option("positive", str, "CLASS", "Which of two classes is the finding."),
    option("patient", str, "COL", "The column that identifies the patient."),
    option("site", str, "COL", "The column that names the hospital."),
    option("group", str, "COL,COL", "One prediction for all the images that share these columns, such as a study."),
    option("features", str, "COL,COL", "Clinical columns to learn from, or 'all'."),
    option("text", str, "COL", "A column of free text to learn from."),
    option("modality", Modality, None, "The kind of image, where the files do not say."),
]
PLAN_OPTIONS = [
    option("time", str, "5m", "How long the whole training may take. Default: what suits the data and the machine."),
    option("steps", int, "N", "Train for this many steps, in place of --time."),
    option("task", Task, None, "Needed for regress and anomaly, and where the data has both classes and masks."),
    option("backbone", str, "NAME", "cnn, resnet, unet, residual-unet, or any timm or torchvision network."),
    option("weights", str, "SOURCE", "Start from a run folder, a weights file or a timm name; 'none' for random."),
]
PREDICT_OPTIONS = [
    option("probabilities", bool, None, "Also write a probability map for each label of a segmenter."),
    option("flips", bool, None, "Average over the mirror images that training used. Slower."),
    option("explain", bool, None, "Also draw each result over its image: a class-activation map, or the outlines."),
]
FEW_LABELS = [
    option("unlabelled", Path, "DIR", "Also learn from these images, by the model's own confident answers."),
    option("head", str, "NAME", "Freeze the encoder, and fit this on it: logistic, svm, knn or boosting."),
    option("search", str, "NAME,NAME", "Spend half the budget on finding these settings, such as learning_rate."),
]
FOLDS = option("folds", str, "K|site", "Cross-validate within the one budget: K folds by patient, or one a site.")
RESUME = option("resume", bool, None, "Go on with the run in --out from its last checkpoint, or start it if it is new.")
BY = option("by", str, "COL,COL", "Also score the subgroups in these columns.")
RUN_OPTIONS = [
    option("config", Path, "FILE", "Settings in a YAML file."),
    option("set", list[str], "KEY=VALUE", "Change one setting or one line of the plan. May be repeated."),
    option(
        "device",
        str,
        "D",
        "cpu, mps, cuda:N, cuda:0,1 or cuda:all. Default: a GPU if there is one.",
    ),
    option("seed", int, "N", "Fixes the split and all other chance. Default: 0."),
    option("cache", Path, "DIR", "Where preprocessed images are kept."),
    option("overwrite", bool, None, "Replace earlier results in the --out folder."),
]


def verb(*shared: inspect.Parameter) -> Callable[[Verb], Verb]:
    """Registers a command whose `**options` are the shared ones."""

    def register(function: Verb) -> Verb:
        own = list(inspect.signature(function).parameters.values())[:-1]
        function.__signature__ = inspect.Signature([*own, *shared, *RUN_OPTIONS])  # type: ignore[attr-defined]
        function.__annotations__ = {part.name: part.annotation for part in [*own, *shared, *RUN_OPTIONS]}
        return app.command(function.__name__.removesuffix("_"))(function)

    return register


Data = Annotated[Path, typer.Argument(metavar="DATA", help="A folder of labelled images, or a table of cases.")]
Model = Annotated[Path, typer.Argument(metavar="MODEL", help="A run folder, or the model/ folder in it.")]
Out = Annotated[Path, typer.Option(metavar="DIR", help="The folder for the results.")]


@verb()
def demo(out: Out = Path("imaging-demo"), **options: Any) -> None:
    """Train and predict on synthetic scans. Needs no data and no download."""
    done = imaging.demo(out, **options)
    tell("\nAll scans were synthetic, so these scores say nothing about real patients.")
    for run in (done.classifier, done.segmenter):
        show_run(run)
    tell(f"Predictions for new scans: {done.classified.out / 'predictions.csv'} and {done.segmented.out / 'masks'}")
    finish(done.failures, out)


@verb(*PLAN_OPTIONS, *DATA_OPTIONS)
def inspect_(
    data: Data,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Also write a page and cases.csv here.")] = None,
    **options: Any,
) -> None:
    """Describe a data set, list its problems, and show the plan that training would use."""
    done = imaging.inspect(data, out, **options)
    tell(done.summary)
    raise typer.Exit(3 if done.failures else 0)


@verb(*PLAN_OPTIONS, *FEW_LABELS, RESUME, FOLDS, BY, *DATA_OPTIONS)
def train(data: Data, out: Out, **options: Any) -> None:
    """Train a model on labelled images, and measure it on held-out patients."""
    run = imaging.train(data, out, **options)
    show_run(run)
    finish(run.failures, out)


@verb(*(one for one in (*PLAN_OPTIONS, RESUME, *DATA_OPTIONS) if one.name not in _FOR_LABELS))
def pretrain(
    data: Annotated[Path, typer.Argument(metavar="DATA", help="A folder or a table of images. Labels are not used.")],
    out: Out,
    **options: Any,
) -> None:
    """Learn starting weights from unlabelled images, for `train --weights`."""
    done = imaging.pretrain(data, out, **options)
    tell(
        "Squared error in hidden parts of {cases} validation images: {error:.3f}. "
        "Filling in the mean gives {error_of_mean:.3f}.".format(**done.metrics["validation"])
    )
    tell(f"After {done.steps} steps. Train from it with --weights {out}")
    finish(done.failures, out)


@verb(*PREDICT_OPTIONS, *DATA_OPTIONS)
def predict(
    model: Model,
    input: Annotated[Path, typer.Argument(metavar="INPUT", help="An image, a DICOM series, a folder or a table.")],
    out: Out,
    format: Annotated[MaskFormat | None, typer.Option(help="Default: NIfTI for volumes, PNG for pictures.")] = None,
    **options: Any,
) -> None:
    """Run a model on new images. After an interruption, the same command goes on where it stopped."""
    done = imaging.predict(model, input, out, format=format, **options)
    tell(f"{len(done.rows)} predicted: {out / 'predictions.csv'}")
    finish(done.failures, out)


@verb(BY, *DATA_OPTIONS)
def evaluate(
    model: Model,
    data: Data,
    out: Out,
    against: Annotated[Path | None, typer.Option(metavar="MODEL", help="A second model, to compare with.")] = None,
    **options: Any,
) -> None:
    """Measure a model on labelled images that it has not seen."""
    done = imaging.evaluate(model, data, out, against=against, **options)
    show_verdict(done.metrics, out)
    finish(done.failures, out)


@verb()
def export(model: Model, out: Out, **options: Any) -> None:
    """Write a model as ONNX, with the steps to take before and after it."""
    done = imaging.export(model, out, **options)
    tell(f"{done.file} agrees with the torch network to {done.difference:.0e}. Read {out / 'README.md'} next.")


def tell(text: str, err: bool = False) -> None:
    """Once, however many ranks there are."""
    if not find_place().rank:
        typer.echo(text, err=err)


def show_run(run: "Run") -> None:
    show_verdict(run.metrics, run.out)
    tell(f"Model, after {run.steps} steps: {run.out / 'model'}")


def show_verdict(metrics: dict[str, Any], out: Path) -> None:
    from imaging.report.verdict import in_short

    for name, summary in metrics.items():
        tell(in_short(name, summary))
    tell(f"Report: {out / 'report.html'}")


def finish(failures: Sequence[Failure], out: Path) -> None:
    if failures:
        tell(f"{len(failures)} failed; see {out / 'failures.csv'}. The first: {failures[0].cause}", err=True)
        raise typer.Exit(3)


def main() -> None:
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        app(prog_name="imaging")
    except InputError as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(2)
