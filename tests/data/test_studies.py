import numpy as np
import pandas as pd
import pytest

import imaging
from imaging import InputError
from imaging.core.terms import Split
from imaging.data import find_inputs, gather
from imaging.data.folds import make_folds
from imaging.data.phantoms import write_series, write_studies
from imaging.data.studies import as_studies
from imaging.workflows.settings import settle


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    made = tmp_path_factory.mktemp("studies")
    write_studies(made, 40)
    return made


@pytest.fixture
def table(folder):
    rows = pd.read_csv(folder / "labels.csv", dtype=str, keep_default_na=False)
    return rows.assign(image=[str(folder / "images" / name) for name in rows.image])


def cohort_of(data, **options):
    return gather(data, settle(options), seed=0, cache=None)


def inputs_of(data, **options):
    return find_inputs(data, settle(options), unit="file", channel_names=()).cases


def test_a_study_stays_on_one_side_of_every_split_even_without_patients(table):
    cohort = cohort_of(table.drop(columns="patient_id"), target="spot", group="study", patient="none")
    for one in (cohort, *(fold.cohort for fold in make_folds(cohort, 3, None, 0))):
        sides = pd.DataFrame([(case.columns["study"], case.split) for case in one.cases])
        assert sides.groupby(0)[1].nunique().max() == 1
        assert len(sides) == len(table)


def test_a_given_split_that_parts_a_study_loses_its_training_images(table):
    parted = table.study[table.study.duplicated()].iloc[0]
    last = table.index[table.study == parted][-1]
    table["split"] = np.where((table.index == last) | (table.study > "study-0030"), "test", "train")
    cohort = cohort_of(table, target="spot", group="study", patient="none")
    assert [case.split for case in cohort.cases if case.group == parted] == [Split.TEST]


def test_a_study_whose_images_disagree_is_left_out_whole(table):
    disputed = table.study[table.study.duplicated()].iloc[0]
    first = table.index[table.study == disputed][0]
    table.loc[first, "spot"] = {"yes": "no", "no": "yes"}[table.spot[first]]
    cohort = cohort_of(table, target="spot", group="study")
    assert len(cohort.failures) == (table.study == disputed).sum()
    assert disputed not in {case.group for case in cohort.cases}


def test_a_group_of_several_patients_is_refused(table):
    with pytest.raises(InputError, match="several patients"):
        cohort_of(table, target="spot", group="spot")
    with pytest.raises(InputError, match="several patients"):
        inputs_of(table, group="spot")


@pytest.mark.parametrize("mark", ["", "_", "?"])
def test_images_without_a_label_take_their_studys(table, mark):
    wanted = table.spot.tolist()
    table.loc[table.study.duplicated(), "spot"] = mark
    cohort = cohort_of(table, target="spot", group="study")
    assert [cohort.labels.names[cohort.labels.encode(case).argmax()] for case in cohort.cases] == wanted


def test_the_patient_in_a_group_is_the_one_that_the_option_names(table):
    table = table.rename(columns={"study": "woman"}).drop(columns="patient_id")
    assert cohort_of(table, target="spot", patient="woman", group="patient").group == ("woman",)


def test_a_breast_is_a_patient_and_a_side_however_they_are_spelt(table):
    table = table.head(5).assign(patient_id=["7", "7.0", "7", "8/L", "9"], laterality=["L", " l", "R", "L", ""])
    studies = inputs_of(table, group="patient,side")
    assert [(study.id, len(study.views)) for study in studies[:3]] == [("7/L", 2), ("7/R", 1), ("8%2FL/L", 1)]
    assert len(studies) == 4


def test_a_cell_that_only_one_image_has_serves_its_study(table):
    table = table.head(3).assign(study="s", patient_id="p", age=["NA", "61", "NA"], note=["A mass.", "?", "Calcified."])
    (study,) = inputs_of(table, group="study", text="note")
    assert (study.columns["age"], study.columns["note"]) == ("61", "A mass. Calcified.")


