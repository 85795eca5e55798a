"""Does the model serve every group alike?"""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from imaging.evaluation.classification import Classified
from imaging.evaluation.intervals import Resample, estimate, excludes_zero
from imaging.evaluation.regression import Regressed
from imaging.evaluation.segmentation import Segmented

Results = TypeVar("Results", Classified, Segmented, Regressed)
AnyResults = Classified | Segmented | Regressed

FEWEST_PATIENTS = 10
NOTABLE_GAP = 0.05
_NOTABLE_ERROR = 0.2  # as a share of the other cases' error
UNKNOWN, OTHERS = "(not known)", "(all others)"
_MOST_GROUPS = 24
_AGES = {18: "0 to 17", 40: "18 to 39", 60: "40 to 59", 80: "60 to 79", 130: "80 and over"}
_AGE = re.compile(r"(\d+(?:\.\d*)?)\s*([dwmy]?)[a-z]*")
_YEARS = {"d": 1 / 365, "w": 1 / 52, "m": 1 / 12, "y": 1, "": 1}


def compare_groups(results: Results, resample: Resample, values: Sequence[str]) -> list[dict[str, Any]]:
    """Each group's measures, and its `gaps` to all other cases.

    A measure is `flagged` if the group is worse by a notable amount, and by more than chance allows among this many
    comparisons. One is `too_small` to judge if either side lacks the patients for it.
    """
    common = {value for value, _ in Counter(values).most_common(_MOST_GROUPS)}
    names = np.array([(value if value in common else OTHERS) if value else UNKNOWN for value in values])
    groups, found = sorted(set(names.tolist()), key=lambda name: (name in (UNKNOWN, OTHERS), name)), []
    for group in groups:
        inside = names == group
        own, rest = resample.take(inside), resample.take(~inside).rival()
        ours, theirs = results.take(inside), results.take(~inside)
        patients = len(np.unique(own.patients))
        enough = min(patients, len(np.unique(rest.patients))) >= FEWEST_PATIENTS
        able, draws, others_able = ours.judged(own), ours.brief_draws(own), theirs.judged(rest)
        judged = [name for name in able if enough and able[name] and others_able[name]]
        others = theirs.brief_draws(rest) if judged else {}
        gaps = {name: draws[name] - others[name] for name in judged}
        level = 1 - 0.05 / (len(groups) * len(able) / 2)  # only the worse side is flagged
        found.append(
            {
                "group": group,
                "cases": int(inside.sum()),
                "patients": patients,
                "measures": {name: estimate(draws[name]) for name in able},
                "gaps": {name: estimate(gap) for name, gap in gaps.items()},
                "flagged": [
                    name
                    for name, gap in gaps.items()
                    if _is_worse(name, gap[0], others[name][0]) and excludes_zero(estimate(gap, level))
                ],
                "too_small": [name for name in able if name not in judged],
            }
        )
    return found


def _is_worse(measure: str, gap: float, others: float) -> bool:
    return gap >= _NOTABLE_ERROR * others if measure == "mae" else gap <= -NOTABLE_GAP


def age_band(age: str) -> str:
    """From years, or from DICOM's `045Y` and `006M`. Other text is taken to be a band already."""
    parts = _AGE.fullmatch(age.strip().lower())
    if not parts:
        return age
    years = float(parts[1]) * _YEARS[parts[2]]
    return next((band for limit, band in _AGES.items() if years < limit), "")


def banded(values: Sequence[str]) -> list[str]:
    """Many different numbers become four ranges. Anything else stays as it is."""
    try:
        numbers = np.array([float(value or "nan") for value in values])
    except ValueError:
        return list(values)
    known = np.isfinite(numbers)
    if len(np.unique(numbers[known])) <= 10:
        return list(values)
    bands = np.quantile(numbers[known], [0.25, 0.5, 0.75]).searchsorted(numbers)
    spans = {band: numbers[known & (bands == band)] for band in set(bands[known].tolist())}
    names = {band: f"{span.min():g} to {span.max():g}" for band, span in spans.items()}
    return [names[band] if given else "" for band, given in zip(bands.tolist(), known, strict=True)]
