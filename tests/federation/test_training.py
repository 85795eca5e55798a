import json
import subprocess
import sys
from threading import Event

import numpy as np
import pandas as pd
import pytest

import imaging
from imaging.federation import line
from imaging.federation.members import Members
from imaging.federation.rounds import Rounds
from imaging.workflows.federate_site import Site
from tests.support import DISC, SQUARE, dice, draw_picture, files_in, save_picture, write_pictures

TINY = {"schedule.learning_rate": 0.02, "network.features": [8, 16, 16], "schedule.batch": 8}


@pytest.fixture(scope="module")
def hospitals(tmp_path_factory):
    return [write_pictures(tmp_path_factory.mktemp("hospital"), 36, first) for first in (100, 200, 300)]


def start_site(net, name, data):
    arguments = [
        "site",
        data,
        "--credential",
        net.keys.sites[name],
        "--address",
        net.address,
        "--out",
        net.folder / name,
    ]
    command = [sys.executable, "-m", "imaging", "federate", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def test_a_segmenter_is_learnt_while_one_site_lacks_a_label_and_another_is_killed(
    federation, hospitals, tmp_path, monkeypatch
):
    net, sent, answer = federation("north,south,west"), [], line._answer
    monkeypatch.setattr(line, "_answer", lambda *arguments: sent.append(answer(*arguments)) or sent[-1])
    with start_site(net, "north", hospitals[0]) as north, start_site(net, "west", hospitals[2]) as west:
        try:
            coordinator = net.coordinator(steps=240, rounds=10, backbone="unet", set=TINY)
            south = net.site("south", hospitals[1], where="square=no")
            assert any(text.startswith("Round 2 of") for text in west.stdout)
            west.kill()
            said, run = north.communicate(timeout=600)[0], coordinator.result()
        finally:
            north.kill()
            west.kill()
    assert north.returncode == 0, said

    picture, mask = draw_picture(6)
    save_picture(tmp_path / "new" / "6.png", picture)
    imaging.predict(run.out, tmp_path / "new", tmp_path / "predicted")
    found = imaging.read(next((tmp_path / "predicted" / "masks").iterdir())).array[0].T
    assert min(dice(found == value, mask == value) for value in (DISC, SQUARE)) > 0.7

    scores, shares = run.metrics["validation"]["sites"], run.metrics["federation"]["sites"]
    assert list(scores) == ["north", "south"]
    assert scores["south"]["dice"] == pytest.approx(
        np.nanmean(pd.read_csv(south.result().out / "validation.csv")[["100_dice", "200_dice"]].mean()), abs=1e-5
    )
    assert shares["north"]["rounds"] == 10
    assert shares["west"]["rounds"] + shares["west"]["missed"] == 10
    assert [failure.case for failure in run.failures] == ["west"]
    assert "| south |" in (run.out / "model" / "README.md").read_text()
    models = [
        list(map(files_in(out / "model").get, sorted(files_in(out / "model")))) for out in (run.out, south.result().out)
    ]
    assert models[0] == models[1]

    assert "person-" in (south.result().out / "splits.csv").read_text()
    for content in (*(message.SerializeToString() for message in sent), *files_in(run.out).values()):
        assert not any(secret in content for secret in (b"person-", b".png", str(hospitals[1].parent).encode()))


def test_fedprox_learns_a_classifier_while_sites_have_one_class_hang_or_do_not_fit(
    federation, hospitals, pictures, tmp_path, monkeypatch
):
    net, over, train = federation("ill,healthy,stuck,odd"), Event(), Site.train

    def train_or_hang(site, *arguments):
        if site.name == "stuck":
            over.wait()
        return train(site, *arguments)

    monkeypatch.setattr(Site, "train", train_or_hang)
    coordinator = net.coordinator(steps=200, rounds=20, strategy="fedprox", timeout=12, backbone="cnn", set=TINY)
    ill = net.site("ill", hospitals[0], target="disc", where="disc=yes")
    healthy = net.site("healthy", hospitals[1], target="disc", where="disc=no")
    stuck = net.site("stuck", hospitals[2], target="disc", wait=0.1)
    odd = net.site("odd", hospitals[2], task="segment")
    try:
        run = coordinator.result()
    finally:
        over.set()
    with pytest.raises(imaging.InputError, match="site odd is left out: its task is to segment"):
        odd.result()
    with pytest.raises(imaging.InputError, match="has finished without this site"):
        stuck.result()
    assert not (net.folder / "odd").exists()
    assert "did not answer within 12 s" in {failure.case: failure.cause for failure in run.failures}["stuck"]
    assert ill.result().model.identity == healthy.result().model.identity
    assert "fitted on other patients" not in (ill.result().out / "report.html").read_text()
    assert run.metrics["validation"]["sites"]["healthy"]["auc"] is None
    tested = imaging.evaluate(run.out, pictures, tmp_path).metrics["test"]
    assert tested["auc"] > 0.95
    assert tested["per_image"]["overall"]["balanced_accuracy"]["value"] > 0.8


def test_a_coordinator_that_died_resumes_with_the_sites_that_waited(federation, hospitals, monkeypatch):
    net, save = federation("north,south,west"), Rounds.save
    options = {"steps": 16, "rounds": 4, "backbone": "cnn", "set": TINY}

    def save_and_die(rounds):
        save(rounds)
        if len(rounds.state.losses) == 2:
            raise SystemExit(143)

    north, _ = net.site("north", hospitals[0], target="disc"), net.site("south", hospitals[1], target="disc")
    west = net.site("west", hospitals[2], target="disc", wait=3)
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Rounds, "save", save_and_die)
        net.coordinator(**options).result()
    assert not (net.folder / "run" / "model").exists()
    assert "has been gone" in str(west.exception())
    resumed, west = net.coordinator(resume=True, **options), net.site("west", hospitals[2], target="disc", seed=1)
    assert "training cases have changed" in str(west.exception())
    run = resumed.result()
    assert (run.metrics["federation"]["steps"], [failure.case for failure in run.failures]) == (16, ["west"])
    assert json.loads((north.result().out / "sent.json").read_text())["scores"]["validation"]["cases"] > 1
    assert pd.read_csv(run.out / "logs" / "rounds.csv")["round"].tolist() == [1, 1, 1, 2, 2, 2, 3, 3, 4, 4]
    assert net.coordinator(resume=True, **options).result().metrics == run.metrics


def test_a_classifier_is_not_finished_without_the_only_site_that_has_a_class(federation, hospitals, monkeypatch):
    net, begin = federation("ill,healthy"), Members.begin
    monkeypatch.setattr(Members, "begin", lambda members, plan: begin(members, plan) or setattr(members, "wait", 0.1))
    sample = {"augment.sample": [{"name": "monai.RandGaussianSmooth"}]}
    coordinator = net.coordinator(steps=8, backbone="cnn", set=TINY)
    ill = net.site("ill", hospitals[0], target="disc", where="disc=yes", set=sample)
    healthy = net.site("healthy", hospitals[1], target="disc", where="disc=no")
    assert "only the transforms that it names itself" in str(ill.exception())
    assert all("needs a site that has 'yes'" in str(one.exception()) for one in (coordinator, healthy))
    assert not (net.folder / "run" / "model").exists()
