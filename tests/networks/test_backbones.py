import pytest
import torch

from imaging import InputError
from imaging.networks.build import build_network
from tests.support import plan_of

NAMED = [
    "resnet18",
    "densenet121",
    "vgg11",
    "inception_v3",
    "legacy_xception",
    "mobilenetv3_small_100",
    "efficientnet_b0",
    "convnext_atto",
    "alexnet",
    "googlenet",
    "vit_tiny_patch16_224",
    "torchvision/resnet18",
]


def check_contract(plan):
    """Gives one score an output, learns in every layer, and can be rebuilt from its plan and weights."""
    plan = plan.model_copy(update={"channels": 2})
    network = build_network(plan)
    batch = torch.randn(2, 2, *plan.shape)
    optimiser = torch.optim.SGD(network.parameters(), 1e-3)
    for _ in range(2):  # the head starts at zero, so gradients reach the encoder in the second step
        scores = network(batch)
        (scores - 1).square().mean().backward()
        optimiser.step()
    assert scores.shape == (2, plan.outputs, *(plan.shape if plan.task == "segment" else ()))
    assert next(network.encoder.parameters()).grad.abs().sum() > 0
    assert all(parameter.grad is not None for parameter in network.parameters())
    again = build_network(plan)
    again.load_state_dict(network.state_dict())
    assert torch.equal(again.eval()(batch), network.eval()(batch))


@pytest.mark.parametrize("backbone", ["cnn", "resnet", *NAMED])
def test_every_family_classifies_pictures_of_two_channels(pictures, backbone):
    check_contract(plan_of(pictures, target="kind", backbone=backbone, set={"network.size": [96, 80]}))


@pytest.mark.parametrize("backbone", ["unet", "residual-unet", "resnet18", "efficientnet_b0", "convnext_atto"])
def test_encoders_segment_pictures_whose_sides_do_not_halve_evenly(pictures, backbone):
    check_contract(plan_of(pictures, task="segment", backbone=backbone, set={"network.size": [70, 66]}))


@pytest.mark.parametrize(
    ("task", "backbone"),
    [
        *(("classify", backbone) for backbone in ("cnn", "resnet", "mobilenetv3_small_050")),
        *(("segment", backbone) for backbone in ("unet", "residual-unet", "resnet10t")),
    ],
)
def test_own_networks_and_2d_encoders_take_volumes(scans, task, backbone):
    target = "finding" if task == "classify" else None
    check_contract(plan_of(scans, task=task, target=target, backbone=backbone, set={"network.size": [18, 16, 9]}))


def test_a_mistyped_backbone_is_answered_with_the_nearest(pictures):
    with pytest.raises(InputError, match="Did you mean 'densenet121'"):
        build_network(plan_of(pictures, target="disc", backbone="densnet121"))


@pytest.mark.parametrize("backbone", ["vit_tiny_patch16_224", "alexnet"])
def test_a_network_without_a_pyramid_cannot_segment(pictures, backbone):
    with pytest.raises(InputError, match="feature pyramid"):
        build_network(plan_of(pictures, task="segment", backbone=backbone))


def test_a_2d_backbone_that_cannot_be_made_3d_is_refused_for_volumes(scans):
    with pytest.raises(InputError, match=r"cannot be made 3D.*resnet18"):
        build_network(plan_of(scans, target="finding", backbone="tf_mobilenetv3_small_minimal_100"))
