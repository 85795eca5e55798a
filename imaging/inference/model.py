"""A trained model."""

import hashlib
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from functools import partial
from itertools import compress
from pathlib import Path
from threading import Lock
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn

from imaging.core.errors import InputError
from imaging.core.terms import Task
from imaging.data import Labels
from imaging.evaluation.calibration import decide, uncertainty
from imaging.inference.decoding import decode, paint
from imaging.inference.folder import Record
from imaging.inference.mirroring import mirrored
from imaging.inference.predictions import ClassPrediction, MaskPrediction, NumberPrediction, Prediction, WholePrediction
from imaging.inference.scores import Scores
from imaging.inference.studies import Study, mean_pool, score_studies, study_networks
from imaging.inference.tiling import Forward, score_slabs
from imaging.inference.trust import doubtful_share, trust
from imaging.io import Image, Segmentation, Source, read_channels
from imaging.networks.build import memory_format
from imaging.networks.device import autocast
from imaging.networks.study import slots_of
from imaging.networks.unet import UNet
from imaging.planning.hardware import Hardware
from imaging.planning.plan import Plan
from imaging.transforms.preprocess import preprocess
from imaging.transforms.windows import on_canvas

Picture = str | Path | Image | Sequence[str | Path]

_BATCH_VOXELS = {"cpu": 2**18, "cuda": 2**22, "mps": 2**20}
_GPU = Lock()  # threads take turns on it, and read and write meanwhile


