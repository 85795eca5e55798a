"""Model folders of every released format stay in tests/released, and must keep giving what they gave then."""

import json
from pathlib import Path

import numpy as np
import pytest

import imaging

RELEASED = Path(__file__).parent / "released"


def probe(dims):
    """A bright ball on a ramp, with no chance in it."""
    places = np.indices((48, 40, 20)[:dims])
    ball = sum((axis - centre) ** 2 for axis, centre in zip(places, (20, 22, 10), strict=False)) < 40
    array = (60 + places[0] + 120 * ball).astype(np.uint8 if dims == 2 else np.int16)
    return imaging.Image(array[None], np.diag([4, 4, 5, 1]), (4, 4, 5) if dims == 3 else None)


def answers(model):
    row = {"age": 61, "marker": "raised"}
    if not isinstance(model, imaging.Model):
        return model.predict(row).probabilities
    found = model.predict(probe(model.plan.dims), **{"columns": row} if model.record.columns else {})
    return getattr(found, {"classify": "probabilities", "segment": "sizes", "regress": "values"}[model.plan.task])


@pytest.mark.parametrize("name", sorted(folder.name for folder in RELEASED.iterdir()))
def test_a_released_model_opens_and_predicts_as_it_did(name):
    wanted = json.loads((RELEASED / name / "expected.json").read_text())
    assert answers(imaging.load(RELEASED / name, device="cpu")) == pytest.approx(wanted, rel=0.01)
