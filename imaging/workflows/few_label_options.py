"""The options for learning from few labels."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import AfterValidator, Field

from imaging.core.errors import InputError, suggestion
from imaging.core.schema import Schema
from imaging.core.terms import Task
from imaging.data.options import Words
from imaging.planning.plan import CUSTOM_BACKBONE
from imaging.workflows.output import check_output

if TYPE_CHECKING:
    from imaging.workflows.settings import Settings

_TABLE = "a table without images"
_BEYOND_AN_IMAGE = ("--group", "--features", "--text")
_NEED_TRAINING = ("--unlabelled", "--search", "snapshots", "your own network")
_RIVALS = {
    _TABLE: ("--task anomaly", "--head", "--unlabelled", "--search"),
    "--task anomaly": (*_NEED_TRAINING, "--folds"),
    "--head": (*_NEED_TRAINING, *_BEYOND_AN_IMAGE),
    "--unlabelled": (*_BEYOND_AN_IMAGE, "--task regress"),
    "--search": ("--folds",),  # every case would be both searched on and reported on
}

# What can be searched: its place in the plan, and its choices or its range. A range above 0 is logarithmic.
SEARCHABLE: dict[str, tuple[str, list[Any] | tuple[float, float]]] = {
    "learning_rate": ("schedule", (3e-4, 3e-2)),
    "encoder_rate": ("schedule", (0.02, 1)),
    "weight_decay": ("schedule", (1e-3, 1)),
    "frozen": ("schedule", (0, 0.8)),
    "optimiser": ("schedule", ["adamw", "muon"]),
    "foreground": ("schedule", (0, 0.9)),
    "warp": ("augment.batch", (0, 1)),
    "rotation": ("augment.batch", (0, 45)),
    "brightness": ("augment.batch", (0, 0.5)),
    "contrast": ("augment.batch", (0, 0.5)),
    "noise": ("augment.batch", (0, 0.3)),
}


def _searchable(keys: tuple[str, ...]) -> tuple[str, ...]:
    names = tuple(dict.fromkeys(key.rpartition(".")[2] for key in keys))
    for name in names:
        if name not in SEARCHABLE:
            raise ValueError(f"'{name}' cannot be searched. {suggestion(name, SEARCHABLE)}")
    return names


class FewLabelOptions(Schema):
    """Every option is described in docs/few-labels.md."""

    confidence: float = Field(default=0.95, gt=0.5, lt=1)
    search: Annotated[Words, AfterValidator(_searchable)] = ()
    trials: int = Field(default=6, ge=2)


def check_methods(settings: "Settings", out: Path, images: bool) -> None:
    """Refuse methods that do not go together, or with data that has no `images`."""
    if settings.unlabelled:
        check_output(out, settings.unlabelled, (), overwrite=True)
    head, task = settings.network.head, settings.task
    if head == "reconstruction":
        raise InputError("network.head: 'reconstruction' is what `imaging pretrain` makes. Leave the setting out.")
    if (head == "anomaly") != (task is Task.ANOMALY):
        raise InputError("network.head: 'anomaly' and --task anomaly go together. Give only the task.")
    given = {
        "--task anomaly": task is Task.ANOMALY,
        "--head": head not in ("trained", "anomaly"),
        "--unlabelled": settings.unlabelled,
        "--search": settings.search,
        "--folds": settings.folds,
        "--group": settings.group,
        "--features": settings.features,
        "--text": settings.text,
        "--task regress": task is Task.REGRESS,
        _TABLE: not images,
        "snapshots": settings.snapshots > 1,
        "your own network": settings.network.backbone == CUSTOM_BACKBONE,
    }
    for method, rivals in _RIVALS.items():
        for rival in rivals:
            if given[method] and given[rival]:
                raise InputError(f"{method} cannot be combined with {rival}. Leave one of them out.")
