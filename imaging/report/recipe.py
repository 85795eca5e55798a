"""The README of an ONNX export: what a caller has to do before and after the network."""

from collections.abc import Iterator

from imaging.core.terms import Task
from imaging.evaluation.calibration import LARGEST_ODDS
from imaging.inference.folder import RECORD, Record
from imaging.inference.onnx import INPUT, OUTPUT
from imaging.planning.plan import SOFT_TISSUE, Intensity, Plan

_RESIZE = (
    "Average over areas to shrink and interpolate linearly to enlarge, with the outer edges of both grids aligned."
)
_THICK = " Along an axis over three times coarser than the finest, take the nearest slice, here and for the scores."


def recipe(record: Record) -> str:
    plan = record.plan
    axes = "z, y, x" if plan.dims == 3 else "y (row), x (column)"
    scores = ("N", plan.outputs, *(plan.shape if plan.task == Task.SEGMENT else ()))
    steps = [*_before(plan), *(_tiles(record) if plan.task == Task.SEGMENT else _classes(record))]
    return (
        "# Running model.onnx\n\n"
        f"Input `{INPUT}`: float32, {_sides(('N', plan.channels, *plan.shape))}, as batch, channel, {axes}.\n"
        f"Output `{OUTPUT}`: float32, {_sides(scores)}.\n\n"
        f"{RECORD} holds the label names and every number below. Its sizes and spacings, like these, are x first.\n"
        "This is research software, not a medical device.\n\n"
        + "".join(f"{number}. {step}\n" for number, step in enumerate(steps, start=1))
    )


def _before(plan: Plan) -> Iterator[str]:
    rules = plan.preprocessing
    window = " Apply the file's own display window, if it has one." * rules.window
    yield f"Read physical values, with higher brighter. Give pixel padding the lowest real value.{window}"
    if rules.orientation == "RAS" and plan.dims == 3:
        yield "Swap and flip axes until x runs to the right, y to the front and z to the head."
    if rules.orientation == "facing":
        yield "Mirror the picture if that brings the chest wall to the left."
    if rules.axes:
        yield f"Take the axes {', '.join(rules.axes)} as x, y and z from here on; a minus reverses one."
    if rules.crop == "nonzero":
        yield "Crop to the box in which any channel is not zero."
    elif rules.crop != "none":
        part = "the largest connected part of " * (rules.crop == "breast")
        yield (
            f"Crop to {part}what is brighter than the lowest value by 4% of the way to the 99th percentile, "
            "with a margin of 1/64 of each side."
        )
    kept = " (but z keeps its spacing)" * rules.keep_slices
    grids = [f"to {_sides(rules.spacing)} mm{kept}"] if rules.spacing else []
    if rules.size:
        grids.append(f"by the factor that fits the uncropped image into {_sides(rules.size)}, keeping its aspect")
    limit = f" Shrink further if needed to fit {_sides(rules.limit)}." if rules.limit else ""
    resample = f"Resample {' or, without a spacing, '.join(grids) or 'nothing'}.{limit} "
    channels = [f"Channel {channel}: {_intensity(rule)}." for channel, rule in enumerate(rules.intensity)]
    if rules.resampling == "area":
        yield from (resample + _RESIZE, *channels)
    else:
        splines = f"Use {rules.resampling} splines without smoothing, with the outer edges of both grids aligned."
        yield from (*channels, resample + splines + _THICK * (rules.thick_slices == "nearest"))
    for step in rules.transforms:
        yield f"Apply `{step.name}` with `{step.model_extra}`."
    if any(factor != 1 for factor in plan.network.zoom):
        yield f"Resize in the same way by {_sides(plan.network.zoom)}, rounding the sides."
    fill = "zeros" if plan.network.padding == "zero" else "each channel's lowest value"
    yield f"Pad evenly to at least {_sides(plan.network.size)} with {fill}."


def _intensity(rule: Intensity) -> str:
    standardise = f"subtract {rule.mean:g} and divide by {rule.std:g}"
    if rule.soft_tissue:
        standardise += (
            f", and add the clipped value's window of {SOFT_TISSUE[0]} to {SOFT_TISSUE[1]}, stretched to -2 and 2"
        )
    stretch = "clip to the image's own 0.5 and 99.5 percentiles and stretch those to"
    within = ", leaving out the zeros round the body" * (rule.over == "nonzero")
    return {
        "zscore": f"subtract the image's own mean and divide by its standard deviation{within}",
        "minmax": "stretch the image's own lowest and highest value to 0 and 1",
        "fixed": standardise,
        "range": f"{stretch} -2 and 2",
        "display": f"unless the image has 8 bits, {stretch} 0 and 255; then {standardise}",
    }.get(rule.method, f"clip to {rule.low:g} and {rule.high:g}, {standardise}")


def _tiles(record: Record) -> Iterator[str]:
    yield (
        f"Run the network on tiles that overlap by {record.plan.network.overlap:.0%} or more, and blend their scores "
        "with Gaussian weights whose standard deviation is an eighth of the tile."
    )
    yield "Remove the padding, interpolate the scores linearly to the cropped grid, and undo the crop and the turn."
    if record.labels.exclusive:
        yield "Take the highest score. Channel 0 is the background, and the others follow `labels.names`."
    else:
        yield "A label is present where its score is above 0. The channels follow `labels.names`."
    if record.plan.network.painted:
        yield "Paint the labels into one map with `labels.values`, later ones over earlier ones."


def _classes(record: Record) -> Iterator[str]:
    if record.labels.numeric:
        yield (
            f"Run the network; its outputs follow `labels.names`. Multiply them by {list(record.labels.spread)} and "
            f"add {list(record.labels.centre)} for the numbers in their own units."
        )
        return
    exclusive, calibration = record.labels.exclusive, record.calibrated
    yield (
        f"Run the network; its outputs follow `labels.names`. Multiply them by {list(calibration.scales)} "
        f"and add {list(calibration.shifts)}{', then subtract the largest' * exclusive}."
    )
    yield (
        f"Replace each s by s / sqrt(1 + (s / {LARGEST_ODDS:g})²), and take the "
        f"{'softmax' if exclusive else 'sigmoid'} for probabilities."
    )
    if calibration.thresholds:
        yield f"A class is called from its threshold upwards: {list(calibration.thresholds)}."


def _sides(values: tuple[object, ...]) -> str:
    return " x ".join(map(str, values))
