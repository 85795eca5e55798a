"""`imaging.load`, for models of images and of tables alike."""

from pathlib import Path

from torch import nn

from imaging.core.errors import InputError
from imaging.inference import loading
from imaging.inference.model import Model
from imaging.inference.table_model import TableModel, load_table_model
from imaging.inference.table_record import read_table_record


def load(model: str | Path, *, network: nn.Module | None = None, device: str = "auto") -> Model | TableModel:
    """Open a run folder or its model/ folder. A model trained with your own `network` needs one built alike."""
    of_table = table_model(model)
    if of_table and network is not None:
        raise InputError(f"{model}: this is a model of a table, which has its own network. Leave `network` out.")
    return of_table or loading.load(model, network=network, device=device)


def table_model(model: object) -> TableModel | None:
    """The model, opened if need be, if it is one of a table."""
    if not isinstance(model, str | Path):
        return model if isinstance(model, TableModel) else None
    for folder in (Path(model), Path(model) / "model"):
        if record := read_table_record(folder):
            return load_table_model(folder, record)
    return None
