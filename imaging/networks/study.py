"""A network for a whole study: any number of images, and perhaps clinical data."""

import torch
from torch import Tensor, nn

from imaging.networks.classifier import Classifier

_DESCRIPTION, _HIDDEN = 64, 64


class Attention(nn.Module):
    """Gated attention (Ilse et al., 2018). At first all images weigh alike."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gates = nn.Linear(width, 2 * _HIDDEN)
        self.weigh = nn.Linear(_HIDDEN, 1, bias=False)
        nn.init.zeros_(self.weigh.weight)

    def forward(self, evidence: Tensor) -> Tensor:
        content, gate = self.gates(evidence).chunk(2, 1)
        return torch.squeeze(self.weigh(content.tanh() * gate.sigmoid()), 1)


class JointHead(nn.Module):
    """Scores from the images' evidence and the `branch`'s features of a clinical matrix.

    Products of the two sides let a column turn round what an image means, which sums learn only slowly.
    """

    def __init__(self, evidence: int, branch: nn.Module, features: int, outputs: int) -> None:
        super().__init__()
        self.branch = branch
        self.images, self.clinical = nn.Linear(evidence, 2 * _HIDDEN), nn.Linear(features, 2 * _HIDDEN)
        self.score = nn.Linear(2 * _HIDDEN, outputs)

    def forward(self, evidence: Tensor, matrix: Tensor) -> Tensor:
        seen, told = self.images(evidence).chunk(2, 1), self.clinical(self.branch(matrix)).chunk(2, 1)
        scores: Tensor = self.score(torch.cat([nn.functional.gelu(seen[0] + told[0]), seen[1] * told[1]], 1))
        return scores


class StudyNetwork(nn.Module):
    """`model` scores single images. Its scores and a short description of the image are that image's evidence.

    A study's evidence is the mean of its images', weighted by attention if `grouped`. `clinical` is a module over a
    clinical matrix, with the number of features that it gives. `shift` takes back training's favour for rare classes.
    """

    shift: Tensor

    def __init__(
        self, model: nn.Module, outputs: int, grouped: bool, clinical: tuple[nn.Module, int] | None = None
    ) -> None:
        super().__init__()
        self.model, self.outputs, evidence = model, outputs, outputs + _DESCRIPTION
        width = model.head.in_features if isinstance(model, Classifier) else outputs
        self.describe = nn.Sequential(nn.Linear(width, _DESCRIPTION, bias=False), nn.BatchNorm1d(_DESCRIPTION))
        self.attention = Attention(evidence) if grouped else None
        self.joint = JointHead(evidence, *clinical, outputs) if clinical else None
        self.register_buffer("shift", torch.zeros(outputs))

    @property
    def encoder(self) -> nn.Module:
        return getattr(self.model, "encoder", nn.Identity())

    def embed(self, image: Tensor) -> Tensor:
        """Each image's evidence. Of a user's own network, only the scores can be described."""
        if isinstance(self.model, Classifier):
            features = self.model.norm(self.model.embed(image))
            scores = self.model.head(features)
        else:
            scores = features = self.model(image)
        return torch.cat([scores.float(), self.describe(features).float()], 1)

    def pool(self, evidence: Tensor, slots: Tensor) -> tuple[Tensor, Tensor]:
        """Each study's evidence, and its images' weights. `slots` is as `slots_of` gives it."""
        claims = self.attention(evidence).float() if self.attention else evidence.new_zeros(len(evidence))
        weights = claims[slots].masked_fill(slots < 0, -torch.inf).softmax(1)
        return (evidence[slots] * weights[..., None]).sum(1), weights

    def heads(self, evidence: Tensor, matrix: Tensor | None = None) -> list[Tensor]:
        """The scores from images alone and, given the clinical `matrix`, the joint scores."""
        scores = [evidence[:, : self.outputs]]
        if self.joint and matrix is not None:
            scores.append(self.joint(evidence, matrix).float())
        return [one + self.shift for one in scores]

    def forward(self, image: Tensor, matrix: Tensor | None = None) -> Tensor:
        """With attention, the images are one study and get one row of scores."""
        return self.heads(self.gather(image), matrix)[-1]

    def gather(self, image: Tensor) -> Tensor:
        evidence = self.embed(image)
        if self.attention is None:
            return evidence
        return self.attention(evidence).float().softmax(0)[None] @ evidence  # type: ignore[no-any-return]


def slots_of(sizes: list[int]) -> Tensor:
    """A row for each study, with the places of its images in the batch, and -1 for views that it lacks."""
    return nn.utils.rnn.pad_sequence(list(torch.arange(sum(sizes)).split(sizes)), batch_first=True, padding_value=-1)
