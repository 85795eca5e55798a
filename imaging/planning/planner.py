"""Puts the rules together."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from imaging.core.terms import Modality, Split, Task
from imaging.data import Cohort
from imaging.planning.augmentation import plan_augmentation
from imaging.planning.decisions import Decisions
from imaging.planning.fingerprint import Fingerprint
from imaging.planning.frozen import without_training
from imaging.planning.hardware import Hardware
from imaging.planning.inheritance import is_kin, learned_size, learned_zoom
from imaging.planning.modalities import plan_preprocessing, resampled_shapes
from imaging.planning.plan import (
    CUSTOM_BACKBONE,
    NO_WEIGHTS,
    STAGED_BACKBONES,
    Augment,
    Choices,
    Plan,
    Preprocessing,
    Schedule,
    is_named,
)
from imaging.planning.sizing import Problem, Sized, size_network

_TRAINING_SHARE = 0.8  # of the time; the rest goes to reading and validation
STEP_SECONDS = 0.15  # with --steps, the network is sized as if each took this long
_UNTIMED_LIMITS = {"cpu": (60, 1800), "mps": (60, 3600), "cuda": (60, 8 * 3600)}


def make_plan(
    cohort: Cohort,
    data: Fingerprint,
    hardware: Hardware,
    given: Choices,
    earlier: Plan | None = None,
    channels: Sequence[int | None] = (),
) -> Plan:
    """Every choice that `given` leaves open.

    `earlier` is the plan of the model that training starts from; `channels` says which of its channels each of ours is.
    """
    reasons: dict[str, str] = {}
    task, labels, modality = cohort.task, cohort.labels, cohort.modality or Modality.OTHER
    decide = Decisions("preprocessing", given.preprocessing, reasons)
    axes = decide.each("axes", None, "", data.dims, "axis") if given.preprocessing.axes else ()
    data, earlier = data.turned(axes), earlier if earlier and is_kin(earlier, modality) else None
    learned = [None if at is None else earlier.preprocessing.intensity[at] for at in channels] if earlier else []
    rules = plan_preprocessing(decide, data, task, modality, labels, cohort.channel_names, learned)
    outputs = len(labels.names) + (task == Task.SEGMENT and labels.exclusive)
    problem = _problem(data, rules, cohort, outputs)
    if earlier:
        zoom, size = learned_zoom(earlier, rules, data.dims), learned_size(earlier, data.dims)
        problem = replace(problem, learned_zoom=zoom, learned_size=size)

    decide = Decisions("schedule", given.schedule, reasons)
    steps = given.schedule.steps
    seconds = steps * STEP_SECONDS if steps else decide("time", _enough_time(problem, hardware), "suits this data")
    operations = seconds * _TRAINING_SHARE * hardware.rate
    sized = size_network(Decisions("network", given.network, reasons), problem, operations, hardware)
    schedule = _plan_schedule(decide, sized, task, hardware)

    samples = steps * schedule.batch if steps else operations / sized.cost
    share = min(1, np.prod(sized.network.size / (problem.shape * sized.network.zoom)))
    across = "xyz"[[axis[-1] for axis in axes or "x"].index("x")]
    decide = Decisions("augment.batch", given.augment.batch, reasons)
    batch = plan_augmentation(decide, data, task, labels, samples * share / problem.cases, across)
    if given.augment.sample:
        reasons["augment.sample"] = "as you set it"
    plan = Plan(
        task=task,
        modality=modality,
        dims=2 if data.dims == 2 else 3,
        channels=len(data.histogram),
        outputs=outputs,
        preprocessing=rules,
        network=sized.network,
        schedule=schedule,
        augment=Augment(batch=batch, sample=given.augment.sample),
        reasons=reasons,
    )
    return without_training(plan)


def _problem(data: Fingerprint, rules: Preprocessing, cohort: Cohort, outputs: int) -> Problem:
    cases = len(cohort.part(Split.TRAIN))
    shapes = resampled_shapes(rules, data)
    wholes = resampled_shapes(rules.model_copy(update={"crop": "none"}), data)
    across = data.thickness * wholes[:, None]
    typical: Sequence[np.ndarray] = [
        np.nanmedian(label, axis=0) for label in across.swapaxes(0, 1) if np.isfinite(label).any()
    ]
    problem = Problem(
        task=cohort.task,
        cases=cases,
        scored=max(1, len(cohort.cases) - cases),
        shape=np.median(shapes, axis=0),
        canvas=np.array(rules.limit or shapes.max(axis=0), float),
        spacing=np.array(rules.spacing or [1.0] * data.dims),
        thinnest=np.full(data.dims, np.inf),
        slicewise=rules.keep_slices and data.dims == 3,
        outputs=outputs,
    )
    return replace(problem, thinnest=np.min(typical, axis=0)) if typical else problem


def _enough_time(problem: Problem, hardware: Hardware) -> float:
    """Whole minutes for some tens of passes over the data, within what a user of such a machine would wait."""
    passes = 30 if problem.task != Task.SEGMENT else 150
    operations = passes * 2e5 * problem.cases * np.prod(problem.shape)
    return float(np.ceil(np.clip(operations / hardware.rate, *_UNTIMED_LIMITS[hardware.kind]) / 60) * 60)


def _plan_schedule(decide: Decisions, sized: Sized, task: Task, hardware: Hardware) -> Schedule:
    decide("batch", sized.batch, "suits the budget and the memory")
    backbone = sized.network.backbone
    if sized.network.weights == NO_WEIGHTS:
        own = backbone in STAGED_BACKBONES
        decide("optimiser", "muon" if own else "adamw", "learns a new convolutional network in fewer steps" * own)
        small = own and max(sized.network.features) <= 128
        decide("learning_rate", 1e-2 if small else 3e-3, "from random weights")
    else:
        sturdy = not is_named(backbone) or backbone.startswith(("resnet", "densenet", "efficientnet"))
        gentle = not sturdy or backbone == CUSTOM_BACKBONE
        decide("learning_rate", 3e-3, "for the new layers")
        decide("optimiser", "muon" if task == Task.SEGMENT and not gentle else "adamw")
        decide("encoder_rate", 0.05 if gentle else 0.5, "the pretrained encoder learns at this share of it")
    if task == Task.SEGMENT:
        decide("loss", "dice+cross-entropy", "Dice keeps small labels from being outvoted")
        decide("foreground", 0.5, "share of patches centred on a label")
    elif task == Task.REGRESS:
        decide("balance", False)
        decide("loss", "huber", "squared error that a few wrong labels cannot pull far")
    else:
        decide("balance", True, "rare classes are drawn more often and weigh more")
    decide("precision", hardware.precision, f"on {hardware.name}")
    return Schedule(**decide.done())
