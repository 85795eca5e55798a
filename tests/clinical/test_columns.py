import numpy as np
import pandas as pd
import pytest

from imaging import InputError
from imaging.clinical.attribution import permutation_importance, shap_values
from imaging.clinical.cells import Column, Sheet
from imaging.clinical.copies import copy_keys
from imaging.clinical.encoding import Chosen, fit_encoding
from imaging.clinical.goal import Goal
from imaging.clinical.options import ClinicalOptions
from imaging.clinical.screening import choose_columns
from imaging.data.tables import from_frame, read_tables

COUNT = 300


def patients(**more):
    """Age and a symptom bear on the label without settling it."""
    random = np.random.default_rng(0)
    age, cough = random.normal(60, 10, COUNT).round(1), random.integers(0, 2, COUNT)
    ill = (age - 65) / 5 + cough > random.logistic(size=COUNT)
    table = pd.DataFrame({"age": age, "cough": cough, "ward": random.choice(list("abc"), COUNT)})
    return table.assign(**{name: make(ill, random) for name, make in more.items()}), np.eye(2)[ill.astype(int)]


def choose(table, truth, features=("all",), goal="class", **options):
    options = {"text": None, "reserved": ()} | options
    return choose_columns(
        from_frame(table).rows, truth, np.arange(len(table)), Goal(goal), features=features, **options
    )


def encoding(table, truth, chosen, owners=None, **options):
    owners = np.arange(len(table)) if owners is None else owners
    return fit_encoding(from_frame(table).rows, truth, owners, Goal("class"), chosen, ClinicalOptions(**options))


def test_cells_are_read_as_people_write_them():
    column = Column.read(["1.5", "?", "", "N/A", "<0.5", "1,200", "0,5", "45%", "Yes", "False", "1e3", "High  grade"])
    expected = [1.5, np.nan, np.nan, np.nan, 0.5, 1200, 0.5, 45, 1, 0, 1000, np.nan]
    np.testing.assert_array_equal(column.numbers, expected)
    assert column.vocabulary == ["high grade"]
    assert Column.read(["1.200,5", "1\u00a0200,5", "\uff11\uff12"]).numbers.tolist() == [1200.5, 1200.5, 12]


def test_a_missing_number_takes_the_training_median_and_an_unseen_category_counts_as_missing():
    table, truth = patients()
    fitted = encoding(table, truth, Chosen(("age", "ward")))
    rows = [{"age": str(table.age.median()), "ward": ""}, {"age": "?", "ward": "z"}, {"age": "", "ward": "A"}]
    usual, unseen, known = fitted.numbers(rows)
    np.testing.assert_allclose(usual, unseen, atol=1e-6)
    assert np.abs(known - usual).sum() == pytest.approx(1)
    assert fitted.unseen(rows)["ward"].tolist() == [False, True, False]


