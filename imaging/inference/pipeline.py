"""A model over many cases.

Each thread takes cases all the way from reading to writing, so the stages overlap and no core is oversubscribed.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

import torch

from imaging.core.errors import Failure, InputError
from imaging.core.memory import reuse_freed_memory
from imaging.core.terms import Task
from imaging.core.threads import BYTES_IN_FLIGHT, cpu_count, thread_map
from imaging.data import Case, load_image
from imaging.inference.model import Model
from imaging.inference.onnx import convert
from imaging.inference.predictions import Prediction
from imaging.inference.studies import Study, study_networks
from imaging.io import size_on_disk

Result = TypeVar("Result")
_COMPRESSED = (".gz", ".nrrd", ".mha")
_WORTH_CONVERTING = 2e7  # pixels: 400 images of 224 x 224


def tuned_for(model: Model, cases: int) -> Model:
    """The model to run over this many cases: a CPU classifier goes to ONNX Runtime once that repays converting it."""
    plan = model.plan
    if (
        model.hardware.kind == "cpu"
        and plan.task != Task.SEGMENT
        and plan.dims == 2
        and not study_networks(model.network)
    ):
        with suppress(InputError):  # not every network converts
            if cases * math.prod(plan.shape) > _WORTH_CONVERTING:
                return Model(model.record, convert(model.network, plan)[1], model.hardware)
    return model


def batches(model: Model, cases: Sequence[Case]) -> list[Sequence[Case]]:
    """The cases that go through the network together."""
    views = max(1, sum(len(case.views) for case in cases))
    size = 1 if model.plan.task == Task.SEGMENT else max(1, model.batch * len(cases) // views)
    return [cases[start : start + size] for start in range(0, len(cases), size)]


def run_model(
    model: Model,
    cases: Sequence[Case],
    finish: Callable[[Case, Prediction], Result],
    *,
    flips: bool | None = None,
    probabilities: bool = False,
) -> Iterator[Result | Failure]:
    """One outcome a case. `finish` runs on the thread that made the prediction.

    A study goes on without an image that cannot be read: that is a failure of its own, and `finish` gets the others.
    """
    segment, groups = model.plan.task == Task.SEGMENT, batches(model, cases)

    def work(group: Sequence[Case]) -> list[Result | Failure]:
        outcomes: list[Result | Failure] = []
        ready = []
        for case in group:
            views = {}
            for place, view in enumerate(case.views):
                try:
                    image = load_image(case, view=place, **model.plan.reading)
                    if segment:
                        outcomes.append(finish(case, model.segment(image, flips, probabilities)))
                    else:
                        views[view] = model.voxels(image)
                except InputError as error:
                    outcomes.append(Failure(view.name or case.id, str(error)))
            if views:
                named = {view.name or case.id: voxels for view, voxels in views.items()}
                ready.append((replace(case, views=tuple(views)), Study(named, case.columns)))
        predictions = model.classify([study for _, study in ready], bool(flips))
        return outcomes + [finish(case, found) for (case, _), found in zip(ready, predictions, strict=True)]

    reuse_freed_memory()
    room = 2 * BYTES_IN_FLIGHT // max(map(_memory, cases), default=1) if model.plan.dims == 3 else len(groups)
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
