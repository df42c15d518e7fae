import os
import tempfile

import pytest

from parfocal.inputs import Input
from parfocal.storage import Disk


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    (tmp_path / "set/deep").mkdir(parents=True)
    for name in ("set/c.csv", "set/c.json", "set/other.csv", "set/deep/photo.png"):
        (tmp_path / name).write_text(name)
    return tmp_path / "set"


def test_a_file_travels_with_its_companion_and_is_downloaded_once(data, s3):
    shipped = Input.at(str(data / "c.csv")).shipped(s3.folder)
    path = shipped.fetch()
    assert {f.name: f.read_text() for f in path.parent.iterdir()} == {
        "c.csv": "set/c.csv",
        "c.json": "set/c.json",
    }
    s3.proxy.fail_for(1000)
    assert shipped.fetch() == path != data / "c.csv"


def test_a_folder_travels_whole(data, s3, tmp_path):
    for out in (s3.folder, Disk(tmp_path / "out")):
        path = Input.at(str(data)).shipped(out).fetch()
        assert path != data
        assert (path / "deep/photo.png").read_text() == "set/deep/photo.png"


def test_a_changed_companion_changes_the_digest(data):
    before = Input.at(str(data / "c.csv")).digest
    (data / "c.json").write_text("set/c.jso!")
    assert Input.at(str(data / "c.csv")).digest != before


def test_an_edit_that_keeps_a_files_size_reaches_the_nodes(data, s3):
    Input.at(str(data)).shipped(s3.folder).fetch()
    (data / "c.csv").write_text("set/d.csv")
    assert (Input.at(str(data)).shipped(s3.folder).fetch() / "c.csv").read_text() == "set/d.csv"


@pytest.mark.parametrize("limit", [1, 1000])
def test_an_edit_behind_a_link_is_noticed_in_a_folder_of_any_size(data, monkeypatch, limit):
    monkeypatch.setattr("parfocal.inputs.MAX_SHIPPED_BYTES", limit)
    (data / "deep").rename(data.with_name("elsewhere"))
    (data / "deep").symlink_to(data.with_name("elsewhere"))
    os.utime(data / "deep/photo.png", (0, 0))
    before = Input.at(str(data))
    assert before.digest == Input.at(str(data)).digest
    (data / "deep/photo.png").write_text("set/deep/photo.jpg")
    after = Input.at(str(data))
    assert after.size == before.size and after.digest != before.digest
