import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file, save_file

import imaging
from imaging import InputError
from tests.support import save_picture

BASELINES = {"Logistic regression", "Naive Bayes", "Decision tree", "Random forest", "Gradient boosting", "SVM", "MLP"}
QUICK = {"steps": 40}


def clinic(count, seed=0):
    """Illness follows `marker` and `<ward>`. `drug` is only given to the ill."""
    random = np.random.default_rng(seed)
    marker, ward = random.normal(size=count).round(3), random.choice(["east", "west", "north"], count)
    ill = 4 * marker + 2 * (ward == "west") > random.logistic(size=count)
    columns = {"patient_id": [f"secret-{seed}-{number}" for number in range(count)], "marker": marker, "<ward>": ward}
    columns |= {"noise": random.normal(size=count).round(3), "ill": np.where(ill, "yes", "no")}
    return pd.DataFrame(columns | {"drug": np.where(ill, "given", "none")})


def saved(table, file, **options):
    table.to_csv(file, index=False, **options)
    return file


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    table, folder = clinic(200), tmp_path_factory.mktemp("table")
    table["noise"] = table.noise.astype(str).mask(table.index % 7 == 0, " ? ")
    data = saved(table, folder / "clinic.csv")
    return imaging.train(data, folder / "run", target="ill", features="all", backbone="cnn-knn", **QUICK)


def test_the_report_compares_the_baselines_and_shows_what_the_columns_add(run):
    summary, page = run.metrics["validation"], (run.out / "report.html").read_text()
    assert summary["auc"] > 0.8
    assert {one["model"] for one in summary["comparison"]} > BASELINES
    assert summary["importance"][0]["column"] == "marker"
    assert list(summary["left_out_columns"]) == ["drug"]
    assert all(words in page for words in ("Models compared", "Permutation importance", "SHAP", "&lt;ward&gt;"))
    assert "<ward>" not in page


def test_the_model_folder_holds_no_ids_and_its_card_says_that_it_keeps_neighbours(run):
    files = {file.name: file.read_bytes() for file in (run.out / "model").iterdir()}
    assert set(files) == {"model.json", "model.safetensors", "README.md"}
    assert not any(b"secret" in data or str(run.out.parent).encode() in data for data in files.values())
    assert b"kNN head keeps" in files["README.md"]


def test_predictions_keep_the_row_order_whatever_the_order_of_the_columns(run, tmp_path):
    new = clinic(30, seed=1).drop(columns=["ill", "drug"]).sample(frac=1, random_state=0).iloc[:, ::-1]
    new.iloc[3, 1] = "south"
    imaging.predict(run.out / "model", saved(new, tmp_path / "new.csv"), tmp_path / "out")
    found = pd.read_csv(tmp_path / "out/predictions.csv")
    assert found.case.tolist() == new.patient_id.tolist()
    assert np.corrcoef(found.p_yes, new.marker)[0, 1] > 0.7
    assert found.unseen_values.dropna().to_dict() == {3: "<ward>"}
    alone = imaging.load(run.out).predict(new.iloc[5].to_dict())
    assert alone.probabilities["yes"] == pytest.approx(found.p_yes[5], abs=1e-5)


def test_shap_values_add_up_and_a_training_row_is_its_own_nearest_case(run, tmp_path):
    taught = pd.read_csv(run.out / "splits.csv").query("split == 'train'").case
    rows = pd.read_csv(run.out.parent / "clinic.csv").set_index("patient_id").loc[taught[:4]].rename_axis("patient_id")
    done = imaging.predict(run.out, rows, tmp_path / "named", explain=True)
    shap, similar = (pd.read_csv(done.out / f"explanations/{name}.csv") for name in ("shap", "similar"))
    total = shap.base + shap.filter(like="shap_").sum(axis=1)
    np.testing.assert_allclose(total, [row["p_yes"] for row in done.rows], atol=1e-4)
    nearest = similar.query("rank == 1")
    assert (nearest.training_case.tolist(), nearest.label.tolist()) == (rows.index.tolist(), rows.ill.tolist())

    imaging.predict(shutil.copytree(run.out / "model", tmp_path / "shared"), rows, tmp_path / "bare", explain=True)
    bare = pd.read_csv(tmp_path / "bare/explanations/similar.csv")
    assert bare.training_case.isna().all()
    assert bare.label.tolist() == similar.label.tolist()


def test_evaluation_leaves_out_rows_that_the_model_has_seen_under_other_ids(run, tmp_path):
    taught = pd.read_csv(run.out / "splits.csv").split == "train"
    old = pd.read_csv(run.out.parent / "clinic.csv")[taught][:10].assign(patient_id=list("abcdefghij"))
    done = imaging.evaluate(run.out, pd.concat([clinic(60, seed=2), old]), tmp_path, against=run.out, by="<ward>")
    summary = done.metrics["test"]
    assert (summary["cases"], summary["overlap"]["left_out"]) == (60, 10)
    assert summary["auc"] > 0.8


