import json
import re
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

from benchmarks.board_photos import Camera, chessboard, poses
from parfocal.cli import main
from trainables.lens import load_lens

CAMERA = Camera()
BOARD = np.indices((1, 6, 9))[::-1].reshape(3, -1).T - [4, 2.5, 0]
POINTS = np.random.default_rng(0).uniform([-0.4, -0.28, 1], [0.4, 0.28, 1], (200, 3))
REAL = Path(__file__).parents[3] / "shared/data/calibration"
real = pytest.mark.skipif(not REAL.exists(), reason="the real cameras are not at hand")


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    for i, pose in enumerate(poses(14)):
        Image.fromarray(CAMERA.photograph(chessboard(9, 6), pose, i)).save(folder / f"{i}.png")
    return folder


@pytest.fixture
def calibrate(tmp_path, monkeypatch, capsys, in_process):
    monkeypatch.chdir(tmp_path)

    def command(*arguments):
        status = main(["calibrate", *map(str, arguments), "--out", "out", "--json"])
        output, errors = capsys.readouterr()
        return status, json.loads(output) if output else None, errors

    return command


def write_corners(views, change=lambda frame, pixels: pixels, board=BOARD, project=CAMERA.project):
    rng, lines = np.random.default_rng(0), ["frame,board_x,board_y,u,v"]
    for frame, pose in enumerate(views):
        pixels = change(frame, project(board, pose) + rng.normal(0, 0.1, (len(board), 2)))
        seen = ((pixels > 0) & (pixels < [639, 479])).all(1)
        lines += [",".join(map(str, [frame, *r])) for r in np.hstack([BOARD[:, :2], pixels])[seen]]
    Path("corners.csv").write_text("\n".join(lines))
    return "corners.csv", "--size", "640x480"


def pixels_off():
    """From the true camera, less the shift of the centre, which a pose makes up for."""
    miss = load_lens("out/best").project(POINTS) - CAMERA.project(POINTS)
    return np.linalg.norm(miss - miss.mean(0), axis=1).mean()


def test_one_command_on_real_ray_gives_the_lens_and_again_changes_nothing(
    parfocal, photos, tmp_path
):
    line = "calibrate", photos, "--board", "chessboard:9x6", "--square", "25mm", "--out", "cam"
    first = parfocal(*line, cwd=tmp_path)
    assert first.returncode == 0, first.stderr
    assert "no network" in first.stdout and "OpenCV's best" in first.stdout
    np.testing.assert_allclose(load_lens(tmp_path / "cam/best").matrix, CAMERA.matrix, atol=1)
    assert parfocal(*line, cwd=tmp_path).stdout == first.stdout

    corners = (tmp_path / "cam/corners.csv").read_text()
    other = parfocal(*line[:4], "--out", "cam", cwd=tmp_path)
    assert other.returncode == 2 and "holds other corners" in other.stderr
    assert (tmp_path / "cam/corners.csv").read_text() == corners


def test_a_folder_as_people_have_them_gives_the_right_lens(calibrate, photos):
    shutil.copytree(photos, "mess")
    grey = [cv2.imread(f"mess/{i}.png", cv2.IMREAD_GRAYSCALE) for i in range(7)]
    for i, orientation in enumerate((3, 6, 8)):
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = orientation
        Path(f"mess/{i}.png").unlink()
        Image.fromarray(grey[i]).save(f"mess/IMG_{i}.JPG", exif=exif, quality=95)
    cv2.imwrite("mess/3.png", grey[3].astype(np.uint16) * 16)
    cv2.imwrite("mess/4.png", cv2.GaussianBlur(grey[4], (0, 0), 3))
    cv2.imwrite("mess/wider.png", np.pad(grey[5], (1, 0)))
    cv2.imwrite("mess/<b>wall.png", np.full((480, 640), 90, np.uint8))
    Path("mess/notes.txt").write_text("Tuesday")
    status, found, _ = calibrate("mess", "--board", "Chessboard:6x9")
    assert status == 0 and pixels_off() < 0.2
    assert {"wider.png", "<b>wall.png"} <= found["left_out"].keys()
    assert not {"IMG_0.JPG", "IMG_1.JPG", "IMG_2.JPG", "3.png"} & found["left_out"].keys()


