"""Lightning as this program runs it: on the ranks that have already met, and without its banners."""

import logging
import signal
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pytorch_lightning.plugins.environments import LightningEnvironment  # type: ignore[attr-defined]
from pytorch_lightning.strategies import DDPStrategy
from pytorch_lightning.utilities import rank_zero_only

from imaging.networks.ranks import Ranks
from imaging.planning.hardware import Hardware
from imaging.training.checkpoints import WholeFiles


class _Started(LightningEnvironment):
    """Each rank is a node with one device, so Lightning starts no process and asks no scheduler."""

    def __init__(self, ranks: Ranks) -> None:
        super().__init__()
        self.ranks = ranks

    @property
    def creates_processes_externally(self) -> bool:
        return True

    def local_rank(self) -> int:
        return 0

    def node_rank(self) -> int:
        return self.ranks.rank

    def teardown(self) -> None:
        pass


def placement(hardware: Hardware, ranks: Ranks) -> dict[str, Any]:
    """The arguments of a `Trainer` that say where it runs."""
    rank_zero_only.rank = ranks.rank  # type: ignore[attr-defined]
    return {
        "accelerator": hardware.kind,
        "devices": [hardware.index] if hardware.kind == "cuda" else 1,
        "num_nodes": ranks.size,
        "strategy": DDPStrategy(find_unused_parameters=True) if ranks.size > 1 else "auto",
        "plugins": [_Started(ranks), WholeFiles()],
        "use_distributed_sampler": False,
        "benchmark": hardware.kind == "cuda",
    }


@contextmanager
def plain_lightning() -> Iterator[None]:
    """Without Lightning's banners and tips, and with signals handled as before afterwards."""
    loggers = [logging.getLogger(name) for name in ("pytorch_lightning", "lightning_fabric")]
    levels = [logger.level for logger in loggers]
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    for logger in loggers:
        logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="pytorch_lightning|lightning_fabric")
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
        for number, handler in handlers.items():
            if signal.getsignal(number) is not handler:
                signal.signal(number, handler)