def test_an_empty_row_keeps_its_place(run, tmp_path):
    (tmp_path / "new.csv").write_text("marker,<ward>,noise\n-3,east,0\n,,\n3,east,0\n,,\n")
    rows = imaging.predict(run.out, tmp_path / "new.csv", tmp_path / "out").rows
    assert [row["case"] for row in rows] == ["1", "2", "3"]
    assert rows[2]["prediction"] == "yes"


def test_a_frame_whose_columns_count_from_zero_is_predicted_as_it_was_validated(tmp_path):
    table = clinic(60)[["marker", "noise", "ill"]].set_axis(range(3), axis=1)
    run = imaging.train(table, tmp_path / "run", target=2, features="all", backbone="logistic", time="1s")
    scored = pd.read_csv(run.out / "validation.csv")
    for rows in (table, table[[0, 1]], saved(table, tmp_path / "bare.csv", header=False)):
        found = [one.probabilities["yes"] for one in run.model.predict(rows)]
        np.testing.assert_allclose(np.array(found)[scored.case - 1], scored.p_yes, atol=1e-5)


def test_another_model_is_compared_on_its_own_spelling_of_the_columns(run, tmp_path):
    table, options = clinic(80, seed=3).rename(columns={"marker": "MARKER"}), {"backbone": "logistic", "time": "1s"}
    other = imaging.train(table, tmp_path / "other", target="ill", features="MARKER", **options)
    done = imaging.evaluate(run.out, clinic(60, seed=4), tmp_path / "out", against=other.out)
    assert done.metrics["test"]["against"]["other"]["auc"]["value"] > 0.8


