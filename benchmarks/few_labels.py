"""What helps when labels are few: each method's score with a tenth and with all of the labels, at equal time.

    python benchmarks/few_labels.py DATA WORK [--seconds 60 | --steps N] [--sets a,b] [--methods a,b] [--seeds 3]

DATA holds the public sets named in training.py. A quarter of each set's patients is held back and scored here. A tenth
of the labels is a tenth of the other patients, and all their images serve as the unlabelled ones. Pretraining and the
training that follows it get half of the budget each. Timed runs start from an empty cache, and imports are not counted.

Methods: `scratch` is the default network from random weights, and `own` our own ResNet or U-Net from random weights.
`own-pretrain` pretrains that one. All others start from ImageNet.

The sets `anomaly` and `hospitals` check the other targets. Results gather in WORK/results.csv, and a run that is
already there is not repeated. The exit status is 1 if a target that was measured is missed.
"""

import argparse
import shutil
import sys
import time
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd
from measuring import machine
from sklearn.metrics import roc_auc_score
from training import JOBS, Job, describe, score

import imaging
from imaging.core.progress import console

SETS = ("xray-classify", "ct-classify", "mri-classify", "mri-segment-2d")
METHODS = ("scratch", "own", "imagenet", "pretrain", "own-pretrain", "unlabelled", "frozen")
KEY = ["set", "percent", "method", "budget", "seed"]
ERROR_REMOVED, ANOMALY_AUC = 1 / 3, 0.85
Runs = Iterator[tuple[int, str, Callable[[], float]]]


@dataclass(frozen=True)
class Bench:
    """One set, budget and seed."""

    job: Job
    cases: dict
    work: Path
    unit: str
    budget: int
    seed: int

    def table(self, name: str, rows: list[dict], *columns: str) -> Path:
        frame = pd.DataFrame(rows)
        (frame[list(columns)] if columns else frame).to_csv(self.work / f"{name}.csv", index=False)
        return self.work / f"{name}.csv"

    def run(self, verb: Callable, rows: Path, name: str, share: float = 1, **options: object) -> Path:
        if self.unit == "time":
            shutil.rmtree(self.work / "cache", ignore_errors=True)
        options |= {self.unit: round(self.budget * share), "seed": self.seed, "cache": self.work / "cache"}
        return verb(rows, self.work / name, overwrite=True, **options).out

    def train(self, rows: list[dict], name: str = "run", share: float = 1, **options: object) -> Path:
        task = {"target": "label"} if self.job.target else {"task": "segment"}
        return self.run(imaging.train, self.table("train", rows), name, share, **task | options)

    def predict(self, model: Path, cases: list[dict]) -> pd.DataFrame:
        done = imaging.predict(model, self.table("test", cases, "image"), self.work / "out", overwrite=True)
        rows = pd.DataFrame(done.rows)
        return rows.set_index(rows["case"].map(lambda case: Path(case).name)).loc[
            [Path(c["image"]).name for c in cases]
        ]

    def score(self, model: Path, cases: list[dict]) -> float:
        rows = self.predict(model, cases)
        if self.job.target:
            return score(self.job, cases, rows[[f"p_{n}" for n in range(len(self.cases["classes"]))]].to_numpy())
        return score(self.job, cases, [self.work / "out" / mask for mask in rows["mask"]])


def method_runs(bench: Bench, methods: list[str]) -> Runs:
    everyone = bench.cases["train"]
    patients = sorted({row["patient"] for row in everyone}, key=lambda name: zlib.crc32(f"{name}{bench.seed}".encode()))
    own = "resnet" if bench.job.target else "unet"

    def run(method: str, percent: int) -> float:
        chosen = set(patients[: round(len(patients) * percent / 100)])
        plain = bench.table("unlabelled", everyone, "image", "patient")
        if method.endswith("pretrain"):
            start = bench.run(imaging.pretrain, plain, "start", 0.5, backbone=None if method == "pretrain" else own)
            options = {"weights": start, "share": 0.5}
        else:
            options = {
                "scratch": {"weights": "none"},
                "own": {"backbone": own},
                "imagenet": {},
                "unlabelled": {"unlabelled": plain},
                "frozen": {"head": "logistic"},
            }[method]
        model = bench.train([row for row in everyone if row["patient"] in chosen], **options)
        return bench.score(model, bench.cases["test"])

    for percent in (10, 100):
        for method in methods:
            if bench.job.target or method != "frozen":
                yield percent, method, partial(run, method, percent)


