"""`imaging export`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from imaging.core.errors import Failure, InputError
from imaging.core.files import atomic, write_text
from imaging.inference.folder import CARD, RECORD
from imaging.inference.loading import load
from imaging.inference.model import Model
from imaging.inference.onnx import convert
from imaging.report.recipe import recipe
from imaging.workflows.output import check_output, replacing
from imaging.workflows.settings import settle

_GRAPH = "model.onnx"
_STUDY = (
    "\n## One study at a time\n\nThis model pools a study's images. Give it all the images of one study as one batch. "
    "It returns a single row of scores.\n"
)
_FILES = (_GRAPH, RECORD, CARD)


@dataclass(frozen=True)
class Export:
    """`difference` is the largest between the scores of `file` and of the torch network, on noise."""

    file: Path
    difference: float
    failures: tuple[Failure, ...] = ()


def export(model: str | Path | Model, out: str | Path, *, overwrite: bool = False, **options: Any) -> Export:
    """Write a model's network as ONNX, with its record and the steps that a caller takes around it."""
    out = Path(out)
    settle(options)
    check_output(out, None, _FILES, overwrite)
    loaded = model if isinstance(model, Model) else load(model, device="cpu")
    if loaded.record.fusions:
        raise InputError(
            "This model also reads clinical data, and the reading of cells cannot be written as ONNX. "
            "Use it through `imaging predict` or imaging.load."
        )
    graph, _, difference = convert(loaded.network, loaded.plan, trials=2)
    with replacing(out, _FILES), atomic(out / _GRAPH) as scratch:
        write_text(out / RECORD, loaded.record.model_dump_json(indent=1))
        write_text(out / CARD, recipe(loaded.record) + _STUDY * bool(loaded.record.group))
        scratch.write_bytes(graph)
    return Export(out / _GRAPH, difference)
