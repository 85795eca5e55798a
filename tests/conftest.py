import os
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"

if "PYTEST_XDIST_WORKER" in os.environ:  # the workers fill the cores
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", OMP_WAIT_POLICY="PASSIVE")


def pytest_addoption(parser):
    parser.addoption("--kills", type=int, default=2, help="runs that are killed at a random moment and resumed")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Tests, and the processes that they start, use a cache of their own. Downloaded weights stay shared."""
    home = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HOME", os.environ.get("HF_HOME", str(home / "huggingface")))
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def real_data():
    if not SHARED.is_dir():
        pytest.skip("the real data sets (../shared) are absent")
    return SHARED / "data"


@pytest.fixture(scope="session")
def scans(tmp_path_factory):
    """Synthetic CT series with masks and a table."""
    from imaging.data.phantoms import write_phantoms

    folder = tmp_path_factory.mktemp("scans")
    write_phantoms(folder, 40)
    return folder


@pytest.fixture(scope="session")
def pictures(tmp_path_factory):
    """Pictures of discs and squares, with masks and a table."""
    from tests.support import write_pictures

    return write_pictures(tmp_path_factory.mktemp("pictures"), 48)


@pytest.fixture(scope="session")
def picture_classifier(pictures, tmp_path_factory):
    import imaging

    return imaging.train(pictures, tmp_path_factory.mktemp("run"), target="disc", backbone="cnn", steps=80)


@pytest.fixture(scope="session")
def picture_segmenter(pictures, tmp_path_factory):
    import imaging

    return imaging.train(pictures, tmp_path_factory.mktemp("run"), task="segment", backbone="unet", steps=80)


@pytest.fixture(scope="session")
def scan_segmenter(scans, tmp_path_factory):
    import imaging

    labels, small = {"organ": [1], "lesion": [2]}, {"network.size": [32, 32, 16]}
    return imaging.train(scans, tmp_path_factory.mktemp("run"), labels=labels, steps=100, set=small)
