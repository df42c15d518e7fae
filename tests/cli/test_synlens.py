import csv
import json
from pathlib import Path

import cv2
import numpy as np
import pytest

from parfocal.cli import main
from trainables.lens import load_lens


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("board", ["chessboard:11x8", "learned"])
def test_its_photos_calibrate_to_its_truth_and_come_out_even(board, in_process, capsys):
    assert main(["synlens", "--views", "12", "--board", board]) == 0
    capsys.readouterr()
    assert main(["calibrate", "synlens", "--board", board, "--out", "out", "--json"]) == 0
    found, lens = json.loads(capsys.readouterr().out), load_lens("out")
    assert found["metrics"]["held_out_rms"] < 0.03 and found["photometry"]["vignetting"]
    assert "Vignetting leaves" in Path("out/best/calibration.html").read_text()

    truth = np.load("synlens/truth.npz")
    rows = list(csv.reader(Path("synlens/truth.csv").read_text().splitlines()))[1:]
    u, v = np.array([row[3:] for row in rows], float).round().astype(int).T
    pixels = np.column_stack([u, v]).astype(float)
    np.testing.assert_allclose(lens.project(truth["rays"][v, u]), pixels, atol=0.15)
    np.testing.assert_allclose(lens.vignetting(pixels), truth["vignetting"][v, u], rtol=0.015)

    cv2.imwrite("wall.png", (5e4 * truth["vignetting"]).astype(np.uint16))
    assert main(["undistort", "out", "wall.png", "--remove-vignetting", "--fov", "40"]) == 0
    even = cv2.imread("undistorted/wall.png", cv2.IMREAD_UNCHANGED)
    np.testing.assert_allclose(even, 5e4, rtol=0.015)


def test_its_poses_put_the_board_on_its_rays_and_it_spares_what_exists(capsys):
    assert main(["synlens", "--views", "1", "--board", "charuco:9x7", "--glass", "1"]) == 0
    truth = np.load("synlens/truth.npz")
    x, y, u, v = np.loadtxt("synlens/truth.csv", delimiter=",", skiprows=1, usecols=range(1, 5)).T
    points = np.column_stack([x, y, 0 * x, 0 * x + 1]) @ truth["poses"][0].T
    rays = truth["rays"][v.round().astype(int), u.round().astype(int)]
    np.testing.assert_allclose(points / np.linalg.norm(points, axis=1)[:, None], rays, atol=1e-3)
    for arguments, cause in {(): "exists", ("--views", "0"): "1 to", ("Canon",): "mean"}.items():
        assert main(["synlens", *arguments]) == 2 and cause in capsys.readouterr().err


@pytest.mark.parametrize("board", ["aprilgrid:5x4:0.25", "acircles:4x11"])
def test_detect_finds_the_rendered_keypoints(board):
    assert main(["synlens", "--views", "1", "--board", board]) == 0
    assert main(["detect", "synlens", "--board", board]) == 0
    detected, expected = (
        np.loadtxt(path, delimiter=",", skiprows=1, usecols=(3, 4))
        for path in ("corners.csv", "synlens/truth.csv")
    )
    assert len(detected) > 0.9 * len(expected)
    assert np.linalg.norm(detected[:, None] - expected, axis=-1).min(1).max() < 0.5
