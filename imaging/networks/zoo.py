"""2D encoders from timm, and from torchvision for what timm lacks."""

from pathlib import Path
from typing import Any

import timm
import torchvision
from torch import Tensor, nn

from imaging.core.errors import InputError, suggestion
from imaging.networks.hub import download
from imaging.planning.plan import STAGED_BACKBONES

TORCHVISION = "torchvision/"
_TIMM_FILES = ("model.safetensors", "pytorch_model.bin")
_TORCHVISION_OPTIONS = {
    "googlenet": {"aux_logits": False, "init_weights": False},
    "inception_v3": {"aux_logits": False, "init_weights": False},
}


def is_known(name: str) -> bool:
    return timm.is_model(name) or name.removeprefix(TORCHVISION) in torchvision.models.list_models(torchvision.models)


def published_as(repository: str) -> str | None:
    """timm's name for the weights at a hub id, if they are its own."""
    name = repository.removeprefix("timm/")
    return name if name != repository and name in timm.list_pretrained() else None


def torchvision_name(backbone: str) -> str | None:
    """The backbone's name in torchvision, or None if it is timm's. An unknown name is refused."""
    if is_known(backbone):
        return None if timm.is_model(backbone) else backbone.removeprefix(TORCHVISION)
    choices = [*STAGED_BACKBONES, *timm.list_models(), *torchvision.models.list_models(torchvision.models)]
    raise InputError(f"--backbone: there is no network named '{backbone}'. {suggestion(backbone, choices)}")


def record(backbone: str) -> Any:
    """timm's record of a backbone's pretrained weights."""
    try:
        return timm.models.get_pretrained_cfg(backbone)
    except RuntimeError:
        tags = timm.list_pretrained(backbone.split(".")[0] + ".*")
        raise InputError(f"--backbone: timm has no weights named '{backbone}'. {suggestion(backbone, tags)}") from None


def pooled_encoder(backbone: str, channels: int, shape: tuple[int, ...]) -> nn.Module:
    """A network without its head. It returns a channels-first map where it can, else a vector."""
    if name := torchvision_name(backbone):
        return _torchvision_encoder(name, channels)
    options: dict[str, Any] = {"img_size": shape} if record(backbone).fixed_input_size else {}
    encoder: Any = timm.create_model(backbone, in_chans=channels, num_classes=0, **options)
    if not options and isinstance(encoder, timm.models.ResNet | timm.models.DenseNet | timm.models.EfficientNet):
        encoder.reset_classifier(0, global_pool="")
    return encoder  # type: ignore[no-any-return]


def pyramid_encoder(backbone: str, channels: int, depth: int) -> nn.Module:
    """A network that returns its `depth` finest feature maps."""
    name = torchvision_name(backbone)
    if name and name.startswith(("efficientnet", "mobilenet", "convnext", "vgg")):
        return _Features(_torchvision_encoder(name, channels).get_submodule("features"), depth)
    if not name and not record(backbone).fixed_input_size:
        try:
            outline: Any = timm.create_model(backbone, features_only=True, device="meta")
            indices = tuple(range(min(depth, len(outline.feature_info.channels()))))
            return timm.create_model(backbone, in_chans=channels, features_only=True, out_indices=indices)
        except RuntimeError:
            pass
    raise InputError(
        f"--backbone: {backbone} does not give the feature pyramid that a U-Net needs. "
        "Choose a convolutional timm network, such as resnet18, efficientnet_b0 or convnext_tiny."
    )


def fetch(backbone: str) -> tuple[Path, str]:
    """The file of a backbone's pretrained weights, downloaded once, and their source and licence."""
    try:
        name = torchvision_name(backbone)
        return _fetch_torchvision(name) if name else _fetch_timm(backbone)
    except OSError as error:
        raise InputError(
            f"The pretrained weights of {backbone} are not on this machine and could not be downloaded "
            f"({type(error).__name__}). Download them on a machine with network access and pass the file with "
            "--weights FILE, or train from random weights with --weights none."
        ) from None


def cached(backbone: str) -> Path | None:
    """The file of a timm backbone's pretrained weights, if it is on this machine already."""
    repository = None if torchvision_name(backbone) else record(backbone).hf_hub_id
    return download(repository, _TIMM_FILES, offline=True) if repository else None


class _Features(nn.Module):
    """A torchvision network's last map of each size."""

    def __init__(self, features: nn.Module, depth: int) -> None:
        super().__init__()
        self.features, self.depth = features, depth

    def forward(self, image: Tensor) -> list[Tensor]:
        maps = {}
        for layer in self.features.children():
            image = layer(image)
            maps[tuple(map(int, image.shape[2:]))] = image
        return list(maps.values())[-self.depth :]


def _fetch_timm(backbone: str) -> tuple[Path, str]:
    weights = record(backbone)
    file = download(weights.hf_hub_id, _TIMM_FILES) if weights.hf_hub_id else None
    if not file:
        raise InputError(f"timm has no pretrained weights for {backbone}. Pass --weights FILE or --weights none.")
    return file, f"huggingface.co/{weights.hf_hub_id}, licence {weights.license or 'not stated'}"


def _fetch_torchvision(name: str) -> tuple[Path, str]:
    from torch import hub

    url = torchvision.models.get_model_weights(name).DEFAULT.url
    file = Path(hub.get_dir(), "checkpoints", url.rsplit("/", 1)[1])
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        hub.download_url_to_file(url, str(file), progress=False)
    return file, f"{url}, under torchvision's terms"


def _torchvision_encoder(name: str, channels: int) -> nn.Module:
    encoder: nn.Module = torchvision.models.get_model(name, **_TORCHVISION_OPTIONS.get(name, {}))
    layers = [(key, layer) for key, layer in encoder.named_modules() if isinstance(layer, nn.Conv2d | nn.Linear)]
    first = layers[0][1]
    if isinstance(first, nn.Conv2d):
        narrowed: Tensor = first.weight.detach()[:, :1].repeat(1, channels, 1, 1)
        first.weight, first.in_channels = nn.Parameter(narrowed), channels
    encoder.set_submodule(layers[-1][0], nn.Identity())
    return encoder
