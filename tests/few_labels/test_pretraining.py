"""`imaging pretrain`, and training from its result."""

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file

import imaging
from imaging import InputError
from imaging.training.reconstruction import ReconstructionModule
from tests.support import draw_picture, save_picture

SMALL = {"network.features": [8, 16, 32]}


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    """Colour pictures of slopes, whose hidden parts follow from the rest."""
    folder, (y, x) = tmp_path_factory.mktemp("plain"), np.mgrid[-1:1:32j, -1:1:32j]
    for number, turn in enumerate(np.linspace(0, 6, 30)):
        slope = 128 + 60 * (np.cos(turn) * x + np.sin(turn) * y)
        save_picture(folder / f"{number}.png", np.dstack([slope, 255 - slope, slope.T]).astype(np.uint8))
    return folder


@pytest.fixture(scope="module")
def pretrained(plain, tmp_path_factory):
    return imaging.pretrain(plain, tmp_path_factory.mktemp("run"), backbone="unet", steps=60, set=SMALL)


def test_it_learns_to_fill_in_images_that_it_has_not_seen(pretrained):
    scores = pretrained.metrics["validation"]
    assert scores["error"] < 0.3 * scores["error_of_mean"]


@pytest.mark.parametrize("options", [{"target": "disc"}, {"task": "segment"}])
def test_either_task_starts_from_its_encoder(pretrained, pictures, options):
    ours = imaging.prepare(pictures, weights=pretrained.out, **options).module().network.state_dict()
    theirs, key = load_file(pretrained.out / "model" / "model.safetensors"), "encoder.stages.2.0.0.weight"
    assert torch.equal(ours[key], theirs[key])


def test_it_refuses_to_predict(pretrained, plain, tmp_path):
    with pytest.raises(InputError, match="--weights"):
        imaging.predict(pretrained.out, plain, tmp_path / "out")


def test_labelled_volumes_are_pretrained_on_without_their_masks_or_validation_patients(scans, tmp_path):
    done = imaging.pretrain(scans, tmp_path / "start", steps=3, set=SMALL | {"network.size": [24, 24, 16]})
    assert (done.plan.dims, done.plan.outputs, done.failures) == (3, 1, ())
    run = imaging.train(scans, tmp_path / "run", target="finding", weights=done.out, steps=2)
    assert run.metrics["validation"]["overlap"]["scored"] == 0


def test_a_later_training_validates_on_the_patients_that_pretraining_held_back(pictures, tmp_path):
    start = imaging.pretrain(pictures, tmp_path / "start", backbone="unet", steps=1, seed=5, set=SMALL)
    run = imaging.train(pictures, tmp_path / "run", target="disc", weights=start.out, steps=1)
    first, then = (pd.read_csv(out / "splits.csv").query("split == 'validation'") for out in (start.out, run.out))
    assert set(then["case"]) == set(first["case"])
    assert run.metrics["validation"]["cases"] == len(first)


def test_a_stopped_run_resumes_to_the_same_weights(pretrained, plain, tmp_path, monkeypatch):
    step = ReconstructionModule.training_step

    def stopping(self, batch):
        if self.global_step == 55:
            raise KeyboardInterrupt
        return step(self, batch)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(ReconstructionModule, "training_step", stopping)
        imaging.pretrain(plain, tmp_path, backbone="unet", steps=60, set=SMALL, checkpoint_every=0.1)
    assert list((tmp_path / "checkpoints").rglob("*.ckpt"))
    assert imaging.pretrain(plain, tmp_path, resume=True).steps == 60
    weights = [(out / "model" / "model.safetensors").read_bytes() for out in (tmp_path, pretrained.out)]
    assert weights[0] == weights[1]


def test_a_damaged_image_is_listed_and_the_rest_go_on(tmp_path):
    for number in range(12):
        save_picture(tmp_path / "data" / f"{number}.png", draw_picture(number)[0])
    (tmp_path / "data" / "3.png").write_bytes(b"no picture")
    done = imaging.pretrain(tmp_path / "data", tmp_path / "run", backbone="unet", steps=1, set=SMALL)
    assert [failure.case for failure in done.failures] == ["3.png"]
