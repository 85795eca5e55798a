"""Weights from other libraries give here what they give there."""

import json
from contextlib import nullcontext

import numpy as np
import pytest
import timm
import torch
import torchvision
from monai.networks import nets
from safetensors.torch import save_file

import imaging
from imaging.networks.files import read_weights
from imaging.networks.recognition import recognise


def started(data, **options):
    prepared = imaging.prepare(data, steps=5, **options)
    return prepared.module().network.eval(), prepared.plan


def used(network):
    """With weights and statistics that no fresh network has."""
    with torch.no_grad():
        for key, tensor in network.state_dict().items():
            if tensor.is_floating_point():
                tensor.add_(0.2 * torch.rand_like(tensor) * (1 if "running" in key else tensor.abs().mean() + 0.1))
    return network.eval()


def close(ours, theirs):
    return torch.allclose(ours, theirs, rtol=1e-3, atol=1e-3 * theirs.abs().max().item())


SMALL = [4, 8, 8, 16]
UNETS = {
    "UNet": lambda dims: nets.UNet(dims, 1, 3, (8, 8, 16), (2, 2)),
    "residual UNet": lambda dims: nets.UNet(dims, 1, 3, (8, 8, 16), (2, 2), num_res_units=2, norm="batch"),
    "BasicUNet": lambda dims: nets.BasicUNet(dims, 1, 3, (4, 4, 8, 8, 8, 4)),
    "DynUNet": lambda dims: nets.DynUNet(dims, 1, 3, [3] * 3, [1, 2, 2], [2, 2], (4, 8, 8), res_block=True),
    "SegResNet": lambda dims: nets.SegResNet(dims, 8, 1, 3, blocks_down=(1, 2, 1), blocks_up=(1, 2)),
}


@pytest.mark.parametrize("kind", UNETS)
def test_a_monai_unet_is_recognised_and_gives_its_own_scores(pictures, tmp_path, kind):
    theirs = used(UNETS[kind](2))
    torch.save({"epoch": 3, "model": theirs.state_dict()}, tmp_path / "w.pt")
    ours, plan = started(pictures, task="segment", weights=tmp_path / "w.pt")
    image = torch.randn(2, 1, *plan.shape)
    assert close(ours(image), theirs(image))


def test_a_monai_unet_trains_on_volumes_with_other_labels_and_reopens(scans, tmp_path):
    torch.save(UNETS["residual UNet"](3).state_dict(), tmp_path / "w.pt")
    options = {"labels": {"organ": [1, 2]}, "set": {"preprocessing.spacing": [4, 5, 8], "augment.batch.flips": ["x"]}}
    run = imaging.train(scans, tmp_path / "run", weights=tmp_path / "w.pt", steps=2, **options)
    assert run.plan.preprocessing.axes == ("z", "y", "x")  # MONAI keeps a NIfTI file's own order
    assert (run.plan.preprocessing.spacing, run.plan.augment.batch.flips) == ((8, 5, 4), ("z",))
    assert imaging.load(run.out).identity == run.model.identity


@pytest.mark.parametrize("shortcut", ["A", "B"])
def test_medicalnet_weights_give_their_own_features(scans, tmp_path, shortcut):
    options = {"shortcut_type": shortcut, "conv1_t_stride": 2, "feed_forward": False, "bias_downsample": False}
    theirs = used(nets.ResNet("basic", [1, 2, 1, 1], SMALL, n_input_channels=1, **options))
    state = {f"module.{key}": value for key, value in theirs.state_dict().items()}
    torch.save({"state_dict": state, "best": np.float64(0.9)}, tmp_path / "w.pth")
    ours, plan = started(
        scans, target="finding", weights=tmp_path / "w.pth", backbone="resnet18" if shortcut == "A" else None
    )
    volume = torch.randn(1, 1, *plan.shape)
    assert close(ours.encoder(volume)[-1].flatten(2).mean(2), theirs(volume))


def test_a_monai_densenet_classifier_starts_a_unet(scans, tmp_path):
    theirs = used(nets.DenseNet(3, 1, 2, init_features=8, growth_rate=4, block_config=(2, 1), bn_size=2))
    save_file(theirs.state_dict(), tmp_path / "w.safetensors")
    ours, plan = started(scans, task="segment", weights=tmp_path / "w.safetensors")
    volume = torch.randn(1, 1, *plan.shape)
    assert close(ours.encoder(volume)[-1], theirs.features(volume).relu())
    assert ours(volume).shape == (1, plan.outputs, *plan.shape)


@pytest.mark.parametrize(
    ("library", "name", "backbone"),
    [
        (torchvision.models.get_model, "resnet34", "resnet34"),
        (torchvision.models.get_model, "densenet121", "densenet121"),
        (torchvision.models.get_model, "efficientnet_b1", "torchvision/efficientnet_b1"),
        (timm.create_model, "efficientnet_b0", "efficientnet_b0"),
        (timm.create_model, "convnext_nano", "convnext_nano"),
        (timm.create_model, "vit_small_patch16_224", "vit_small_patch16_224"),
        (timm.create_model, "vit_small_patch14_reg4_dinov2", "vit_small_patch14_reg4_dinov2"),
    ],
)
def test_the_network_need_not_be_named(library, name, backbone):
    with torch.device("meta") if library is not timm.create_model else nullcontext():
        network = library(name, num_classes=5, **{"device": "meta"} if library is timm.create_model else {})
    assert recognise({f"model.net.{key}": value for key, value in network.state_dict().items()}) == {
        "backbone": backbone
    }


