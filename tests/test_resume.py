import json
import resource
import shutil
import signal
import time

import numpy as np
import pandas as pd
import pytest
import torch
from pytorch_lightning import Callback

import imaging
from imaging.workflows.run_state import RunState
from tests.processes import start, status, wait_for, weights
from tests.support import draw_picture, files_in, save_picture

SMALL = {"network.features": [8, 16], "network.size": [32, 32], "schedule.batch": 4}
SEGMENTER = {"task": "segment", "backbone": "unet", "steps": 60, "set": SMALL, "checkpoint_every": 0.2}
CLASSIFIER = {"target": "disc", "backbone": "cnn", "steps": 24, "set": SMALL}


class Stopped(Exception):
    pass


class StopAt(Callback):
    """Fails as the nth batch of this attempt starts."""

    def __init__(self, batch=None):
        self.batch, self.seen = batch, 0

    def on_train_batch_start(self, *_):
        if self.seen == self.batch:
            raise Stopped
        self.seen += 1


def stopped(data, out, batch, **options):
    with pytest.raises(Stopped):
        imaging.train(data, out, callbacks=[StopAt(batch)], **options | {"checkpoint_every": 1e-6})


@pytest.fixture(scope="module")
def whole(pictures, tmp_path_factory):
    """A run that nothing interrupted, from an empty cache, and the seconds from its first file to its end."""
    folder = tmp_path_factory.mktemp("whole")
    process = start(imaging.train, pictures, folder / "run", cache=folder / "cache", **SEGMENTER)
    wait_for(folder, "cache", process)
    began = time.monotonic()
    assert status(process) == 0
    return folder / "run", time.monotonic() - began


def resumes_to(whole, pictures, folder):
    assert status(start(imaging.train, pictures, folder / "run", cache=folder / "cache", resume=True, **SEGMENTER)) == 0
    assert weights(folder / "run") == weights(whole[0])
    assert (folder / "run" / "metrics.json").read_text() == (whole[0] / "metrics.json").read_text()
    assert {file.name for file in (folder / "run").iterdir()} == {file.name for file in whole[0].iterdir()}


@pytest.mark.parametrize("moment", ["cache/cases/*", "run/checkpoints/*/step-*", "run/metrics.json"])
def test_a_run_killed_in_caching_training_or_export_resumes_to_the_same_weights(whole, pictures, tmp_path, moment):
    process = start(imaging.train, pictures, tmp_path / "run", cache=tmp_path / "cache", **SEGMENTER)
    wait_for(tmp_path, moment, process)
    process.kill()
    assert status(process) == -signal.SIGKILL
    resumes_to(whole, pictures, tmp_path)


def test_runs_killed_at_random_moments_resume_to_the_same_weights(whole, pictures, tmp_path, request):
    killed = 0
    for number, share in enumerate(np.random.default_rng(0).random(200)):
        folder = tmp_path / str(number)
        process = start(imaging.train, pictures, folder / "run", cache=folder / "cache", **SEGMENTER)
        wait_for(folder, "cache", process)
        time.sleep(share * whole[1])
        process.kill()
        print(f"{share:.0%}: status {status(process)},", *sorted(file.name for file in folder.glob("run/[!.]*")))
        resumes_to(whole, pictures, folder)
        killed += process.exitcode == -signal.SIGKILL  # it may have finished first
        if killed == request.config.getoption("kills"):
            return
    pytest.fail("the runs finish before they can be killed")


@pytest.mark.parametrize(("number", "code"), [(signal.SIGTERM, 143), (signal.SIGINT, 130)])
def test_a_signal_writes_a_checkpoint(pictures, tmp_path, number, code):
    assert status(start(_signalled, pictures, tmp_path, number)) == code
    counter = StopAt()
    assert imaging.train(pictures, tmp_path, resume=True, callbacks=[counter]).steps == 24
    assert counter.seen == 24 - 8


def _signalled(data, out, number):
    class Signal(Callback):
        def on_train_batch_start(self, trainer, *_):
            if trainer.global_step == 7:
                signal.raise_signal(number)

    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it ignored
    imaging.train(data, out, callbacks=[Signal()], **CLASSIFIER)


@pytest.mark.parametrize(
    ("options", "stops"),
    [
        ({"steps": 54}, [49, 1, 1]),  # around the end of an epoch
        ({"steps": 12, "folds": 2, "snapshots": 2}, [4, 6]),
        ({"steps": 6, "set": SMALL | {"schedule.accumulate": 3}}, [7, 5]),
    ],
)
def test_folds_snapshots_and_accumulated_steps_resume_exactly(pictures, tmp_path, options, stops):
    options = CLASSIFIER | options
    imaging.train(pictures, tmp_path / "whole", **options)
    for batch in stops:
        stopped(pictures, tmp_path / "run", batch, resume=True, **options)
    assert imaging.train(pictures, tmp_path / "run", resume=True).steps == options["steps"]
    assert weights(tmp_path / "run") == weights(tmp_path / "whole")


@pytest.fixture(scope="module")
def unfinished(pictures, tmp_path_factory):
    out = tmp_path_factory.mktemp("unfinished") / "run"
    stopped(pictures, out, 15, **CLASSIFIER)
    return out


