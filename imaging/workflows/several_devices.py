"""Runs a verb as one process for each device that `--device` lists, as torchrun would."""

import os
import pickle
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from imaging.core.errors import InputError
from imaging.core.files import atomic
from imaging.core.launcher import MEETING, find_place
from imaging.core.progress import console
from imaging.networks.ranks import RankLost

Result = TypeVar("Result")
_GRACE = 30  # seconds that the ranks get to write a checkpoint


def count_processes(device: str) -> int:
    """How many processes to start: one for each listed device, unless a launcher has started them."""
    if find_place().size > 1 or not re.search(",|all", device):
        return 1
    from imaging.networks.device import list_devices

    return len(list_devices(device))


def launch(work: Callable[[], Result], size: int) -> Result:
    """Rank 0's result of `work`, which must pickle. When one process stops, all do."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shared = os.environ | dict.fromkeys(("WORLD_SIZE", "LOCAL_WORLD_SIZE"), str(size))
        shared[MEETING] = (folder / "meeting").as_uri()
        (folder / "work").write_bytes(pickle.dumps((work, console.quiet)))
        processes = [
            subprocess.Popen(
                [sys.executable, "-m", __name__, folder],
                stdin=subprocess.PIPE,
                env=shared | {"RANK": str(rank), "LOCAL_RANK": str(rank)},
                start_new_session=True,  # Ctrl-C reaches them once, through this process
            )
            for rank in range(size)
        ]
        try:
            while None in (statuses := [process.poll() for process in processes]) and not any(statuses):
                time.sleep(0.05)
        finally:
            _stop(processes)
        outcomes = {int(file.name): pickle.loads(file.read_bytes()) for file in folder.glob("[0-9]*")}
    if not any(statuses):
        result: Result = outcomes[0]
        return result
    if errors := [one for one in outcomes.values() if isinstance(one, InputError) and type(one) is not RankLost]:
        raise errors[0]
    rank, status = min(((rank, status) for rank, status in enumerate(statuses) if status), key=lambda pair: pair[1])
    raise RankLost(f"Rank {rank} stopped with status {status}. Run the same command again, for training with --resume.")


def _stop(processes: list["subprocess.Popen[bytes]"]) -> None:
    for process in processes:
        process.terminate()
    deadline = time.monotonic() + _GRACE
    for process in processes:
        while process.poll() is None and time.monotonic() < deadline:
            time.sleep(0.05)
    for process in processes:
        process.kill()
        process.communicate()


def _serve(folder: Path) -> None:
    def follow_the_launcher() -> None:
        os.read(0, 1)  # returns when it is gone
        signal.raise_signal(signal.SIGTERM)

    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    threading.Thread(target=follow_the_launcher, daemon=True).start()
    work, console.quiet = pickle.loads((folder / "work").read_bytes())
    outcome: Any
    try:
        outcome = work()
    except InputError as error:
        outcome = error
    with atomic(folder / os.environ["RANK"]) as scratch:
        scratch.write_bytes(pickle.dumps(outcome))
    sys.exit(2 if isinstance(outcome, InputError) else 0)


if __name__ == "__main__":
    _serve(Path(sys.argv[1]))