def test_visits_under_one_id_stay_together_and_the_site_is_no_input():
    table = clinic(90).drop(columns="patient_id").assign(ID=np.arange(90) // 3)
    cohort = imaging.inspect(table, target="ill", features="all", site="<ward>", images="none").audit.cohort
    assert len({(case.columns["ID"], case.split) for case in cohort.cases}) == 30
    assert cohort.features == ("marker", "noise")


def test_a_stray_picture_does_not_matter_but_a_fault_in_naming_images_does(tmp_path):
    for folder in "ab":
        save_picture(tmp_path / folder / "p0.png", np.eye(8, dtype=np.uint8))
    assert imaging.inspect(saved(clinic(40), tmp_path / "clinic.csv"), target="ill").audit.cohort.features
    data = saved(clinic(1).assign(image_name="p0"), tmp_path / "clinic.csv")
    with pytest.raises(InputError, match="--images none"):
        imaging.train(data, tmp_path / "run", target="ill", features="marker")


def test_a_missing_column_is_named_and_nothing_is_written(run, tmp_path):
    with pytest.raises(InputError, match=r"needs the column 'marker'.*Did you mean 'markers'"):
        imaging.predict(run.out, clinic(5).rename(columns={"marker": "markers"}), tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "ill"}, "--features all"),
        ({"features": "all"}, "--target"),
        ({"target": "ill", "features": "marker,ill"}, "is the label"),
        ({"target": "ill", "features": "all", "backbone": "forrest"}, "Did you mean 'forest'"),
        ({"target": "ill", "features": "all", "group": "noise"}, "--patient"),
    ],
)
def test_wrong_options_are_refused_with_the_mend(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        imaging.train(saved(clinic(40), tmp_path / "clinic.csv"), tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("key", ["formula", "cases", "spread"])
def test_damaged_tensors_are_refused_on_loading(run, tmp_path, key):
    folder = shutil.copytree(run.out / "model", tmp_path / "copy")
    state = load_file(run.out / "model/model.safetensors")
    state[f"heads.cnn-knn.parts.0.{key}"] = torch.tensor(99)
    save_file(state, folder / "model.safetensors")
    with pytest.raises(InputError, match="Copy the model folder again"):
        imaging.load(folder)


def test_held_out_rows_change_nothing_in_the_model(tmp_path):
    table = clinic(120).drop(columns="drug").assign(side=np.repeat(["train", "val", "test"], [80, 20, 20]))
    changed = table.copy()
    changed.loc[80:, "marker"] *= 50
    changed.loc[80:, "ill"] = changed.ill[80:].to_numpy()[::-1]
    options = {"target": "ill", "features": "all", "split": "side", "select_features": 2, "oversample": True, **QUICK}
    runs = [imaging.train(one, tmp_path / name, **options) for name, one in (("a", table), ("b", changed))]
    for file in ("model.json", "model.safetensors"):
        assert (runs[0].out / "model" / file).read_bytes() == (runs[1].out / "model" / file).read_bytes()
    assert runs[0].metrics["test"]["auc"] > 0.8 > runs[1].metrics["test"]["auc"]


def test_copies_share_a_fold_so_random_labels_stay_at_chance_in_a_file_without_a_header(tmp_path):
    random = np.random.default_rng(0)
    once = pd.DataFrame(np.c_[random.integers(0, 2, 60), random.normal(size=(60, 3)).round(2)])
    data = saved(pd.concat([once] * 3), tmp_path / "rows.data", header=False)
    run = imaging.train(data, tmp_path / "run", target="1", features="all", folds=2, **QUICK)
    folds = pd.read_csv(run.out / "splits.csv").fold.to_numpy().reshape(3, 60)
    assert (folds == folds[0]).all()
    assert max(one["measures"]["auc"]["value"] for one in run.metrics["validation"]["comparison"]) < 0.75
    without_label = run.model.predict(saved(once.iloc[:, 1:], tmp_path / "new.data", header=False))
    assert without_label[0].probabilities == pytest.approx(run.model.predict(data)[0].probabilities, abs=1e-5)


def test_a_number_is_predicted_in_its_own_units_with_a_bland_altman_plot(tmp_path):
    table = clinic(150).assign(months=lambda own: 120 + 30 * own.marker + np.random.default_rng(1).normal(0, 5, 150))
    run = imaging.train(table, tmp_path / "run", target="months", task="regress", features="marker,noise", **QUICK)
    assert run.metrics["validation"]["mae"] < 7
    assert "Bland-Altman" in (run.out / "report.html").read_text()
    done = imaging.predict(run.out, pd.DataFrame({"marker": [1, -1], "noise": [0, 0]}), tmp_path / "out", explain=True)
    assert [row["prediction"] for row in done.rows] == pytest.approx([150, 90], abs=6)


def test_grades_are_learnt_from_text_without_lightning_or_monai(tmp_path):
    random, grades = np.random.default_rng(0), {"mild": "slight", "moderate": "marked", "severe": "unbearable"}
    fillers = ["pain", "today", "left", "knee", "since", "night", "walking", "after", "fall", "rest"]
    rows = [(grade, " ".join([word, *random.choice(fillers, 5)])) for grade, word in grades.items() for _ in range(30)]
    data = saved(pd.DataFrame(rows, columns=["label", "note"]), tmp_path / "notes.csv")
    code = (
        "import sys, imaging; imaging.train(sys.argv[1], sys.argv[2], text='note', backbone='cnn', steps=60);"
        "assert imaging.load(sys.argv[2]).predict({'note': 'Unbearable toothache'}).prediction == 'severe';"
        "assert not {'pytorch_lightning', 'monai', 'transformers'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, data, tmp_path / "run"], check=True)
    assert json.loads((tmp_path / "run/metrics.json").read_text())["validation"]["kappa"] > 0.9
    assert "words of the training texts" in (tmp_path / "run/model/README.md").read_text()


def test_a_pretrained_text_encoder_travels_in_the_model_and_its_config_is_not_obeyed(tmp_path):
    transformers = pytest.importorskip("transformers")
    words, source = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "fever", "well", "today"], tmp_path / "encoder"
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    transformers.BertModel(transformers.BertConfig(vocab_size=len(words), **sizes)).save_pretrained(source)
    transformers.BertTokenizer(vocab={word: number for number, word in enumerate(words)}).save_pretrained(source)
    table = clinic(60).assign(note=lambda own: np.where(own.ill == "yes", "fever today", "well today"))
    run = imaging.train(table, tmp_path / "run", target="ill", text="note", text_encoder=str(source), **QUICK)
    shutil.rmtree(source)
    assert [imaging.load(run.out).predict({"note": note}).prediction for note in table.note[:6]] == table.ill[
        :6
    ].tolist()
    assert str(tmp_path) not in (run.out / "model/model.json").read_text()

    file, key = run.out / "model/model.safetensors", "reader.sentences.stored.json"
    state = {name: tensor.clone() for name, tensor in load_file(file).items()}
    described = json.loads(state[key].numpy().tobytes()) | {"family": "gpt2"}
    save_file(state | {key: torch.tensor(list(json.dumps(described).encode()), dtype=torch.uint8)}, file)
    with pytest.raises(InputError, match="text encoder is damaged"):
        imaging.load(run.out)


def test_inspection_calls_out_a_giveaway_and_its_case_table_gives_the_same_split(tmp_path):
    (tmp_path / "data").mkdir()
    saved(clinic(80), tmp_path / "data/clinic.csv")
    done = imaging.inspect(tmp_path / "data", tmp_path / "out", target="ill")
    assert "'drug' gives the label away" in done.summary
    again = imaging.inspect(tmp_path / "out/cases.csv", target="ill", features="all", seed=5)
    assert again.audit.cohort.features == ("marker", "<ward>", "noise")
    assert [(c.id, c.split) for c in again.audit.cases] == [(c.id, c.split) for c in done.audit.cases]


def test_a_table_whose_images_are_missing_is_not_learnt_from_alone(tmp_path):
    data = saved(clinic(40).assign(scan=[f"{number}.png" for number in range(40)]), tmp_path / "clinic.csv")
    with pytest.raises(InputError, match="image"):
        imaging.inspect(data, target="ill", features="marker")
    assert imaging.inspect(data, target="ill", features="all", images="none").audit.cohort.features[0] == "marker"