def test_a_damaged_checkpoint_gives_way_to_the_one_before(pictures, unfinished, tmp_path):
    run, counter = shutil.copytree(unfinished, tmp_path / "run"), StopAt()
    newest = max(run.glob("checkpoints/*/step-*"))
    content = bytearray(newest.read_bytes())
    content[len(content) // 3 : len(content) // 3 + 300] = bytes([1]) * 300
    newest.write_bytes(content)
    imaging.train(pictures, run, resume=True, callbacks=[counter])
    imaging.train(pictures, tmp_path / "whole", **CLASSIFIER)
    assert counter.seen == 24 - 14
    assert weights(run) == weights(tmp_path / "whole")
    assert pd.read_csv(run / "logs" / "metrics.csv").dropna(subset="loss")["step"].tolist() == [9, 19, 23]


def test_resume_refuses_other_settings_and_other_data_but_takes_a_copy(pictures, unfinished, tmp_path):
    run, data = shutil.copytree(unfinished, tmp_path / "run"), shutil.copytree(pictures, tmp_path / "data")
    before = files_in(run)
    with pytest.raises(imaging.InputError, match="--resume"):
        imaging.train(pictures, run, **CLASSIFIER)
    with pytest.raises(imaging.InputError, match=r"schedule\.steps = 24"):
        imaging.train(pictures, run, resume=True, steps=25)
    save_picture(data / "images" / "004.png", draw_picture(1000)[0])
    with pytest.raises(imaging.InputError, match="not the cases"):
        imaging.train(data, run, resume=True)
    assert files_in(run) == before
    shutil.copy(pictures / "images" / "004.png", data / "images")
    done = imaging.train(data, run, resume=True, config=run / "config.yaml")
    again = imaging.train(data, run, resume=True, callbacks=[StopAt(0)])
    assert (again.steps, again.metrics) == (24, json.loads(json.dumps(done.metrics)))


def test_a_timed_run_goes_on_with_the_budget_that_is_left(pictures, tmp_path):
    stopped(pictures, tmp_path, 12, target="disc", backbone="cnn", time="1h", set=SMALL)
    state = RunState.read(tmp_path)
    assert 0 < state.spent < 600
    state.write(tmp_path, spent=3600)
    budget = torch.load(last := max(tmp_path.glob("checkpoints/*/step-*")))
    budget["callbacks"]["Budget"]["share"] = 0.9999
    torch.save(budget, last)
    assert imaging.train(pictures, tmp_path, resume=True, callbacks=[StopAt(500)]).steps > 12


def test_a_full_disk_gives_one_message_and_no_model_and_the_run_resumes(pictures, tmp_path, capfd):
    assert status(start(_with_small_files, pictures, tmp_path / "run", tmp_path / "said")) == 2
    assert "Make room" in (tmp_path / "said").read_text()
    assert not (tmp_path / "run" / "model").exists()
    assert imaging.train(pictures, tmp_path / "run", resume=True).steps == 24


def _with_small_files(data, out, said):
    class Fill(Callback):
        def on_train_end(self, *_):
            resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    try:
        imaging.train(data, out, callbacks=[Fill()], **CLASSIFIER)
    except imaging.InputError as error:
        said.write_text(str(error))
        raise


def test_two_runs_may_share_a_cache_but_not_an_output_folder(whole, pictures, tmp_path):
    outs = [tmp_path / "a", tmp_path / "a", tmp_path / "b"]
    processes = [start(imaging.train, pictures, out, cache=tmp_path / "cache", **SEGMENTER) for out in outs]
    assert sorted(map(status, processes)) == [0, 0, 2]
    assert weights(tmp_path / "a") == weights(tmp_path / "b") == weights(whole[0])


def test_a_loss_that_is_not_finite_ends_the_run_even_if_the_weights_are(pictures, tmp_path):
    with pytest.raises(imaging.InputError, match="diverged"):
        imaging.train(pictures, tmp_path, loss=lambda s, _: s.mean() + torch.inf, **CLASSIFIER | {"steps": 70})
    assert not (tmp_path / "model").exists()


def test_a_run_that_another_command_finishes_meanwhile_is_left_alone(pictures, tmp_path):
    def slow_start(scores, target):
        if not (tmp_path / "model").exists():
            imaging.train(pictures, tmp_path, **CLASSIFIER)
            before.update(files_in(tmp_path))
        return scores.mean()

    before = {}
    with pytest.raises(imaging.InputError, match=r"another command|already holds"):
        imaging.train(pictures, tmp_path, resume=True, loss=slow_start, **CLASSIFIER)
    assert files_in(tmp_path) == before


def test_a_batch_that_does_not_fit_the_memory_is_split_and_accumulated(pictures, tmp_path):
    sizes = []

    class Cramped(torch.nn.Sequential):
        def forward(self, image):
            if self.training and len(image) > 4:
                raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
            sizes.extend([len(image)] * self.training)
            return super().forward(image)

    network = Cramped(torch.nn.AdaptiveMaxPool2d(1), torch.nn.Flatten(), torch.nn.Linear(1, 2))
    run = imaging.train(pictures, tmp_path, target="disc", network=network, steps=5, set={"schedule.batch": 16})
    assert (run.plan.schedule.batch, run.plan.schedule.accumulate, run.steps) == (4, 4, 5)
    assert sum(sizes[1:]) == 5 * 16