def test_what_only_one_patient_has_is_not_kept_however_many_rows_they_have():
    table, truth = patients(note=lambda ill, _: np.where(ill, "high fever 20240131", "feels well"))
    table.loc[:4, ["ward", "note"]] = "suite-of-smith", "seen with mrs smith"
    stored = encoding(table, truth, Chosen(("ward",), "note"), np.arange(COUNT) // 5).model_dump_json()
    assert "fever" in stored
    assert "smith" not in stored
    assert "20240131" not in stored


def test_feature_selection_keeps_the_column_that_bears_on_the_label():
    table, truth = patients(noise=lambda _, random: random.normal(size=COUNT))
    assert encoding(table, truth, Chosen(("noise", "ward", "age")), select_features=1).columns == ("age",)


def test_honest_columns_are_not_called_out():
    chosen = choose(*patients(marker=lambda ill, random: 2.5 * ill + random.normal(size=COUNT)))
    assert chosen.features == ("age", "cough", "ward", "marker")
    assert not chosen.notes


@pytest.mark.parametrize(
    "make",
    [
        lambda ill, random: np.where(ill, 3.5, 1) + random.random(COUNT),
        lambda ill, random: np.where(ill, random.choice(["type 1", "type 2"], COUNT), "none"),
        lambda ill, random: np.where(ill, random.normal(size=COUNT).round(2).astype(str), ""),
        lambda _, random: random.permutation(COUNT) + 1000,
        lambda _, random: [f"H-{number}" for number in random.permutation(COUNT)],
        lambda _, random: [f"2024-03-{day:02}" for day in random.integers(1, 29, COUNT)],
    ],
    ids=["score", "subtype", "measured only in the ill", "running number", "code", "date"],
)
def test_a_giveaway_or_identifier_is_left_out_of_all_and_called_out_when_named(make):
    table, truth = patients(extra=make)
    chosen, named = choose(table, truth), choose(table, truth, ("age", "extra"))
    assert chosen.features == ("age", "cough", "ward")
    assert "'extra'" in chosen.notes[0]
    assert named.features == ("age", "extra")
    assert "'extra'" in named.alarms[0]


@pytest.mark.parametrize("second", [lambda ill, first: ill & ~first, lambda ill, first: ill ^ first])
def test_tests_that_only_together_define_the_label_are_left_out(second):
    table, truth = patients(pcr=lambda ill, random: random.random(COUNT) < 0.5)
    ill = truth[:, 1] > 0
    table["pcr"] &= ill | second(ill, table.pcr)
    table["culture"] = second(ill, table.pcr)
    assert set(choose(table, truth).left_out) == {"pcr", "culture"}


def test_measurements_whose_sum_is_the_label_are_called_out_but_kept():
    table, _ = patients(left=lambda _, random: random.normal(size=COUNT), right=lambda _, random: random.random(COUNT))
    chosen = choose(table, (table.left + table.right).to_numpy()[:, None], goal="number")
    assert {"left", "right"} < set(chosen.features)
    assert "'left', 'right'" in chosen.alarms[0]


def test_notes_that_state_the_diagnosis_are_called_out():
    table, truth = patients(note=lambda ill, _: np.where(ill, "Confirmed measles.", "A cold."))
    assert "'note'" in choose(table, truth, (), text="note", names=("measles", "no")).alarms[0]


def test_a_column_can_be_taken_out_of_all_and_a_misspelt_one_is_suggested():
    assert choose(*patients(), ("all", "-ward")).features == ("age", "cough")
    with pytest.raises(InputError, match="Did you mean 'cough'"):
        choose(*patients(), ("cuogh",))


def test_rows_that_agree_by_chance_are_no_copies():
    table, _ = patients()
    assert not copy_keys(Sheet.of(from_frame(table).rows), ["cough", "ward"], None, sure=False).any()
    coarse = Sheet.of(from_frame(table.round()).rows), ["age", "cough", "ward"], None
    assert not copy_keys(*coarse, sure=True).any()


def test_a_named_identifier_leaves_no_value_in_the_model():
    table, truth = patients(
        Name=lambda *_: [f"smith{n // 5}" for n in range(COUNT)], ID=lambda *_: 4321 + np.arange(COUNT)
    )
    assert set(choose(table, truth).left_out) == {"Name", "ID"}
    fitted = encoding(table, truth, Chosen(("age", "Name", "ID")))
    assert "smith" not in fitted.model_dump_json()
    assert not {*fitted.features[1].typical, fitted.features[1].centre} & set(table.ID)


@pytest.mark.parametrize(
    ("name", "text", "columns", "first"),
    [
        ("a.data", "5,5,?\n5,5,?\n4,2,1\n", ("1", "2", "3"), ("5", "5", "?")),
        ("a.data", "5  6 x\n4 2 x\n", ("1", "2", "3"), ("5", "6", "x")),
        ("a.csv", "red,yes\nblue,no\nred,no\nblue,yes\n", ("1", "2"), ("red", "yes")),
        ("a.csv", "age,2019,2020\n50,1,2\n60,3,4\n", ("age", "2019", "2020"), ("50", "1", "2")),
        ("a.csv", "Export\n\n5,6,x\n4,2,x\n", ("1", "2", "3"), ("5", "6", "x")),
        ("a.csv", "age,sex\n5,f\nage,sex\n6,f\n", ("age", "sex"), ("5", "f")),
        ("a.csv", "note\nfever; cough\nwell\nrash\n", ("note",), ("fever; cough",)),
        ("a.csv", "0,1,2\n.5,1,0\n.7,3,1\n", ("0", "1", "2"), (".5", "1", "0")),
        (
            "a.arff",
            "% note\n@relation r\n@ATTRIBUTE 'a b' numeric\n@attribute c {x}\n@attribute d string\n"
            "@data\n?,\tx ,'it\\'s, so'\n",
            ("a b", "c", "d"),
            ("?", "x", "it's, so"),
        ),
    ],
)
def test_the_first_row_is_kept_whether_or_not_there_is_a_header(tmp_path, name, text, columns, first):
    (tmp_path / name).write_text(text)
    (table,) = read_tables(tmp_path / name, alone=True)
    assert (table.columns, tuple(table.rows[0].values())) == (columns, first)


@pytest.mark.parametrize(("line", "rows"), [("", 2), ("   ", 2), (",", 3)])
def test_a_row_of_empty_cells_is_a_case_and_a_blank_line_is_none(tmp_path, line, rows):
    (tmp_path / "a.csv").write_text(f"age,sex\n5,f\n{line}\n6,m\n")
    assert len(read_tables(tmp_path / "a.csv", alone=True)[0].rows) == rows


def test_shap_values_share_an_interaction_equally_and_importance_ignores_an_unused_column():
    def score(rows):
        return (2 * rows[:, 0] + rows[:, 1] * rows[:, 2])[:, None]

    blocks = {name: slice(place, place + 1) for place, name in enumerate("abcd")}
    base, values = shap_values(score, np.array([1, 2, 3, 4], np.float32), np.zeros((3, 4), np.float32), blocks)
    np.testing.assert_allclose([*base, *values[:, 0]], [0, 2, 3, 3, 0])
    rows = np.random.default_rng(0).normal(size=(200, 4))
    found = permutation_importance(score, rows, blocks, lambda said: -np.abs(said - score(rows)).mean())
    assert (found[0]["column"], found[-1]["column"], found[-1]["loss"]) == ("a", "d", 0)