def test_what_gives_no_lens_is_refused_with_its_cause(calibrate, photos):
    causes = {
        (photos, "--board", "chessboard:10x7"): "chessboard:9x6",
        (photos / "0.png", photos / "1.png", "--board", "chessboard:9x6"): "Too few",
        (photos,): "need --board",
        (photos, "--board", "chess"): "is not known",
    }
    for arguments, cause in causes.items():
        status, _, errors = calibrate(*arguments)
        assert status == 2 and cause in errors and not list(Path().iterdir())


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("mistake", ["square on", "one pose"])
def test_an_open_focal_length_is_refused(calibrate, mistake, seed):
    views = (
        poses(15, tilt=0.01, seed=seed) if mistake == "square on" else [*poses(1, seed=seed)] * 15
    )
    status, _, errors = calibrate(*write_corners(views))
    assert status == 2 and "do not fix the focal length" in errors


def test_wrong_corners_are_listed_and_do_no_harm(calibrate):
    def spoil(frame, pixels):
        pixels[20] += {1: 40, 4: -6, 7: 3}.get(frame, 0)
        if frame == 2:
            pixels[[0, 53]] = pixels[[53, 0]]
        return np.random.default_rng(0).permutation(pixels) if frame == 9 else pixels

    status, found, _ = calibrate(*write_corners(poses(16, spread=0.7), spoil))
    assert status == 0 and pixels_off() < 0.2
    assert [corner["frame"] for corner in found["wrong_corners"]] == list("12247")
    assert list(found["wrong_frames"]) == ["9"]
    assert found["metrics"]["held_out_rms"] == pytest.approx(0.14, rel=0.1)


def test_a_bent_board_is_learned_though_its_numbering_turns(calibrate):
    x, y, _ = BOARD.T
    bent = BOARD + np.outer(0.004 * x**2 + 0.002 * x**3 + 0.004 * x * y, [0, 0, 1])
    turn = lambda frame, pixels: pixels[::-1] if frame % 3 else pixels  # noqa: E731
    _, found, _ = calibrate(*write_corners(poses(20, spread=0.7), turn, bent))
    metrics = found["metrics"]
    assert metrics["held_out_rms_learned_board"] < 0.17 < metrics["held_out_rms"] / 2
    assert metrics["held_out_rms"] < 1.05 * metrics["held_out_rms_opencv"]
    assert any("bent" in line for line in found["advice"])


def test_boards_near_the_centre_leave_a_sound_rim_that_is_not_trusted(calibrate):
    _, found, _ = calibrate(*write_corners(poses(14, spread=0.1)))
    assert "board_bow" not in found["metrics"] and "top left" in found["advice"][0]
    lens = load_lens("out/best")
    assert lens.trusted(np.array([[320, 240], [5, 5], [-9, 240]])).tolist() == [True, False, False]
    diagonal = np.linspace([320, 240], [639, 479], 50)
    rays = lens.unproject(diagonal)
    assert (np.diff(rays[:, 2]) < 0).all()
    np.testing.assert_allclose(lens.project(rays), diagonal, atol=1e-3)
    np.testing.assert_allclose(CAMERA.project(rays), diagonal, atol=25)


def test_a_network_is_chosen_where_it_is_needed(calibrate):
    def ripple(frame, pixels):
        return pixels + 1.5 * np.sin(pixels[:, ::-1] / 60)

    _, found, _ = calibrate(*write_corners(poses(40), ripple))
    metrics = found["metrics"]
    assert found["network"] and metrics["held_out_rms"] < metrics["held_out_rms_opencv"] / 2


def test_frame_names_stay_text_in_the_report(calibrate):
    arguments = write_corners(
        poses(8), lambda f, pixels: pixels + (np.arange(54) == 9)[:, None] * 9
    )
    text = Path("corners.csv").read_text()
    Path("corners.csv").write_text(re.sub(r"(?m)^(\d)", r"<script>$\\x$\1", text))
    assert calibrate(*arguments)[0] == 0
    page = Path("out/best/calibration.html").read_text()
    assert "&lt;script&gt;" in page and "<script>" not in page


@real
def test_real_photos_of_a_fisheye_past_180_degrees(calibrate):
    _, found, _ = calibrate(REAL / "photos/boofcv_fisheye", "--board", "chessboard:4x6")
    assert found["frames"] == 26 and found["metrics"]["held_out_rms"] < 0.25
    assert found["degrees_off_axis"] > 80
