"""Prediction from files to files, beside nnU-Net and MONAI with the same weights, tiles and overlap.

    python benchmarks/predicting.py WORK --series CT_SERIES --peers .venv-peers/bin/python [--rows ct] [--share 0.2]

Inputs and models are made once, in WORK. Without --peers, only imaging is timed. Without --series, the CT is a phantom.
"""

import argparse
import json
import shutil
import time
import warnings
from collections.abc import Callable
from itertools import product
from pathlib import Path

import cv2
import nibabel as nib
import numpy as np
import pandas as pd
import torch
from inputs import ENCODERS, mammogram, radiograph, write_dicom
from measuring import IMAGING, PEERS, Cost, machine, measure
from models import ct_model, picture_model, plain_mask

import imaging
from imaging.data.phantoms import make_phantom, write_series

SEED = 1000
DISTINCT = 4  # large pictures are copies of this many, since making one takes longer than predicting it


def write_ct(series: Path, path: Path, slices: int, length: float = 1) -> None:
    """The real scan with its slices interpolated to another count, and perhaps stretched."""
    image = imaging.read(series)
    real = image.array[0].T.clip(-1024)
    array = cv2.resize(real.reshape(len(real), -1), (real[0].size, slices)).reshape(slices, *real.shape[1:])
    nib.Nifti1Image(array.T, image.affine @ np.diag([1, 1, length * len(real) / slices, 1])).to_filename(path)


def write_phantom(folder: Path) -> None:
    write_series(folder / "series", make_phantom(0, True, (512, 512, 133))[0], "synthetic", spacing=(0.7, 0.7, 2.5))


def made(folder: Path, make: Callable[[Path], object]) -> Path:
    if not folder.exists():
        scratch = folder.with_name("making")
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir(parents=True)
        make(scratch)
        scratch.rename(folder)
    return folder


def link_copies(source: Path, folder: Path, times: int) -> None:
    for number, file in product(range(times), list(source.iterdir())):
        (folder / f"{number}-{file.name}").hardlink_to(file)


def ours(model: Path, inputs: Path, options: argparse.Namespace) -> Cost:
    arguments = "--out", options.work / "out", "--overwrite", "--device", options.device
    own = measure(*IMAGING, "predict", model, inputs, *arguments, log=options.work / "imaging.log")
    print(f"  {'imaging':10}{own.seconds:7.1f} s {own.gigabytes:6.2f} GB", flush=True)
    return own


def peer(name: str, own: Cost, options: argparse.Namespace, script: str, *arguments: object) -> bool:
    try:
        cost = measure(options.peers, PEERS / script, *arguments, log=options.work / f"{name}.log")
    except RuntimeError as error:
        print(f"  {name:10}failed: {str(error).splitlines()[0][:40]} ... {str(error).splitlines()[-1]}", flush=True)
        return False
    ratios = f"{cost.seconds / own.seconds:.1f}x our time, {cost.gigabytes / own.gigabytes:.1f}x our memory"
    print(f"  {name:10}{cost.seconds:7.1f} s {cost.gigabytes:6.2f} GB   {ratios}", flush=True)
    return True


def ct(options: argparse.Namespace) -> None:
    work, counts = options.work, (133, 181, 209, 263, 300)[: max(1, round(5 * options.share))]
    inputs = made(
        work / f"ct-{len(counts)}", lambda to: [write_ct(options.series, to / f"{n}.nii.gz", n) for n in counts]
    )
    folder = made(work / "ct-model", lambda to: ct_model(options.series, to, classes=25, spacing=3, tile=96))
    print(f"{len(counts)} CTs of 512 x 512 x {counts[0]} to {counts[-1]}; 3 mm U-Net, 25 classes")
    own = ours(folder, inputs, options)
    model, first = imaging.load(folder, device="cpu"), f"{counts[0]}.nii.gz"
    found = np.asarray(nib.load(work / "out" / "masks" / first).dataobj)
    agreement = (found == plain_mask(model, imaging.read(inputs / first))).mean()
    print(f"  agrees with the plain float32 path on {agreement:.4%} of voxels; {len(np.unique(found))} classes found")
    start = time.perf_counter()
    imaging.load(folder, device=options.device).predict(options.series)
    print(f"  load and Model.predict on the DICOM series: {time.perf_counter() - start:.1f} s")

    with warnings.catch_warnings(action="ignore"):
        torch.jit.trace(model.network, torch.zeros(1, 1, *model.plan.shape)).save(work / "network.pt")
    rules = model.plan.preprocessing
    setup = {"network": str(work / "network.pt"), "tile": model.plan.shape, "spacing": rules.spacing, "classes": 25}
    setup |= {"intensity": rules.intensity[0].model_dump(), "overlap": model.plan.network.overlap}
    (work / "setup.json").write_text(json.dumps(setup | {"device": options.device}))
    for name in options.ct_peers.split(",") if options.peers else ():
        if peer(name, own, options, "predict_ct.py", name, work / "setup.json", inputs, work / name):
            same = found == np.asarray(nib.load(work / name / first).dataobj)
            print(f"  {'':10}the same label as ours on {same.mean():.1%} of voxels", flush=True)


