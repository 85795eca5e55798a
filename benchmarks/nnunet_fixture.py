"""Makes tests/inference/nnunet/: two tiny models that nnunetv2 trains on phantoms, and its masks for one more.

python benchmarks/nnunet_fixture.py .venv-peers/bin/python WORK
"""

import shutil
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import torch
from nnunet_agreement import PLAIN, RESIDUAL, TRAINED, describe, place, train

from imaging.networks.files import read_checkpoint

FIXTURE = Path(__file__).parents[1] / "tests" / "inference" / "nnunet"
LABELS, REGIONS = "Dataset001_Labels", "Dataset002_Regions"
JOBS = {
    "plain-3d": (LABELS, PLAIN, "3d_fullres", [0], [4, 6, 6]),
    "residual-2d": (REGIONS, RESIDUAL, "2d", [0], [4, 6, 6]),
}


def write_phantoms(raw: Path) -> None:
    """An organ with a core, in a body with zeros round it. Slices are thick along x; the last case's are thinner."""
    random = np.random.default_rng(0)
    places = np.stack(np.meshgrid(*(np.linspace(-1, 1, side) for side in (11, 31, 26)), indexing="ij"), axis=-1)
    for number in range(TRAINED + 1):
        distance = np.linalg.norm(places - random.uniform(-0.2, 0.2, 3), axis=-1)
        mask = (distance < 0.7).astype(np.uint8) + (distance < 0.45)
        image = (80 * mask + random.normal(-30, 25, mask.shape)) * (np.linalg.norm(places, axis=-1) < 1.3)
        spacing = random.uniform(0.9, 1.1, 3) * [5, 1, 1] if number < TRAINED else [3.6, 0.75, 1.3]
        for name in (LABELS, REGIONS):
            for array, path in zip((image.astype(np.int16), mask), place(raw / name, number, ".nii.gz"), strict=True):
                nib.Nifti1Image(np.pad(array, [(1, 0), (5, 6), (3, 4)]), np.diag([*spacing, 1])).to_filename(path)
    describe(raw / LABELS, ["T1"], ".nii.gz", labels={"background": 0, "organ": 1, "core": 2})
    regions = {"background": 0, "whole": [1, 2], "core": 2}
    describe(raw / REGIONS, ["CT"], ".nii.gz", labels=regions, regions_class_order=[1, 2])


def main(peers: Path, work: Path) -> None:
    write_phantoms(work / "raw")
    train(peers, work, JOBS, 80)
    for name in JOBS:
        model, out = Path((work / "theirs" / name / "model.txt").read_text()), FIXTURE / name
        (out / "fold_0").mkdir(parents=True, exist_ok=True)
        for file in ("plans.json", "dataset.json"):
            shutil.copy(model / file, out)
        checkpoint = read_checkpoint(model / "fold_0" / "checkpoint_final.pth")
        torch.save(checkpoint | {"optimizer_state": None}, out / "fold_0" / "checkpoint_final.pth")
        for mode in ("plain", "mirrored"):
            shutil.copy(work / "theirs" / name / mode / f"case{TRAINED}.nii.gz", out / f"{mode}.nii.gz")
    for file, name in zip(place(work / "raw" / LABELS, TRAINED, ".nii.gz"), ("image", "truth"), strict=True):
        shutil.copy(file, FIXTURE / f"{name}.nii.gz")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]).absolute())
