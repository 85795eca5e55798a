"""A folder that nnU-Net v2 trained, read as one of our models."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from torch import Tensor

from imaging.core.errors import InputError, listing
from imaging.core.schema import explain
from imaging.inference.folder import RECORD, Record
from imaging.networks.build import count_heads
from imaging.networks.files import read_checkpoint
from imaging.networks.nnunet import from_nnunet
from imaging.planning.nnunet import Unsupported, nnunet_channels, nnunet_labels, nnunet_plan

_PLANS, _DATASET, _FINAL = "plans.json", "dataset.json", "checkpoint_final.pth"
_COLOURS = (["r", "g", "b"], ["red", "green", "blue"], ["rgb_to_0_1"] * 3)


def find_checkpoints(path: Path) -> list[Path]:
    """One for each fold of the nnU-Net model at `path`, which may also be one fold or one checkpoint.

    Empty if this is no such model. Like nnU-Net, it takes `fold_all` only where there is no other.
    """
    if path.is_file():
        return [path] if path.suffix == ".pth" and (path.absolute().parent.parent / _PLANS).is_file() else []
    if (path / RECORD).exists() or (path / "model" / RECORD).exists():
        return []
    if (path / "plans.pkl").exists():
        raise InputError(f"{path}: this model is from nnU-Net v1, whose plans are a pickle. Give one from nnU-Net v2.")
    if path.name.startswith("fold_") and (path.absolute().parent / _PLANS).is_file():
        folds = [path]
    elif (path / _PLANS).is_file():
        folds = sorted(path.glob("fold_*"))
    else:
        models = sorted(file.parent for file in path.glob(f"*__*__*/{_PLANS}"))
        if len(models) > 1:
            raise InputError(
                f"{path}: this holds several models ({listing(m.name for m in models)}). Give one of them."
            )
        return find_checkpoints(models[0]) if models else []
    files = [fold / _FINAL for fold in folds if (fold / _FINAL).is_file()]
    if not files:
        raise InputError(
            f"{path}: no fold of this nnU-Net model has a {_FINAL}. Finish its training, or give the path of one "
            "checkpoint, such as fold_0/checkpoint_best.pth."
        )
    return [file for file in files if file.parent.name != "fold_all"] or files


def is_nnunet(checkpoint: Any) -> bool:
    return isinstance(checkpoint, Mapping) and {"network_weights", "init_args"} <= checkpoint.keys()


def read_nnunet(files: list[Path]) -> tuple[Record, dict[str, Tensor]]:
    """The folds become the members of one model."""
    members = []
    for file in files:
        record, weights = convert(read_checkpoint(file), file)
        if not all(tensor.isfinite().all() for tensor in weights.values()):
            raise InputError(f"{file}: this training diverged, and its weights are not finite. Leave this fold out.")
        members.append(weights)
    if len(members) > 1:
        weights = {f"members.{n}.{key}": tensor for n, member in enumerate(members) for key, tensor in member.items()}
    return record.model_copy(update={"members": len(members)}), weights


def convert(checkpoint: Any, file: Path) -> tuple[Record, dict[str, Tensor]]:
    """The plans beside the checkpoint count, as they do for nnU-Net; without those, its own copy."""
    folder = file.absolute().parent.parent
    try:
        state, arguments = checkpoint["network_weights"], checkpoint["init_args"]
        plans, dataset = (
            json.loads((folder / name).read_bytes()) if (folder / _PLANS).is_file() else arguments[key]
            for name, key in ((_PLANS, "plans"), (_DATASET, "dataset_json"))
        )
        norm = "batch" if any(key.endswith("running_mean") for key in state) else "instance"
        mirrored = checkpoint.get("inference_allowed_mirroring_axes") or ()
        plan = nnunet_plan(plans, dataset, arguments["configuration"], mirrored, norm)
        stages = len(plan.network.features)
        record = Record(
            plan=plan,
            labels=nnunet_labels(dataset),
            unit="series" if plan.dims == 3 else "file",
            channel_names=_files_of_a_case(nnunet_channels(dataset)),
            origin="nnU-Net's training",
        )
        return record, from_nnunet(state, stages, count_heads(plan, stages), plan.dims)
    except Unsupported as error:
        raise InputError(f"{folder}: this nnU-Net model cannot be used: {error}.") from None
    except (OSError, KeyError, IndexError, TypeError, ValueError, AttributeError) as error:
        cause = explain(error) if isinstance(error, ValidationError) else f"{type(error).__name__}: {error}"
        raise InputError(
            f"{folder}: {_PLANS}, {_DATASET} or {file.name} is not as nnU-Net v2 writes it ({cause}). "
            "Copy the whole model folder again."
        ) from None


def _files_of_a_case(channels: list[str]) -> tuple[str, ...]:
    """The colours of a picture come in one file. Other channels come in one each, and need names that differ."""
    if [name.casefold() for name in channels] in _COLOURS:
        return ()
    return tuple(name if channels.count(name) == 1 else f"{name}_{place}" for place, name in enumerate(channels))
