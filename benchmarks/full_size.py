"""Training on full-size CT: tiny lesions, the speed of preprocessing, and the cache.

    python benchmarks/full_size.py WORK [--seconds 300]

The scans are phantoms of 512 x 512 x 300 voxels. Each has three lesions, together under 0.01% of its voxels.
"""

import argparse
import shutil
import time
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from measuring import IMAGING, machine, measure
from predicting import made

import imaging
from imaging.core.progress import console
from imaging.data.phantoms import make_phantom
from imaging.planning.hardware import this_cpu

SHAPE = (512, 512, 300)


def write_scans(folder: Path, seeds: range) -> None:
    """The lesions are 8 to 12 mm across, and 60 HU darker than the organ that holds them."""
    for seed in seeds:
        random, (units, organ) = np.random.default_rng(seed), make_phantom(seed, False, SHAPE)
        spacing, mask = np.array([1, 1, 1.3]) * random.uniform(0.7, 0.85), np.zeros(SHAPE, np.uint8)
        for centre in random.choice(np.argwhere(organ[::16, ::16, ::16]) * 16, 3, replace=False):
            box = tuple(slice(at - 10, at + 11) for at in centre)
            ball = random.uniform(4, 6) > np.linalg.norm((np.indices((21,) * 3).T - 10) * spacing, axis=-1).T
            mask[box] |= ball & (organ[box] > 0)
        for part, array in (("images", units - 60 * mask.astype(np.int16)), ("masks", mask)):
            (folder / part).mkdir(exist_ok=True)
            nib.Nifti1Image(array, np.diag([*spacing, 1])).to_filename(folder / part / f"{seed}.nii.gz")


def learn(data: Path, new: Path, work: Path, seconds: int) -> None:
    shutil.rmtree(work / "cache", ignore_errors=True)
    options = "--modality", "ct", "--time", seconds, "--cache", work / "cache", "--overwrite"
    cost = measure(*IMAGING, "train", data, "--out", work / "run", *options, log=work / "train.log")
    imaging.predict(work / "run", new / "images", work / "out", overwrite=True)
    scores = []
    for case, file in pd.read_csv(work / "out" / "predictions.csv")[["case", "mask"]].to_numpy():
        truth, found = (np.asarray(nib.load(path).dataobj) > 0 for path in (new / "masks" / case, work / "out" / file))
        scores.append(2 * (truth & found).sum() / (truth.sum() + found.sum()))
    print(f"{cost.seconds:.0f} s, {cost.gigabytes:.1f} GB: Dice {np.round(scores, 3)}; lesions fill {truth.mean():.4%}")


def preprocess(data: Path, work: Path) -> None:
    """From files to stored arrays at the median spacing, with the masks."""
    prepared = imaging.prepare(data, modality="ct", time="1h", cache=work / "cache")
    shutil.rmtree(work / "cache" / "cases")
    for state in ("empty", "full"):
        prepared, start = imaging.prepare(data, modality="ct", time="1h", cache=work / "cache"), time.perf_counter()
        prepared.fill(this_cpu())
        print(f"{state} cache: {(time.perf_counter() - start) / prepared.training_cases:.2f} s a scan")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("--seconds", type=int, default=300)
    chosen, console.quiet = parser.parse_args(), True
    scans = made(chosen.work / "scans", lambda to: write_scans(to, range(100, 107)))
    print(machine())
    learn(scans, made(chosen.work / "new", lambda to: write_scans(to, range(200, 202))), chosen.work, chosen.seconds)
    preprocess(scans, chosen.work)
