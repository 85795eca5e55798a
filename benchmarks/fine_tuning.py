"""Does a model from one hospital's glioma slices reach the from-scratch Dice on the other hospitals in half the time?

    python benchmarks/fine_tuning.py ../shared/data/mri-glioma-slices WORK [--steps 400] [--rows NAME ...]

Every row has the same U-Net, and is validated on the same patients of the other hospitals. Dice is over all of a
patient's slices. Time is the processor time of the whole training, so it holds on a busy machine.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd

import imaging

SOURCE = "DU"  # the hospital with most patients
ROWS = {  # the share of the steps, whether it starts from the source's model, and settings
    "from scratch": (1, False, {}),
    "from scratch, half": (0.5, False, {}),
    "fine-tuned, half": (0.5, True, {}),
    "unfreeze 0.3": (0.5, True, {"schedule.unfreeze": 0.3}),
    "layer_decay 0.6": (0.5, True, {"schedule.layer_decay": 0.6}),
    "frozen 1": (0.5, True, {"schedule.frozen": 1}),
}


def patient_dice(model: imaging.Model, data: Path, table: pd.DataFrame) -> float:
    scores = []
    for _, slices in table.groupby("patient_id"):
        shared = total = 0
        for row in slices.itertuples():
            found, truth = model.predict(data / row.image), imaging.read(data / row.mask).array[0] > 0
            outlined = found[found.labels[0]]
            shared, total = shared + 2 * (outlined & truth).sum(), total + outlined.sum() + truth.sum()
        scores.append(shared / total)
    return float(np.mean(scores))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--steps", type=int, default=400)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rows", nargs="*", default=list(ROWS), choices=list(ROWS))
    options = parser.parse_args()
    data, source, table = options.data, options.work / "source", pd.read_csv(options.data / "labels.csv")
    common = {"task": "segment", "modality": "mri", "backbone": "unet", "seed": options.seed, "overwrite": True}
    if not (source / "model").exists():
        imaging.train(data, source, where=[f"site={SOURCE}"], steps=options.steps, **common)
    others = [f"site={site}" for site in table["site"].unique() if site != SOURCE]
    imaging.prepare(data, where=others, steps=options.steps, task="segment", modality="mri", backbone="unet")
    lines = []
    for name in options.rows:
        share, tuned, settings = ROWS[name]
        start, steps = time.process_time(), round(share * options.steps)
        weights = source if tuned else "none"
        run = imaging.train(
            data, options.work / "run", where=others, weights=weights, steps=steps, set=settings, **common
        )
        seconds, splits = time.process_time() - start, pd.read_csv(run.out / "splits.csv")
        held = table[table["patient_id"].isin(splits["patient"][splits["split"] == "validation"])]
        lines.append(f"| {name} | {steps} | {seconds:.0f} | {patient_dice(run.model, data, held):.3f} |")
    lines.append(f"| the source's model as it is | 0 | 0 | {patient_dice(imaging.load(source), data, held):.3f} |")
    print(f"{held['patient_id'].nunique()} validation patients\n\n| Start | Steps | CPU seconds | Dice |")
    print("| --- | --- | --- | --- |", *lines, sep="\n")


if __name__ == "__main__":
    main()
