"""Do our masks from an nnU-Net folder agree with nnU-Net's own?

    python benchmarks/nnunet_agreement.py --data ../shared/data --peers .venv-peers/bin/python --work DIR

nnunetv2 trains small models briefly, on real images that are given awkward geometry. Models in DIR are reused.
"""

import argparse
import json
import subprocess
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from measuring import PEERS
from PIL import Image

TRAINED, TESTED = 12, 4
THICK, TURNED, PICTURES = "Dataset001_Thick", "Dataset002_Turned", "Dataset003_Pictures"
PLAIN, RESIDUAL = "ExperimentPlanner", "nnUNetPlannerResEncM"
JOBS = {
    "3d_fullres, two folds, thick slices along x": (THICK, PLAIN, "3d_fullres", [0, 1]),
    "2d on the same volumes": (THICK, PLAIN, "2d", [0]),
    "residual 3d_lowres, regions, CT scheme, reoriented": (TURNED, RESIDUAL, "3d_lowres", [0]),
    "residual 2d on colour pictures": (PICTURES, RESIDUAL, "2d", [0]),
}


def place(folder: Path, number: int, ending: str) -> tuple[Path, Path]:
    side = "Tr" if number < TRAINED else "Ts"
    files = folder / f"images{side}" / f"case{number}_0000{ending}", folder / f"labels{side}" / f"case{number}{ending}"
    for file in files:
        file.parent.mkdir(parents=True, exist_ok=True)
    return files


def describe(folder: Path, channels: list[str], ending: str, **entries: object) -> None:
    names = {str(number): name for number, name in enumerate(channels)}
    text = json.dumps({"channel_names": names, "numTraining": TRAINED, "file_ending": ending, **entries})
    (folder / "dataset.json").write_text(text)


def write_volumes(source: Path, raw: Path) -> None:
    """Every case has a spacing of its own, so that each is resampled."""
    random = np.random.default_rng(0)
    for number, file in enumerate(sorted((source / "imagesTr").glob("*.nii.gz"))[: TRAINED + TESTED]):
        image = nib.load(file).get_fdata(dtype=np.float32)
        mask = np.asarray(nib.load(source / "labelsTr" / file.name).dataobj).astype(np.uint8)
        middle = tuple(slice(side // 8, -side // 8) for side in image.shape)
        image, mask = 300 * image[middle] / np.percentile(image, 99), mask[middle]
        x, y, z = np.meshgrid(*(np.linspace(-1, 1, side) for side in image.shape), indexing="ij")
        stripped = image * (x**2 + y**2 + z**2 < 1.5)
        thick = np.diag([*random.uniform(0.8, 1.2, 3) * [4.5, 1, 1], 1])
        for array, path in zip((stripped, mask), place(raw / THICK, number, ".nii.gz"), strict=True):
            nib.Nifti1Image(np.pad(array[::2], [(1, 2), (6, 3), (4, 5)]), thick).to_filename(path)
        affine = np.diag([*random.uniform(0.85, 1.15, 3), 1])
        turn = np.column_stack([random.permutation(3), random.choice([-1, 1], 3)])
        for array, path in zip((image - 200, mask), place(raw / TURNED, number, ".nii.gz"), strict=True):
            nib.Nifti1Image(array, affine).as_reoriented(turn).to_filename(path)
    describe(raw / THICK, ["T1"], ".nii.gz", labels={"background": 0, "anterior": 1, "posterior": 2})
    regions = {"labels": {"background": 0, "whole": [1, 2], "posterior": 2}, "regions_class_order": [1, 2]}
    describe(raw / TURNED, ["CT"], ".nii.gz", overwrite_image_reader_writer="NibabelIOWithReorient", **regions)


def write_pictures(source: Path, raw: Path) -> None:
    table = pd.read_csv(source / "labels.csv")
    masks = {name: np.asarray(Image.open(source / "masks" / Path(name).name)) > 0 for name in table["mask"]}
    table["area"] = [masks[name].sum() for name in table["mask"]]
    largest = table.sort_values("area", ascending=False).drop_duplicates("patient_id")[: TRAINED + TESTED]
    for number, row in enumerate(largest.itertuples()):
        image, mask = place(raw / PICTURES, number, ".png")
        rows = slice(2 * number, None, 3)
        Image.fromarray(np.asarray(Image.open(source / "images" / Path(row.image).name))[rows, ::3]).save(image)
        Image.fromarray(masks[row.mask][rows, ::3].astype(np.uint8)).save(mask)
    describe(raw / PICTURES, ["R", "G", "B"], ".png", labels={"background": 0, "tumour": 1})


def train(peers: Path, work: Path, jobs: dict[str, tuple], steps: int) -> None:
    fields = "data", "planner", "configuration", "folds", "features"
    described = {name: dict(zip(fields, job, strict=False)) for name, job in jobs.items()}
    (work / "jobs.json").write_text(json.dumps(described))
    with (work / "nnunet.log").open("w") as log:
        command = [peers, PEERS / "train_nnunet.py", work, str(steps)]
        subprocess.run(command, stdout=log, stderr=subprocess.STDOUT, check=True)


def stored(file: Path) -> np.ndarray:
    return np.asarray(Image.open(file)).T if file.suffix == ".png" else np.asarray(nib.load(file).dataobj)


def dice(first: np.ndarray, second: np.ndarray) -> float:
    return 2 * (first & second).sum() / max(1, first.sum() + second.sum())


def compare(work: Path, name: str, mode: str) -> tuple[list[float], list[float]]:
    """For each case and label: our Dice with nnU-Net's mask, and that mask's Dice with the truth."""
    import imaging

    data, model = work / "raw" / JOBS[name][0], imaging.load((work / "theirs" / name / "model.txt").read_text())
    flips, out = None if mode == "mirrored" else False, work / "ours" / name / mode
    found = imaging.predict(model, data / "imagesTs", out, flips=flips, overwrite=True)
    if found.failures or len(found.rows) != TESTED:
        raise RuntimeError(f"{name}: {found.failures}")
    agreement, quality = [], []
    for row in found.rows:
        case = row["case"].replace("_0000", "")
        theirs, truth = stored(work / "theirs" / name / mode / case), stored(data / "labelsTs" / case)
        for label, value, members in zip(model.labels.names, model.labels.values, model.labels.members, strict=True):
            file = out / row["mask"] if model.labels.exclusive else out / row["mask"] / f"{label}.nii.gz"
            values = list(map(int, members))
            agreement.append(dice(stored(file) == value, np.isin(theirs, values)))
            quality.append(dice(np.isin(theirs, values), np.isin(truth, values)))
    return agreement, quality


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("data", "peers", "work"):
        parser.add_argument(f"--{name}", type=Path, required=True)
    parser.add_argument("--steps", type=int, default=120)
    options = parser.parse_args()
    work = options.work.absolute()
    if not all((work / "theirs" / name / "model.txt").exists() for name in JOBS):
        write_volumes(options.data / "mri-hippocampus", work / "raw")
        write_pictures(options.data / "mri-glioma-slices", work / "raw")
        train(options.peers, work, JOBS, options.steps)
    print("| Model | Lowest Dice, defaults | Without mirroring | nnU-Net's Dice with the truth |\n|" + " --- |" * 4)
    for name in JOBS:
        (plain, quality), (mirrored, _) = compare(work, name, "plain"), compare(work, name, "mirrored")
        print(f"| {name} | {min(mirrored):.4f} | {min(plain):.4f} | {np.mean(quality):.2f} |", flush=True)


if __name__ == "__main__":
    main()
