"""Opens a stored model."""

from pathlib import Path

from torch import nn

from imaging.core.errors import InputError
from imaging.core.progress import say
from imaging.inference.folder import WEIGHTS, find_model, read_record
from imaging.inference.frozen import with_head
from imaging.inference.model import Model
from imaging.inference.nnunet import find_checkpoints, read_nnunet
from imaging.inference.studies import empty_members
from imaging.networks.build import build_network
from imaging.networks.device import find_hardware
from imaging.networks.ensemble import combine, count_members
from imaging.networks.files import read_weights
from imaging.planning.plan import CUSTOM_BACKBONE


def load(model: str | Path, *, network: nn.Module | None = None, device: str = "auto") -> Model:
    """Open a run folder, its model/ folder, or a model that nnU-Net v2 trained.

    A model trained with your own `network` needs one built alike.
    """
    if checkpoints := find_checkpoints(Path(model)):
        folder, file = checkpoints[0].parent, checkpoints[0]
        record, weights = read_nnunet(checkpoints)
        mend = "Its trainer may have changed the network; only nnU-Net's plain and residual-encoder U-Nets are known"
        mirrors = " Like nnU-Net, it averages over mirror images; --no-flips is faster."
        say(f"An nnU-Net model of {len(checkpoints)} fold(s).{mirrors * record.plan.network.mirrored}")
    else:
        folder = find_model(Path(model))
        file, record, mend = folder / WEIGHTS, read_record(folder), "Copy the model folder again"
        weights = read_weights(file)
    if network is None and record.plan.network.backbone == CUSTOM_BACKBONE:
        raise InputError(
            f"{folder}: this model was trained with your own network, and a model folder holds no code. "
            "Build that network in Python and open the model with imaging.load(model, network=...)."
        )
    hardware = find_hardware(device)
    first = with_head(build_network(record.plan), record.plan) if network is None else network
    built = combine(empty_members(record, first, min(record.members, count_members(weights))))
    try:
        built.load_state_dict(weights)
    except RuntimeError as error:
        mend = mend if network is None else "Build the network as it was for training"
        detail = " ".join(str(error).split())[:300]
        raise InputError(f"{file}: the weights do not fit the network ({detail}). {mend}.") from None
    return Model(record, built, hardware, folder.absolute())
