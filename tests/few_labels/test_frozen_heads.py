"""--head: a scikit-learn model on a frozen encoder."""

import pytest
import torch

import imaging
from imaging import InputError
from imaging.inference.explanation import Explainer
from tests.support import DISC, draw_picture, write_pictures


@pytest.fixture(scope="module")
def others(tmp_path_factory):
    return write_pictures(tmp_path_factory.mktemp("others"), 60, first=500)


@pytest.mark.parametrize("head", ["logistic", "svm", "knn", "boosting"])
def test_a_head_learns_on_an_unchanged_encoder_and_reloads_without_pickle(head, others, picture_classifier, tmp_path):
    run = imaging.train(others, tmp_path / "run", target="disc", weights=picture_classifier.out, head=head)
    assert run.metrics["validation"]["auc"] > 0.9
    assert {file.name for file in (run.out / "model").iterdir()} == {"README.md", "model.json", "model.safetensors"}
    loaded, file = imaging.load(run.out), others / "images" / "500.png"
    source = picture_classifier.model.network.encoder.state_dict()
    assert all(torch.equal(ours, source[key]) for key, ours in loaded.network.encoder.state_dict().items() if ours.ndim)
    assert loaded.predict(file).probabilities == pytest.approx(run.model.predict(file).probabilities)
    if head != "boosting":
        assert imaging.export(loaded, tmp_path / "onnx").difference < 0.01
    assert ("features of training images" in (run.out / "model" / "README.md").read_text()) == (head in ("svm", "knn"))
    heat, disc = Explainer(loaded).heat(imaging.read(file), "yes"), draw_picture(500)[1].T == DISC
    assert heat[disc].mean() > 2 * heat[~disc].mean()


def test_a_head_learns_several_findings_in_folds(others, picture_classifier, tmp_path):
    run = imaging.train(
        others, tmp_path, target="disc,square", weights=picture_classifier.out, head="logistic", folds=2
    )
    assert run.metrics["validation"]["labels"]["disc"] > 0.9
    assert imaging.load(run.out).predict(others / "images" / "500.png").probabilities["disc"] > 0.5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"task": "segment", "head": "svm"}, "classif"),
        ({"target": "disc", "head": "svm", "search": "learning_rate"}, "--head cannot be combined with --search"),
        ({"target": "disc", "head": "forest"}, "logistic"),
        ({"target": "disc", "head": "anomaly"}, "--task anomaly"),
    ],
)
def test_a_head_that_cannot_work_is_refused(options, message, others, tmp_path):
    with pytest.raises(InputError, match=message):
        imaging.train(others, tmp_path / "run", backbone="cnn", **options)
    assert not (tmp_path / "run").exists()
