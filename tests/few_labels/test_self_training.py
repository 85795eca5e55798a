"""--unlabelled, and masks that are only partly annotated."""

import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from pytorch_lightning import Callback

import imaging
from imaging import InputError
from imaging.data import IGNORE
from imaging.data.folds import make_folds
from imaging.data.phantoms import make_phantom, write_series
from imaging.data.unlabelled import gather_unlabelled
from imaging.workflows.prepare import study
from imaging.workflows.self_training import find_pools
from imaging.workflows.settings import settle
from tests.support import DISC, dice, draw_picture, save_picture, save_volume, write_pictures

SMALL = {"network.features": [8, 16, 32]}


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plain")
    for number in range(600, 640):
        save_picture(folder / f"{number}.png", draw_picture(number)[0])
    return folder


def pools_of(data, unlabelled, folds=0):
    settings = settle({"target": "disc", "unlabelled": unlabelled})
    cohort, _ = study(data, settings)
    made = make_folds(cohort, folds, None, 0) if folds else []
    return *find_pools(cohort, made, settings), made


class Batches(Callback):
    def __init__(self):
        self.targets = []

    def on_train_batch_end(self, trainer, module, outputs, batch, number):
        self.targets.append(batch["target"])


def test_a_classifier_learns_from_confident_answers(pictures, plain, tmp_path):
    options = {"target": "disc", "backbone": "cnn", "steps": 60, "set": SMALL}
    run = imaging.train(pictures, tmp_path / "run", unlabelled=plain, confidence=0.8, **options)
    assert run.metrics["validation"]["auc"] > 0.9
    assert pd.read_csv(run.out / "logs" / "metrics.csv")["confident"].max() > 0.3
    seen = imaging.evaluate(run.out, write_pictures(tmp_path / "later", 12, first=634), tmp_path / "scores")
    assert seen.metrics["test"]["overlap"]["same_image"] == 6


def test_a_segmenter_leaves_unsure_voxels_out(pictures, plain, tmp_path):
    seen = Batches()
    options = {"task": "segment", "backbone": "unet", "steps": 80, "set": SMALL}
    run = imaging.train(pictures, tmp_path, unlabelled=plain, confidence=0.8, callbacks=[seen], **options)
    assert run.metrics["validation"]["dice"] > 0.85
    unsure = [float((target == IGNORE).float().mean()) for target in seen.targets]
    assert not any(unsure[:20])
    assert 0 < max(unsure[-10:]) < 0.2


class Stop(Callback):
    def on_train_batch_start(self, trainer, *_):
        if trainer.global_step == 17:
            raise KeyboardInterrupt


def test_a_stopped_run_resumes_to_the_same_weights(pictures, plain, tmp_path):
    options = {"target": "disc", "backbone": "cnn", "steps": 24, "set": SMALL, "unlabelled": plain, "confidence": 0.51}
    whole = imaging.train(pictures, tmp_path / "whole", **options)
    with pytest.raises(KeyboardInterrupt):
        imaging.train(pictures, tmp_path / "run", callbacks=[Stop()], checkpoint_every=0.001, **options)
    assert imaging.train(pictures, tmp_path / "run", resume=True).model.identity == whole.model.identity


def test_validation_patients_and_copies_of_their_images_are_kept_out(pictures, plain, tmp_path):
    held = pools_of(pictures, plain)[0].part("validation")[0]
    folder = shutil.copytree(plain, tmp_path / "plain")
    Image.open(pictures / held.id).save(folder / "copy.jpg", quality=98)
    save_picture(folder / f"{held.patient}_later.png", draw_picture(700)[0])
    save_picture(folder / "visit.png", draw_picture(701)[0])
    save_picture(folder / "twin.png", draw_picture(702)[0])
    owners = {file.name: file.stem for file in plain.iterdir()}
    owners |= {"visit.png": held.patient.upper(), "copy.jpg": "renamed", "twin.png": "renamed"}
    pd.DataFrame({"image": list(owners), "patient": list(owners.values())}).to_csv(folder / "who.csv", index=False)
    (pool,) = pools_of(pictures, folder)[1]
    assert {case.id for case in pool.cases} == {file.name for file in plain.iterdir()}


