import json
import shutil

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file, save_file
from sklearn.metrics import cohen_kappa_score, roc_auc_score

import imaging
from imaging import InputError
from imaging.data.phantoms import write_studies
from imaging.training.losses import ClassificationLoss
from imaging.transforms.windows import on_canvas

SMALL = {"backbone": "cnn", "set": {"network.features": [8, 16, 32], "schedule.batch": 32}}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Studies to train on, and others that no model here has seen, with their table."""
    root = tmp_path_factory.mktemp("studies")
    write_studies(root / "seen", 200)
    write_studies(root / "new", 60, first=1000, views=5)
    return root / "seen", root / "new", pd.read_csv(root / "new" / "labels.csv", keep_default_na=False)


@pytest.fixture(scope="module")
def grouped(data, tmp_path_factory):
    return imaging.train(data[0], tmp_path_factory.mktemp("run"), target="spot", group="study", steps=100, **SMALL)


@pytest.fixture(scope="module")
def joint(data, tmp_path_factory):
    clinical = {"features": "age,marker", "text": "note"}
    out = tmp_path_factory.mktemp("run")
    return imaging.train(data[0], out, target="either", group="study", steps=150, **clinical, **SMALL)


def predicted(model, source, out, **options):
    imaging.predict(model, source, out, **options)
    return pd.read_csv(out / "predictions.csv", keep_default_na=False).set_index("case")


def truth_of(table, found, column):
    return table.groupby("study")[column].first()[found.index]


def test_the_model_remembers_its_grouping_and_points_to_the_image_with_the_finding(grouped, data, tmp_path):
    _, new, table = data
    found = predicted(grouped.out, new, tmp_path)
    assert found.images.to_dict() == table.groupby("study").size().to_dict()
    assert roc_auc_score(truth_of(table, found, "spot") == "yes", found.p_yes) > 0.97
    witness = table[table.shows == "yes"].set_index("study").image
    assert (found.top_image[witness.index] == "images/" + witness).mean() > 0.9
    assert pd.read_csv(tmp_path / "attention.csv").groupby("case").weight.sum().tolist() == pytest.approx(
        [1] * 60, 1e-3
    )


def test_scores_are_counted_by_study_and_repeat_in_predict(grouped, data, tmp_path):
    scored = pd.read_csv(grouped.out / "validation.csv").set_index("case")
    splits = pd.read_csv(grouped.out / "splits.csv")
    assert set(scored.index) == set(splits.group[splits.split == "validation"])
    found = predicted(grouped.out, data[0], tmp_path).loc[scored.index]
    assert grouped.metrics["validation"]["auc"] == pytest.approx(roc_auc_score(scored.truth == "yes", found.p_yes))


def test_a_study_gets_one_answer_in_any_order_in_python_and_as_onnx(grouped, data, tmp_path):
    _, new, table = data
    study = table.groupby("study").size().idxmax()
    files = [new / "images" / name for name in table.image[table.study == study]]
    model, wanted = imaging.load(grouped.out), predicted(grouped.out, new, tmp_path / "all").p_yes[study]
    assert model.predict(files[::-1]).probabilities["yes"] == pytest.approx(wanted, abs=1e-5)
    assert model.predict(files[0]).attention == {str(files[0]): 1}
    batch = torch.stack([on_canvas(model.voxels(imaging.read(file)), model.plan.shape) for file in files])
    session = onnxruntime.InferenceSession(imaging.export(model, tmp_path / "onnx").file)
    assert session.run(None, {"image": batch.numpy()})[0].tolist() == [
        pytest.approx(model.predict(files).scores, abs=1e-3)
    ]


def test_a_study_goes_on_without_a_damaged_image(grouped, data, tmp_path):
    _, new, table = data
    shutil.copytree(new, tmp_path / "data")
    spoilt = table[table.study.duplicated()].iloc[0]
    (tmp_path / "data" / "images" / spoilt.image).write_bytes(b"no picture")
    done = imaging.predict(grouped.out, tmp_path / "data", tmp_path / "out")
    assert [failure.case for failure in done.failures] == [f"images/{spoilt.image}"]
    assert {row["case"]: row["images"] for row in done.rows}[spoilt.study] == (table.study == spoilt.study).sum() - 1


def test_only_the_joint_model_solves_a_label_that_needs_image_and_table(joint, data, tmp_path):
    tested = imaging.evaluate(joint.out, data[1], tmp_path).metrics["test"]
    areas = {entry["model"]: entry["measures"]["auc"]["value"] for entry in tested["comparison"]}
    assert areas["Image and clinical"] > 0.95
    assert max(areas["Image only"], areas["Clinical only"]) < 0.7
    lost = {entry["column"]: entry["loss"] for entry in tested["importance"]}
    assert lost["(the image)"] > 0.3 > 0.05 > lost["age"]


def test_the_report_puts_the_baselines_beside_the_parts(joint):
    page = (joint.out / "report.html").read_text()
    for name in ("Image only", "Clinical only", "Logistic regression", "Naive Bayes", "Random forest", "SVM", "MLP"):
        assert name in page


def test_a_joint_model_folder_is_plain_data_and_predicts_as_the_trained_one(joint, data, tmp_path):
    shutil.copytree(joint.out / "model", tmp_path / "model")
    assert {file.name for file in (tmp_path / "model").iterdir()} == {"model.json", "model.safetensors", "README.md"}
    text = (tmp_path / "model" / "model.json").read_text() + (tmp_path / "model" / "README.md").read_text()
    assert not any(private in text for private in ("person-", "study-0", str(data[0])))
    stored, trained = (
        predicted(tmp_path / "model", data[1], tmp_path / "a"),
        predicted(joint.model, data[1], tmp_path / "b"),
    )
    assert stored.p_yes.tolist() == pytest.approx(trained.p_yes.tolist(), abs=1e-6)


def test_untidy_cells_are_taken_and_a_missing_column_is_refused(joint, data, tmp_path):
    table = data[2].assign(image=[str(data[1] / "images" / name) for name in data[2].image]).drop_duplicates("study")
    tidy = predicted(joint.out, table, tmp_path / "tidy")
    table["marker"] = ["sky-high", *(f" {cell.upper()} " for cell in table.marker[1:])]
    untidy = predicted(joint.out, table.rename(columns={"age": "Age"}), tmp_path / "untidy")
    assert untidy.p_yes.tolist()[1:] == pytest.approx(tidy.p_yes.tolist()[1:])
    assert untidy.unseen_values.tolist()[:2] == ["marker", ""]
    with pytest.raises(InputError, match="needs the column 'marker'"):
        imaging.predict(joint.out, table.drop(columns="marker"), tmp_path / "refused")
    assert not (tmp_path / "refused").exists()


def test_shap_values_add_up_to_the_prediction(joint, data, tmp_path):
    found = predicted(joint.out, data[1], tmp_path, where="patient_id=person-500", explain=True)
    total = pd.read_csv(tmp_path / "explanations" / "shap.csv").set_index("case").filter(regex="base|shap_").sum(axis=1)
    assert (1 / (1 + np.exp(-total))).tolist() == pytest.approx(found.p_yes.tolist(), abs=0.005)
    assert all((tmp_path / file).is_file() for file in found.explanation)


def test_validation_labels_choose_nothing_in_a_joint_model(data, tmp_path):
    table = pd.read_csv(data[0] / "labels.csv", keep_default_na=False).drop_duplicates("study").head(60)
    table["image"] = [str(data[0] / "images" / name) for name in table.image]
    table["split"] = ["train"] * 44 + ["validation"] * 16
    fusions = []
    for name, ages in (("a", table.age), ("b", table.age.where(table.split == "train", 1000))):
        rows = table.assign(age=ages, size=table["size"].where(table.split == "train", ages / 10))
        imaging.train(rows, tmp_path / name, task="regress", target="size", features="age", steps=3, **SMALL)
        fusions.append(json.loads((tmp_path / name / "model" / "model.json").read_text())["fusions"])
    assert fusions[0] == fusions[1]


def test_a_number_is_learnt_and_given_in_its_own_units(tmp_path):
    for name, count, first in (("seen", 150, 0), ("new", 40, 1000)):
        write_studies(tmp_path / name, count, first=first, views=1)
        table = pd.read_csv(tmp_path / name / "labels.csv")
        table.assign(microns=5000 + 1000 * table["size"]).to_csv(tmp_path / name / "labels.csv", index=False)
    run = imaging.train(tmp_path / "seen", tmp_path / "run", task="regress", target="microns", steps=100, **SMALL)
    found, truth = predicted(run.out, tmp_path / "new", tmp_path / "out"), 5000 + 1000 * table["size"].to_numpy()
    error = abs(found.prediction - truth).mean()
    assert error < 0.25 * truth.std()
    assert imaging.evaluate(run.out, tmp_path / "new", tmp_path / "test").metrics["test"]["mae"] == pytest.approx(
        error, 1e-4
    )
    with pytest.raises(InputError, match="--group"):
        imaging.predict(run.out, tmp_path / "new", tmp_path / "refused", group="ward")
    means = predicted(run.out, tmp_path / "new", tmp_path / "means", group="patient_id").prediction
    assert means.tolist() == pytest.approx(found.prediction.to_numpy().reshape(-1, 2).mean(axis=1), 1e-5)


def test_grades_of_studies_are_cross_validated_with_weighted_kappa(data, tmp_path):
    run = imaging.train(data[0], tmp_path, target="grade", group="study", folds=2, steps=140, **SMALL)
    scored = pd.read_csv(tmp_path / "validation.csv", keep_default_na=False)
    kappa = cohen_kappa_score(scored.truth, scored.prediction, labels=["none", "mild", "severe"], weights="quadratic")
    assert len(scored) == 200
    assert run.metrics["validation"]["per_image"]["overall"]["kappa"]["value"] == pytest.approx(kappa)
    assert kappa > 0.7

    plain = tmp_path / "unordered"
    shutil.copytree(tmp_path / "model", plain)
    record, weights = json.loads((plain / "model.json").read_text()), load_file(plain / "model.safetensors")
    for part, keys in (("labels", ("names", "members")), ("calibration", ("scales", "shifts"))):
        record[part] |= {key: record[part][key][::-1] for key in keys}
    (plain / "model.json").write_text(json.dumps(record))
    for key, tensor in weights.items():
        if key.endswith(("head.weight", "head.bias", ".shift")):
            weights[key] = tensor.flip(0)
        elif key.endswith("gates.weight"):
            weights[key] = torch.cat([tensor[:, :3].flip(1), tensor[:, 3:]], 1)
    save_file(weights, plain / "model.safetensors")
    compared = imaging.evaluate(run.out, data[1], tmp_path / "test", against=plain).metrics["test"]["against"]
    assert compared["difference"]["auc"]["value"] == pytest.approx(0, abs=1e-6)


def test_a_step_keeps_within_the_batch_and_ends_on_whole_studies(data):
    prepared = imaging.prepare(
        data[1], target="spot", group="study", backbone="cnn", steps=30, set={"schedule.batch": 8}
    )
    batches = [prepared.sampler.draw(step) for step in range(30)]
    assert max(len(batch["image"]) - len(batch.get("fixed", ())) for batch in batches) == 8
    assert (batches[0]["slots"].shape, max(batch["slots"].shape[1] for batch in batches)) == ((8, 1), 4)


def test_attention_finds_the_image_also_where_few_studies_fit_a_step(data, tmp_path):
    small = {"network.features": [8, 16], "schedule.batch": 12}
    run = imaging.train(data[0], tmp_path / "run", target="spot", group="study", backbone="cnn", steps=120, set=small)
    found, table = predicted(run.out, data[1], tmp_path / "out"), data[2]
    witness = table[table.shows == "yes"].set_index("study").image
    assert roc_auc_score(truth_of(table, found, "spot") == "yes", found.p_yes) > 0.95
    assert (found.top_image[witness.index] == "images/" + witness).mean() > 0.9


def test_a_grade_that_is_further_off_costs_more():
    near, far = (torch.tensor([scores]) for scores in ([0.0, 2, 0], [0.0, 0, 2]))
    loss, truth = ClassificationLoss(True, None, ordered=True), torch.tensor([[1.0, 0, 0]])
    assert loss(near, truth, truth) < loss(far, truth, truth)
