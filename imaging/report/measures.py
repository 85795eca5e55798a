"""Measures in a clinician's words."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from imaging.evaluation.intervals import Estimate
from imaging.evaluation.lesions import COVERED

Summary = Mapping[str, Any]
OWN_UNITS = ",.*f"  # the star stands for as many decimals as the figure's size calls for


class Measure(NamedTuple):
    """`title` and `meaning` may name fields of a summary in braces."""

    title: str
    meaning: str
    style: str = ".3f"
    higher_is_better: bool | None = True


MEASURES = {
    "kappa": Measure(
        "Weighted kappa",
        "Agreement on grades beyond chance: 0 is guessing, 1 is perfect. Two grades off costs four times one.",
    ),
    "linear_kappa": Measure("Linear-weighted kappa", "The same, where two grades off costs twice as much as one."),
    "within_one_grade": Measure("Within one grade", "The share of answers that are right or next to it.", ".1%"),
    "mae": Measure("Mean absolute error", "How far a prediction is from the truth, on average.", OWN_UNITS, False),
    "rmse": Measure("Root mean squared error", "The same, with more weight on large errors.", OWN_UNITS, False),
    "bias": Measure(
        "Bias", "The mean of prediction minus truth. Above 0 the model says too much.", f"+{OWN_UNITS}", None
    ),
    "lower_limit": Measure(
        "Lower limit of agreement", "About 95% of errors lie between the limits.", f"+{OWN_UNITS}", None
    ),
    "upper_limit": Measure("Upper limit of agreement", "Bias plus 1.96 standard deviations.", f"+{OWN_UNITS}", None),
    "r2": Measure("R²", "The share of the variance that is explained. Always giving the mean scores 0."),
    "correlation": Measure("Correlation", "Pearson's r between prediction and truth. It does not see a bias."),
    "auc": Measure("ROC AUC", "How often a true case scores above another case. 0.5 is guessing, 1 is perfect."),
    "average_precision": Measure("Average precision", "PPV averaged over thresholds. Guessing gives the prevalence."),
    "sensitivity": Measure("Sensitivity", "Of the true cases, the share that the model finds.", ".1%"),
    "specificity": Measure("Specificity", "Of the other cases, the share that it rightly clears.", ".1%"),
    "ppv": Measure("PPV", "Of its positive calls, the share that are right. Holds only at this prevalence.", ".1%"),
    "npv": Measure("NPV", "Of its negative calls, the share that are right. Holds only at this prevalence.", ".1%"),
    "f1": Measure("F1", "Sensitivity and PPV in one figure (their harmonic mean)."),
    "accuracy": Measure("Accuracy", "The share of right answers. It flatters where one class is common.", ".1%"),
    "balanced_accuracy": Measure("Balanced accuracy", "Accuracy as if all classes were equally common.", ".1%"),
    "sensitivity_at_specificity": Measure(
        "Sensitivity at {chosen_specificity:.0%} specificity", "Read off the ROC curve, not at the threshold.", ".1%"
    ),
    "brier": Measure("Brier score", "The mean squared error of the probabilities. 0 is perfect.", ".3f", False),
    "calibration_error": Measure(
        "Calibration error", "The mean gap between stated probability and observed share. 0 is perfect.", ".3f", False
    ),
    "dice": Measure("Dice", "Overlap of the predicted and the true outline. 0 is none, 1 is perfect."),
    "iou": Measure("IoU", "The shared part divided by all that either outlines. Stricter than Dice."),
    "surface_dice": Measure(
        "Surface Dice", "The share of both borders within {tolerance:g} {distance_unit} of the other."
    ),
    "hd95": Measure("HD95 ({distance_unit})", "95% of each border lies this close to the other one.", ",.1f", False),
    "volume_error": Measure("Mean {size}", "Predicted minus true size. Above 0 it outlines too much.", "+,.2f", None),
    "absolute_volume_error": Measure("Absolute {size}", "The same, in either direction.", ",.2f", False),
    "lesion_sensitivity": Measure(
        "Lesion-wise sensitivity", f"Of separate lesions, the share that are {COVERED:.0%} covered or more.", ".1%"
    ),
    "false_positives": Measure("False positives a scan", "Separate outlines that touch nothing true.", ".2f", False),
}


def main_measure(summary: Summary) -> str:
    return next(measure for measure in ("auc", "mae", "dice") if measure in summary)


def unit_of(summary: Summary) -> str:
    """What one case is: an image, a study or a row."""
    return str(summary.get("unit", "image"))


def size_scale(unit: str) -> tuple[str, float]:
    """The unit in which people read sizes, and how many of `unit` it holds."""
    return {"mm3": ("ml", 1000), "mm2": ("cm²", 100)}.get(unit, (unit, 1))


def title(measure: str, summary: Summary) -> str:
    unit = summary.get("size_unit", "")
    size = f"{'area' if unit in ('mm2', 'pixels') else 'volume'} error ({size_scale(unit)[0]})"
    return MEASURES[measure].title.format(size=size, **summary)


def meaning(measure: str, summary: Summary) -> str:
    return MEASURES[measure].meaning.format(**summary)


def figure(measure: str, found: Estimate, summary: Summary | None = None, signed: bool = False) -> tuple[str, str]:
    """The value and its interval as text. Sizes need the `summary` for their unit."""
    if found["value"] is None:
        return "not defined", ""
    style = "+" * signed + MEASURES[measure].style.removeprefix("+" * signed)
    each = size_scale(summary["size_unit"])[1] if summary and measure.endswith("volume_error") else 1
    style = style.replace(".2f", ".0f") if abs(found["value"]) >= 100 * each else style
    style = style.replace("*", str(decimals(max(abs(found["low"] or 0), abs(found["high"] or 0)))))
    value, low, high = (format((end or 0) / each, style) for end in (found["value"], found["low"], found["high"]))
    return value, f"{low} to {high}"


def in_words(measure: str, found: Estimate, signed: bool = False) -> str:
    value, interval = figure(measure, found, signed=signed)
    return f"{value} (95% interval {interval})" if interval else value


def decimals(size: float) -> int:
    """For three significant digits."""
    return min(12, max(0, 2 - math.floor(math.log10(size or 1))))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun if count == 1 else plural(noun)}"


def plural(noun: str) -> str:
    return f"{noun[:-1]}ies" if noun.endswith("dy") else f"{noun}s"
