"""Measures grouped and joint models against their parts, cross-validated by patient, with paired intervals."""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit

import imaging
from imaging.data.phantoms import write_studies
from imaging.evaluation.ranking import roc_auc


def held_out(data: Path, run: Path, **options: Any) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Each case's answer from the fold that did not train on it, and the run's metrics."""
    metrics = imaging.train(data, run, overwrite=True, **options).metrics["validation"]
    return pd.read_csv(run / "validation.csv", dtype={"case": str, "truth": str}).set_index("case"), metrics


def show(name: str, auc: float, gap: dict[str, float] | None = None) -> None:
    against = f"{gap['value']:+.3f} ({gap['low']:+.3f} to {gap['high']:+.3f})" if gap else ""
    print(f"| {name} | {auc:.3f} | {against} |", flush=True)


def paired(ours: pd.DataFrame, theirs: pd.Series, positive: str) -> tuple[float, dict[str, float]]:
    """The AUC of `theirs`, and by how much it exceeds ours when patients are resampled."""
    truth, first, second = (ours.truth == positive).to_numpy(), ours[f"p_{positive}"].to_numpy(), theirs[ours.index]
    patients, random = list(ours.reset_index().groupby("patient").indices.values()), np.random.default_rng(0)

    def gap(rows: np.ndarray) -> float:
        return roc_auc(truth[rows], second.to_numpy()[rows]) - roc_auc(truth[rows], first[rows])

    draws = (
        np.concatenate([patients[one] for one in random.integers(len(patients), size=len(patients))])
        for _ in range(1000)
    )
    low, high = np.percentile(list(map(gap, draws)), [2.5, 97.5])
    return roc_auc(truth, second.to_numpy()), {"value": gap(np.arange(len(truth))), "low": low, "high": high}


def compared(metrics: dict[str, Any]) -> None:
    for entry in metrics["comparison"]:
        show(entry["model"], entry["measures"]["auc"]["value"], entry.get("difference"))
    print(metrics["fusion"]["sentence"])


def nodules(shared: Path, out: Path, **options: Any) -> None:
    """The rival is a model of its own, trained on single views, whose log-odds are averaged over each nodule."""
    data = shared / "ct-lung-nodules"
    grouped, metrics = held_out(data, out / "grouped", group="nodule_id", **options)
    single, _ = held_out(data, out / "single", **options)
    nodule = pd.read_csv(data / "labels.csv").set_index("image").nodule_id
    show("Attention pooling", metrics["auc"])
    for name, values in (("log-odds", logit(single.p_malignant)), ("probabilities", single.p_malignant)):
        show(f"Mean {name} of single views", *paired(grouped, values.groupby(nodule).mean(), "malignant"))


def diameter(shared: Path, out: Path, **options: Any) -> None:
    data = shared / "ct-lung-nodules"
    joint, metrics = held_out(data, out / "diameter", group="nodule_id", features="diameter_mm", **options)
    alone, _ = held_out(data, out / "grouped", group="nodule_id", **options)
    compared(metrics)
    show("A run on the images alone", *paired(joint, alone.p_malignant, "malignant"))


def notes(shared: Path, out: Path, **options: Any) -> None:
    data, clinical = shared / "cxr-covid-notes", {"features": "age,sex", "text": "clinical_notes"}
    joint, metrics = held_out(data, out / "notes", target="covid", **clinical, **options)
    alone, _ = held_out(data, out / "x-rays", target="covid", **options)
    compared(metrics)
    show("A run on the images alone", *paired(joint, alone.p_1, "1"))


def phantom(shared: Path, out: Path, **options: Any) -> None:
    write_studies(out / "phantom", 400)
    compared(
        held_out(out / "phantom", out / "either", target="either", group="study", features="marker,age", **options)[1]
    )


if __name__ == "__main__":
    tasks = {task.__name__: task for task in (nodules, diameter, notes, phantom)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="+", choices=tasks)
    parser.add_argument("--shared", type=Path, default=Path(__file__).resolve().parents[2] / "shared" / "data")
    parser.add_argument("--out", type=Path, help="where to keep the runs")
    parser.add_argument("--steps", type=int, default=900, help="of all folds together")
    parser.add_argument("--folds", type=int, default=3)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--backbone")
    given = vars(parser.parse_args())
    names, shared, kept = given.pop("tasks"), given.pop("shared"), given.pop("out")
    with tempfile.TemporaryDirectory() as scratch:
        for name in names:
            tasks[name](shared, kept or Path(scratch), **given)
