import csv
import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

from benchmarks.marker_scene import Fisheye, Page, Pose
from parfocal.cli import main
from trainables.lens.corner_file import read_corners

LENS = Fisheye(640, 480, 300)
POSES = [
    Pose((0.5, 0.1, 1.5), (0, 0, 170)),
    Pose((-0.3, 0.7, 0.3), (100, 20, 160)),
    Pose((0.1, -0.7, -0.2), (-100, -30, 170)),
]


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    main(["board", "--tile", "20", "--out", str(folder / "print/board.pdf")])
    page = Page(folder / "print/board.pdf", dpi=200)
    for i, pose in enumerate(POSES):
        Image.fromarray(page.photograph(LENS, pose, seed=i)).save(folder / f"{i}.png")
    Image.new("RGB", (640, 480), "grey").save(folder / "wall.JPG")
    return folder


@pytest.fixture
def detect(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def command(*arguments):
        capsys.readouterr()
        return main(["detect", *map(str, arguments)]), *capsys.readouterr()

    return command


def rows(path="corners.csv"):
    return list(csv.DictReader(Path(path).read_text(encoding="utf-8").splitlines()))


def test_the_corner_file_gives_back_the_lens(detect, photos):
    status, output, errors = detect(photos, "--tile", "2cm", "--json")
    counts = json.loads(output)["keypoints"]
    assert status == 0 and counts["wall.JPG"] == 0 and "wall.JPG: left out" in errors
    capture = read_corners(Path("corners.csv"))
    assert capture.training.names == ("0.png", "1.png", "2.png")
    assert capture.training.size == (640, 480)
    assert capture.training.seen.sum(1).tolist() == [counts[f"{i}.png"] for i in range(3)]

    # Each frame's rays, by the true lens, must meet a flat board at its true distance.
    for i, pose in enumerate(POSES):
        table = [row for row in rows() if row["frame"] == f"{i}.png"]
        x, y, u, v, sigma = np.array([[*row.values()][1:] for row in table], float).T
        plane = (np.c_[u, v] - LENS.centre) / LENS.focal
        angle = np.linalg.norm(plane, axis=1, keepdims=True)
        board, rays = np.c_[x, y, 0 * x], plane / angle * np.tan(angle)
        _, turn, place = cv2.solvePnP(board, rays, np.eye(3), None)
        found = Pose(tuple(turn.ravel()), tuple(place.ravel()))
        assert np.abs(LENS.project(found.transform(board[:, :2])) - np.c_[u, v]).max() < 0.15
        normal = cv2.Rodrigues(turn)[0][:, 2]
        assert normal @ found.place == pytest.approx(normal @ pose.place, rel=2e-3)
        assert sigma.min() > 0 and sigma.max() < 0.1


def test_frames_have_distinct_plain_names_and_the_sensors_pixels(detect, photos):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Path("a").mkdir()
    Image.open(photos / "0.png").save("a/=1,2.png", exif=exif)
    shutil.copy(photos / "0.png", "=1,2.png")
    assert detect("a", "=1,2.png", "a/../=1,2.png")[0] == 0
    frames = {
        name: [r["u"] for r in rows() if r["frame"] == name]
        for name in ("a/=1,2.png", "./=1,2.png")
    }
    assert frames["a/=1,2.png"] == frames["./=1,2.png"]
    assert len(rows()) == 2 * len(frames["a/=1,2.png"]) > 0


def test_no_board_is_a_failure(detect, photos):
    status, _, errors = detect(photos / "wall.JPG")
    assert status == 1 and "no tag" in errors and not list(Path().iterdir())


def test_bad_input_is_refused_by_name(detect, photos):
    Path("empty").mkdir()
    for name, cause in {"empty": "holds no photos", "absent.png": "does not exist"}.items():
        status, _, errors = detect(photos / "wall.JPG", name)
        assert status == 2 and name in errors and cause in errors
    assert not Path("corners.csv").exists()


def test_odd_photos_are_left_out_by_name(detect, photos):
    Image.open(photos / "0.png").rotate(90, expand=True).save("turned.png")
    Path("text.jpg").write_text("hello")
    status, _, errors = detect(photos, "turned.png", "text.jpg")
    assert status == 0 and len({row["frame"] for row in rows()}) == 3
    assert "turned.png: left out, as it is 480x640" in errors
    assert "text.jpg: left out, as it is not an image" in errors
    status, _, errors = detect(photos / "0.png", "turned.png", "--force")
    assert status == 2 and "1 of 480x640" in errors


def test_files_are_replaced_only_by_force(detect, photos):
    Path("corners.json").write_text("mine")
    assert detect(photos / "0.png")[0] == 2 and Path("corners.json").read_text() == "mine"
    assert detect(photos / "0.png", "--force")[0] == 0
    assert json.loads(Path("corners.json").read_text())["width"] == 640
