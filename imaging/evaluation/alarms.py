"""Signs that a model has learned nothing, as sentences."""

from collections.abc import Iterator, Mapping
from typing import Any

from imaging.core.errors import listing

_USELESS_DICE = 0.1
_MEND = "Check the labels with `imaging inspect`, and train for longer or on more cases."


def find_alarms(summary: Mapping[str, Any]) -> list[str]:
    tables = summary["per_image"]
    if "mae" in summary:
        return list(_of_regressor(tables))
    return list(_of_classifier(tables) if "auc" in summary else _of_segmenter(tables))


def _of_classifier(tables: Mapping[str, Any]) -> Iterator[str]:
    auc = tables["overall"]["auc"]
    if auc["value"] is None:
        yield "These cases hold only one class, so they cannot show whether the model tells classes apart."
    elif auc["low"] <= 0.5:
        scores = f"AUC {auc['value']:.2f}, 95% interval {auc['low']:.2f} to {auc['high']:.2f}; guessing gives 0.50"
        if auc["value"] < 0.75:
            yield f"The model may have learned nothing: it is no better than chance ({scores}). {_MEND}"
        else:
            yield f"These patients are too few to show that the model is better than chance ({scores})."
    counts = tables["counts"].items()
    yield from _never(
        [name for name, n in counts if n["false_negatives"] and not n["true_positives"] + n["false_positives"]]
    )


def _of_regressor(tables: Mapping[str, Any]) -> Iterator[str]:
    r2 = tables["overall"]["r2"]
    if r2["value"] is None:
        yield "These cases all have the same true value, so they cannot show whether the model follows it."
    elif r2["low"] <= 0:
        scores = f"R² {r2['value']:.2f}, 95% interval {r2['low']:.2f} to {r2['high']:.2f}"
        if r2["value"] < 0.25:
            yield f"The model may have learned nothing: it is no better than always giving the mean ({scores}). {_MEND}"
        else:
            yield f"These patients are too few to show that the model is better than always giving the mean ({scores})."


def _of_segmenter(tables: Mapping[str, Any]) -> Iterator[str]:
    dice = tables["overall"]["dice"]["value"]
    if dice is not None and dice < _USELESS_DICE:
        yield f"The model may have learned nothing: its outlines hardly touch the true ones (Dice {dice:.2f}). {_MEND}"
    yield from _never([name for name, n in tables["counts"].items() if n["missed"] and not n["both"] + n["spurious"]])


def _never(names: list[str]) -> Iterator[str]:
    if names:
        yield f"The model never predicts {listing(repr(name) for name in names)}, which these cases do hold."
