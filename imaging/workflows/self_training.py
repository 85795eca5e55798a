"""`imaging train --unlabelled`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from imaging.core.errors import InputError
from imaging.core.progress import say, warn
from imaging.core.terms import Split
from imaging.data import Cohort
from imaging.data.folds import Fold
from imaging.data.unlabelled import apart_from, gather_beside, patients_compare
from imaging.workflows.prepare import data_for
from imaging.workflows.settings import Settings

if TYPE_CHECKING:
    from imaging.training.datamodule import ImagingData
    from imaging.training.pseudo_labels import PseudoLabels


def find_pools(cohort: Cohort, folds: Sequence[Fold], settings: Settings) -> tuple[Cohort, list[Cohort]]:
    """The cohort with what there is to say of the unlabelled images, and those that each fold may learn from."""
    if settings.unlabelled is None:
        return cohort, []
    whole, tested = gather_beside(settings.unlabelled, settings, cohort, settings.cache), cohort.part(Split.TEST)
    sides = [fold.cohort for fold in folds] or [cohort]
    pools = [apart_from(whole, (*side.part(Split.VALIDATION), *tested), cohort) for side in sides]
    used = min(len(pool.cases) for pool in pools)
    if not used:
        raise InputError(
            f"--unlabelled {settings.unlabelled}: every image is of a validation or test patient. Give other images."
        )
    counted = f"{used} images; {len(whole.cases) - used} more are kept out, as those of validation or test patients"
    say(f"Unlabelled {counted}")
    notes = [f"Training also learned from unlabelled images: {counted}."]
    if not patients_compare(whole, cohort):
        notes.append(
            "The two folders do not name all their patients in the same way, so other images of validation patients "
            "may be among the unlabelled ones, and scores too high. Add a table of files and patients to each."
        )
        warn(notes[-1])
    facts = {**cohort.facts, **{f"unlabelled: {case}": facts for case, facts in whole.facts.items()}}
    return replace(cohort, failures=cohort.failures + whole.failures, notes=(*cohort.notes, *notes), facts=facts), pools


def pseudo_labels(pool: Cohort, labelled: "ImagingData", settings: Settings) -> "PseudoLabels":
    from imaging.training.pseudo_labels import PseudoLabels, pool_plan

    own = settings.model_copy(update={"seed": labelled.seed + 2**16})  # its draws must not repeat the labelled ones
    data = data_for(pool, labelled.fingerprint, own, pool_plan(labelled.plan))
    return PseudoLabels(labelled.plan, data, settings.confidence)