def whole_body(options: argparse.Namespace) -> None:
    inputs = made(options.work / "long", lambda to: write_ct(options.series, to / "long.nii.gz", 1000, length=3))
    folder = made(options.work / "long-model", lambda to: ct_model(options.series, to, 100, spacing=1.5, tile=128))
    print("A CT of 512 x 512 x 1000, 1 m long; 1.5 mm U-Net, 100 classes")
    ours(folder, inputs, options)


def pictures(
    options: argparse.Namespace, name: str, count: int, write: Callable[[Path, int], Path], **design: object
) -> Cost:
    work, count = options.work, round(count * options.share)

    def make(folder: Path) -> None:
        sources = [write(folder, number) for number in range(100 if name == "JPEGs" else DISTINCT)]
        for number in range(len(sources), count):
            source = sources[number % len(sources)]
            shutil.copyfile(source, folder / f"{number}{source.suffix}")

    inputs = made(work / f"{name}-{count}", make)
    folder = made(
        work / f"{name}-model", lambda to: picture_model(to, sorted(inputs.iterdir())[:4], options.weights, **design)
    )
    model = imaging.load(folder, device="cpu")
    print(f"{count} {name}; {model.plan.network.backbone} at {' x '.join(map(str, model.plan.network.size))}")
    own = ours(folder, inputs, options)
    found = pd.read_csv(work / "out" / "predictions.csv", index_col="case")["p_1"]
    files = [file for number in range(DISTINCT) for file in inputs.glob(f"{number}.*")]
    start = time.perf_counter()
    plain = [model.predict(imaging.read(file)).probabilities["1"] for file in files]
    each = (time.perf_counter() - start) / len(files)
    worst = np.abs(found[[file.name for file in files]] - plain).max()
    print(f"  within {worst:.5f} of the plain float32 path (range {found.min():.2f} to {found.max():.2f})")
    print(f"  read and Model.predict, one at a time: {1000 * each:.0f} ms each")
    if name == "radiographs":
        many = made(work / f"{name}-many", lambda to: link_copies(inputs, to, 3))
        print(f"  three times the files, {3 * count}:")
        ours(folder, many, options)
    if options.peers:
        setup = {"backbone": model.plan.network.backbone, "weights": str(folder / "model" / "model.safetensors")}
        setup |= {
            "size": model.plan.network.size,
            "batch": (8 if name == "JPEGs" else 1) * (1 if options.device == "cpu" else 8),
        }
        (work / "setup.json").write_text(json.dumps(setup | {"device": options.device}))
        peer("MONAI", own, options, "predict_pictures.py", work / "setup.json", inputs, work / "peer.csv")
    return own


def mammograms(options: argparse.Namespace) -> None:
    def write(folder: Path, number: int) -> Path:
        return write_dicom(folder / f"{number}.dcm", mammogram(SEED + number), "MG", list(ENCODERS)[number % 2])

    pictures(options, "mammograms", 100, write, backbone="efficientnet_b0", size=(832, 1024), modality="mammogram")


def radiographs(options: argparse.Namespace) -> None:
    def write(folder: Path, number: int) -> Path:
        if number % 2:
            return write_dicom(folder / f"{number}.dcm", radiograph(SEED + number, 2500), "DX")
        cv2.imwrite(folder / f"{number}.png", radiograph(SEED + number, 2500) << 4)
        return folder / f"{number}.png"

    pictures(options, "radiographs", 200, write, backbone="efficientnet_b0", size=(512, 512), modality="xray")


def jpegs(options: argparse.Namespace) -> None:
    def write(folder: Path, number: int) -> Path:
        cv2.imwrite(folder / f"{number}.jpg", (radiograph(SEED + number, 256) >> 4).astype(np.uint8))
        return folder / f"{number}.jpg"

    own = pictures(options, "JPEGs", 5000, write, backbone="resnet50", size=(224, 224), modality="xray")
    if options.device != "cpu":
        return
    square = np.random.default_rng(0).random((3072, 3072), np.float32)
    rates = []
    for matrix in (square, torch.from_numpy(square)) * 4:
        start = time.perf_counter()
        matrix @ matrix
        rates.append(2 * 3072**3 / (time.perf_counter() - start))
    rate = round(5000 * options.share) * 8.02e9 / own.seconds  # ResNet-50's operations on one grey image
    print(f"  {rate / 1e9:.0f} GFLOP/s, {rate / max(rates):.0%} of the best matrix product ({max(rates) / 1e9:.0f})")


if __name__ == "__main__":
    rows = {row.__name__: row for row in (ct, mammograms, radiographs, jpegs, whole_body)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--series", type=Path, help="a folder with one full-size CT series")
    parser.add_argument("work", type=Path)
    parser.add_argument("--peers", help="the Python of an environment with peers/requirements.txt")
    parser.add_argument("--rows", default=",".join(rows))
    parser.add_argument("--share", type=float, default=1, help="of each row's files")
    parser.add_argument("--ct-peers", default="nnU-Net,MONAI")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--weights", default="pretrained", help="'none' needs no network")
    chosen = parser.parse_args()
    chosen.series = chosen.series or made(chosen.work / "phantom", write_phantom) / "series"
    print(machine())
    for row in chosen.rows.split(","):
        rows[row](chosen)
