"""Networks whose encoder was not trained, and whose head was fitted to its features."""

from torch import Tensor, nn

from imaging.clinical.heads import Head, Tensors
from imaging.core.errors import InputError
from imaging.inference.anomaly import AnomalyDetector
from imaging.networks.classifier import Classifier
from imaging.planning.plan import Plan


class FrozenClassifier(Classifier):
    """A fitted scikit-learn model, `fitted`, on features that `scaling` has standardised.

    Neighbours and trees have no slope, so gradients, and with them heat maps, go through `head`: a linear fit to the
    model's scores, which adds nothing to their values.
    """

    def __init__(self, plain: Classifier) -> None:
        super().__init__(plain.encoder, plain.head.in_features, plain.head.out_features, plain.pooling, False)
        self.scaling, self.fitted = Tensors(), Head()

    def forward(self, image: Tensor) -> Tensor:
        scaling = self.scaling.named
        rows = (self.embed(image).float() - scaling["mean"]) / scaling["spread"]
        linear = self.head(rows).float()
        scores: Tensor = self.fitted(rows.detach()) + (linear - linear.detach())
        return scores


def with_head(network: nn.Module, plan: Plan) -> nn.Module:
    """The network as `network.head` has it, ready to take a model's weights."""
    if plan.network.head == "reconstruction":
        raise InputError(
            "This model comes from `imaging pretrain`, and has learned no labels. "
            "Start a training from it: imaging train DATA --weights MODEL."
        )
    if plan.network.head == "trained" or not isinstance(network, Classifier):
        return network
    return AnomalyDetector(network.encoder) if plan.network.head == "anomaly" else FrozenClassifier(network)
