import shutil
import subprocess
import sys
import time

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
import torch
from imagecodecs import jpeg2k_encode
from PIL import Image
from pydicom import encaps, uid

import imaging
from imaging.data.phantoms import make_phantom, write_phantoms, write_series
from imaging.inference.mirroring import mirrored
from imaging.networks.build import build_network
from tests.io.builders import instance, save
from tests.support import DISC, command, dice, draw_picture, files_in, plan_of, save_picture, save_volume


def contents(folder):
    return {path.relative_to(folder): data for path, data in files_in(folder).items()}


def test_inputs_with_one_name_never_share_an_output(picture_segmenter, tmp_path):
    names = ["a/x.png", "b/x.png", "a/x.tif", "a/X.PNG", "=1+1.png", "a.png"]
    for number, name in enumerate(names):
        save_picture(tmp_path / "in" / name, draw_picture(2 * number)[0])
    rows = {
        row["case"]: row for row in imaging.predict(picture_segmenter.model, tmp_path / "in", tmp_path / "out").rows
    }
    assert len({row["mask"].casefold() for row in rows.values()}) == len(names)
    for number, name in enumerate(names):
        found = np.array(Image.open(tmp_path / "out" / rows[name]["mask"]))
        assert dice(found == DISC, draw_picture(2 * number)[1] == DISC) > 0.8
    assert "\n'=1+1.png," in (tmp_path / "out" / "predictions.csv").read_text()


def test_bad_and_unsuitable_cases_are_named_and_the_rest_go_on(scan_segmenter, tmp_path):
    units, affine, folder = make_phantom(1, True)[0], np.diag([-4, -4, 5, 1]), tmp_path / "in"
    write_series(folder / "series", units, "someone")
    save_volume(folder / "good.nii.gz", units, affine)
    save_volume(folder / "two.nii.gz", np.stack([units] * 2, -1), affine)
    save_picture(folder / "flat.png", draw_picture(0)[0])
    (folder / "cut.nii.gz").write_bytes((folder / "good.nii.gz").read_bytes()[:2000])
    assert command("predict", scan_segmenter.out, folder, "--out", tmp_path / "out").returncode == 3
    table = pd.read_csv(tmp_path / "out" / "predictions.csv")
    causes = pd.read_csv(tmp_path / "out" / "failures.csv", index_col="case")["cause"]
    assert table["case"].tolist() == ["good.nii.gz", "series"]
    assert table["lesion_mm3"][0] == table["lesion_mm3"][1] > 0
    assert set(causes.index) == {"two.nii.gz", "flat.png", "cut.nii.gz"}
    assert "2 channel" in causes["two.nii.gz"]
    assert "2D" in causes["flat.png"]


def test_another_modality_is_refused_by_name(scan_segmenter):
    image = imaging.Image(make_phantom(1, True)[0][None], np.eye(4), (4, 4, 5), modality="mri")
    with pytest.raises(imaging.InputError, match="mri and the model is for ct"):
        scan_segmenter.model.predict(image)


def test_lesions_and_probability_maps_are_written(scan_segmenter, tmp_path):
    write_phantoms(tmp_path / "in", 1, first=101, labelled=False)
    (row,) = imaging.predict(
        scan_segmenter.model, tmp_path / "in", tmp_path / "out", probabilities=True, flips=True
    ).rows
    truth = make_phantom(101, True)[1] == 2
    assert dice(nib.load(tmp_path / "out" / row["probabilities"] / "lesion.nii.gz").get_fdata() > 0.5, truth) > 0.8
    lesion = pd.read_csv(tmp_path / "out" / "lesions.csv").query("label == 'lesion'").iloc[0]
    assert np.abs(lesion[["x_first", "y_first", "z_first"]] - np.argwhere(truth).min(0)).max() <= 1
    assert lesion["size_mm3"] == pytest.approx(truth.sum() * 80, rel=0.2)
    assert 0.5 < lesion["confidence"] <= 1


@pytest.mark.parametrize("format", ["dicom-seg", "rtstruct"])
def test_masks_go_back_into_the_source_study(scan_segmenter, tmp_path, format):
    write_series(tmp_path / "in", make_phantom(101, True)[0], "someone")
    (row,) = imaging.predict(scan_segmenter.model, tmp_path / "in", tmp_path / "out", format=format).rows
    image = imaging.read(tmp_path / "in")
    written, found = imaging.read_mask(tmp_path / "out" / row["mask"], image), scan_segmenter.model.predict(image)
    assert all(np.array_equal(written[name], found[name]) for name in ("organ", "lesion"))


def test_after_a_kill_it_goes_on_and_mixes_nothing_in(picture_segmenter, picture_classifier, tmp_path):
    folder, out = tmp_path / "in", tmp_path / "out"
    for number in range(200):
        save_picture(folder / f"{number:03}.png", draw_picture(number)[0])
    with subprocess.Popen(
        [sys.executable, "-m", "imaging", "predict", picture_segmenter.out, folder, "--out", out]
    ) as run:
        while run.poll() is None and not (out / "masks" / "012.png").exists():
            time.sleep(0.005)
        run.kill()
    assert not (out / "predictions.csv").exists()
    kept = (out / "masks" / "000.png").stat().st_mtime_ns
    with pytest.raises(imaging.InputError, match="another model"):
        imaging.predict(picture_classifier.out, folder, out)

    save_picture(folder / "001.png", draw_picture(600)[0])
    (folder / "002.png").unlink()
    (out / "masks" / "003.png").unlink()
    imaging.predict(picture_segmenter.out, folder, out)
    imaging.predict(picture_segmenter.out, folder, tmp_path / "whole")
    assert (out / "masks" / "000.png").stat().st_mtime_ns == kept
    assert contents(out) == contents(tmp_path / "whole")