def test_weights_of_an_unknown_network_say_what_to_do(pictures, tmp_path):
    torch.save(torch.nn.Sequential(torch.nn.Conv2d(1, 4, 3)).state_dict(), tmp_path / "w.pt")
    with pytest.raises(imaging.InputError, match=r"w\.pt: no known network.*network=\.\.\."):
        started(pictures, target="disc", weights=tmp_path / "w.pt")


def test_a_transformers_folder_gives_its_own_scores_for_classes_of_the_same_name(pictures, tmp_path):
    transformers = pytest.importorskip("transformers")
    design = {"layer_type": "basic", "depths": [2] * 4, "hidden_sizes": [64, 128, 256, 512]}
    config = transformers.ResNetConfig(**design, id2label={0: "Yes", 1: "maybe", 2: "No"})
    theirs = transformers.ResNetForImageClassification(config).eval()
    theirs.save_pretrained(tmp_path)
    ours, plan = started(pictures, target="disc", weights=tmp_path)
    image = torch.randn(2, 1, *plan.shape)
    assert plan.network.backbone == "resnet18"
    assert close(ours(image), theirs(image.repeat(1, 3, 1, 1)).logits[:, [2, 0]])


def test_a_hub_id_names_the_same_weights_as_timm(pictures, tmp_path):
    ours, plan = started(pictures, target="disc", weights="timm/resnet18.a1_in1k")
    published = timm.create_model("resnet18.a1_in1k", pretrained=True)
    assert torch.equal(ours.encoder.layer4[1].conv2.weight, published.layer4[1].conv2.weight)
    assert plan.network.backbone == "resnet18.a1_in1k"


def test_a_folder_from_the_hub_names_its_network(pictures, tmp_path):
    save_file(timm.create_model("resnet10t").state_dict(), tmp_path / "model.safetensors")
    (tmp_path / "config.json").write_text(json.dumps({"architecture": "resnet10t"}))
    assert started(pictures, target="disc", weights=tmp_path)[1].network.backbone == "resnet10t"


@pytest.mark.parametrize("path", ["runs/absent.pt", "tests/absent", "a/b/c"])
def test_a_mistyped_path_is_not_looked_for_on_the_hub(pictures, path, monkeypatch):
    monkeypatch.setattr("imaging.training.sources.download", lambda *_: pytest.fail("the hub was asked"))
    with pytest.raises(imaging.InputError, match="not a file"):
        started(pictures, target="disc", weights=path)


def test_2d_weights_start_a_3d_network_that_sees_each_slice_as_they_did(scans, capsys):
    ours, plan = started(scans, target="finding", weights="resnet18")
    theirs, volume = timm.create_model("resnet18", pretrained=True).eval(), torch.randn(1, 1, 3, 32, 32)
    slices = theirs.forward_features(volume[0].transpose(0, 1).repeat(1, 3, 1, 1))
    assert close(ours.encoder(volume)[0].transpose(0, 1), slices)
    assert any(weight.shape[2:] == (3, 3, 3) for weight in ours.parameters()) and plan.dims == 3
    assert "from 2D to 3D" in "".join(capsys.readouterr())


def test_numpy_scalars_are_allowed_and_arrays_are_not(tmp_path):
    weights = {"weight": torch.ones(2)}
    torch.save({"net": weights, "best": np.float32(0.5), "epoch": np.int64(3), "stop": np.True_}, tmp_path / "w.pt")
    assert read_weights(tmp_path / "w.pt").keys() == {"weight"}
    torch.save({"net": weights, "history": np.array([{}, 1], object)}, tmp_path / "w.pt")
    with pytest.raises(imaging.InputError, match=r"numpy.*torch\.save"):
        read_weights(tmp_path / "w.pt")


@pytest.mark.parametrize("content", [b"", b"version https://git-lfs", b"PK\x03\x04 cut short", b"\x80\x02}q\x00(h"])
@pytest.mark.parametrize("name", ["w.pt", "w.safetensors"])
def test_a_damaged_file_is_refused_by_name(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(imaging.InputError, match=f"{name}: this is damaged"):
        read_weights(tmp_path / name)


def test_densenet_files_in_torchvisions_published_spelling_load(tmp_path):
    torch.save({"features.denseblock1.denselayer1.norm.1.weight": torch.ones(1)}, tmp_path / "w.pth")
    assert list(read_weights(tmp_path / "w.pth")) == ["features.denseblock1.denselayer1.norm1.weight"]


@pytest.mark.parametrize(("name", "message"), [("resnet34", "deeper network"), ("resnet18d", "nothing for.*conv1")])
def test_a_near_relative_of_the_named_backbone_is_refused(pictures, tmp_path, name, message):
    torch.save(timm.create_model(name).state_dict(), tmp_path / "w.pt")
    with pytest.raises(imaging.InputError, match=message):
        started(pictures, target="disc", backbone="resnet18", weights=tmp_path / "w.pt")


def test_a_torchvision_classifier_starts_a_unet(pictures, tmp_path):
    theirs = torchvision.models.mobilenet_v3_small().eval()
    torch.save(theirs.state_dict(), tmp_path / "w.pt")
    ours, plan = started(pictures, task="segment", backbone="torchvision/mobilenet_v3_small", weights=tmp_path / "w.pt")
    image = torch.randn(1, 1, *plan.shape)
    assert close(ours.encoder(image)[-1], theirs.features(image.repeat(1, 3, 1, 1)))
    assert ours(image).shape == (1, plan.outputs, *plan.shape)
