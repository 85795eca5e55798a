"""The models in nnunet/ and their masks were made by nnunetv2; see benchmarks/nnunet_fixture.py."""

import json
import shutil
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import torch
from scipy import ndimage

import imaging
from imaging.networks.files import read_checkpoint
from imaging.transforms.preprocess import preprocess
from imaging.transforms.splines import resize_by_splines
from tests.support import dice, save_volume

FIXTURE = Path(__file__).parent / "nnunet"
IMAGE, PLAIN, RESIDUAL = FIXTURE / "image.nii.gz", FIXTURE / "plain-3d", FIXTURE / "residual-2d"


def stored(file):
    return np.asarray(nib.load(file).dataobj)


def edited(folder, change):
    """A copy of the plain model, with changed plans."""
    shutil.copytree(PLAIN, folder)
    plans = json.loads((folder / "plans.json").read_text())
    change(plans["configurations"]["3d_fullres"])
    (folder / "plans.json").write_text(json.dumps(plans))
    return folder


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    """Shifted and noisy copies of the phantom, stored from right to left."""
    folder, random = tmp_path_factory.mktemp("labelled"), np.random.default_rng(0)
    affine = nib.load(IMAGE).affine * [-1, 1, 1, 1]
    for case in range(6):
        image, mask = (np.roll(stored(file), case - 3, 1) for file in (IMAGE, FIXTURE / "truth.nii.gz"))
        noisy = image + random.normal(0, 10, image.shape) * (image != 0)
        save_volume(folder / "imagesTr" / f"c{case}_0000.nii", noisy.astype(np.float32), affine)
        save_volume(folder / "labelsTr" / f"c{case}.nii", mask, affine)
    shutil.copy(PLAIN / "dataset.json", folder)
    return folder


@pytest.mark.parametrize("mode", ["plain", "mirrored"])
@pytest.mark.parametrize("folder", [PLAIN, RESIDUAL], ids=lambda folder: folder.name)
def test_masks_agree_with_nnunets_own(folder, mode):
    model, theirs = imaging.load(folder), stored(folder / f"{mode}.nii.gz")
    ours = model.predict(IMAGE) if mode == "mirrored" else model.predict(IMAGE, flips=False)
    for name, members in zip(model.labels.names, model.labels.members, strict=True):
        assert dice(ours[name], np.isin(theirs, list(map(int, members)))) > 0.995


def test_an_nnunet_folder_serves_predict_evaluate_and_export(labelled, tmp_path):
    row = imaging.predict(PLAIN, IMAGE, tmp_path / "masks").rows[0]
    assert (stored(tmp_path / "masks" / row["mask"]) == stored(PLAIN / "mirrored.nii.gz")).mean() > 0.999
    assert not imaging.evaluate(PLAIN, labelled, tmp_path / "scores").failures
    assert imaging.export(RESIDUAL, tmp_path / "onnx").difference < 1e-3


def test_folds_are_averaged_and_one_can_be_chosen(tmp_path):
    folder = edited(tmp_path / "model", lambda _: None)
    checkpoint = read_checkpoint(folder / "fold_0" / "checkpoint_final.pth")
    checkpoint["network_weights"]["decoder.seg_layers.1.bias"] += 2
    for fold in ("fold_3", "fold_all"):
        (folder / fold).mkdir()
        torch.save(checkpoint, folder / fold / "checkpoint_final.pth")
    both, first = imaging.load(folder), imaging.load(folder / "fold_0")
    patch = torch.randn(1, 1, *both.plan.shape)
    assert torch.allclose(both.network(patch), first.network(patch) + 1, atol=1e-4)


def test_plans_in_the_older_wording_give_the_same_model(tmp_path):
    def reword(configuration):
        design = configuration.pop("architecture")["arch_kwargs"]
        configuration |= {
            "UNet_class_name": "PlainConvUNet",
            "UNet_base_num_features": design["features_per_stage"][0],
            "unet_max_num_features": design["features_per_stage"][-1],
            "n_conv_per_stage_encoder": design["n_conv_per_stage"],
            "n_conv_per_stage_decoder": design["n_conv_per_stage_decoder"],
            "pool_op_kernel_sizes": design["strides"],
            "conv_kernel_sizes": design["kernel_sizes"],
        }

    assert imaging.load(edited(tmp_path / "old", reword)).identity == imaging.load(PLAIN).identity


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"previous_stage": "3d_lowres"}, "is a cascade.*3d_lowres"),
        ({"normalization_schemes": ["MyNormalization"]}, "MyNormalization"),
        ({"resampling_fn_data": "my_resampling"}, "my_resampling"),
        ({"architecture": {"network_class_name": "os.system", "arch_kwargs": {}}}, "network is a system"),
        ({"patch_size": None}, "not as nnU-Net v2 writes it"),
    ],
)
def test_what_cannot_be_reproduced_is_refused_by_name(tmp_path, change, message):
    with pytest.raises(imaging.InputError, match=message):
        imaging.predict(edited(tmp_path / "model", lambda plans: plans.update(change)), IMAGE, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_an_unfinished_training_says_how_to_take_its_best_checkpoint(tmp_path):
    folder = edited(tmp_path / "model", lambda _: None)
    best = (folder / "fold_0" / "checkpoint_final.pth").rename(folder / "fold_0" / "checkpoint_best.pth")
    with pytest.raises(imaging.InputError, match=r"checkpoint_best\.pth"):
        imaging.load(folder)
    assert imaging.load(best).identity == imaging.load(PLAIN).identity


def test_fine_tuning_starts_where_nnunet_stopped_and_turns_volumes_as_it_did(labelled, tmp_path):
    theirs = imaging.load(PLAIN)
    run = imaging.train(labelled, tmp_path, weights=PLAIN, steps=1, set={"schedule.learning_rate": 1e-9})
    file = labelled / "imagesTr" / "c0_0000.nii"
    frames = [preprocess(imaging.read(file), model.plan)[1] for model in (run.model, theirs)]
    assert (frames[0].order, frames[0].flips) == (frames[1].order, frames[1].flips)
    assert run.plan.preprocessing.orientation == "RAS"  # so files in another order are turned to match
    assert dice(imaging.load(run.out).predict(file)["core"], theirs.predict(file, flips=False)["core"]) > 0.85


@pytest.mark.parametrize("folder", [PLAIN, RESIDUAL], ids=lambda folder: folder.name)
def test_nnunet_weights_start_other_tasks_and_dimensions(pictures, labelled, folder):
    for data, options in ((pictures, {"target": "disc"}), (pictures, {"task": "segment"}), (labelled, {})):
        prepared = imaging.prepare(data, weights=folder, steps=5, **options)
        network, plan = prepared.module().network, prepared.plan
        assert network.eval()(torch.randn(2, 1, *plan.shape)).shape[:2] == (2, plan.outputs)


@pytest.mark.parametrize("order", [1, 3])
def test_splines_agree_with_scipy(order):
    volume, shape = np.random.default_rng(0).normal(size=(1, 7, 120, 9)).astype(np.float32), (11, 77, 9)
    wanted = ndimage.zoom(volume[0], np.divide(shape, volume.shape[1:]), order=order, mode="nearest", grid_mode=True)
    assert np.allclose(
        resize_by_splines(volume, shape, order, ())[0], wanted.clip(volume.min(), volume.max()), atol=1e-4
    )
