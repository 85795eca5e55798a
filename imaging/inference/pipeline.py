"""A model over many cases.

Each thread takes cases all the way from reading to writing, so the stages overlap and no core is oversubscribed.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import TypeVar

import torch

from imaging.core.errors import Failure, InputError
from imaging.core.memory import reuse_freed_memory
from imaging.core.terms import Task
from imaging.core.threads import cpu_count, thread_map
from imaging.data import Case, load_image
from imaging.inference.model import Model
from imaging.inference.onnx import convert
from imaging.inference.predictions import Prediction
from imaging.io import size_on_disk

Result = TypeVar("Result")
_BATCH_VOXELS = {"cpu": 2**18, "cuda": 2**22, "mps": 2**20}
_BYTES_IN_FLIGHT = 2**31
_COMPRESSED = (".gz", ".nrrd", ".mha")
_WORTH_CONVERTING = 2e7  # pixels: 400 images of 224 x 224


def tuned_for(model: Model, cases: int) -> Model:
    """The model to run over this many cases: a CPU classifier goes to ONNX Runtime once that repays converting it."""
    plan = model.plan
    if model.hardware.kind == "cpu" and plan.task != Task.SEGMENT and plan.dims == 2:
        with suppress(InputError):  # not every network converts
            if cases * math.prod(plan.shape) > _WORTH_CONVERTING:
                return Model(model.record, convert(model.network, plan)[1], model.hardware)
    return model


def run_model(
    model: Model,
    cases: Sequence[Case],
    finish: Callable[[Case, Prediction], Result],
    *,
    flips: bool = False,
    probabilities: bool = False,
) -> Iterator[Result | Failure]:
    """One outcome a case. `finish` runs on the thread that made the prediction."""
    segment = model.plan.task == Task.SEGMENT
    size = 1 if segment else max(1, min(32, _BATCH_VOXELS[model.hardware.kind] // math.prod(model.plan.shape)))
    groups = [cases[start : start + size] for start in range(0, len(cases), size)]

    def work(group: Sequence[Case]) -> list[Result | Failure]:
        outcomes: list[Result | Failure] = []
        ready = []
        for case in group:
            try:
                image = load_image(case, **model.plan.reading)
                if segment:
                    outcomes.append(finish(case, model.segment(image, flips, probabilities)))
                else:
                    ready.append((case, model.voxels(image)))
            except InputError as error:
                outcomes.append(Failure(case.id, str(error)))
        predictions = model.classify([voxels for _, voxels in ready], flips)
        return outcomes + [finish(case, found) for (case, _), found in zip(ready, predictions, strict=True)]

    reuse_freed_memory()
    room = _BYTES_IN_FLIGHT // max(map(_memory, cases), default=1) if model.plan.dims == 3 else len(groups)
    workers, before = max(1, min(cpu_count(), len(groups), room, 16)), torch.get_num_threads()
    even = len(groups) - len(groups) % workers  # those left over share all the cores, or some would stand idle
    try:
        for part in filter(None, (groups[:even], groups[even:])):
            threads = min(workers, len(part))
            torch.set_num_threads(cpu_count() // threads)
            for outcomes in thread_map(work, part, threads=threads):
                yield from outcomes
    finally:
        torch.set_num_threads(before)


def _memory(case: Case) -> int:
    """Roughly the bytes that a volume takes while it is worked on."""
    total = 1
    for source in case.views[0].channels:
        with suppress(InputError):  # reading will report it
            total += size_on_disk(source) * (9 if source.path.suffix in _COMPRESSED else 3)
    return total
