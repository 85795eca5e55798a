"""Training on studies: several images with one label, and perhaps a row of clinical data."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from imaging.clinical.beside_images import ClinicalRows, choosing_cases
from imaging.clinical.branch import Reader
from imaging.clinical.options import ClinicalOptions
from imaging.core.terms import Split
from imaging.data import Case, Cohort
from imaging.data.studies import as_studies
from imaging.inference.joint import study_network
from imaging.networks.build import memory_format
from imaging.networks.study import StudyNetwork, slots_of
from imaging.planning.fingerprint import Fingerprint
from imaging.planning.plan import Plan
from imaging.training.datamodule import Batches, ImagingData
from imaging.training.modules import ClassificationModule, ImagingModule
from imaging.training.sampling import Sampler, collate
from imaging.training.store import Entry, Store
from imaging.transforms.batch import Batch
from imaging.transforms.windows import centred

_SINGLE_SHARE, _SINGLE_PASSES = 0.6, 3  # of the schedule, and over the images: single images end with either
_ENOUGH_STUDIES = 12  # in a step, to train the encoder on
_SINGLE = 0.25  # the weight of the loss on single images, beside that on their study


class StudySampler(Sampler):
    """`order` lists places in `studies`, each of which lists places in the store. `matrix` has a row a study.

    Training begins with one image from each of many studies, since a few whole ones make too noisy a step for the
    encoder. Later a step takes whole studies, up to a batch of images; of one that would fill over half, a sample.
    Where `few` fit, their statistics would mislead batch normalisation. A classifier's encoder then goes on learning
    from single images, and the whole studies come after those, with an entry of `fixed` for each of their images.
    `progress` says how far the schedule is at a step.
    """

    def __init__(
        self,
        store: Store,
        order: Sequence[int],
        seed: int,
        studies: Sequence[Sequence[int]],
        matrix: Tensor | None,
        progress: Callable[[int], float],
    ) -> None:
        super().__init__(store, order, seed)
        self.studies, self.matrix, self.progress = studies, matrix, progress
        self.batch, self.most = self.size, max(2, self.size // 2)
        self.size = max(2, round(self.batch / np.mean([min(len(studies[place]), self.most) for place in order])))
        self.few = self.size < min(_ENOUGH_STUDIES, self.batch) and not store.labels.numeric
        self.single_turns = _SINGLE_PASSES * sum(len(studies[place]) for place in order) // self.batch

    def windows(self, step: int, turn: int, random: np.random.Generator) -> Batch:
        """A study that has lost all its images gives way to another."""
        early = turn < self.single_turns and self.progress(step) < _SINGLE_SHARE
        single = self._fill(self.taken(turn, self.batch), 1, random) if early or self.few else []
        whole = [] if early else self._fill(self.taken(turn, self.size), self.most, random)
        batch = self.collate(single + whole)
        return batch | {"fixed": torch.empty(len(batch["image"]) - len(single))} if single and whole else batch

    def _fill(self, chosen: Sequence[int], most: int, random: np.random.Generator) -> list[tuple[int, list[Entry]]]:
        found: list[tuple[int, list[Entry]]] = []
        room = self.batch
        for place in chosen:
            while not (entries := self.entries(place, most, random)):
                place = int(random.choice(self.order))
            if len(entries) <= room or len(found) < 2:
                found.append((place, entries))
                room -= len(entries)
        return found

    def entries(self, place: int, most: int, random: np.random.Generator) -> list[Entry]:
        views = random.permutation(self.studies[place])[:most].tolist()
        return list(filter(None, map(self.store.get, views)))

    def collate(self, studies: Sequence[tuple[int, list[Entry]]]) -> Batch:
        entries = [entry for _, own in studies for entry in own]
        origins = [centred(entry.image.shape[1:], self.window) for entry in entries]
        batch = collate(entries, origins, self.window, self.store.device, self.plan.task)
        batch["slots"] = slots_of([len(own) for _, own in studies])
        return batch if self.matrix is None else batch | {"clinical": self.matrix[[place for place, _ in studies]]}


class StudyModule(ClassificationModule):
    """The image head and the joint head learn side by side, on one encoder."""

    network: StudyNetwork

    def scores(self, batch: Batch) -> Tensor:
        return self._heads(batch)[1][-1]

    def validation_step(self, batch: Batch) -> None:
        super().validation_step(batch | _labels(batch))

    def batch_loss(self, batch: Batch) -> Tensor:
        single, heads = self._heads(batch)
        with torch.autocast(single.device.type, enabled=False):
            losses = [self.loss(scores - self.network.shift, *_labels(batch).values()) for scores in heads]
            if self.network.attention:
                losses.append(_SINGLE * self.loss(single, batch["target"], batch["known"]))
        return torch.stack(losses).sum() / (len(heads) + _SINGLE * bool(self.network.attention))

    def _heads(self, batch: Batch) -> tuple[Tensor, list[Tensor]]:
        """The scores of each image, and those of each study."""
        image = batch["image"].to(memory_format=memory_format(self.plan.dims))
        taught = len(image) - len(batch.get("fixed", ()))
        fixed = [self._as_in_prediction(image[taught:])] if taught < len(image) else []
        evidence = torch.cat([self.network.embed(image[:taught]), *fixed])
        pooled, _ = self.network.pool(evidence, batch["slots"])
        return evidence[:, : self.plan.outputs], self.network.heads(pooled, batch.get("clinical"))

    def _as_in_prediction(self, image: Tensor) -> Tensor:
        modes = [(layer, layer.training) for layer in self.network.modules()]
        with torch.no_grad():
            evidence = self.network.eval().embed(image)
        torch.clear_autocast_cache()  # its copies of the weights were made without gradients
        for layer, mode in modes:
            layer.training = mode
        return evidence


class StudyData(ImagingData):
    """Batches also have `slots`, with the places of each study's images, and `clinical`, with a row a study.

    With clinical data, the cases that will weigh it against the images are kept from the network.
    """

    sampler: StudySampler

    def __init__(
        self,
        cohort: Cohort,
        fingerprint: Fingerprint,
        plan: Plan,
        *,
        seed: int,
        cache: Path | None,
        cache_bytes: float,
        options: ClinicalOptions,
    ) -> None:
        super().__init__(cohort, fingerprint, plan, seed=seed, cache=cache, cache_bytes=cache_bytes)
        choosing = {case.id for case in choosing_cases(cohort)}
        taught = as_studies(case for case in cohort.part(Split.TRAIN) if case.id not in choosing)
        studies = [*taught, *as_studies(cohort.part(Split.VALIDATION))]
        self.held_out += len(choosing)
        self.encoding = ClinicalRows.of(cohort).encoding(options) if cohort.joint else None
        matrix = Reader.fresh(self.encoding).encode([one.columns for one in studies]) if self.encoding else None
        self.sampler = StudySampler(
            self.store, self.balance(taught), seed, self._places(studies), matrix, self._progress
        )

    def module_of(self, network: nn.Module, loss: nn.Module) -> ImagingModule:
        whole = study_network(network, self.plan.outputs, bool(self.cohort.group), self.encoding)
        whole.shift.copy_(torch.from_numpy(self.shifts(loss)))
        return StudyModule(self.plan, whole, loss, self.labels.exclusive)

    def val_dataloader(self) -> Batches:
        sampler = self.sampler

        def batch(places: range) -> Batch:
            random = np.random.default_rng(0)
            found = [(place, entries) for place in places if (entries := sampler.entries(place, sampler.most, random))]
            return sampler.collate(found) if found else {}

        places = range(len(self.taught), len(sampler.studies))
        parts = [places[start : start + sampler.size] for start in range(0, len(places), sampler.size)]
        return Batches(lambda: filter(None, map(batch, parts)), len(parts))

    def _progress(self, step: int) -> float:
        """With a number of steps, this depends on no timing."""
        if steps := self.plan.schedule.steps:
            return step / (steps * self.plan.schedule.accumulate)
        module = self.trainer.lightning_module if self.trainer else None
        return module.progress() if isinstance(module, ImagingModule) else 0.0

    def _places(self, studies: Sequence[Case]) -> list[list[int]]:
        place = {case.id: number for number, case in enumerate(self.store.cases)}
        return [[place[view.name or study.id] for view in study.views] for study in studies]


def _labels(batch: Batch) -> Batch:
    """A study's are those of its first image."""
    return {key: batch[key][batch["slots"][:, 0]] for key in ("target", "known")}
