"""--search."""

import pandas as pd
import pytest
import yaml

import imaging
from imaging import InputError
from imaging.workflows import search


def test_a_search_mends_a_setting_within_the_budget_and_on_training_patients_only(pictures, tmp_path, monkeypatch):
    trials, fit = [], search.fit

    def watched(module, data, *arguments, **options):
        trials.append((data.cohort, fit(module, data, *arguments, **options)))
        return trials[-1][1]

    monkeypatch.setattr(search, "fit", watched)
    hopeless = {"schedule.learning_rate": 1e-4, "network.features": [8, 16, 32]}
    options = {"task": "segment", "backbone": "unet", "steps": 60, "trials": 3, "set": hopeless}
    run = imaging.train(pictures, tmp_path, search="learning_rate", **options)
    assert run.plan.schedule.learning_rate > 1e-3
    assert yaml.safe_load((tmp_path / "config.yaml").read_text())["schedule"]["learning_rate"] > 1e-3
    assert run.steps + sum(steps for _, steps in trials) == 60
    splits = pd.read_csv(tmp_path / "splits.csv")
    for cohort, _ in trials:
        assert {case.patient for case in cohort.cases} == set(splits["patient"][splits["split"] == "train"])
        assert not {case.patient for case in cohort.part("train")} & {c.patient for c in cohort.part("validation")}


def test_a_search_that_was_stopped_does_not_repeat_its_finished_trials(pictures, tmp_path, monkeypatch):
    rates, fit = [], search.fit

    def stopping(module, data, *arguments, **options):
        rates.append(data.plan.schedule.learning_rate)
        if len(rates) == 3:
            raise KeyboardInterrupt
        return fit(module, data, *arguments, **options)

    monkeypatch.setattr(search, "fit", stopping)
    options = {"target": "disc", "backbone": "cnn", "steps": 6, "trials": 3, "search": "learning_rate", "resume": True}
    with pytest.raises(KeyboardInterrupt):
        imaging.train(pictures, tmp_path, **options)
    imaging.train(pictures, tmp_path, **options)
    assert rates[3:] == [rates[2]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"search": "learningrate"}, "Did you mean 'learning_rate'"),
        ({"search": "warp", "folds": 2}, "--folds"),
        ({"search": "foreground", "backbone": "cnn", "steps": 4}, "no effect"),
    ],
)
def test_a_search_that_cannot_work_is_refused(options, message, pictures, tmp_path):
    with pytest.raises(InputError, match=message):
        imaging.train(pictures, tmp_path / "run", target="disc", **options)
