"""Videos, one camera out of several, and fixed intrinsics."""

import json
import re
from pathlib import Path

import cv2
import numpy as np
import pytest

from benchmarks.board_photos import Camera, chessboard, poses
from parfocal.cli import main
from trainables.lens import load_lens

CAMERA = Camera()
BOARD = np.indices((1, 6, 9))[::-1].reshape(3, -1).T - [4, 2.5, 0]

pytestmark = pytest.mark.usefixtures("in_process", "write_space")


def test_video_gives_lens_from_sharp_and_distinct_frames(capsys):
    writer = cv2.VideoWriter("clip.MP4", cv2.VideoWriter.fourcc(*"mp4v"), 30, (640, 480))
    for view, pose in enumerate(poses(20, spread=0.7)):
        image = cv2.cvtColor(CAMERA.photograph(chessboard(9, 6), pose, view), cv2.COLOR_GRAY2BGR)
        blurred = cv2.blur(image, (7, 1))
        # Each view lasts 8 frames. Every fourth view is blurred throughout.
        for index in range(8):
            writer.write(image if index in (2, 5) and view % 4 else blurred)
    writer.release()

    assert main(["calibrate", "clip.MP4", "--board", "chessboard:9x6", "--json"]) == 0

    assert json.loads(capsys.readouterr().out)["metrics"]["held_out_rms"] < 0.15
    np.testing.assert_allclose(load_lens("runs/clip/best").matrix, CAMERA.matrix, atol=2)
    assert "Detected corners" in Path("runs/clip/best/calibration.html").read_text()
    indices = set(map(int, re.findall(r"frame(\d+)", Path("runs/clip/corners.csv").read_text())))
    assert {index % 8 for index in indices} <= {2, 5}
    assert sorted(index // 8 for index in indices) == [view for view in range(20) if view % 4]


def test_undecodable_video_is_rejected(capsys):
    Path("clip.mp4").write_text("no video")
    assert main(["calibrate", "clip.mp4", "--board", "chessboard:9x6"]) == 2
    assert "has no frame that OpenCV can decode" in capsys.readouterr().err


@pytest.mark.parametrize("file", ["rig.vnl", "rig.csv"])
def test_frames_option_selects_one_camera_of_rig(file, capsys):
    lines = ["# filename x y level" if file == "rig.vnl" else "frame board_x board_y u v"]
    for view, (rotation, translation) in enumerate(poses(8, spread=0.4)):
        for camera in (0, 1):
            pixels = CAMERA.project(BOARD, (rotation, translation + np.array([camera, 0, 0])))
            for (x, y, _), (u, v) in zip(BOARD, pixels + [10 * camera, 0], strict=True):  # noqa: RUF005
                values = f"{u} {v} 0" if file == "rig.vnl" else f"{x} {y} {u} {v}"
                lines.append(f"frame{view}-cam{camera}.jpg {values}")
    Path(file).write_text("\n".join(lines))
    command = ["calibrate", file, "--size", "640x480"]

    assert main(command) == 2
    assert "--frames '*-cam0.jpg'" in capsys.readouterr().err
    assert main([*command, "--frames", "*cam2*"]) == 2
    assert "matches no frame" in capsys.readouterr().err
    assert not Path("runs").exists()

    assert main([*command, "--frames", "*cam1*"]) == 0
    cx = load_lens("runs/rig-cam1/best").matrix[0, 2]
    assert cx == pytest.approx(CAMERA.matrix[0, 2] + 10, abs=0.5)


def test_options_fix_focal_ratio_and_principal_point(capsys):
    lines = ["frame board_x board_y u v"]
    for view, pose in enumerate(poses(6, spread=0.4)):
        rows = np.hstack([BOARD[:, :2], CAMERA.project(BOARD, pose).round(1)])
        lines += [" ".join(map(str, [view, *row])) for row in rows]
    Path("corners.csv").write_text("\n".join(lines))
    command = ["calibrate", "corners.csv", "--size", "640x480", "--out", "out", "--square-pixels"]
    assert main([*command, "--principal-point", "700,1"]) == 2
    assert "must lie inside the 640x480 image" in capsys.readouterr().err

    assert main([*command, "--principal-point", "center"]) == 0
    (fx, _, cx), (_, fy, cy), _ = load_lens("out/best").matrix
    assert (fx, cx, cy) == (fy, 319.5, 239.5)
    assert re.search(
        r"lengths [\d.]+ ± [\d.]+ and .* point \(319.5, 239.5\)", capsys.readouterr().out
    )
