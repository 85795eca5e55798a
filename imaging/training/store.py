"""Preprocessed cases: memory-mapped from the cache, and resident on the training device as far as there is room."""

import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from isal.isal_zlib import crc32
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import save_file
from safetensors.torch import load_file
from torch import Tensor

from imaging.core.cache_folder import cache_folder
from imaging.core.errors import Failure, InputError
from imaging.core.files import atomic, digest
from imaging.core.launcher import find_place
from imaging.core.terms import Split, Task
from imaging.data import IGNORE, Case, Cohort, case_stamp, load_annotation, load_image
from imaging.planning.plan import Plan
from imaging.transforms.preprocess import Sample, preprocess

_VERSION = 2
_CHECK = "check"
_PLACES = 256  # voxels remembered for each label, to centre patches on

Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Entry:
    """One case at the network's resolution. `places` has rows of a label and a voxel that belongs to it."""

    image: Tensor
    fill: Tensor
    target: Tensor
    known: Tensor
    places: NDArray[np.int32]


class Store:
    """The cache has two levels: the preprocessed case, which any budget and network can use, and its zoomed copy."""

    def __init__(self, cohort: Cohort, plan: Plan, cache: Path | None, limit: float) -> None:
        self.cases = (*cohort.part(Split.TRAIN), *cohort.part(Split.VALIDATION))
        self.training, self.plan, self.labels = len(cohort.part(Split.TRAIN)), plan, cohort.labels
        self.failures: dict[int, Failure] = {}
        self.tolerated = min(max(2, cohort.max_failed * len(self.cases)), self.training - 1)
        self.sound: set[str] = set()
        self.folder = cache_folder(cache, "cases")
        self.key = digest(_VERSION, plan.preprocessing, plan.channels, plan.task == Task.SEGMENT and self.labels)
        self.zooms = any(factor != 1 for factor in plan.network.zoom)
        self.disk = _make_room(self.folder, limit) // find_place().size
        self.device, self.memory = "cpu", 0
        self.resident: dict[int, Entry] = {}

    def reside(self, device: str, memory: int) -> None:
        """Keep cases on `device` from now on, up to `memory` bytes of them."""
        self.device, self.memory, self.resident = device, memory, {}

    def __getitem__(self, index: int) -> Entry:
        """The case or, in place of one that has failed, the one before it."""
        while (entry := self.get(index)) is None:
            index -= 1 if index else 1 - self.training
        return entry

    def get(self, index: int) -> Entry | None:
        """None for a case that does not suit the plan, or whose files have gone bad since they were checked."""
        if index in self.resident or index in self.failures:
            return self.resident.get(index)
        case = self.cases[index]
        try:
            tensors = self._tensors(case)
        except InputError as error:
            self.failures[index] = Failure(case.id, str(error))
            if len(self.failures) > self.tolerated:
                raise InputError(f"{len(self.failures)} cases cannot be trained on. The last: {error}") from None
            return None
        if self.plan.task != Task.SEGMENT:
            answers = torch.from_numpy(self.labels.standardised(self.labels.encode(case))).float()
            tensors |= {"target": answers.nan_to_num(), "known": answers.isfinite()}
        places = tensors.pop("places", torch.empty(0, 0, dtype=torch.int32)).numpy().copy()
        size = sum(tensor.nbytes for tensor in tensors.values())
        if size > self.memory:
            return Entry(**tensors, places=places)
        self.memory -= size
        entry = Entry(**{name: tensor.to(self.device, copy=True) for name, tensor in tensors.items()}, places=places)
        return self.resident.setdefault(index, entry)

    def _tensors(self, case: Case) -> dict[str, Tensor]:
        name = digest(self.key, case_stamp(case))
        whole = self.folder / f"{name}.safetensors"
        zoomed = self.folder / f"{digest(name, self.plan.network.zoom)}.safetensors" if self.zooms else whole
        if tensors := self._open(zoomed):
            return tensors
        arrays = {key: value.numpy() for key, value in self._open(whole).items()}
        arrays = arrays or self._keep(whole, self._decode(case))
        if self.zooms:
            sample = Sample(_convert(arrays["image"], torch.float32), arrays.get("target"))
            arrays = self._keep(zoomed, self._pack(sample.zoomed(self.plan.network.zoom), arrays.get("known")))
        return {key: torch.from_numpy(array) for key, array in arrays.items()}

    def _decode(self, case: Case) -> Arrays:
        image = load_image(case, window=self.plan.preprocessing.window)
        if self.plan.task != Task.SEGMENT:
            return self._pack(preprocess(image, self.plan)[0], None)
        annotation = load_annotation(case, image, self.labels)
        return self._pack(preprocess(image, self.plan, annotation.planes)[0], annotation.known)

    def _pack(self, sample: Sample, known: NDArray[Any] | None) -> Arrays:
        fill = sample.image.min(axis=tuple(range(1, sample.image.ndim)), keepdims=True)
        arrays = {"image": _convert(sample.image, torch.float16), "fill": fill}
        if sample.labels is not None and known is not None:
            arrays |= {"target": sample.labels, "known": known, "places": _places(sample.labels)}
        return arrays

    def _keep(self, file: Path, arrays: Arrays) -> Arrays:
        """Cache the arrays if there is room. Without it, the case is decoded again when next needed."""
        size = sum(array.nbytes for array in arrays.values())
        if size <= self.disk:
            self.disk -= size
            with suppress(OSError, SafetensorError), atomic(file) as scratch:
                save_file(arrays | {_CHECK: np.array([_checksum(arrays)])}, scratch)
        return arrays

    def _open(self, file: Path) -> dict[str, Tensor]:
        """Nothing if the entry is absent or damaged. Its bytes are checked the first time."""
        try:
            file.stat()
            tensors = load_file(file)
            check = tensors.pop(_CHECK).tolist()
            if file.name not in self.sound and check != [_checksum({k: v.numpy() for k, v in tensors.items()})]:
                return {}
        except (OSError, KeyError, TypeError, SafetensorError):
            return {}
        self.sound.add(file.name)
        return tensors


