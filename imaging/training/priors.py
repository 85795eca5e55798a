"""What a model has to know about its training cases, apart from what its weights learn."""

from time import monotonic

import numpy as np

from imaging.evaluation.appearance import appearance
from imaging.evaluation.familiarity import Familiarity, fit_familiarity
from imaging.evaluation.intervals import Floats, codes
from imaging.networks.study import StudyNetwork
from imaging.training.datamodule import ImagingData
from imaging.training.modules import ImagingModule

_FEWEST, _MOST = 40, 400  # cases that the appearance of the training images is taken from


def learn_familiarity(data: ImagingData, until: float) -> Familiarity | None:
    """From cases drawn at random, fewer of them if the time `until` comes first."""
    looks: list[Floats] = []
    patients = []
    for place in np.random.default_rng(data.seed).permutation(data.training_cases)[:_MOST].tolist():
        if len(looks) >= _FEWEST and monotonic() > until:
            break
        looks.append(appearance(data.store[place].image.cpu().numpy()))
        patients.append(data.store.cases[place].patient or place)
    return fit_familiarity(np.array(looks), codes(patients))


def balance_shifts(data: ImagingData, module: ImagingModule) -> Floats:
    """Where calibration starts. A study's network has made these shifts itself."""
    return np.zeros(data.plan.outputs) if isinstance(module.network, StudyNetwork) else data.shifts(module.loss)
