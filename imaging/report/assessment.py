"""What a report is made from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from numpy.typing import NDArray

from imaging.evaluation.subgroups import AnyResults
from imaging.report.drawing import Tile


class Explained(NamedTuple):
    """One case's SHAP values. `shares` holds each column, its cell and what it adds to the `base` of an `output`."""

    case: str
    output: str
    base: float
    shares: Sequence[tuple[str, str, float]]
    caption: str = ""


@dataclass(frozen=True, eq=False)
class Assessment:
    """One set of cases. `summary` is its part of metrics.json, and `rows` its part of the table of cases.

    `features` place the cases on the map; they are the network's own if `by_network`, else the images' appearance.
    """

    name: str
    summary: dict[str, Any]
    results: AnyResults
    features: NDArray[Any]
    by_network: bool
    worst: list[Tile]
    rows: list[dict[str, Any]]
    explained: Sequence[Explained] = ()
