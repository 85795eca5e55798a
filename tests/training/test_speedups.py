import numpy as np
import pytest
import torch

import imaging
from imaging.training.depthwise import fast_depthwise


@pytest.mark.parametrize("seed", range(30))
def test_depthwise_gradients_in_strips_are_those_of_torch(seed):
    random = np.random.default_rng(seed)
    kernel, stride = random.choice([3, 5, 7], 2).tolist(), random.integers(1, 3, 2).tolist()
    layer = torch.nn.Conv2d(8, 8, kernel, stride, [side // 2 for side in kernel], groups=8, bias=bool(seed % 2))
    features = torch.randn(3, 8, *random.integers(1, 12, 2)).to(memory_format=torch.channels_last).requires_grad_()

    def gradients():
        return torch.autograd.grad(layer(features).relu_().square().sum(), [features, *layer.parameters()])

    with fast_depthwise(layer):
        found = gradients()
    torch.testing.assert_close(found, gradients(), atol=1e-4, rtol=1e-4)


def test_a_compiler_is_used_when_asked_and_its_failure_only_costs_the_speed(pictures, tmp_path, capsys):
    options, calls = {"target": "disc", "backbone": "cnn", "steps": 4, "set": {"network.features": [8, 16]}}, []

    def working(graph, inputs):
        return lambda *arguments: calls.append(1) or graph(*arguments)

    def broken(graph, inputs):
        raise RuntimeError("no C compiler")

    plain = imaging.train(pictures, tmp_path / "plain", **options).model.network.state_dict()
    for backend in (working, broken):
        with torch.compiler.set_stance(force_backend=backend):
            run = imaging.train(pictures, tmp_path / backend.__name__, compile=True, **options)
        torch.testing.assert_close(run.model.network.state_dict(), plain)
        assert ("Compiling failed" in capsys.readouterr().err) == (backend is broken)
        torch.compiler.reset()
    assert len(calls) >= 4
