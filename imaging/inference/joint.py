"""A model of images and clinical data: an image head, a joint head and a model of the table, each with a weight."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from pydantic import NonNegativeFloat
from torch import Tensor, nn

from imaging.clinical.branch import LearntFeatures
from imaging.clinical.encoding import Encoding
from imaging.clinical.winner import ClinicalPlan, Winner
from imaging.core.schema import Schema
from imaging.data import Labels
from imaging.data.tables import find_column
from imaging.evaluation.calibration import Calibration
from imaging.evaluation.intervals import Floats
from imaging.evaluation.stacking import stacked
from imaging.networks.study import StudyNetwork

PARTS = ("Image only", "Joint network", "Clinical only")
Row = Mapping[str, str]


class Fusion(Schema):
    """`weights` are those of the PARTS, and `calibrations` those of the first two. `prior` scores an unknown case."""

    clinical: ClinicalPlan
    calibrations: tuple[Calibration, Calibration]
    weights: tuple[NonNegativeFloat, NonNegativeFloat, NonNegativeFloat]
    prior: tuple[float, ...]

    def mix(self, parts: Floats) -> Floats:
        return stacked(parts, self.weights, self.prior)


class JointModel(nn.Module):
    """Without a `table` model it is empty, and takes on the state dict of one with the same `fusion`."""

    def __init__(self, network: StudyNetwork, fusion: Fusion, table: Winner | None = None) -> None:
        super().__init__()
        self.network, self.fusion, self.table = network, fusion, table or Winner(fusion.clinical)

    def forward(self, image: Tensor, matrix: Tensor | None = None) -> Tensor:
        """The image head's scores or, given the matrix that `encode` makes, the joint head's."""
        scores: Tensor = self.network(image, matrix)
        return scores

    def encode(self, rows: Sequence[Row]) -> Tensor:
        return self.table.panel.reader.encode([cells_of(row, self.fusion.clinical.encoding.columns) for row in rows])

    @torch.no_grad()
    def parts(self, evidence: Tensor, matrix: Tensor, labels: Labels) -> Floats:
        """The scores of each of the PARTS, from the studies' pooled evidence: part, case, output."""
        device = self.network.shift.device
        found = [*self.network.heads(evidence.to(device), matrix.to(device)), self.table.panel(matrix.to(device))]
        *heads, table = (one.cpu().double().numpy() for one in found)
        scaled = [own * fit.scales + fit.shifts for own, fit in zip(heads, self.fusion.calibrations, strict=True)]
        return np.stack([*scaled, labels.standardised(table)])


def study_network(model: nn.Module, outputs: int, grouped: bool, encoding: Encoding | None) -> StudyNetwork:
    branch = LearntFeatures(encoding) if encoding else None
    return StudyNetwork(model, outputs, grouped, (branch, branch.width) if branch else None)


def cells_of(row: Row, columns: Sequence[str]) -> dict[str, str]:
    """Under the model's names for the columns, however this table spells them."""
    return {name: row.get(find_column(row, name) or name, "") for name in columns}
