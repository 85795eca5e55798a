"""Threads, kept within the CPU quota and a bound on memory."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

BYTES_IN_FLIGHT = 2**30


@cache
def cpu_count() -> int:
    """The cores that this process may keep busy: its affinity, cut to its container's quota.

    torchrun's processes share those; srun gives each its own.
    """
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # no such file, or "max"
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        cores = min(cores, math.ceil(int(quota) / int(period)))
    return max(1, cores // int(os.environ.get("LOCAL_WORLD_SIZE", 1)))


def thread_map(
    work: Callable[[Item], Result],
    items: Iterable[Item],
    *,
    weigh: Callable[[Item], int] = lambda _: 0,
    threads: int | None = None,
) -> Iterator[Result]:
    """`map` on threads, in order and lazily. `weigh` gives the bytes that an item's work holds."""
    threads = threads or cpu_count()
    flying: deque[tuple[Future[Result], int]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for item in items:
            weight = weigh(item)
            while flying and (len(flying) > 2 * threads or weight + sum(w for _, w in flying) > BYTES_IN_FLIGHT):
                yield flying.popleft()[0].result()
            flying.append((pool.submit(work, item), weight))
        while flying:
            yield flying.popleft()[0].result()
    finally:
        pool.shutdown(cancel_futures=True)
