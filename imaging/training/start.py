"""The weights that training starts from, and the plan that goes with them."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

from imaging.core.errors import InputError, listing
from imaging.core.progress import say
from imaging.core.terms import Split, Task
from imaging.data import Cohort, Labels, load_image
from imaging.data.words import canonical
from imaging.networks.build import build_network, count_bands
from imaging.networks.refitting import Inputs
from imaging.networks.transfer import transfer
from imaging.planning.fingerprint import Fingerprint
from imaging.planning.framing import axes_from_ras
from imaging.planning.hardware import Hardware
from imaging.planning.inheritance import inherited_network, turned_settings
from imaging.planning.plan import (
    CUSTOM_BACKBONE,
    MONAI_BACKBONES,
    NO_WEIGHTS,
    PRETRAINED,
    STAGED_BACKBONES,
    Choices,
    Plan,
    is_named,
)
from imaging.planning.planner import make_plan
from imaging.training.sources import Source, published, read_source, timm_name

Settings = dict[str, Any]


def plan_training(cohort: Cohort, fingerprint: Fingerprint, hardware: Hardware, given: Choices) -> Plan:
    """The plan, with whatever follows from `--weights`. What the user set wins."""
    weights, earlier, channels = given.network.weights, None, []
    if weights in (NO_WEIGHTS, PRETRAINED) or given.network.backbone == CUSTOM_BACKBONE:
        return make_plan(cohort, fingerprint, hardware, given)
    chosen = given.model_dump(include=set(Choices.model_fields), exclude_unset=True)
    network, preprocessing = chosen["network"], chosen.get("preprocessing", {})
    implied: dict[str, Settings] = {"network": {}, "preprocessing": {}}
    if name := timm_name(weights):
        network |= {"backbone": name, "weights": PRETRAINED}
    else:
        source = read_source(weights)
        implied["network"] = _implied_network(source, network.get("backbone"), cohort, fingerprint.dims)
        if preprocessing.get("orientation") != "stored":
            implied["preprocessing"] = _implied_frame(source, implied["network"], cohort, fingerprint.dims)
        if source.record:
            earlier = source.record.plan
            channels = _shared_channels(source, cohort.channel_names, len(fingerprint.histogram))
    if "arguments" in implied["network"]:
        network["arguments"] = implied["network"]["arguments"] | network.get("arguments", {})
    if "axes" in implied["preprocessing"] and "axes" not in preprocessing:
        chosen = turned_settings(chosen, implied["preprocessing"]["axes"])
    merged = chosen | {part: settings | chosen.get(part, {}) for part, settings in implied.items()}
    plan = make_plan(cohort, fingerprint, hardware, Choices.parse(merged, weights), earlier, channels)
    for part in implied:
        for key in merged[part].keys() - getattr(given, part).model_fields_set:
            plan.reasons[f"{part}.{key}"] = "to fit the weights"
    return plan


def starting_network(
    plan: Plan, labels: Labels, seed: int, own: nn.Module | None, channel_names: Sequence[str] = ()
) -> tuple[nn.Module, str]:
    """The network to train, and where its weights came from, in words that name no path."""
    torch.manual_seed(seed)
    network, weights, backbone = (
        build_network(plan) if own is None else own,
        plan.network.weights,
        plan.network.backbone,
    )
    if weights == NO_WEIGHTS:
        return network, "random weights" if own is None else "the weights of the network passed in"
    if weights == PRETRAINED and not is_named(backbone):
        raise InputError(f"--weights: {backbone} has no pretrained weights. Use --weights none.")
    source = published(backbone) if weights == PRETRAINED else read_source(weights)
    state, their_bands = source.state, count_bands(source.record.plan) if source.record else 1
    if backbone in MONAI_BACKBONES and not source.record:
        from imaging.networks.monai_parts import from_monai

        state = from_monai(state, plan)
    inputs = Inputs(_shared_channels(source, channel_names, plan.channels), count_bands(plan), their_bands)
    with torch.no_grad():
        done = transfer(state, network, source.name, inputs, _shared_outputs(source, plan, labels))
    say(f"Starting from {source.origin}: {done}")
    return network, source.origin


def _implied_network(source: Source, backbone: str | None, cohort: Cohort, dims: int) -> Settings:
    """The settings of the network that the weights are for, unless the user has chosen another kind."""
    if source.record:
        implied = inherited_network(source.record.plan, cohort.task, dims)
        if implied["backbone"] == CUSTOM_BACKBONE:
            raise InputError(
                f"{source.name}: this model has its trainer's own network. Pass it with imaging.train(network=...)."
            )
    elif backbone and backbone not in MONAI_BACKBONES:
        return {}
    else:
        from imaging.networks.recognition import recognise
        from imaging.networks.zoo import is_known

        implied = (
            {"backbone": source.backbone} if source.backbone and is_known(source.backbone) else recognise(source.state)
        )
        if not implied:
            raise InputError(
                f"{source.name}: no known network has these weights ({listing(source.state, 3)}). If it is timm's "
                "or torchvision's, name it with --backbone. Else build it in Python and pass it with "
                "imaging.train(network=..., weights=...)."
            )
        if set(map(canonical, source.classes or ())) & set(map(canonical, cohort.labels.names)):
            implied["pooling"] = "average"
    kinds = {name.split(".")[0] for name in (backbone or implied["backbone"], implied["backbone"])}
    return implied if len(kinds) == 1 or kinds <= set(STAGED_BACKBONES) else {}


def _implied_frame(source: Source, network: Settings, cohort: Cohort, dims: int) -> Settings:
    """Volumes are turned as the weights are used to seeing them.

    Weights that saw files as they are stored get the turn that suits the first training case, for all cases.
    """
    if not source.record:
        volumetric = dims == 3 and any(tensor.ndim == 5 for tensor in source.state.values())
        return {"axes": ("z", "y", "x")} if volumetric and "arguments" in network else {}
    earlier = source.record.plan
    if earlier.dims != dims or not network:
        return {}
    axes: Sequence[str] = earlier.preprocessing.axes
    first = cohort.part(Split.TRAIN)[0]
    if dims == 3 and earlier.preprocessing.orientation != "RAS" and first.views[0].channels:
        axes = axes_from_ras(load_image(first), axes)
    frame = {
        "axes": axes if tuple(axes) != tuple("xyz"[:dims]) else (),
        "keep_slices": earlier.preprocessing.keep_slices and cohort.task == Task.SEGMENT,
    }
    return {key: value for key, value in frame.items() if value}


def _shared_channels(source: Source, names: Sequence[str], count: int) -> list[int | None]:
    """Which of an earlier model's channels each of ours is: by name, or else in order if they are as many."""
    if not source.record:
        return []
    theirs = [canonical(name) for name in source.record.channel_names]
    places = [theirs.index(canonical(name)) if canonical(name) in theirs else None for name in names]
    if (len(places), len(theirs)) == (count, source.record.plan.channels) and set(places) != {None}:
        return places
    return list(range(count)) if count == source.record.plan.channels else []


def _shared_outputs(source: Source, plan: Plan, labels: Labels) -> dict[str, tuple[int, int]] | None:
    """Our place and the source's for each output that has the same name. None if the source has no names."""
    background = ("the background",) * (plan.task == Task.SEGMENT and labels.exclusive)
    if record := source.record:
        alike = (record.plan.task, record.labels.exclusive) == (plan.task, labels.exclusive)
        theirs = background + record.labels.names if alike and record.plan.network.head == "trained" else ()
    elif source.classes:
        theirs = source.classes if plan.task == Task.CLASSIFY else ()
    else:
        return None
    places = {canonical(name): place for place, name in enumerate(theirs)}
    ours = enumerate(background + labels.names)
    return {name: (place, places[canonical(name)]) for place, name in ours if canonical(name) in places}
