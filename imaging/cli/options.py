"""The options that verbs share."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from imaging.core.terms import Modality, Task

Verb = Callable[..., None]


def option(name: str, kind: Any, metavar: str | None, help: str, negatable: bool = False) -> inspect.Parameter:
    declared = typer.Option(f"--{name}" + f"/--no-{name}" * negatable, metavar=metavar, help=help, show_default=False)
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
    option("weights", str, "SOURCE", "Start from a run or nnU-Net folder, a file, a hub id, a timm name, or 'none'."),
]
PREDICT_OPTIONS = [
    option("probabilities", bool, None, "Also write a probability map for each label of a segmenter."),
    option(
        "flips", bool, None, "Average over mirror images. Slower. Default: only for nnU-Net models.", negatable=True
    ),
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


def verb(group: typer.Typer, *shared: inspect.Parameter) -> Callable[[Verb], Verb]:
    """Registers a command whose `**options` are the shared ones."""

    def register(function: Verb) -> Verb:
        own = list(inspect.signature(function).parameters.values())[:-1]
        function.__signature__ = inspect.Signature([*own, *shared, *RUN_OPTIONS])  # type: ignore[attr-defined]
        function.__annotations__ = {part.name: part.annotation for part in [*own, *shared, *RUN_OPTIONS]}
        return group.command(function.__name__.removesuffix("_"))(function)

    return register


Data = Annotated[Path, typer.Argument(metavar="DATA", help="A folder of labelled images, or a table of cases.")]
Model = Annotated[Path, typer.Argument(metavar="MODEL", help="A run folder, its model/ folder, or nnU-Net's.")]
Out = Annotated[Path, typer.Option(metavar="DIR", help="The folder for the results.")]