def anomaly_runs(bench: Bench) -> Runs:
    def run() -> float:
        normal, tested = bench.cases["classes"].index("NORMAL"), bench.cases["test"]
        rows = [row for row in bench.cases["train"] if row["label"] == normal]
        model = bench.run(imaging.train, bench.table("train", rows, "image", "patient"), "run", task="anomaly")
        return roc_auc_score([case["label"] != normal for case in tested], bench.predict(model, tested)["score"])

    yield 0, "normals", run


def hospital_runs(bench: Bench, data: Path) -> Runs:
    """The largest hospital's model goes to the others, against random weights of the same network and of our own."""
    sites = pd.read_csv(data / bench.job.folder / "labels.csv").drop_duplicates("patient_id").set_index("patient_id")
    first = set(sites.index[sites["site"] == sites["site"].mode()[0]])
    taught, tested = ([row for row in bench.cases[side] if row["patient"] not in first] for side in ("train", "test"))

    def moved() -> float:
        source = bench.train([row for row in bench.cases["train"] if row["patient"] in first], "source", 2)
        return bench.score(bench.train(taught, share=0.5, weights=source), tested)

    yield 100, "scratch", lambda: bench.score(bench.train(taught, weights="none"), tested)
    yield 100, "own", lambda: bench.score(bench.train(taught, backbone="unet"), tested)
    yield 100, "moved", moved


def targets(means: pd.DataFrame) -> Iterator[tuple[str, bool]]:
    """Against the better of the two starts from random weights."""
    scratch = means.reindex(columns=["scratch", "own"]).max(axis=1)
    if "imagenet" in means:
        removed = (1 - (1 - means["imagenet"]) / (1 - scratch)).dropna()
        few = {name: share for (name, percent), share in removed.items() if percent == 10 and JOBS[name].target}
        if len(few) >= 2:
            shares = ", ".join(f"{share:.0%} on {name}" for name, share in few.items())
            met = sum(share >= ERROR_REMOVED for share in few.values()) >= 2
            yield f"With a tenth of the labels, ImageNet removes a third of 1 - AUC on two sets ({shares})", met
    if "moved" in means:
        moved, new = means["moved"]["hospitals", 100], scratch["hospitals", 100]
        yield f"Another hospital's model reaches Dice {new:.3f} in half the time ({moved:.3f})", moved >= new
    if "normals" in means:
        area = means["normals"]["anomaly", 0]
        yield f"Trained on normals, the AUC for pneumonia is {ANOMALY_AUC} or more ({area:.3f})", area >= ANOMALY_AUC


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--seconds", type=int, default=60, help="for each run")
    parser.add_argument("--steps", type=int, help="in place of --seconds, on a machine that is not idle")
    parser.add_argument("--sets", default=",".join((*SETS, "anomaly", "hospitals")))
    parser.add_argument("--methods", default=",".join(METHODS))
    parser.add_argument("--percents", default="10,100")
    parser.add_argument("--seeds", type=int, default=1)
    options = parser.parse_args()
    unit, amount = ("steps", options.steps) if options.steps else ("time", options.seconds)
    file, budget = options.work / "results.csv", f"{amount} {'steps' if options.steps else 's'}"
    results = pd.read_csv(file).to_dict("records") if file.exists() else []
    console.quiet = True
    print(machine())
    for name in options.sets.split(","):
        job = JOBS[{"anomaly": "xray-classify", "hospitals": "mri-segment-2d"}.get(name, name)]
        cases, work = describe(job, options.data), options.work.resolve() / name
        work.mkdir(parents=True, exist_ok=True)
        for seed in range(options.seeds):
            bench = Bench(job, cases, work, unit, amount, seed)
            special = {"anomaly": anomaly_runs(bench), "hospitals": hospital_runs(bench, options.data)}
            for percent, method, run in special.get(name) or method_runs(bench, options.methods.split(",")):
                row = dict(zip(KEY, (name, percent, method, budget, seed), strict=True))
                wanted = name in special or str(percent) in options.percents.split(",")
                if wanted and not any(row.items() <= done.items() for done in results):
                    started = time.monotonic()
                    results.append(row | {"score": round(run(), 4), "seconds": round(time.monotonic() - started)})
                    print(*results[-1].values(), flush=True)
                    pd.DataFrame(results).to_csv(file, index=False)
    frame = pd.DataFrame(results)
    means = frame[frame["budget"] == budget].pivot_table("score", ["set", "percent"], "method", sort=False)
    print(means.round(3).to_string(na_rep=""))
    verdicts = list(targets(means))
    for sentence, met in verdicts:
        print("Met:" if met else "MISSED:", sentence)
    sys.exit(not all(met for _, met in verdicts))


if __name__ == "__main__":
    main()
