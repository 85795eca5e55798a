import signal
import socket
import subprocess
import sys
import time

import pandas as pd
import pytest
import torch
from pytorch_lightning import Callback

import imaging
from imaging.core.launcher import Place, find_place
from tests.processes import start, status, wait_for, weights
from tests.support import files_in

OPTIONS = {"task": "segment", "backbone": "unet", "steps": 40, "device": "cpu"}


def srun(work, *arguments, **options):
    """Two processes with the environment that srun gives its tasks."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        job = {"SLURM_NTASKS": "2", "SLURM_STEP_NODELIST": "127.0.0.1", "MASTER_PORT": str(probe.getsockname()[1])}
    job |= {"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}
    ranks = [job | {"SLURM_PROCID": str(rank), "SLURM_LOCALID": str(rank)} for rank in range(2)]
    return [start(work, *arguments, env=env, **options) for env in ranks]


class Witness(Callback):
    """Writes down what each rank trained on and ended with. Rank 1 is slow to start."""

    def __init__(self, folder):
        self.folder, self.sums = folder, []

    def on_train_start(self, trainer, *_):
        time.sleep(0.3 * trainer.global_rank)

    def on_train_batch_start(self, trainer, module, batch, *_):
        self.sums.append(float(batch["image"].sum()))

    def on_train_end(self, trainer, module):
        parameters = [parameter.tolist() for parameter in module.parameters()]
        torch.save({"sums": self.sums, "parameters": parameters}, self.folder / f"rank-{trainer.global_rank}")


def dice_of(run):
    table = pd.read_csv(run / "validation.csv")
    return table.filter(like="dice").stack().mean()


@pytest.fixture(scope="module")
def together(pictures, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    ranks = srun(imaging.train, pictures, folder / "run", callbacks=[Witness(folder)], **OPTIONS)
    assert list(map(status, ranks)) == [0, 0]
    return folder


def test_two_ranks_see_different_cases_keep_one_set_of_weights_and_reach_the_score_of_one(together, pictures, tmp_path):
    first, second = (torch.load(together / f"rank-{rank}") for rank in range(2))
    assert first["parameters"] == second["parameters"]
    assert len(first["sums"]) == 40
    assert not set(first["sums"]) & set(second["sums"])
    imaging.train(pictures, tmp_path, **OPTIONS)
    assert dice_of(together / "run") > max(0.8, dice_of(tmp_path) - 0.02)
    held = pd.read_csv(together / "run" / "splits.csv").query("split == 'validation'")["case"]
    assert pd.read_csv(together / "run" / "validation.csv")["case"].tolist() == held.tolist()


@pytest.mark.parametrize(("number", "statuses"), [(signal.SIGKILL, [2, -9]), (signal.SIGTERM, [143, 143])])
def test_a_rank_that_is_stopped_ends_the_job_and_it_resumes(together, pictures, tmp_path, number, statuses):
    ranks = srun(imaging.train, pictures, tmp_path, checkpoint_every=0.3, **OPTIONS)
    wait_for(tmp_path, "checkpoints/*/step-*", ranks[1])
    ranks[1].kill() if number == signal.SIGKILL else ranks[1].terminate()
    assert list(map(status, ranks)) == statuses
    assert list(map(status, srun(imaging.train, pictures, tmp_path, resume=True))) == [0, 0]
    assert weights(tmp_path) == weights(together / "run")


def test_ranks_agree_on_when_the_time_is_up(pictures, tmp_path):
    options = {"target": "disc", "backbone": "cnn", "time": 5, "callbacks": [Witness(tmp_path)]}
    assert list(map(status, srun(imaging.train, pictures, tmp_path / "run", **options))) == [0, 0]
    first, second = (torch.load(tmp_path / f"rank-{rank}") for rank in range(2))
    assert len(first["sums"]) == len(second["sums"]) >= 10
    assert first["parameters"] == second["parameters"]


def test_a_table_is_trained_on_once(tmp_path):
    pd.DataFrame({"size": range(60), "sick": [0, 0, 1] * 20}).to_csv(tmp_path / "rows.csv", index=False)
    options = {"target": "sick", "features": "size", "backbone": "logistic"}
    assert list(map(status, srun(imaging.train, tmp_path / "rows.csv", tmp_path / "run", **options))) == [0, 0]
    assert (tmp_path / "run" / "model").exists()


def test_bad_input_ends_every_rank(pictures, tmp_path):
    assert list(map(status, srun(imaging.train, pictures, tmp_path / "run", target="nothing"))) == [2, 2]
    assert not (tmp_path / "run").exists()


def test_prediction_under_torchrun_gives_the_files_of_one_process(together, pictures, tmp_path):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    verb = ["-m", "imaging", "predict", together / "run", pictures / "images", "--out", tmp_path / "two"]
    done = subprocess.run([*launcher, "--nproc-per-node=2", *verb], capture_output=True, text=True, check=True)
    assert done.stdout.count("48 predicted") == 1
    imaging.predict(together / "run", pictures / "images", tmp_path / "one")
    one, two = (
        {file.relative_to(out): content for file, content in files_in(out).items()}
        for out in (tmp_path / "one", tmp_path / "two")
    )
    assert one == two


def test_a_list_of_devices_starts_a_process_for_each(picture_classifier, pictures, tmp_path):
    one = imaging.predict(picture_classifier.out, pictures / "images", tmp_path / "one")
    assert (
        imaging.predict(picture_classifier.out, pictures / "images", tmp_path / "two", device="cpu,cpu").rows
        == one.rows
    )


@pytest.mark.parametrize(
    ("env", "place"),
    [
        ({"SLURM_STEP_NODELIST": "gpu[07-09,12],big1"}, Place(5, 8, 1, 4, "tcp://gpu07:29400")),
        (
            {"SLURM_STEP_NODELIST": "a1,b[2-3]", "ENVIRONMENT": "BATCH", "SLURM_STEP_ID": "0"},
            Place(5, 8, 1, 4, "tcp://a1:29400"),
        ),
        ({"ENVIRONMENT": "BATCH"}, Place()),
    ],
)
def test_slurm_tasks_meet_on_the_first_node_and_a_batch_script_runs_alone(monkeypatch, env, place):
    job = {"SLURM_NTASKS": "8", "SLURM_NNODES": "2", "SLURM_PROCID": "5", "SLURM_LOCALID": "1", "MASTER_PORT": "29400"}
    for name, value in (job | env).items():
        monkeypatch.setenv(name, value)
    assert find_place() == place
