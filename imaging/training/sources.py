"""What `--weights` names: a model, a file, a folder from the hub, a hub id or a timm name."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from torch import Tensor

from imaging.core.errors import InputError
from imaging.inference.folder import RECORD, WEIGHTS, Record, find_model, read_record
from imaging.inference.nnunet import convert, find_checkpoints, is_nnunet
from imaging.networks.files import read_checkpoint, read_weights, weights_in
from imaging.networks.hub import download
from imaging.networks.keys import aligned
from imaging.networks.transformers_files import from_transformers

_CONFIG, _HUB_FILES = "config.json", ("model.safetensors", "pytorch_model.bin", "models/model.pt")
_HUB_ID = re.compile(r"(hf[-_]hub:)?([\w][\w.-]*/[\w][\w.-]*)(?:/(.+))?")
_FILE_ENDINGS = (".safetensors", ".pt", ".pth", ".ckpt", ".bin", ".tar")


@dataclass(frozen=True)
class Source:
    """`name` is for messages, and `origin` for the model card: it names no path.

    One of our models, or nnU-Net's, has a `record`. A config from the hub may give the `backbone` and the `classes`.
    """

    name: str
    origin: str
    state: Mapping[str, Tensor]
    record: Record | None = None
    backbone: str | None = None
    classes: tuple[str, ...] | None = None


def timm_name(weights: str) -> str | None:
    """The backbone whose published weights these are, if timm or torchvision knows them."""
    if Path(weights).exists():
        return None
    from imaging.networks.zoo import is_known, published_as

    name = re.sub(r"^hf[-_]hub:", "", weights)
    return published_as(name) or (name if is_known(name) and not name.startswith("timm/") else None)


def published(backbone: str) -> Source:
    from imaging.networks.zoo import fetch

    file, origin = fetch(backbone)
    return Source(backbone, origin, read_weights(file))


def with_last_layers(state: Mapping[str, Tensor], backbone: str) -> Mapping[str, Tensor]:
    """A U-Net's weights, and those of its backbone's published layers that it has no use for, if they are at hand."""
    from imaging.networks.zoo import cached

    whole = read_weights(file) if (file := cached(backbone)) else {}
    present = aligned(whole, (key for key in state if key.startswith("encoder.")))
    return {**state, **{f"encoder.{key}": tensor for key, tensor in whole.items() if key not in present}}


def read_source(weights: str) -> Source:
    path = Path(weights)
    if not path.exists():
        return published(name) if (name := timm_name(weights)) else _from_hub(weights)
    if checkpoints := find_checkpoints(path):
        return _from_file(checkpoints[0])
    if path.is_file() and not (path.name == WEIGHTS and path.with_name(RECORD).is_file()):
        return _configured(_from_file(path), path.with_name(_CONFIG)) if path.name in _HUB_FILES else _from_file(path)
    files = [path / name for name in _HUB_FILES if (path / name).is_file() and not (path / RECORD).exists()]
    if files:
        return _configured(_from_file(files[0]), path / _CONFIG)
    folder = find_model(path.parent if path.is_file() else path)
    record, state = read_record(folder), read_weights(folder / WEIGHTS)
    first = {key.removeprefix("members.0."): t for key, t in state.items() if not re.match(r"members\.[1-9]", key)}
    return Source(weights, f"an earlier model, which started from {record.origin}", first, record)


def _from_file(file: Path) -> Source:
    checkpoint = read_checkpoint(file)
    if is_nnunet(checkpoint):
        record, state = convert(checkpoint, file)
        return Source(str(file), "a model that nnU-Net trained", state, record)
    return Source(str(file), "a local weights file", from_transformers(weights_in(checkpoint, file)))


def _from_hub(weights: str) -> Source:
    """Text that looks more like a mistyped path than an id is not sent anywhere."""
    found = _HUB_ID.fullmatch(weights)
    if not found or (not found[1] and (found[3] or weights.endswith(_FILE_ENDINGS) or Path(weights).parent.exists())):
        raise InputError(
            f"--weights: '{weights}' is not a file, a model folder or the name of a timm network. Check the path, "
            "write a hub id as hf-hub:OWNER/NAME, or use 'none' for random weights."
        )
    repository, names = found[2], [found[3]] if found[3] else _HUB_FILES
    try:
        file = download(repository, names)
        config = download(repository, [_CONFIG]) if file and file.name in _HUB_FILES else None
    except (OSError, ValueError) as error:
        raise InputError(
            f"--weights: '{weights}' is not a file or folder here, and could not be downloaded from the hub "
            f"({type(error).__name__}). Check the name. Without network access, run `hf download {repository} "
            "--local-dir FOLDER` on another machine and pass --weights FOLDER."
        ) from None
    if not file:
        raise InputError(
            f"--weights: {repository} has no {' or '.join(names)}. Name its file, as in hf-hub:{repository}/FILE."
        )
    source = replace(_from_file(file), name=weights, origin=f"huggingface.co/{repository}, under its own licence")
    return _configured(source, config) if config else source


def _configured(source: Source, file: Path) -> Source:
    """With what the config of a timm or transformers model adds. Any other config adds nothing."""
    try:
        config = json.loads(file.read_bytes())
        labels, head = config.get("id2label") or {}, config.get("pretrained_cfg", {}).get("classifier")
        classes = config.get("label_names") or [labels[key] for key in sorted(labels, key=int)]
        backbone = config.get("architecture")
    except (OSError, ValueError, AttributeError, TypeError):
        return source
    state = dict(source.state)
    if isinstance(head, str) and f"{head}.weight" in state:
        own = {key: state.pop(key) for key in (f"{head}.weight", f"{head}.bias") if key in state}
        state = {f"encoder.{key}": tensor for key, tensor in state.items()}
        state |= {f"head{key.removeprefix(head)}": tensor for key, tensor in own.items()}
    named = isinstance(classes, list) and len(classes) == len(state.get("head.weight", ())) > 0
    return replace(
        source,
        state=state,
        backbone=backbone if isinstance(backbone, str) else None,
        classes=tuple(map(str, classes)) if named else None,
    )
