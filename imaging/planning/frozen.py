"""Rules for a frozen encoder, which sees each image once and takes no training step."""

from imaging.core.errors import InputError
from imaging.core.terms import Task
from imaging.planning.plan import Augment, Plan

_VOXELS = {2: (128**2, 320**2), 3: (32**3, 128**3)}


def frozen_voxels(affordable: float, dims: int) -> float:
    """The size of its input: what one pass affords, within what pretrained features are good for."""
    least, most = _VOXELS[dims]
    return min(max(affordable, least), most)


def without_training(plan: Plan) -> Plan:
    """If the encoder is frozen, without the choices that only training needs."""
    if plan.network.head in ("trained", "reconstruction"):
        return plan
    if plan.task == Task.SEGMENT:
        raise InputError("--head is for classifiers, and this is segmentation. Name --target, or leave --head out.")
    reasons = {key: why for key, why in plan.reasons.items() if key.startswith(("preprocessing.", "network."))}
    if plan.network.head == "anomaly":
        reasons["network.head"] = "a Gaussian of a frozen encoder's features of normal images"
    schedule = plan.schedule.model_copy(update={"balance": False})
    return plan.model_copy(update={"schedule": schedule, "augment": Augment(), "reasons": reasons})
