"""Fitted scikit-learn models as torch modules of plain tensors, so that they are stored without pickle."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from imaging.clinical.conversion import convert
from imaging.clinical.formulas import FORMULAS
from imaging.clinical.goal import Goal

_ABSENT = -20.0  # the score of a class that no training case had
_ROWS_AT_ONCE = 1024


class Tensors(nn.Module):
    """Named buffers. Loading a state dict makes those that it holds, whatever their shapes."""

    def __init__(self, arrays: Mapping[str, Any] | None = None) -> None:
        super().__init__()
        for name, values in (arrays or {}).items():
            array = np.asarray(values)
            self.register_buffer(name, torch.tensor(array.astype(np.float32 if array.dtype.kind == "f" else np.int64)))

    @property
    def named(self) -> dict[str, Tensor]:
        return dict(self.named_buffers(remove_duplicate=False))

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *rest: Any) -> None:
        self._buffers.clear()
        for key, tensor in state.items():
            name = key.removeprefix(prefix)
            if key.startswith(prefix) and name.isidentifier() and not hasattr(self, name):
                self.register_buffer(name, torch.empty_like(tensor))
        super()._load_from_state_dict(state, prefix, *rest)


class Head(nn.Module):
    """From rows of numbers (N, F) to scores (N, K): logits of classes or findings, or predicted numbers.

    An empty `Head()` takes on any head's state dict. An SVM's scores are margins, and need calibrating.
    """

    def __init__(self, parts: Iterable[Tensors] = ()) -> None:
        super().__init__()
        self.parts = nn.ModuleList(parts)

    @classmethod
    def fit(
        cls,
        make: Callable[[], Any],
        rows: NDArray[Any],
        truth: NDArray[Any],
        goal: Goal,
        columns: NDArray[Any] | None = None,
    ) -> Self:
        """`make` gives a new scikit-learn model. Each finding or number gets its own, from the rows that know it.

        With `columns`, the head reads only those.
        """
        if columns is not None:
            head = cls.fit(make, rows[:, columns], truth, goal)
            for part in head.parts:
                part.register_buffer("columns", torch.tensor(columns.copy()))
            return head
        outputs = np.eye(truth.shape[1])
        if goal.kind == "class":
            return cls([_classifier(make, rows, truth.argmax(axis=1), outputs)])
        parts = []
        for own, output in zip(truth.T, outputs, strict=True):
            known = ~np.isnan(own)
            if goal.kind == "findings":
                parts.append(_classifier(make, rows[known], own[known].astype(int), np.stack([-output, output])))
            elif known.any():
                centre, spread = own[known].mean(), own[known].std() or 1.0
                model = _fitted(make(), rows[known], (own[known] - centre) / spread)
                parts.append(_part(*convert(model), spread * output[None], centre * output))
        return cls(parts)

    @classmethod
    def linear(cls, weight: NDArray[Any], bias: NDArray[Any]) -> Self:
        return cls([_part("layers", {"weight0": weight, "bias0": bias}, np.eye(len(bias)), 0 * bias)])

    def rescale(self, scales: Sequence[float], shifts: Sequence[float]) -> None:
        """From now on, multiply the scores by `scales` and add `shifts`."""
        for part in self.parts:
            part.get_buffer("spread").mul_(torch.tensor(scales))
            part.get_buffer("offset").mul_(torch.tensor(scales))
        self.parts[0].get_buffer("offset").add_(torch.tensor(shifts))

    @property
    def kept_cases(self) -> Tensor | None:
        """The training rows that the head holds, as neighbours or support vectors do."""
        cases: Tensor | None = getattr(self.parts[0], "cases", None)
        return cases

    @property
    def kept_answers(self) -> Tensor:
        """Of a kNN head: for each kept case its number, or scores of which the highest is its class's."""
        part = self.parts[0]
        centre = part.get_buffer("offset") * (1 - part.get_buffer("shares"))
        return part.get_buffer("answers") @ part.get_buffer("spread") + centre

    def forward(self, rows: Tensor) -> Tensor:
        with torch.autocast(rows.device.type, enabled=False):
            pieces = rows.split(_ROWS_AT_ONCE) if len(rows) > _ROWS_AT_ONCE else [rows]  # ONNX would fix a split's size
            return torch.cat([self._scores(some.float()) for some in pieces])

    def _scores(self, rows: Tensor) -> Tensor:
        scores = []
        for part in self.parts:
            arrays = dict(part.named_buffers(remove_duplicate=False))
            formula, spread, offset = (arrays.pop(name) for name in ("formula", "spread", "offset"))
            own = rows[:, arrays.pop("columns")] if "columns" in arrays else rows
            scores.append(list(FORMULAS.values())[int(formula)](own, **arrays) @ spread + offset)
        return torch.stack(scores).sum(0)

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *rest: Any) -> None:
        count = sum(key.startswith(f"{prefix}parts.") and key.endswith(".formula") for key in state)
        self.parts = nn.ModuleList(Tensors() for _ in range(max(1, count)))
        super()._load_from_state_dict(state, prefix, *rest)


def _classifier(make: Callable[[], Any], rows: NDArray[Any], classes: NDArray[Any], outputs: NDArray[Any]) -> Tensors:
    """`outputs` has a row for each class: what that class's score adds to the head's."""
    present = np.unique(classes)
    offset = _ABSENT * np.delete(outputs, present, axis=0).sum(axis=0)
    if len(present) < 2:
        return _part("layers", {"weight0": np.zeros((rows.shape[1], 1)), "bias0": [0.0]}, 0 * outputs[:1], offset)
    formula, arrays = convert(_fitted(make(), rows, classes))
    one_score = FORMULAS[formula](torch.zeros(1, rows.shape[1]), **Tensors(arrays).named).shape[1] == 1
    spread = np.array([[-0.5, 0.5]]) @ outputs[present] if one_score else outputs[present]
    return _part(formula, arrays, spread, offset)


def _part(formula: str, arrays: Mapping[str, Any], spread: NDArray[Any], offset: NDArray[Any]) -> Tensors:
    return Tensors({**arrays, "formula": list(FORMULAS).index(formula), "spread": spread, "offset": offset})


def _fitted(model: Any, rows: NDArray[Any], answers: NDArray[Any]) -> Any:
    from sklearn.exceptions import ConvergenceWarning

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # the limits on iterations are the budget
        warnings.filterwarnings("ignore", "The number of unique classes")
        return model.fit(rows, answers)
