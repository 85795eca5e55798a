"""Class-activation maps: where in an image a classifier found the evidence for a class."""

from copy import deepcopy
from threading import Lock
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from imaging.inference.anomaly import AnomalyDetector
from imaging.inference.joint import JointModel, Row
from imaging.inference.model import Model
from imaging.io import Image
from imaging.networks.ensemble import members_of
from imaging.transforms.preprocess import preprocess
from imaging.transforms.resample import resize
from imaging.transforms.windows import centred, cut, on_canvas

_CONVOLUTIONS = (nn.Conv2d, nn.Conv3d)
_FINER_MAPS = 2


class Explainer:
    """Grad-CAM on the last feature map, sharpened by LayerCAM on the two before it.

    A network without convolutions gets the same from its input.
    This works on its own copy of the network, so that other threads can go on predicting.
    """

    def __init__(self, model: Model) -> None:
        self.model, self.lock = model, Lock()
        self.members = [member.requires_grad_(False) for member in members_of(deepcopy(model.network))]

    def heat(self, image: Image, name: str, row: Row | None = None) -> NDArray[np.float32]:
        """The map for one class, X,Y[,Z] on the image's own grid. Its peak is 1, unless it is flat.

        A joint model is explained by the heavier of its network's heads, given the clinical `row`.
        """
        plan, place = self.model.plan, self.model.labels.names.index(name)
        sample, frame = preprocess(image, plan)
        voxels = torch.from_numpy(sample.zoomed(plan.network.zoom).image)
        canvas = on_canvas(voxels, plan.shape)[None].to(self.model.hardware.device)
        with self.lock, torch.enable_grad():
            each = [self._map(member, canvas.clone(), place, row or {}) for member in self.members]
            maps = torch.stack(each).mean(0).cpu()
        origin = [-start for start in centred(voxels.shape[1:], plan.shape)]
        small = cut(maps, origin, torch.empty(1, *voxels.shape[1:]), 0).numpy()
        heat = np.zeros(image.shape, np.float32, order="F")
        frame.view(heat[None])[:] = resize(small, frame.shape)
        heat /= heat.max() or 1
        return heat

    def _map(self, network: nn.Module, canvas: Tensor, place: int, row: Row) -> Tensor:
        if isinstance(network, AnomalyDetector):
            return network.heat(canvas)
        joint = isinstance(network, JointModel) and network.fusion.weights[1] > network.fusion.weights[0]
        clinical = [network.encode([row]).to(canvas.device)] if isinstance(network, JointModel) and joint else []
        maps: dict[torch.Size, Tensor] = {}

        def keep(layer: nn.Module, inputs: Any, output: Any) -> None:
            """The last output at each size that a convolution has made."""
            spatial = isinstance(output, Tensor) and output.ndim == canvas.ndim and output.shape[2:].numel() > 1
            if spatial and (isinstance(layer, _CONVOLUTIONS) or output.shape[2:] in maps):
                maps[output.shape[2:]] = output

        hooks = [layer.register_forward_hook(keep) for layer in network.modules()]
        try:
            scores = network(canvas.requires_grad_().clone(), *clinical)[0]
        finally:
            for hook in hooks:
                hook.remove()
        evidence = scores[place] - scores.mean() if self.model.labels.exclusive else scores[place]
        layers = [maps[size] for size in sorted(maps, key=torch.Size.numel)][: 1 + _FINER_MAPS] or [canvas]
        slopes = torch.autograd.grad(evidence, layers, materialize_grads=True)
        axes, mode = tuple(range(2, canvas.ndim)), "bilinear" if canvas.ndim == 4 else "trilinear"
        weights = [slopes[0].mean(axes, keepdim=True), *(slope.relu() for slope in slopes[1:])]
        parts = []
        for weight, layer in zip(weights, layers, strict=True):
            part = (weight * layer.detach()).sum(1, keepdim=True)
            part = functional.interpolate((part - part.median()).relu(), canvas.shape[2:], mode=mode)[0]
            parts.append(part / part.max().clamp(min=1e-30))
        return torch.stack(parts).mean(0)
