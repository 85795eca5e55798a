"""The plots of an evaluation."""

import numpy as np

from imaging.evaluation.classification import Classified, reliability
from imaging.evaluation.lesions import detection_curve
from imaging.evaluation.ranking import tallies
from imaging.evaluation.regression import LIMITS, Regressed
from imaging.evaluation.segmentation import Segmented
from imaging.evaluation.subgroups import AnyResults
from imaging.evaluation.tsne import MOST_CASES, tsne
from imaging.report.assessment import Assessment
from imaging.report.figures import INKS, Plot, most, span
from imaging.report.measures import decimals, plural, size_scale, unit_of

_FEWEST_TO_MAP = 8
_POOR_DICE = 0.5


def result_plots(results: AnyResults) -> list[Plot]:
    if isinstance(results, Regressed):
        return [plot for place in range(len(results.names)) for plot in _of_number(results, place)]
    return _of_classifier(results) if isinstance(results, Classified) else _of_segmenter(results)


def _of_classifier(results: Classified) -> list[Plot]:
    roc = Plot(
        "ROC curve",
        "Each point is a threshold; the dot is the model's own. Top left is perfect, the diagonal is guessing.",
        "False alarms (1 - specificity)",
        "Sensitivity",
        diagonal=True,
    )
    precision = Plot(
        "Precision and recall",
        "How often a positive call is right, as more of the true cases are found. Top right is perfect.",
        "Sensitivity (recall)",
        "PPV (precision)",
    )
    calibration = Plot(
        "Calibration",
        "Of the cases given about 0.3, three in ten should truly have it. Dots near the diagonal mean that they do.",
        "Predicted probability",
        "Share that truly have it",
        diagonal=True,
    )
    for place in results.shown[: 2 * len(INKS)]:
        name, known = results.names[place], ~np.isnan(results.truth[:, place])
        positive, called = results.truth[known, place] == 1, results.calls[known, place]
        if positive.all() or not positive.any():
            continue
        found, raised = (np.r_[0, tally.cumsum()] for tally in tallies(positive, results.ranks[known, place]))
        roc.add(place, name, raised / raised[-1], found / found[-1])
        roc.add(place, "", [called[~positive].mean()], [called[positive].mean()], line=False)
        precision.add(place, name, found.repeat(2)[1:-1] / found[-1], (found[1:] / (found + raised)[1:]).repeat(2))
        bins = reliability(positive, results.chances[known, place], int(np.clip(len(positive) // 15, 3, 10)))
        calibration.add(place, name, *np.array(bins).T, dots=True)
    return [roc, precision, calibration]


def _of_number(results: Regressed, place: int) -> list[Plot]:
    name, known = results.names[place], ~np.isnan(results.truth[:, place])
    if not known.any():
        return []
    truth, values = results.truth[known, place], results.values[known, place]
    errors, middles = values - truth, (values + truth) / 2
    bias, reach = errors.mean(), LIMITS * errors.std(ddof=int(len(errors) > 1))
    drawn = np.random.default_rng(0).permutation(len(truth))[:MOST_CASES]
    dots = f"{len(drawn)} of the cases, drawn at random" if len(drawn) < len(truth) else "One dot a case"
    low, high = span(np.r_[truth, values])
    caption = f"{dots}. On the diagonal the model is right; above it, it says too much."
    pairs = Plot(f"Predicted and true {name}", caption, "Truth", "Prediction", high, high, True, low, low)
    pairs.add(0, "", truth[drawn], values[drawn], line=False, dots=True)

    (left, right), (low, high) = span(middles), span(np.r_[errors, bias - reach, bias + reach])
    caption = "A slope or a funnel shows that the error depends on the size of the value."
    titles = "Mean of prediction and truth", "Prediction minus truth"
    agreement = Plot(f"Bland-Altman plot of {name}", caption, *titles, right, high, False, left, low)
    agreement.add(0, "", middles[drawn], errors[drawn], line=False, dots=True)
    style = f"+,.{decimals(abs(bias) + reach)}f"
    agreement.add(1, f"bias {bias:{style}}", [left, right], [bias] * 2)
    agreement.add(
        9, f"limits of agreement {bias - reach:{style}} to {bias + reach:{style}}", [left, right], [bias - reach] * 2
    )
    agreement.add(9, "", [left, right], [bias + reach] * 2)

    sizes = np.sort(np.abs(errors))
    caption = "The share of cases whose error is no larger. Top left is perfect."
    within = Plot(f"Error in {name}", caption, "Absolute error", "Share of cases", most(sizes, 1e-9))
    within.add(0, "", np.r_[0, sizes], np.linspace(0, 1, len(sizes) + 1))
    return [pairs, agreement, within]


def _of_segmenter(results: Segmented) -> list[Plot]:
    values, places = results.values, range(min(len(results.names), 2 * len(INKS)))
    curves = [
        detection_curve([case[place].lesions for case in results.cases if not np.isnan(case[place].true_size)])
        if values["lesions"][:, place].any()
        else (np.empty(0), np.empty(0))
        for place in places
    ]
    largest = most(np.r_[values["true_size"], values["predicted_size"]], 1)
    unit, each = size_scale(results.units[1])
    dice = Plot(
        "Dice, case by case",
        "Cases in order from worst to best. A fall on the left shows failures that the mean hides.",
        "Share of cases",
        "Dice",
    )
    sizes = Plot(
        "Predicted and true size",
        "One dot a case. Above the diagonal the model outlines too much, below it too little.",
        f"True size ({unit})",
        f"Predicted size ({unit})",
        largest / each,
        largest / each,
        diagonal=True,
    )
    detection = Plot(
        "Lesions found and false alarms",
        "The dot is the model as it stands. Along the line, its smallest outlines are discarded. Top left is perfect.",
        "False positives a scan",
        "Lesion-wise sensitivity",
        most(np.concatenate([false for false, _ in curves]), 1),
    )
    for place, (false, found) in zip(places, curves, strict=True):
        name, ordered = results.names[place], np.sort(values["dice"][:, place])
        ordered = ordered[~np.isnan(ordered)]
        dice.add(place, name, (np.arange(len(ordered)) + 0.5) / max(1, len(ordered)), ordered, dots=len(ordered) < 40)
        pairs = (values[key][:MOST_CASES, place] / each for key in ("true_size", "predicted_size"))
        sizes.add(place, name, *pairs, line=False, dots=True)
        detection.add(place, name, false, found)
        detection.add(place, "", false[-1:], found[-1:], line=False)
    return [dice, sizes, detection]


def case_map(assessment: Assessment) -> Plot | None:
    results, count = assessment.results, len(assessment.features)
    if count < _FEWEST_TO_MAP:
        return None
    chosen = np.random.default_rng(0).permutation(count)[:MOST_CASES]
    points = 0.03 + 0.94 * tsne(assessment.features[chosen])
    if isinstance(results, Classified):
        truth = np.nan_to_num(results.truth)
        poor = ((results.calls != truth) & ~np.isnan(results.truth)).any(axis=1)
        groups = np.where(truth.any(axis=1), (truth / truth.sum(axis=0).clip(1)).argmax(axis=1), len(results.names))
        names, legend = (
            [*results.names, "no finding"],
            "Colour is the true class. Hollow dots are the model's mistakes.",
        )
    elif isinstance(results, Regressed):
        poor, groups = results.shortfall() > 1, np.nan_to_num(results.truth[:, 0]).argsort().argsort() * 3 // count
        names = [f"{third} third of {results.names[0]}" for third in ("lowest", "middle", "highest")]
        legend = "Hollow dots are off by more than the true values' standard deviation."
    else:
        poor = results.shortfall() > 1 - _POOR_DICE
        groups, names = poor.astype(int), [f"Dice {_POOR_DICE} or more", f"Dice below {_POOR_DICE}"]
        legend = "Poor cases that lie together point to a kind of image that the model fails on."
    alike = "the network finds alike" if assessment.by_network else "look alike"
    shown = f"{len(chosen)} of the cases, drawn at random" if count > len(chosen) else "One dot a case"
    cases = plural(unit_of(assessment.summary)).capitalize()
    plot = Plot("t-SNE", f"{shown}. {cases} that {alike} lie close; the axes mean nothing. {legend}")
    for group in np.unique(groups[chosen]).tolist():
        for hollow in (False, True):
            x, y = points[(groups[chosen] == group) & (poor[chosen] == hollow)].T
            plot.add(group, "" if hollow else names[group], x, y, line=False, dots=True, hollow=hollow)
    return plot
