"""Network rules: resolution, input size, width and batch, to suit the operations that the budget pays for."""

from dataclasses import dataclass

import numpy as np

from imaging.core.errors import InputError
from imaging.core.terms import Task
from imaging.planning.decisions import Decisions
from imaging.planning.hardware import Hardware
from imaging.planning.plan import NO_WEIGHTS, PRETRAINED, Network, is_named
from imaging.planning.sizing import classifier, segmenter
from imaging.planning.sizing.layout import room
from imaging.planning.sizing.problem import Problem

__all__ = ["Problem", "Sized", "size_network"]


@dataclass(frozen=True)
class Sized:
    network: Network
    batch: int
    cost: float  # operations to train on one sample


def size_network(decide: Decisions, problem: Problem, operations: float, hardware: Hardware) -> Sized:
    rules = segmenter if problem.task == Task.SEGMENT else classifier
    backbone = decide("backbone", *rules.choose_backbone(problem, operations))
    named = is_named(backbone)
    decide("weights", PRETRAINED if named else NO_WEIGHTS, "ImageNet features need far fewer cases" * named)
    if problem.dims == 3 and decide.given.get("wavelet", "none") != "none":
        raise InputError("network.wavelet is for 2D images, and these are volumes. Leave the setting out.")
    size, operations_each, values_each = rules.size_input(decide, problem, backbone, operations, hardware)
    voxels = float(np.prod(size))
    batch = rules.size_batch(problem, operations, operations_each * voxels)
    batch = max(2, min(batch, int(room(hardware) / (values_each * voxels))))
    return Sized(Network(**decide.done()), batch, operations_each * voxels)
