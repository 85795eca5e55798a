"""The processes that work on one job, and how they agree. Alone, a process agrees with itself."""

import atexit
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from imaging.core.errors import InputError
from imaging.core.launcher import Place, find_place
from imaging.core.progress import console
from imaging.core.threads import cpu_count

Value = TypeVar("Value")
_MEETING = timedelta(minutes=10)  # for all ranks to start, and for the slowest to finish a training step
_PATIENCE = timedelta(days=20)  # for reading and validation; a rank that dies closes its connection at once


class RankLost(InputError):
    """Another process of the job has stopped."""


@dataclass(frozen=True)
class Ranks:
    """`group` carries plain values between the hosts, so that agreeing never makes a GPU wait."""

    rank: int = 0
    size: int = 1
    group: Any = None

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def gather(self, value: Value) -> list[Value]:
        """Every rank's value, in order."""
        values = [value] * self.size
        if self.size > 1:
            from torch import distributed

            distributed.all_gather_object(values, value, self.group)
        return values

    def most(self, *numbers: float) -> list[float]:
        """The largest of each number over the ranks. It is cheap enough for every step."""
        if self.size == 1:
            return list(numbers)
        import torch

        together = torch.tensor(numbers, dtype=torch.float64)
        torch.distributed.all_reduce(together, torch.distributed.ReduceOp.MAX, self.group)
        return list(together.tolist())

    def each(self, work: Callable[[], Value]) -> list[Value]:
        """All ranks do the work, and get all results. An `InputError` on any is raised on all."""
        if self.size == 1:
            return [work()]
        outcome: Any
        try:
            outcome = work()
        except InputError as error:
            outcome = error
        outcomes: list[Any] = self.gather(outcome)
        if errors := [one for one in outcomes if isinstance(one, InputError)]:
            raise errors[0]
        return outcomes

    def first(self, work: Callable[[], Value]) -> Value:
        """Rank 0 does the work, however long it takes, and all get its result."""
        nothing: Any = lambda: None  # noqa: E731
        return self.each(work if self.leads else nothing)[0]


ALONE = Ranks()


@contextmanager
def joined(out: Path) -> Iterator[Ranks]:
    """The launcher's processes, if they were all given the folder `out`. Only rank 0 then reports progress."""
    place, quiet = find_place(), console.quiet
    if place.size == 1:
        yield ALONE
        return
    try:
        ranks = _meet(place)
        if len(set(ranks.gather(out.resolve()))) > 1:
            ranks = ALONE
        console.quiet |= not ranks.leads
        yield ranks
    except RuntimeError as error:
        if not any(word in f"{type(error).__name__} {error}".lower() for word in ("gloo", "nccl", "distnetwork")):
            raise
        raise RankLost(
            f"Rank {place.rank} has lost another of the job's {place.size} processes, whose log may say why. "
            f"Run the same command again, for training with --resume. PyTorch says: {str(error).splitlines()[0]}"
        ) from error
    finally:
        console.quiet = quiet


@cache
def _meet(place: Place) -> Ranks:
    os.environ.setdefault("OMP_NUM_THREADS", str(cpu_count()))  # or Lightning gives every rank all cores
    os.environ.setdefault("TORCH_CPP_LOG_LEVEL", "ERROR")  # or DDP gives advice that only this program could act on
    import torch
    from torch import distributed

    if not distributed.is_initialized():
        backend = "cpu:gloo,cuda:nccl" if torch.cuda.is_available() and distributed.is_nccl_available() else "gloo"
        try:
            distributed.init_process_group(backend, place.meeting, _MEETING, place.size, place.rank)
        except distributed.DistError as error:
            raise InputError(
                f"Rank {place.rank} could not meet the other processes at {place.meeting} ({error}). "
                f"All {place.size} must make the same call; MASTER_ADDR and MASTER_PORT name another place."
            ) from None
        atexit.register(lambda: distributed.destroy_process_group() if distributed.is_initialized() else None)
    return Ranks(place.rank, place.size, distributed.new_group(backend="gloo", timeout=_PATIENCE))