def test_groups_come_from_dicom_headers_or_folders_without_a_table(tmp_path):
    for number, patient in enumerate("aab"):
        write_series(tmp_path / f"visit-{number}", np.full((8, 8, 2), number, np.int16), patient)
    assert {study.id: len(study.views) for study in inputs_of(tmp_path, group="patient")} == {"a": 4, "b": 2}
    assert [study.id for study in inputs_of(tmp_path, group="folder")] == ["visit-0", "visit-1", "visit-2"]
    assert len(inputs_of(tmp_path, group="study")) == 3


def test_images_that_nothing_groups_are_refused_with_the_ways_out(folder):
    with pytest.raises(InputError, match=r"nothing gives 'study'.*--group none"):
        inputs_of(folder / "images", group="study")


def test_numbers_are_read_as_written_and_scaled_by_training_cases_alone(table):
    table["size"] = ["1,5", "-2", "1e2", "?", "1,000", *table["size"][5:]]
    cohort = cohort_of(table, target="size", task="regress")
    read = {case.targets["size"]: cohort.labels.encode(case)[0] for case in cohort.cases}
    assert [read.get(cell) for cell in ("1,5", "-2", "1e2", "?", "1,000")] == [1.5, -2, 100, None, None]
    assert ["'1,000'" in failure.cause for failure in cohort.failures] == [True]
    taught = [read[case.targets["size"]] for case in cohort.part(Split.TRAIN)]
    assert cohort.labels.centre == pytest.approx([np.mean(taught)])


def test_words_are_no_numbers_and_measurements_no_classes(table):
    with pytest.raises(InputError, match="grades="):
        cohort_of(table, target="grade", task="regress")
    with pytest.raises(InputError, match="--task regress"):
        cohort_of(table.assign(size=np.arange(len(table)) / 7), target="size")


@pytest.mark.parametrize(
    ("cells", "grades", "order"),
    [
        (["Severe", "none", "mild"], None, ("none", "mild", "Severe")),
        (["Proliferate_DR", "No_DR", "Mild"], None, ("No_DR", "Mild", "Proliferate_DR")),
        (["10", "2", "3"], None, ("2", "3", "10")),
        (["IV", "I", "III"], None, ("I", "III", "IV")),
        (["dense", "fatty", "mixed"], "fatty,mixed,dense", ("fatty", "mixed", "dense")),
        (["dense", "fatty", "mixed"], None, None),
        (["1", "2", "3"], "none", None),
    ],
)
def test_grades_are_put_in_order(table, cells, grades, order):
    cohort = cohort_of(table.assign(grade=np.resize(cells, len(table))), target="grade", grades=grades)
    assert (cohort.labels.names if cohort.labels.ordered else None) == order
    assert all(cohort.labels.names[cohort.labels.encode(c).argmax()] == c.targets["grade"] for c in cohort.cases)


def test_a_list_of_grades_must_hold_every_class(table):
    with pytest.raises(InputError, match="'severe' is not in the list"):
        cohort_of(table, target="grade", grades=["none", "mild"])


def test_inspect_counts_the_groups_and_calls_out_a_column_that_gives_the_label_away(tmp_path):
    write_studies(tmp_path / "data", 120)
    found = imaging.inspect(tmp_path / "data", tmp_path / "out", target="spot", group="study", features="all")
    assert "120 by study, with 1 to 3 images each" in found.summary
    assert {"age", "marker"} <= set(found.audit.cohort.features)
    assert {"size", "grade", "image", "study", "spot"}.isdisjoint(found.audit.cohort.features)
    assert "'size'" in found.summary
    again = cohort_of(tmp_path / "out" / "cases.csv", target="spot", group="study")
    assert len(as_studies(again.cases)) == 120


def test_a_class_that_denies_the_other_is_not_the_positive_one(table):
    table["state"] = np.resize(["ill", "ill", "notill"], len(table))
    assert cohort_of(table, target="state").labels.positive == "ill"


def test_one_image_takes_its_row_from_a_table_of_many(folder):
    options = settle({"table": folder / "labels.csv"})
    found = find_inputs(folder / "images" / "study-0001_0.png", options, unit="file", channel_names=())
    assert ([case.columns["spot"] for case in found.cases], found.failures) == (["yes"], ())
