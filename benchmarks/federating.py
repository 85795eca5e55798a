"""Federated training beside pooled training and beside each site alone, on the same held-out patients.

    python benchmarks/federating.py DATA WORK [--steps 4800] [--alone 1600] [--strategy fedprox] [--seed 0]

DATA is mri-glioma-slices. A hash of the patient holds some back, whom no run sees before they are scored here. The
coordinator and the sites are processes that talk over TLS on loopback. The sites' steps add up to --steps, and the
pooled run gets that many too. So does each site alone, unless --alone says otherwise.
All train the plan that the federation agreed on.
"""

import argparse
import socket
import subprocess
import zlib
from contextlib import ExitStack
from pathlib import Path

import pandas as pd
from measuring import IMAGING, machine

import imaging
from imaging.core.progress import console

SMALL = {"network.zoom": [0.25], "network.size": [48, 48], "network.features": [8, 16, 32, 32], "schedule.batch": 4}


def divide(data: Path, work: Path) -> pd.DataFrame:
    """Writes `seen.csv` and `held-out.csv`. A site's first patients by hash validate, in every run."""
    table = pd.read_csv(data / "labels.csv").drop(columns="label")
    hashed = table["patient_id"].map(lambda patient: zlib.crc32(patient.encode()))
    seen = table[hashed % 4 != 0].assign(rank=hashed.groupby(table["site"]).rank(method="dense"))
    seen["rank"] = seen.groupby("site")["rank"].rank(method="dense")
    held = (0.15 * seen.groupby("site")["rank"].transform("max")).round()
    seen["split"] = (seen.pop("rank") <= held).map({True: "validation", False: "train"})
    work.mkdir(parents=True, exist_ok=True)
    seen.to_csv(work / "seen.csv", index=False)
    table[hashed % 4 == 0].to_csv(work / "held-out.csv", index=False)
    return seen


def federate(data: Path, work: Path, sites: list[str], options: list[str], seed: int) -> Path:
    keys = imaging.federate("keys", out=work / "keys", sites=sites, overwrite=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        shared = ["--address", f"127.0.0.1:{probe.getsockname()[1]}", "--seed", seed, "--wait", "10m", "--overwrite"]
    commands = {"federated": ["coordinator", "--credential", keys.coordinator, "--backbone", "unet", *options]}
    for site in sites:
        cases = [data, "--table", work / "seen.csv", "--where", f"site={site}", "--modality", "mri"]
        commands[f"site-{site}"] = ["site", *cases, "--credential", keys.sites[site]]
    with ExitStack() as stack:
        processes = {}
        for name, arguments in commands.items():
            command = map(str, [*IMAGING, "federate", *arguments, *shared, "--out", work / name])
            log = stack.enter_context((work / f"{name}.log").open("w"))
            processes[name] = stack.enter_context(subprocess.Popen(command, stdout=log, stderr=subprocess.STDOUT))
            stack.callback(processes[name].kill)
        for name, process in processes.items():
            if process.wait():
                raise SystemExit(f"{name} ended with status {process.returncode}; see {work / name}.log")
    return work / "federated"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--steps", type=int, default=4800)
    parser.add_argument("--alone", type=int)
    parser.add_argument("--strategy", default="fedavg")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    data, work, console.quiet = given.data, given.work, True

    patients = divide(data, work).groupby("site")["patient_id"].nunique()
    options = [f"--steps={given.steps}", f"--strategy={given.strategy}", *(f"--set={k}={v}" for k, v in SMALL.items())]
    federated = federate(data, work, list(patients.index), options, given.seed)
    alike = {"table": work / "seen.csv", "config": federated / "config.yaml", "modality": "mri", "overwrite": True}
    dice = {}

    def score(name: str, run: Path, against: Path | None = None) -> dict:
        held = {"table": work / "held-out.csv", "against": against, "overwrite": True}
        found = imaging.evaluate(run, data, work / "scores" / name, **held).metrics["test"]
        dice[name] = {level: found[level]["overall"]["dice"]["value"] for level in ("per_patient", "per_image")}
        print(name, {level: round(value, 3) for level, value in dice[name].items()}, flush=True)
        return found

    print(machine())
    pooled = imaging.train(data, work / "pooled", **alike).out
    score("pooled", pooled)
    found = score("federated", federated, pooled)
    alone = list(patients.index[patients > 1])  # one patient cannot be split for ordinary training
    for site in alone:
        own = {"where": f"site={site}", "steps": given.alone}
        score(site, imaging.train(data, work / f"alone-{site}", **own, **alike).out)
    table = pd.DataFrame(dice).T
    table.loc["average site alone"] = table.loc[alone].mean()
    print(f"\nDice on {found['cases']} slices of {found['patients']} held-out patients\n{table.round(3)}")
    print("Federated less pooled, per image:", found["against"]["difference"]["dice"])
    table.to_csv(work / "results.csv")


if __name__ == "__main__":
    main()
