"""The verbs. Each is the Python function of the same name."""

from pathlib import Path
from typing import Annotated, Any

import typer

import imaging
from imaging.cli.options import (
    BY,
    DATA_OPTIONS,
    FEW_LABELS,
    FOLDS,
    PLAN_OPTIONS,
    PREDICT_OPTIONS,
    RESUME,
    Data,
    Model,
    Out,
    verb,
)
from imaging.cli.printing import finish, show_run, show_verdict, tell
from imaging.core.terms import MaskFormat

app = typer.Typer(
    help="Train and run classifiers and segmenters for X-ray, CT, MRI and mammograms.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
_FOR_LABELS = ("task", "target", "positive", "site", "group", "features", "text")


@verb(app)
def demo(out: Out = Path("imaging-demo"), **options: Any) -> None:
    """Train and predict on synthetic scans. Needs no data and no download."""
    done = imaging.demo(out, **options)
    tell("\nAll scans were synthetic, so these scores say nothing about real patients.")
    for run in (done.classifier, done.segmenter):
        show_run(run)
    tell(f"Predictions for new scans: {done.classified.out / 'predictions.csv'} and {done.segmented.out / 'masks'}")
    finish(done.failures, out)


@verb(app, *PLAN_OPTIONS, *DATA_OPTIONS)
def inspect_(
    data: Data,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Also write a page and cases.csv here.")] = None,
    **options: Any,
) -> None:
    """Describe a data set, list its problems, and show the plan that training would use."""
    done = imaging.inspect(data, out, **options)
    tell(done.summary)
    raise typer.Exit(3 if done.failures else 0)


@verb(app, *PLAN_OPTIONS, *FEW_LABELS, RESUME, FOLDS, BY, *DATA_OPTIONS)
def train(data: Data, out: Out, **options: Any) -> None:
    """Train a model on labelled images, and measure it on held-out patients."""
    run = imaging.train(data, out, **options)
    show_run(run)
    finish(run.failures, out)


@verb(app, *(one for one in (*PLAN_OPTIONS, RESUME, *DATA_OPTIONS) if one.name not in _FOR_LABELS))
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


@verb(app, *PREDICT_OPTIONS, *DATA_OPTIONS)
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


@verb(app, BY, *DATA_OPTIONS)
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


@verb(app)
def export(model: Model, out: Out, **options: Any) -> None:
    """Write a model as ONNX, with the steps to take before and after it."""
    done = imaging.export(model, out, **options)
    tell(f"{done.file} agrees with the torch network to {done.difference:.0e}. Read {out / 'README.md'} next.")
