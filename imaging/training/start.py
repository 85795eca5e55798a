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
from imaging.networks.build import build_network, count_bands, encoder_plane
from imaging.networks.keys import is_volumetric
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
from imaging.training.sources import Source, published, read_source, timm_name, with_last_layers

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
        network.pop("backbone", None)
        network["weights"], implied["network"] = PRETRAINED, {"backbone": name}
    else:
        source = read_source(weights)
        implied["network"] = _implied_network(source, network.get("backbone"), cohort, fingerprint.dims)
        if implied["network"] and not source.record:
            network.pop("backbone", None)
        if preprocessing.get("orientation") != "stored":
            implied["preprocessing"] = _implied_frame(source, implied["network"], cohort, fingerprint.dims)
        if source.record:
            earlier = source.record.plan
            channels = _shared_channels(source, cohort.channel_names, len(fingerprint.histogram))
    if "arguments" in implied["network"] and "arguments" in network:
        network["arguments"] = implied["network"]["arguments"] | network.get("arguments", {})
    if "axes" in implied["preprocessing"] and "axes" not in preprocessing:
        chosen = turned_settings(chosen, implied["preprocessing"]["axes"])
    merged = chosen | {part: settings | chosen.get(part, {}) for part, settings in implied.items()}
    plan = make_plan(cohort, fingerprint, hardware, Choices.parse(merged, weights), earlier, channels)
    for part in implied:
        for key in implied[part].keys() - chosen.get(part, {}).keys():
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
    state, earlier = source.state, source.record.plan if source.record else None
    cut_short = earlier is not None and earlier.task == Task.SEGMENT != plan.task and is_named(backbone)
    if earlier and cut_short and earlier.network.weights == PRETRAINED:
        state = with_last_layers(state, backbone)
    elif backbone in MONAI_BACKBONES and not earlier:
        from imaging.networks.monai_parts import from_monai

        state = from_monai(state, plan)
    inputs, outputs = _inputs(source, plan, channel_names), _shared_outputs(source, plan, labels)
    with torch.no_grad():
        done = transfer(state, network, source.name, inputs, outputs, cut_short)
    say(f"Starting from {source.origin}: {done}")
    return network, source.origin


def _implied_network(source: Source, backbone: str | None, cohort: Cohort, dims: int) -> Settings:
    """The settings of the network that the weights are for, unless the user has chosen another kind.

    A file of 3D weights overrules that: MedicalNet's resnet18 is not timm's.
    """
    if source.record:
        implied = inherited_network(source.record.plan, cohort.task, dims)
        if implied["backbone"] == CUSTOM_BACKBONE:
            raise InputError(
                f"{source.name}: this model has its trainer's own network. Pass it with imaging.train(network=...)."
            )
    elif backbone and backbone not in MONAI_BACKBONES and not is_volumetric(source.state):
        return {}
    else:
        from imaging.networks.recognition import recognise
        from imaging.networks.zoo import is_known

        implied = (
            {"backbone": source.backbone} if source.backbone and is_known(source.backbone) else recognise(source.state)
        )
        if backbone and (not implied or implied["backbone"] not in MONAI_BACKBONES):
            return {}
        if not implied:
            raise InputError(
                f"{source.name}: no known network has these weights ({listing(source.state, 3)}). If it is timm's "
                "or torchvision's, name it with --backbone. Else build it in Python and pass it with "
                "imaging.train(network=..., weights=...)."
            )
        if set(map(canonical, source.classes or ())) & set(map(canonical, cohort.labels.names)):
            implied["pooling"] = "average"
        return implied
    kinds = {name.split(".")[0] for name in (backbone or implied["backbone"], implied["backbone"])}
    return implied if len(kinds) == 1 or kinds <= set(STAGED_BACKBONES) else {}


def _implied_frame(source: Source, network: Settings, cohort: Cohort, dims: int) -> Settings:
    """Volumes are turned as the weights are used to seeing them.

    Weights that saw files as they are stored get the turn that suits the first training case, for all cases.
    """
    if not source.record:
        return {"axes": ("z", "y", "x")} if dims == 3 and is_volumetric(source.state) and network else {}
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


def _inputs(source: Source, plan: Plan, names: Sequence[str]) -> Inputs:
    if not source.record:
        return Inputs(bands=count_bands(plan))
    earlier, theirs = source.record.plan, source.record.channel_names
    channels, pairing = _shared_channels(source, names, plan.channels), ""
    if channels and (len(names), len(theirs)) == (plan.channels, earlier.channels) and tuple(names) != theirs:
        pairs = zip(names, channels, strict=True)
        pairing = "input " + ", ".join(f"{name} {'is new' if at is None else f'as {theirs[at]}'}" for name, at in pairs)
    frozen = plan.schedule.frozen > 0 or plan.network.head not in ("trained", "reconstruction")
    return Inputs(channels, pairing, frozen, encoder_plane(earlier), count_bands(plan), count_bands(earlier))


def _shared_channels(source: Source, names: Sequence[str], count: int) -> list[int | None]:
    """Which of an earlier model's channels each of ours is: by name, and the rest in order if they are as many."""
    if not source.record:
        return []
    theirs, their_count = [canonical(name) for name in source.record.channel_names], source.record.plan.channels
    places: list[int | None] = [None] * count
    if (len(names), len(theirs)) == (count, their_count):
        places = [theirs.index(canonical(name)) if canonical(name) in theirs else None for name in names]
    spare = [place for place in range(their_count) if place not in places]
    if len(spare) == places.count(None):
        places = [spare.pop(0) if place is None else place for place in places]
    return [] if set(places) == {None} else places


def _shared_outputs(source: Source, plan: Plan, labels: Labels) -> dict[str, int | None] | None:
    """For each of our outputs, the place of the source's that has the same name. None if the source has no names."""
    background = ("the background",) * (plan.task == Task.SEGMENT and labels.exclusive)
    if record := source.record:
        alike = (record.plan.task, record.labels.exclusive) == (plan.task, labels.exclusive)
        theirs = background + record.labels.names if alike and record.plan.network.head == "trained" else ()
    elif source.classes:
        theirs = source.classes if plan.task == Task.CLASSIFY else ()
    else:
        return None
    places = {canonical(name): place for place, name in enumerate(theirs)}
    return {name: places.get(canonical(name)) for name in background + labels.names}
