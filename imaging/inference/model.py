"""A trained model."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import nullcontext, suppress
from itertools import compress
from pathlib import Path
from threading import Lock

import numpy as np
import torch
from torch import Tensor, nn

from imaging.core.terms import Task
from imaging.data import Labels
from imaging.evaluation.calibration import decide, uncertainty
from imaging.inference.decoding import decode, paint
from imaging.inference.folder import Record
from imaging.inference.mirroring import mirrored
from imaging.inference.predictions import ClassPrediction, MaskPrediction, Prediction
from imaging.inference.scores import Scores
from imaging.inference.tiling import Forward, score_slabs
from imaging.inference.trust import doubtful_share, trust
from imaging.io import Image, Segmentation, Source, read_channels
from imaging.networks.build import memory_format
from imaging.networks.device import autocast
from imaging.networks.unet import UNet
from imaging.planning.hardware import Hardware
from imaging.planning.plan import Plan
from imaging.transforms.preprocess import preprocess
from imaging.transforms.windows import on_canvas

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

    def predict(
        self, image: str | Path | Image | Sequence[str | Path], *, flips: bool = False, probabilities: bool = False
    ) -> Prediction:
        """For a file, a series folder, an image in memory, or a list of files that are one case's channels.

        `flips` averages over mirror images. `probabilities` makes a segmenter keep its probability maps.
        """
        if not isinstance(image, Image):
            paths = [image] if isinstance(image, str | Path) else image
            image = read_channels([Source(Path(path)) for path in paths], **self.plan.reading)
        if self.plan.task == Task.SEGMENT:
            return self.segment(image, flips, probabilities)
        return self.classify([self.voxels(image)], flips)[0]

    def voxels(self, image: Image) -> Tensor:
        """A classifier's input, before it is put on the canvas."""
        return torch.from_numpy(preprocess(image, self.plan)[0].zoomed(self.plan.network.zoom).image)

    @torch.inference_mode()
    def classify(self, images: Sequence[Tensor], flips: bool = False) -> list[ClassPrediction]:
        if not images:
            return []
        names, exclusive, calibration = self.labels.names, self.labels.exclusive, self.record.calibrated
        batch = torch.stack([on_canvas(voxels, self.plan.shape) for voxels in images])
        with self._turn:
            scores = self._scorer(flips)(batch).double().numpy()
        chances = calibration.probabilities(scores, exclusive)
        calls, doubts = decide(chances, calibration.cuts(len(images)), exclusive), uncertainty(chances, exclusive)
        return [
            ClassPrediction(
                "|".join(compress(names, calls[row])),
                dict(zip(names, chances[row].tolist(), strict=True)),
                tuple(scores[row].tolist()),
                **trust(voxels.numpy(), float(doubts[row]), self.record.familiarity),
            )
            for row, voxels in enumerate(images)
        ]

    @torch.inference_mode()
    def segment(self, image: Image, flips: bool = False, probabilities: bool = False) -> MaskPrediction:
        plan, labels = self.plan, self.labels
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

    def _scorer(self, flips: bool) -> Forward:
        return mirrored(self.forward, self.plan, len(self.labels.names)) if flips else self.forward

    def _slabs(self, voxels: Tensor, flips: bool) -> Iterator[Tensor]:
        """With more classes than features, tiles are blended as features, which takes less time and memory."""
        network, tiles = self.network, (voxels, self.plan.shape, self.plan.network.overlap, self.plan.network.padding)
        if flips or not isinstance(network, UNet) or network.width >= self.plan.outputs:
            return score_slabs(self._scorer(flips), *tiles)
        blended = score_slabs(lambda batch: self.forward(batch, network.features), *tiles)
        return (self.forward(slab[None], network.head[0])[0] for slab in blended)
