"""Which cases and patches make up each step. All of it follows from the seed, the step and the rank."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from numpy.typing import NDArray

from imaging.core.terms import Task
from imaging.training.store import Entry, Store
from imaging.transforms.batch import Batch, window_shape
from imaging.transforms.named import compose
from imaging.transforms.windows import centred, cut, on_canvas

_TRIES = 16  # to find a case that has any label


def repeats(answers: NDArray[np.float32]) -> NDArray[np.intp]:
    """How often a pass holds each case: the square root of its rarest class's rarity. The loss evens out the rest."""
    counts = np.nansum(answers, axis=0)
    rarity = np.where(answers == 1, counts.max() / counts.clip(1), 1).max(axis=1)
    return np.asarray(rarity**0.5).astype(np.intp)


class Sampler:
    """`order` lists the cases of one pass, by their place in the store."""

    def __init__(self, store: Store, order: Sequence[int], seed: int) -> None:
        self.store, self.plan, self.order, self.seed = store, store.plan, np.array(order), seed
        self.window, self.size = window_shape(self.plan), self.plan.schedule.batch
        self._shuffled = lru_cache(4)(lambda number: np.random.default_rng([seed, 1, number]).permutation(self.order))

    def draw(self, step: int, rank: int = 0, ranks: int = 1) -> Batch:
        """Windows for one step, before batch augmentation."""
        random = np.random.default_rng([self.seed, 2, step, rank])
        batch = self.windows(step, step * ranks + rank, random)
        if self.plan.augment.sample:
            self._augment_each(batch, int(random.integers(2**31)))
        return batch

    def taken(self, turn: int, size: int) -> list[int]:
        """The cases of one turn through the shuffled passes."""
        positions = (divmod(position, len(self.order)) for position in range(turn * size, (turn + 1) * size))
        return [int(self._shuffled(number)[place]) for number, place in positions]

    def windows(self, step: int, turn: int, random: np.random.Generator) -> Batch:
        chosen = self.taken(turn, self.size)
        entries, origins = zip(*(self._place(self.store[place], random) for place in chosen), strict=True)
        return collate(entries, origins, self.window, self.store.device, self.plan.task)

    def _place(self, entry: Entry, random: np.random.Generator) -> tuple[Entry, list[int]]:
        if self.plan.task != Task.SEGMENT:
            return entry, centred(entry.image.shape[1:], self.window)
        focused = random.random() < self.plan.schedule.foreground
        for _ in range(_TRIES if focused else 0):
            if len(entry.places):
                break
            entry = self.store[int(random.choice(self.order))]
        sides, patch = np.array(entry.image.shape[1:]), np.array(self.plan.shape)
        if focused and len(entry.places):
            centre = random.choice(entry.places)[1:] + random.integers(-(patch // 4), patch // 4 + 1)
            start = (centre - patch // 2).clip(np.minimum(sides - patch, 0), np.maximum(sides - patch, 0))
        else:  # drawn a little past the edges and pushed back, since prediction always has tiles there
            slack = abs(sides - patch)
            start = random.integers(-(slack // 4), slack + slack // 4 + 1).clip(0, slack) + np.minimum(sides - patch, 0)
        return entry, (start - (self.window - patch) // 2).tolist()

    def _augment_each(self, batch: Batch, seed: int) -> None:
        transform = compose(self.plan.augment.sample, self.plan.dims, "augment.sample").set_random_state(seed)
        keys = {"image": "image"} | ({"label": "target"} if self.plan.task == Task.SEGMENT else {})
        for place in range(len(batch["image"])):
            changed = transform({name: batch[key][place].numpy() for name, key in keys.items()})
            for name, key in keys.items():
                batch[key][place] = on_canvas(torch.from_numpy(np.asarray(changed[name]).copy()), self.window)


def collate(
    entries: Sequence[Entry], origins: Sequence[Sequence[int]], shape: Sequence[int], device: str, task: Task
) -> Batch:
    """One window of each entry, as a batch."""
    image = torch.empty(len(entries), len(entries[0].image), *shape, device=device)
    for entry, origin, out in zip(entries, origins, image, strict=True):
        cut(entry.image, origin, out, entry.fill.to(device))
    if task != Task.SEGMENT:
        target = torch.stack([entry.target.to(device) for entry in entries])
    else:
        target = torch.empty(len(entries), len(entries[0].target), *shape, dtype=torch.uint8, device=device)
        for entry, origin, out in zip(entries, origins, target, strict=True):
            cut(entry.target, origin, out, 0)
    return {"image": image, "target": target, "known": torch.stack([entry.known.to(device) for entry in entries])}