def _convert(array: NDArray[Any], dtype: torch.dtype) -> NDArray[Any]:
    """torch converts to and from half precision several times faster than numpy."""
    return torch.from_numpy(np.ascontiguousarray(array)).to(dtype).numpy()


def _checksum(arrays: Arrays) -> int:
    total = 0
    for name, array in sorted(arrays.items()):
        total = crc32(f"{name} {array.dtype} {array.shape}".encode(), total)
        total = crc32(array.ravel().view(np.uint8).data, total)
    return total


def _places(planes: NDArray[np.uint8]) -> NDArray[np.int32]:
    flat, voxels = planes.ravel(), planes[0].size
    marked = np.flatnonzero(flat)
    marked = marked[flat[marked] != IGNORE]
    labels = flat[marked] - 1 if len(planes) == 1 else marked // voxels
    rows = [np.empty((0, planes.ndim))]
    for label in np.flatnonzero(np.bincount(labels)):
        own = marked[labels == label] % voxels
        some = own[np.random.default_rng(0).integers(len(own), size=_PLACES)]
        rows.append(np.column_stack([np.full(_PLACES, label), *np.unravel_index(some, planes.shape[1:])]))
    return np.concatenate(rows).astype(np.int32)


def _make_room(folder: Path, limit: float) -> int:
    """The bytes that may still be cached. A full cache first drops the entries that have been unused longest."""
    entries = []
    for file in folder.iterdir():
        with suppress(FileNotFoundError):  # another run may be tidying too
            status = file.stat()
            entries.append((status.st_atime, status.st_size, file))
    used = sum(size for _, size, _ in entries)
    limit = min(limit, (used + shutil.disk_usage(folder).free) / 2)
    for _, size, file in sorted(entries) if used > 0.9 * limit else ():
        if used <= 0.7 * limit:
            break
        with suppress(OSError):
            file.unlink()
            used -= size
    return int(limit - used)
