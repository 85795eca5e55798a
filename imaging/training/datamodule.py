"""The Lightning data module."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import count, islice
from pathlib import Path
from time import monotonic

import numpy as np
import psutil
import torch
from pytorch_lightning import LightningDataModule
from torch import Tensor, nn

from imaging.core.launcher import find_place
from imaging.core.progress import track
from imaging.core.terms import Split, Task
from imaging.core.threads import cpu_count, thread_map
from imaging.data import Case, Cohort
from imaging.evaluation.calibration import undo_balance
from imaging.evaluation.intervals import Floats
from imaging.planning.fingerprint import Fingerprint
from imaging.planning.hardware import Hardware
from imaging.planning.modalities import preprocessed_shapes
from imaging.planning.plan import Plan
from imaging.training.losses import ClassificationLoss, OwnLoss, RegressionLoss, SegmentationLoss
from imaging.training.modules import ClassificationModule, ImagingModule, SegmentationModule
from imaging.training.sampling import Sampler, collate, repeats
from imaging.training.start import starting_network
from imaging.training.store import Store
from imaging.transforms.batch import Batch, batch_augmentation
from imaging.transforms.named import compose
from imaging.transforms.windows import centred

_SHORTEST_EPOCH = 50  # steps


class Batches:
    """An epoch that can be run again and again."""

    def __init__(self, make: Callable[[], Iterator[Batch]], length: int) -> None:
        self.make, self.length = make, length

    def __iter__(self) -> Iterator[Batch]:
        return self.make()

    def __len__(self) -> int:
        return self.length


class ImagingData(LightningDataModule):
    """Batches are dicts of `image`, `target` and `known`; docs/python.md gives their shapes.

    Training batches are augmented, and already on the trainer's device. Validation batches hold whole cases.
    """

    def __init__(
        self, cohort: Cohort, fingerprint: Fingerprint, plan: Plan, *, seed: int, cache: Path | None, cache_bytes: float
    ) -> None:
        super().__init__()
        compose(plan.augment.sample, plan.dims, "augment.sample")  # a wrong name is refused now, not at the first step
        self.cohort, self.fingerprint, self.plan, self.labels, self.seed = (
            cohort,
            fingerprint,
            plan,
            cohort.labels,
            seed,
        )
        training = cohort.part(Split.TRAIN)
        self.store = Store(cohort, plan, cache, cache_bytes)
        self.store.reside("cpu", psutil.virtual_memory().available // 4 // find_place().neighbours)
        self.shapes = preprocessed_shapes(plan.preprocessing, fingerprint) * plan.network.zoom
        self.training_cases, self.step = len(training), 0
        self.held_out = len(cohort.part(Split.VALIDATION))  # images that are scored after training
        self.sampler = Sampler(self.store, self.balance(training), seed)
        self.augmentation = batch_augmentation(plan, self.labels.exclusive)

    def balance(self, cases: Sequence[Case]) -> list[int]:
        """One pass over these cases, by their places. `answers` are its labels, where classes are balanced."""
        order, self.taught, self.answers = np.arange(len(cases)), cases, None
        if self.plan.task == Task.CLASSIFY and self.plan.schedule.balance:
            answers = np.stack([self.labels.encode(case) for case in cases])
            order = order.repeat(repeats(answers)) if self.labels.exclusive else order
            self.answers = answers[order]
        return list(order.tolist())

    def shifts(self, loss: nn.Module) -> Floats:
        """What to add to a classifier's scores so that they reflect how common each class really is."""
        if self.answers is None:
            return np.zeros(self.plan.outputs)
        answers = np.stack([self.labels.encode(case) for case in self.taught])
        weights = getattr(loss, "weights", torch.ones(1)).cpu().numpy()
        return undo_balance(answers, self.answers, weights, self.labels.exclusive)

    def module(
        self, network: nn.Module | None = None, loss: Callable[[Tensor, Tensor], Tensor] | None = None
    ) -> ImagingModule:
        """The Lightning module for this data, with the plan's network and loss unless you give your own."""
        plan, exclusive = self.plan, self.labels.exclusive
        network, self.origin = starting_network(plan, self.labels, self.seed, network, self.cohort.channel_names)
        return self.module_of(network, OwnLoss(loss, exclusive) if loss else self._usual_loss())

    def module_of(self, network: nn.Module, loss: nn.Module) -> ImagingModule:
        kind = SegmentationModule if self.plan.task == Task.SEGMENT else ClassificationModule
        return kind(self.plan, network, loss, self.labels.exclusive)

    def _usual_loss(self) -> nn.Module:
        labels = self.labels
        if self.plan.task == Task.SEGMENT:
            return SegmentationLoss(labels.exclusive, self.plan.schedule.loss == "dice+cross-entropy")
        return (
            RegressionLoss() if labels.numeric else ClassificationLoss(labels.exclusive, self.answers, labels.ordered)
        )

    def resident_bytes(self, hardware: Hardware) -> int:
        """What the cases will take of a graphics card's memory, or 0 if they stay on the host."""
        size = int(self.shapes.prod(axis=1).mean() * (2 * self.plan.channels + 1)) * len(self.store.cases)
        return size if hardware.kind == "cuda" and not self.plan.augment.sample and size < hardware.memory / 5 else 0

    def fill(self, hardware: Hardware, until: float = math.inf, part: slice = slice(None)) -> None:
        """Preprocess the training cases, or a `part`, on all cores. Any not reached by `until` wait until needed."""
        if self.resident_bytes(hardware):
            self.store.reside(hardware.device, hardware.memory // 4)
        weight = int(self.fingerprint.shapes.prod(axis=1).mean()) * 8 * self.plan.channels
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            places = range(self.training_cases)[part]
            entries = thread_map(self.store.__getitem__, places, weigh=lambda _: weight)
            for _ in track(entries, "Preprocessing", len(places)):
                if monotonic() > until:
                    break
        finally:
            torch.set_num_threads(threads)

    def train_dataloader(self) -> Batches:
        ranks = self.trainer.world_size if self.trainer else 1
        length = max(_SHORTEST_EPOCH, len(self.sampler.order) // (self.sampler.size * ranks))
        length *= self.trainer.accumulate_grad_batches if self.trainer else 1
        return Batches(lambda: self._training_batches(length), length)

    def val_dataloader(self) -> Batches:
        size = self.plan.schedule.batch if self.plan.task != Task.SEGMENT else 1
        places = range(self.training_cases, len(self.store.cases))
        groups = [places[start : start + size] for start in range(0, len(places), size)]
        return Batches(lambda: filter(None, map(self._whole_cases, groups)), len(groups))

    def augment(self, windows: Batch, step: int, device: torch.device | str, rank: int = 0) -> Batch:
        self.augmentation.set_random_state(int(np.random.default_rng([self.seed, 3, step, rank]).integers(2**31)))
        cuda = torch.device(device).type == "cuda"
        batch: Batch = self.augmentation({key: value.to(device, non_blocking=cuda) for key, value in windows.items()})
        return batch

    def _training_batches(self, length: int) -> Iterator[Batch]:
        trainer = self.trainer
        device = trainer.strategy.root_device if trainer else torch.device("cpu")
        rank, ranks = (trainer.global_rank, trainer.world_size) if trainer else (0, 1)
        first = trainer.global_step * trainer.accumulate_grad_batches if trainer else self.step
        self.step = first + length

        def draw(step: int) -> Batch:
            return self.sampler.draw(step, rank, ranks)

        def pinned(step: int) -> Batch:
            return {key: value.pin_memory() if device.type == "cuda" else value for key, value in draw(step).items()}

        steps = islice(count(first), length)
        ahead = device.type != "cpu" and self.store.device == "cpu"
        drawn = thread_map(pinned, steps, threads=max(1, min(4, cpu_count() - 1))) if ahead else map(draw, steps)
        for step, windows in enumerate(drawn, start=first):
            yield self.augment(windows, step, device, rank)

    def _whole_cases(self, places: range) -> Batch:
        if not (entries := list(filter(None, map(self.store.get, places)))):
            return {}
        shape = self.plan.shape if self.plan.task != Task.SEGMENT else entries[0].image.shape[1:]
        origins = [centred(entry.image.shape[1:], shape) for entry in entries]
        return collate(entries, origins, shape, self.store.device, self.plan.task)
