"""From a study's images to its scores. A network that was not trained on studies gives the mean of its images'."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor, nn

from imaging.data import Case, Labels
from imaging.evaluation.intervals import Floats
from imaging.inference.folder import Record
from imaging.inference.joint import JointModel, Row, study_network
from imaging.inference.predictions import WholePrediction
from imaging.networks.ensemble import members_of
from imaging.networks.study import StudyNetwork


@dataclass(frozen=True, eq=False)
class Study:
    """`views` are preprocessed images by their names, and `row` holds the clinical cells."""

    views: Mapping[str, Tensor]
    row: Row = field(default_factory=dict)


def empty_members(record: Record, model: nn.Module, count: int) -> list[nn.Module]:
    """The networks of a stored model, to load its weights into. `model` is built for single images."""
    models, outputs, grouped = [model, *(deepcopy(model) for _ in range(count - 1))], record.plan.outputs, record.group
    if record.fusions:
        pairs = zip(models, record.fusions, strict=False)
        return [JointModel(study_network(one, outputs, bool(grouped), f.clinical.encoding), f) for one, f in pairs]
    return [study_network(one, outputs, True, None) if grouped else one for one in models]


def with_members(record: Record, members: Sequence[nn.Module]) -> Record:
    fusions = tuple(member.fusion for member in members if isinstance(member, JointModel))
    return record.model_copy(update={"members": len(members), "fusions": fusions})


def study_networks(network: nn.Module) -> list[StudyNetwork]:
    """Empty for a network of single images."""
    inner = (member.network if isinstance(member, JointModel) else member for member in members_of(network))
    return [one for one in inner if isinstance(one, StudyNetwork)]


def joint_models(network: nn.Module) -> list[JointModel]:
    return [member for member in members_of(network) if isinstance(member, JointModel)]


def heaviest_first(case: Case, found: WholePrediction) -> Case:
    return replace(case, views=tuple(sorted(case.views, key=lambda view: -found.attention.get(view.name, 0))))


def mean_pool(scores: Tensor, slots: Tensor) -> tuple[Tensor, Tensor]:
    weights = (slots >= 0) / (slots >= 0).sum(1, keepdim=True)
    return (scores[slots].masked_fill(slots[..., None] < 0, 0) * weights[..., None]).sum(1), weights


def score_studies(network: nn.Module, labels: Labels, evidence: Tensor, rows: Sequence[Row]) -> tuple[Floats, Floats]:
    """From each member's pooled `evidence`: the scores (case, output), and any parts' (part, case, output)."""
    if joint := joint_models(network):
        parts = [one.parts(own, one.encode(rows), labels) for one, own in zip(joint, evidence, strict=True)]
        mixed = [one.fusion.mix(own) for one, own in zip(joint, parts, strict=True)]
        return np.mean(mixed, axis=0), np.mean(parts, axis=0)
    heads = [one.heads(own)[0] for one, own in zip(study_networks(network), evidence, strict=False)]
    scores = (torch.stack(heads) if heads else evidence).mean(0).cpu().double().numpy()
    return scores, np.empty((0, *scores.shape))