class Model:
    """`network` is a plain module from preprocessed batches (N, C, (z,) y, x) to class scores.

    `folder` is where the model is stored, if it is.
    """

    def __init__(self, record: Record, network: nn.Module, hardware: Hardware, folder: Path | None = None) -> None:
        self.record, self.hardware, self.folder = record, hardware, folder
        self._turn = nullcontext() if hardware.kind == "cpu" else _GPU
        self.network = network.to(hardware.device, memory_format=memory_format(record.plan.dims)).eval()  # type: ignore[call-overload]

    @property
    def plan(self) -> Plan:
        return self.record.plan

    @property
    def labels(self) -> Labels:
        return self.record.labels

    @property
    def identity(self) -> str:
        """Changes with the record and with any weight."""
        hashed = hashlib.sha256(self.record.model_dump_json().encode())
        for tensor in self.network.state_dict().values():
            hashed.update(tensor.cpu().contiguous().flatten().view(torch.uint8).numpy())
        return hashed.hexdigest()

    @property
    def batch(self) -> int:
        """How many whole images go through the network at once."""
        return max(1, min(32, _BATCH_VOXELS[self.hardware.kind] // math.prod(self.plan.shape)))

    def predict(
        self,
        image: Picture | Sequence[Picture],
        *,
        columns: Mapping[str, object] | None = None,
        flips: bool | None = None,
        probabilities: bool = False,
    ) -> Prediction:
        """For a file, a series folder, an image in memory, or a list of files that are one case's channels.

        To a model trained with `group`, a list is the images of one study. `columns` are the case's clinical data.
        `flips` averages over mirror images. `probabilities` makes a segmenter keep its probability maps.
        """
        several = self.record.group and not isinstance(image, str | Path | Image)
        pictures: Sequence[Any] = cast("Sequence[Picture]", image) if several else [image]
        if not pictures:
            raise InputError("predict: the list of images is empty. Give at least one.")
        if self.plan.task == Task.SEGMENT:
            return self.segment(self._read(pictures[0]), flips, probabilities)
        cells = () if columns is None else columns.items()
        row = {name: "" if cell is None else str(cell).strip() for name, cell in cells}
        self.check_columns(row, "predict(columns=...)")
        names = [str(one) if isinstance(one, str | Path) else str(place) for place, one in enumerate(pictures)]
        views = {name: self.voxels(self._read(one)) for name, one in zip(names, pictures, strict=True)}
        return self.classify([Study(views, row)], bool(flips))[0]

    def check_columns(self, columns: Collection[str], where: str) -> None:
        """Refuse clinical data that lacks a column which the model needs."""
        for fusion in self.record.fusions:
            fusion.clinical.encoding.check(columns, where)

    def voxels(self, image: Image) -> Tensor:
        """A classifier's input, before it is put on the canvas."""
        return torch.from_numpy(preprocess(image, self.plan)[0].zoomed(self.plan.network.zoom).image)

    @torch.inference_mode()
    def classify(self, studies: Sequence[Study], flips: bool = False) -> list[WholePrediction]:
        """A class or a number for each study, be it of one image. Its heaviest image is judged for familiarity."""
        if not studies:
            return []
        labels, calibration = self.labels, self.record.calibrated
        with self._turn:
            evidence, weights = self._pool(studies, flips)
            scores, parts = score_studies(self.network, labels, evidence, [study.row for study in studies])
        chances = calibration.probabilities(scores, labels.exclusive)
        calls = decide(chances, calibration.cuts(len(studies)), labels.exclusive)
        doubts, kept = uncertainty(chances, labels.exclusive) * (not labels.numeric), evidence.cpu().numpy()
        found: list[WholePrediction] = []
        for row, study in enumerate(studies):
            attention = dict(sorted(zip(study.views, weights[row], strict=False), key=lambda pair: -pair[1]))
            shared = trust(study.views[next(iter(attention))].numpy(), float(doubts[row]), self.record.familiarity)
            shared |= {"attention": attention, "evidence": kept[:, row], "parts": parts[:, row]}
            values = labels.numbers(scores[row]) if labels.numeric else chances[row]
            named, called = dict(zip(labels.names, values.tolist(), strict=True)), compress(labels.names, calls[row])
            if labels.numeric:
                found.append(NumberPrediction(named, **shared))
            else:
                shared |= {"score": float(scores[row, 1])} if self.plan.network.head == "anomaly" else {}
                found.append(ClassPrediction("|".join(called), named, tuple(scores[row].tolist()), **shared))
        return found

    @torch.inference_mode()
    def segment(self, image: Image, flips: bool | None = None, probabilities: bool = False) -> MaskPrediction:
        plan, labels = self.plan, self.labels
        flips = plan.network.mirrored if flips is None else flips
        sample, frame = preprocess(image, plan)
        zoomed = sample.zoomed(plan.network.zoom).image
        count = 1 if labels.exclusive else len(labels.names)
        planes = np.moveaxis(np.zeros((*image.shape, count), np.uint8, order="F"), -1, 0)
        scores = Scores(frame, zoomed.shape[1:], plan.outputs, labels.exclusive, whole=probabilities)

        def fill(device: str) -> None:
            slabs = self._slabs(torch.from_numpy(zoomed).to(device), flips)
            decode(scores.watch(slabs), zoomed.shape[1], frame.view(planes), labels.exclusive, frame.stepped)

        with self._turn:
            filled = False
            with suppress(torch.OutOfMemoryError):
                fill(self.hardware.device)
                filled = True
            if not filled:  # one tile at a time on the device, and all else on the host
                fill("cpu")
        if plan.network.painted:
            paint(planes, labels)
        regions = Segmentation(labels.names, labels.values, planes, labels.exclusive)
        return MaskPrediction(image, regions, scores, **trust(zoomed, doubtful_share(scores), self.record.familiarity))

    def forward(self, batch: Tensor, part: Forward | None = None) -> Tensor:
        """The network, or a `part` of it, on this model's device and at its precision. Scores go where `batch` is."""
        with autocast(self.hardware.kind, self.hardware.precision):
            moved = batch.to(self.hardware.device, memory_format=memory_format(self.plan.dims))
            return (part or self.network)(moved).float().to(batch.device)

    def _read(self, picture: Picture) -> Image:
        if isinstance(picture, Image):
            return picture
        paths = [picture] if isinstance(picture, str | Path) else picture
        return read_channels([Source(Path(path)) for path in paths], **self.plan.reading)

    def _pool(self, studies: Sequence[Study], flips: bool) -> tuple[Tensor, list[list[float]]]:
        """Each member's evidence for each study, and the mean weight of each image."""
        images = torch.stack([on_canvas(view, self.plan.shape) for study in studies for view in study.views.values()])
        slots, found = slots_of([len(study.views) for study in studies]).to(self.hardware.device), []
        steps: list[tuple[Forward, Any]] = [(one.embed, one.pool) for one in study_networks(self.network)]
        for embed, pool in steps or [(self.network, mean_pool)]:
            each = torch.cat([self._scorer(flips, embed)(some) for some in images.split(self.batch)])
            found.append(pool(each.to(slots.device), slots))
        evidence, weights = map(torch.stack, zip(*found, strict=True))
        return evidence, weights.mean(0).tolist()

    def _scorer(self, flips: bool, part: Forward | None = None) -> Forward:
        forward = partial(self.forward, part=part)
        return mirrored(forward, self.plan, len(self.labels.names)) if flips else forward

    def _slabs(self, voxels: Tensor, flips: bool) -> Iterator[Tensor]:
        """With more classes than features, tiles are blended as features, which takes less time and memory."""
        network, tiles = self.network, (voxels, self.plan.shape, self.plan.network.overlap, self.plan.network.padding)
        if flips or not isinstance(network, UNet) or network.width >= self.plan.outputs:
            return score_slabs(self._scorer(flips), *tiles)
        blended = score_slabs(lambda batch: self.forward(batch, network.features), *tiles)
        return (self.forward(slab[None], network.head[0])[0] for slab in blended)
