"""Opens a stored model."""

from pathlib import Path

from torch import nn

from imaging.core.errors import InputError
from imaging.inference.folder import WEIGHTS, find_model, read_record
from imaging.inference.model import Model
from imaging.inference.studies import empty_members
from imaging.networks.build import build_network
from imaging.networks.device import find_hardware
from imaging.networks.ensemble import combine, count_members
from imaging.networks.transfer import read_weights
from imaging.planning.plan import CUSTOM_BACKBONE


def load(model: str | Path, *, network: nn.Module | None = None, device: str = "auto") -> Model:
    """Open a run folder or its model/ folder. A model trained with your own `network` needs one built alike."""
    folder = find_model(Path(model))
    record = read_record(folder)
    if network is None and record.plan.network.backbone == CUSTOM_BACKBONE:
        raise InputError(
            f"{folder}: this model was trained with your own network, and a model folder holds no code. "
            "Build that network in Python and open the model with imaging.load(model, network=...)."
        )
    hardware = find_hardware(device)
    first = build_network(record.plan) if network is None else network
    weights = read_weights(folder / WEIGHTS)
    built = combine(empty_members(record, first, min(record.members, count_members(weights))))
    try:
        built.load_state_dict(weights)
    except RuntimeError as error:
        mend = "Copy the model folder again" if network is None else "Build the network as it was for training"
        detail = " ".join(str(error).split())[:300]
        raise InputError(f"{folder / WEIGHTS}: the weights do not fit the network ({detail}). {mend}.") from None
    return Model(record, built, hardware, folder.absolute())
