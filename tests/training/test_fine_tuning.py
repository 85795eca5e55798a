import json

import numpy as np
import pytest
import timm
import torch
from pytorch_lightning import Callback

import imaging
from imaging.networks.wavelets import Wavelets
from tests.support import save_volume


@pytest.fixture(scope="module")
def earlier(pictures, tmp_path_factory):
    return imaging.train(pictures, tmp_path_factory.mktemp("run"), task="segment", backbone="unet", steps=4)


def started(data, **options):
    prepared = imaging.prepare(data, steps=5, **options)
    return prepared.module().network.eval(), prepared.plan


def test_layers_join_from_the_head_to_the_input(pictures, earlier, tmp_path):
    class Watch(Callback):
        def __init__(self):
            self.first_change = {}

        def on_train_start(self, trainer, module):
            self.before = {key: value.clone() for key, value in module.network.named_parameters()}

        def on_train_batch_end(self, trainer, module, *_):
            for key, value in module.network.named_parameters():
                if not torch.equal(value, self.before[key]):
                    self.first_change.setdefault(key, trainer.global_step)

    watch, settings = Watch(), {"schedule.unfreeze": 0.5}
    imaging.train(pictures, tmp_path, task="segment", weights=earlier.out, steps=10, set=settings, callbacks=[watch])
    steps = [watch.first_change[key] for key in watch.before if key.startswith("encoder.")]
    assert watch.first_change["head.0.weight"] == 1
    assert steps == sorted(steps, reverse=True) and (steps[0], steps[-1]) == (6, 2)


def test_layers_nearer_the_input_learn_more_slowly(pictures, earlier):
    settings = {"schedule.learning_rate": 0.01, "schedule.encoder_rate": 0.5, "schedule.layer_decay": 0.1}
    module = imaging.prepare(pictures, task="segment", weights=earlier.out, set=settings).module()
    rates = {
        weight: group["peak"] for group in module.configure_optimizers().param_groups for weight in group["params"]
    }
    first, *_, last = module.network.encoder.parameters()
    assert [rates[first], rates[last], rates[module.network.head[0].weight]] == pytest.approx([5e-7, 5e-3, 1e-2])


def test_a_frozen_encoder_stays_as_it_was_statistics_included(pictures, earlier, tmp_path):
    run = imaging.train(pictures, tmp_path, target="disc", weights=earlier.out, steps=3, set={"schedule.frozen": 1})
    before, after = earlier.model.network.encoder.state_dict(), run.model.network.encoder.state_dict()
    assert all(torch.equal(after[key], before[key]) for key in before if "num_batches" not in key)
    assert run.model.network.head.weight.any()


def test_a_model_for_pictures_starts_one_for_volumes(scans, earlier):
    ours, plan = started(scans, task="segment", weights=earlier.out)
    first = next(ours.encoder.parameters())
    assert plan.dims == 3 and torch.allclose(first.sum(2), next(earlier.model.network.encoder.parameters()))
    assert ours(torch.randn(1, 1, *plan.shape)).shape == (1, plan.outputs, *plan.shape)


def test_your_own_network_is_frozen_up_to_its_last_layer(pictures, tmp_path):
    network = torch.nn.Sequential(torch.nn.Conv2d(1, 4, 1), torch.nn.Conv2d(4, 3, 1))
    torch.save(network.state_dict(), tmp_path / "w.pt")
    options = {"backbone": "custom", "weights": tmp_path / "w.pt", "set": {"schedule.frozen": 1}}
    imaging.prepare(pictures, task="segment", **options).module(network)
    assert [layer.weight.requires_grad for layer in network] == [False, True]


def test_a_unet_starts_a_classifier_whose_last_layer_it_lacks(pictures, tmp_path):
    run = imaging.train(pictures, tmp_path, task="segment", backbone="efficientnet_b0", steps=1)
    ours, _ = started(pictures, target="disc", weights=run.out)
    assert torch.equal(ours.encoder.conv_head.weight, timm.create_model("efficientnet_b0", True).conv_head.weight)
    assert torch.equal(ours.encoder.conv_stem.weight, run.model.network.encoder.conv_stem.weight)


def test_channels_keep_their_filters_by_name(tmp_path):
    def scans(name, channels):
        folder, random = tmp_path / name, np.random.default_rng(0)
        for case in range(6):
            mask = np.pad(np.ones((6, 6, 4), np.uint8), [(case + 1, 9 - case), (5, 5), (4, 4)])
            save_volume(folder / "labelsTr" / f"c{case}.nii", mask, np.eye(4))
            for number in range(len(channels)):
                image = (mask + random.normal(size=mask.shape)).astype(np.float32)
                save_volume(folder / "imagesTr" / f"c{case}_{number:04}.nii", image, np.eye(4))
        described = {"channel_names": dict(enumerate(channels)), "labels": {"background": 0, "lesion": 1}}
        (folder / "dataset.json").write_text(json.dumps(described))
        return folder

    run = imaging.train(scans("first", ["T1", "T2"]), tmp_path / "run", steps=1)
    before = next(run.model.network.parameters())
    after = next(started(scans("second", ["T2", "FLAIR", "T1"]), weights=run.out)[0].parameters())
    assert torch.equal(after[:, [2, 0]], before) and not after[:, 1].any()
    respelled = next(started(scans("third", ["t2", "T1w"]), weights=run.out)[0].parameters())
    assert torch.equal(respelled[:, [1, 0]], before)


@pytest.mark.parametrize("wavelet", ["haar", "db2"])
def test_a_wavelet_decomposition_loses_nothing_and_finds_no_detail_in_a_plain_picture(wavelet):
    decompose, picture = (
        Wavelets(torch.nn.Identity(), wavelet),
        torch.nn.functional.pad(torch.randn(1, 2, 8, 8), [4] * 4),
    )
    bands = decompose(picture).unflatten(1, (4, 2))
    energy = bands[:, 0].square().sum((2, 3)) + (bands[:, 1:] / 4).square().sum((1, 3, 4))
    assert torch.allclose(4 * energy, picture.square().sum((2, 3)))
    assert torch.allclose(decompose(torch.ones(1, 1, 8, 8)).mean((0, 2, 3)), torch.tensor([1.0, 0, 0, 0]), atol=1e-6)


def test_a_model_with_wavelet_input_starts_as_the_plain_one_on_half_the_size_and_exports(pictures, earlier, tmp_path):
    options = {"target": "disc", "weights": earlier.out, "set": {"network.wavelet": "haar"}}
    image = torch.randn(1, 1, 64, 64)
    plain = earlier.model.network.encoder(torch.nn.functional.avg_pool2d(image, 2))[-1]
    assert torch.allclose(started(pictures, **options)[0].encoder(image)[-1], plain, atol=1e-4)
    run = imaging.train(pictures, tmp_path / "run", steps=2, **options)
    assert imaging.export(run.out, tmp_path / "onnx").difference < 1e-3