def test_finished_predictions_are_replaced_only_when_asked(picture_segmenter, picture_classifier, pictures, tmp_path):
    imaging.predict(picture_segmenter.model, pictures / "images", tmp_path)
    with pytest.raises(imaging.InputError, match="--overwrite"):
        imaging.predict(picture_classifier.model, pictures / "images", tmp_path)
    imaging.predict(picture_classifier.model, pictures / "images", tmp_path, overwrite=True)
    assert [path.name for path in tmp_path.glob("[!.]*")] == ["predictions.csv"]


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("model.json", lambda data: data.replace(b'"format": 2', b'"format": 99'), "newer release"),
        ("model.json", lambda data: data[:100], r"model\.json.*damaged"),
        ("model.safetensors", lambda data: data[:1000], r"model\.safetensors.*damaged"),
    ],
)
def test_a_newer_or_damaged_model_is_refused_by_name(picture_classifier, tmp_path, file, change, message):
    model = shutil.copytree(picture_classifier.out / "model", tmp_path / "model")
    (model / file).write_bytes(change((model / file).read_bytes()))
    with pytest.raises(imaging.InputError, match=message):
        imaging.load(model)


def test_flips_swap_left_and_right_labels_back(pictures):
    plan = plan_of(pictures, task="segment", set={"augment.batch.flips": ["x", "y"], "augment.batch.swaps": [[0, 1]]})
    left = torch.arange(8) < 4

    def sided(batch):
        return torch.cat([1 - batch, batch * left, batch * ~left], 1)

    batch = torch.rand(2, 1, 6, 8)
    assert torch.allclose(mirrored(sided, plan, 2)(batch), sided(batch), atol=1e-6)


def test_blending_features_gives_the_masks_that_blending_scores_gives(scan_segmenter):
    record = scan_segmenter.model.record
    labels = record.labels.model_copy(update={"names": tuple(map(str, range(39))), "values": tuple(range(1, 40))})
    record = record.model_copy(update={"labels": labels, "plan": record.plan.model_copy(update={"outputs": 40})})
    torch.manual_seed(0)
    network = build_network(record.plan)
    torch.nn.init.zeros_(network.head[0].bias)
    image = imaging.Image(make_phantom(1, True)[0][None], np.diag([4, 4, 5, 1]), (4, 4, 5))
    fast, plain = (
        imaging.Model(record, each, scan_segmenter.model.hardware).predict(image).regions.planes
        for each in (network, torch.nn.Sequential(network))
    )
    assert len(np.unique(plain)) > 2
    assert (fast == plain).mean() > 0.999


def test_overwrite_keeps_a_masks_folder_that_the_user_put_beside_earlier_results(
    picture_classifier, pictures, tmp_path
):
    imaging.predict(picture_classifier.model, pictures / "images", tmp_path)
    shutil.copytree(pictures / "masks", tmp_path / "masks")
    with pytest.raises(imaging.InputError, match="masks, made by something else"):
        imaging.predict(picture_classifier.model, pictures / "images", tmp_path, overwrite=True)
    assert len(files_in(tmp_path / "masks")) == 48


def test_running_out_of_device_memory_part_way_gives_the_same_mask(scan_segmenter):
    image = imaging.Image(make_phantom(1, True)[0][None], np.diag([4, 4, 5, 1]), (4, 4, 5))
    wanted, calls = scan_segmenter.model.predict(image).regions.planes, []

    def fail_once(*_):
        calls.append(1)
        if len(calls) == 2:
            raise torch.OutOfMemoryError

    with scan_segmenter.model.network.register_forward_pre_hook(fail_once):
        assert np.array_equal(scan_segmenter.model.predict(image).regions.planes, wanted)
    assert len(calls) > 2


def test_a_large_jpeg_2000_file_is_read_smaller_with_a_margin_for_accuracy(picture_classifier, tmp_path):
    pixels = np.random.default_rng(0).integers(0, 4096, (320, 384)).astype(np.uint16)  # noise shows a filter most
    dataset = instance("DX", pixels, BitsStored=12, HighBit=11)
    stream = jpeg2k_encode(pixels, codecformat="J2K", reversible=True, bitspersample=12, resolutions=4)
    dataset.PixelData, dataset.file_meta.TransferSyntaxUID = encaps.encapsulate([bytes(stream)]), uid.JPEG2000Lossless
    model, file = picture_classifier.model, save(dataset, tmp_path / "1.dcm")
    small, full = imaging.read(file, **model.plan.reading), imaging.read(file)
    assert small.shape == (96, 80)
    bare = imaging.read(file, at_least=48)  # just the network's resolution
    ours, without_margin = ((model.voxels(image) - model.voxels(full)).std() for image in (small, bare))
    assert ours < without_margin