def test_the_labelled_data_may_hold_the_unlabelled_folder_and_its_patients(pictures, plain, tmp_path):
    held = pools_of(pictures, plain)[0].part("validation")[0]
    data = shutil.copytree(pictures, tmp_path / "data")
    shutil.copytree(plain, data / "more")
    pd.DataFrame({"image": ["more/600.png"], "patient_id": [held.patient]}).to_csv(data / "who.csv", index=False)
    settings = settle({"target": "disc", "table": data / "labels.csv", "unlabelled": data / "more"})
    cohort, _ = study(data, settings)
    (pool,) = find_pools(cohort, [], settings.model_copy(update={"table": data / "who.csv"}))[1]
    assert {case.id for case in pool.cases} == {file.name for file in plain.iterdir()} - {"600.png"}
    (data / "who.csv").unlink()
    assert len(study(data, settle({"task": "segment", "unlabelled": data / "more"}))[0].cases) == 48


def test_dicom_ids_keep_patients_out_where_a_table_has_renamed_them(tmp_path):
    for number in range(10):
        for folder, seed in (("data", number), ("plain", 100 + number)):
            write_series(tmp_path / folder / f"scan{seed}", make_phantom(seed, False, (16, 16, 4))[0], f"id{number}x")
    rows = [{"scan": f"scan{number}", "subject": f"S{number}", "disc": number % 2} for number in range(10)]
    pd.DataFrame(rows).to_csv(tmp_path / "data" / "labels.csv", index=False)
    cohort, (pool,), _ = pools_of(tmp_path / "data", tmp_path / "plain")
    assert {case.patient for case in pool.cases} == {f"id{case.patient[1:]}x" for case in cohort.part("train")}


def test_many_class_folders_are_not_taken_for_patients(tmp_path):
    for number in range(50):
        save_picture(tmp_path / ["a", "b", "c", "d", "e"][number % 5] / f"{number}.png", draw_picture(number)[0])
    settings = settle({"unlabelled": tmp_path})
    cohort, _ = study(tmp_path, settings)
    assert len(find_pools(cohort, [], settings)[1][0].cases) == len(cohort.part("train"))
    assert {case.patient for case in gather_unlabelled(tmp_path, settings, seed=0, cache=None).cases} == {None}


def test_each_fold_learns_without_its_own_validation_patients(pictures):
    _, pools, folds = pools_of(pictures, pictures, folds=3)
    for pool, fold in zip(pools, folds, strict=True):
        assert {case.id for case in pool.cases} == {case.id for case in fold.cohort.part("train")}


def test_unusable_folders_are_refused_before_anything_is_written(pictures, tmp_path):
    save_volume(tmp_path / "volumes" / "a.nii", np.arange(512, dtype=np.int16).reshape(8, 8, 8), np.eye(4))
    for folder, message in ((tmp_path / "volumes", "3D"), (tmp_path / "absent", "no such")):
        with pytest.raises(InputError, match=message):
            imaging.train(pictures, tmp_path / "run", target="disc", backbone="cnn", steps=1, unlabelled=folder)
    assert not (tmp_path / "run").exists()


def test_voxels_marked_as_not_annotated_are_not_learned_as_background(tmp_path):
    """Three quarters of each mask are struck out, so as background they would outvote the discs."""
    for number in range(0, 80, 2):
        picture, mask = draw_picture(number)
        partial = np.where(np.random.default_rng(number).random((10, 12)).repeat(4, 0).repeat(4, 1) < 0.75, 9, mask)
        save_picture(tmp_path / "data" / "images" / f"{number}.png", picture)
        save_picture(tmp_path / "data" / "masks" / f"{number}.png", partial.astype(np.uint8))
    labels = {"disc": [DISC], 9: "ignore"}
    run = imaging.train(tmp_path / "data", tmp_path / "run", backbone="unet", steps=80, labels=labels, set=SMALL)
    picture, mask = draw_picture(1000)
    save_picture(tmp_path / "new.png", picture)
    assert dice(run.model.predict(tmp_path / "new.png")["disc"].T, mask == DISC) > 0.8
    assert run.metrics["validation"]["dice"] > 0.7
