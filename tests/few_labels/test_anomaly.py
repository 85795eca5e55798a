"""--task anomaly. Pictures with a disc are the abnormal ones."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.metrics import roc_auc_score

import imaging
from imaging import InputError
from imaging.core.terms import Split
from imaging.data import DataOptions, gather
from imaging.inference.explanation import Explainer
from tests.support import DISC, draw_picture, save_picture

PLAIN = [number for number in range(400) if number % 2 and number % 3]
DISCS = [number for number in range(400) if not number % 2 and number % 3]


def write(folder, numbers):
    for number in numbers:
        save_picture(folder / f"{number:03}.png", draw_picture(number)[0])
    return folder


def cohort_of(folder, **options):
    return gather(folder, DataOptions(task="anomaly", **options), seed=0, cache=None)


def folders_on(cohort, side):
    return {case.id.rpartition("/")[0] for case in cohort.part(side)}


@pytest.fixture(scope="module")
def detector(tmp_path_factory):
    normals = write(tmp_path_factory.mktemp("normals"), PLAIN[:60])
    return imaging.train(normals, tmp_path_factory.mktemp("run"), task="anomaly", backbone="cnn")


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mixed")
    write(folder / "healthy", PLAIN[60:100])
    write(folder / "spot", DISCS[:20])
    return folder


def test_a_folder_of_normals_gives_scores_that_rise_with_a_finding(detector, mixed, tmp_path):
    imaging.predict(detector.out, mixed, tmp_path)
    rows = pd.read_csv(tmp_path / "predictions.csv")
    spotted = rows["case"].str.startswith("spot")
    assert roc_auc_score(spotted, rows["score"]) > 0.95
    assert ((rows["score"] >= 0) == (rows["prediction"] == "abnormal")).all()
    assert (rows["prediction"][~spotted] == "normal").mean() > 0.8


def test_the_heat_map_peaks_on_the_finding(detector, mixed, tmp_path):
    file = mixed / "spot" / f"{DISCS[0]:03}.png"
    (row,) = imaging.predict(detector.out, file, tmp_path, explain=True).rows
    assert Image.open(tmp_path / row["explanation"]).mode == "RGB"
    for number in DISCS[:5]:
        heat = Explainer(detector.model).heat(imaging.read(mixed / "spot" / f"{number:03}.png"), "abnormal")
        centre = np.argwhere(draw_picture(number)[1].T == DISC).mean(axis=0)
        assert np.linalg.norm(np.unravel_index(heat.argmax(), heat.shape) - centre) < 9


def test_a_detector_is_evaluated_on_classes_whose_names_it_never_saw(detector, mixed, tmp_path):
    scores = imaging.evaluate(detector.out, mixed, tmp_path / "a").metrics["test"]
    assert (scores["cases"], scores["auc"] > 0.95) == (60, True)
    swapped = imaging.evaluate(detector.out, mixed, tmp_path / "b", labels={"normal": ["spot"]}).metrics["test"]
    assert swapped["auc"] == pytest.approx(1 - scores["auc"], abs=1e-3)


def test_not_normal_is_abnormal(detector, tmp_path):
    write(tmp_path / "data" / "normal", PLAIN[60:66])
    write(tmp_path / "data" / "not_normal", DISCS[:6])
    assert imaging.evaluate(detector.out, tmp_path / "data", tmp_path / "out").metrics["test"]["auc"] > 0.9


def test_abnormal_cases_are_scored_and_change_nothing_in_the_model(mixed, tmp_path):
    run = imaging.train(mixed, tmp_path / "run", task="anomaly", backbone="cnn")
    splits = pd.read_csv(run.out / "splits.csv")
    assert set(splits["split"][splits["case"].str.startswith("spot")]) == {"validation"}
    assert run.metrics["validation"]["auc"] > 0.95
    write(tmp_path / "other" / "healthy", PLAIN[60:100])
    write(tmp_path / "other" / "spot", DISCS[20:40])
    other = imaging.train(tmp_path / "other", tmp_path / "again", task="anomaly", backbone="cnn")
    assert other.model.identity == run.model.identity


def test_volumes_work_too_and_export(scans, tmp_path):
    with pytest.raises(InputError, match="--target finding"):
        imaging.train(scans, tmp_path / "run", task="anomaly")
    run = imaging.train(scans, tmp_path / "run", task="anomaly", target="finding")
    assert run.metrics["validation"]["auc"] > 0.8
    assert imaging.export(run.out, tmp_path / "onnx").difference < 0.01


def test_no_patient_with_a_normal_training_image_is_validated_on(pictures):
    cohort = cohort_of(pictures, target="disc")
    assert {case.targets["disc"] for case in cohort.part(Split.TRAIN)} == {"no"}
    trained, held = ({case.patient for case in cohort.part(side)} for side in (Split.TRAIN, Split.VALIDATION))
    assert not trained & held


@pytest.mark.parametrize(
    ("names", "options", "normal"),
    [
        (("normal", "benign", "malignant"), {}, {"normal"}),
        (("benign", "malignant"), {}, {"benign"}),
        (("no_tumour", "tumour"), {}, {"no_tumour"}),
        (("a", "b"), {"positive": "a"}, {"b"}),
        (("a", "b", "c"), {"labels": {"normal": ["a", "c"]}}, {"a", "c"}),
        (("train", "test/good", "test/crack"), {}, {"train"}),
    ],
)
def test_only_the_normal_class_is_trained_on(tmp_path, names, options, normal):
    for place, name in enumerate(names):
        write(tmp_path / name, PLAIN[10 * place : 10 * place + 10])
    assert folders_on(cohort_of(tmp_path, **options), Split.TRAIN) == normal


def test_classes_of_which_none_is_plainly_normal_are_refused(tmp_path):
    write(tmp_path / "viral", PLAIN[:10])
    write(tmp_path / "bacterial", PLAIN[10:20])
    with pytest.raises(InputError, match="Say which are"):
        cohort_of(tmp_path)
