"""This process's place among those that torchrun or srun started."""

import os
import re
from dataclasses import dataclass

MEETING = "IMAGING_MEETING"  # set by `--device` for the processes that it starts


@dataclass(frozen=True)
class Place:
    """`local` is its number among the `neighbours` on one machine. `meeting` is the address at which all meet."""

    rank: int = 0
    size: int = 1
    local: int = 0
    neighbours: int = 1
    meeting: str = ""


def find_place() -> Place:
    env = os.environ

    def number(name: str, default: int = 0) -> int:
        return int(env.get(name, default))

    def meeting(host: str, port: int) -> str:
        return env.get(MEETING) or f"tcp://{env.get('MASTER_ADDR', host)}:{number('MASTER_PORT', port)}"

    if "RANK" in env and "WORLD_SIZE" in env:
        local = number("LOCAL_RANK"), number("LOCAL_WORLD_SIZE", 1)
        return Place(number("RANK"), number("WORLD_SIZE"), *local, meeting("127.0.0.1", 29500))
    batch_script = env.get("ENVIRONMENT") == "BATCH" and "SLURM_STEP_ID" not in env  # it knows of tasks, and is none
    if "SLURM_PROCID" in env and "SLURM_NTASKS" in env and not batch_script:
        nodes, size = env.get("SLURM_STEP_NODELIST") or env.get("SLURM_NODELIST", "127.0.0.1"), number("SLURM_NTASKS")
        first = re.sub(r"\[(\d+)[^]]*]", r"\1", nodes).partition(",")[0]
        port = 15000 + (number("SLURM_JOB_ID") * 31 + number("SLURM_STEP_ID")) % 15000
        local = number("SLURM_LOCALID"), -(-size // number("SLURM_NNODES", 1))
        return Place(number("SLURM_PROCID"), size, *local, meeting(first, port))
    return Place()
