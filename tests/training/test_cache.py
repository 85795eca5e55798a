import shutil

import pytest
import torch

import imaging
from imaging.training import store
from tests.support import draw_picture, save_picture


@pytest.fixture
def fill(pictures, tmp_path, monkeypatch):
    """Prepares a copy of the pictures, and returns the images of its cases and how many were decoded."""
    shutil.copytree(pictures, tmp_path / "data")
    decoded, load = [], store.load_image
    monkeypatch.setattr(store, "load_image", lambda case, **options: decoded.append(case) or load(case, **options))

    def run(changes=None, **options):
        decoded.clear()
        cases = imaging.prepare(
            tmp_path / "data", task="segment", cache=tmp_path / "cache", set=changes, **options
        ).store
        return [cases[place].image for place in range(len(cases.cases))], len(decoded)

    return run


def test_another_budget_or_network_reuses_the_cache(fill):
    assert fill(time="1m")[1] == 48
    assert fill({"network.zoom": [0.5]}, time="1h", backbone="unet")[1] == 0


def test_changed_preprocessing_or_labels_do_not(fill):
    fill()
    assert fill({"preprocessing.intensity": [{"method": "zscore"}]})[1] == 48
    assert fill(labels={"disc": [100]})[1] == 48


def test_a_changed_file_is_read_again(fill, tmp_path):
    fixed = {"preprocessing.intensity": [{"method": "zscore"}]}
    fill(fixed)
    save_picture(tmp_path / "data" / "images" / "000.png", draw_picture(600)[0])
    assert fill(fixed)[1] == 1


def test_damaged_entries_are_made_again(fill, tmp_path):
    before, _ = fill()
    for file in (tmp_path / "cache").glob("[cf]*/*"):
        file.write_bytes(file.read_bytes()[:-100])
    after, decoded = fill()
    assert decoded == 48
    assert all(map(torch.equal, before, after))


def test_an_entry_with_changed_bytes_is_not_trained_on(fill, tmp_path):
    before, _ = fill()
    for file in (tmp_path / "cache" / "cases").iterdir():
        content = bytearray(file.read_bytes())
        content[len(content) // 2] ^= 0x40
        file.write_bytes(content)
    after, decoded = fill()
    assert decoded == 48
    assert all(map(torch.equal, before, after))


def test_the_cache_is_private_and_keeps_to_its_cap(fill, tmp_path):
    capped, _ = fill({"cache_gb": 1e-4})
    folder = tmp_path / "cache" / "cases"
    assert 0 < sum(file.stat().st_size for file in folder.iterdir()) < 1.1e5
    assert folder.stat().st_mode & 0o077 == 0
    assert all(map(torch.equal, capped, fill()[0]))
