"""Train and run classifiers and segmenters for medical images.

Names are imported on first use, so that `imaging --help` and `imaging.read` never wait for torch.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from imaging.core.errors import InputError as InputError
    from imaging.inference.model import Model as Model
    from imaging.inference.opening import load as load
    from imaging.io import Image as Image
    from imaging.io import Mask as Mask
    from imaging.io import read as read
    from imaging.io import read_mask as read_mask
    from imaging.workflows.demo import demo as demo
    from imaging.workflows.evaluate import evaluate as evaluate
    from imaging.workflows.export import export as export
    from imaging.workflows.federate import federate as federate
    from imaging.workflows.inspect import inspect as inspect
    from imaging.workflows.predict import predict as predict
    from imaging.workflows.prepare import prepare as prepare
    from imaging.workflows.pretrain import pretrain as pretrain
    from imaging.workflows.train import train as train

# Huge pages for torch's large CPU tensors. Faulting them in page by page is a sixth of a full-size prediction.
if os.path.exists("/sys/kernel/mm/transparent_hugepage"):  # noqa: PTH110
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")

_HOMES = {
    "InputError": "core.errors",
    "Image": "io",
    "Mask": "io",
    "read": "io",
    "read_mask": "io",
    "Model": "inference.model",
    "load": "inference.opening",
    "demo": "workflows.demo",
    "evaluate": "workflows.evaluate",
    "export": "workflows.export",
    "federate": "workflows.federate",
    "inspect": "workflows.inspect",
    "predict": "workflows.predict",
    "prepare": "workflows.prepare",
    "pretrain": "workflows.pretrain",
    "train": "workflows.train",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'imaging' has no attribute {name!r}")
    return getattr(import_module(f"imaging.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
