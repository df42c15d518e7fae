import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from benchmarks.marker_scene import Page
from parfocal.cli import main
from trainables.marker import load_marker
from trainables.marker.detection import detect_board


@pytest.fixture
def board(tmp_path, monkeypatch, capsys):
    """Runs the command. Returns its JSON, or its status and what it said."""
    monkeypatch.chdir(tmp_path)

    def command(line=""):
        status = main(["board", "--json", *line.split()])
        output, errors = capsys.readouterr()
        return (status, errors) if status else json.loads(output)

    return command


@pytest.mark.parametrize(
    ("paper", "size"), [("letter", (215.9, 279.4)), ("30x12cm", (300, 120))], ids=str
)
def test_the_page_is_true_to_scale(board, paper, size):
    layout = board(f"--paper {paper} --tile 1in" if size[1] > 200 else f"--paper {paper} --tile 14")
    page = Page(Path("board.pdf"), dpi=254)
    np.testing.assert_allclose(page.size, size, atol=0.01)

    found = detect_board(load_marker(), np.dstack([page.picture] * 3))
    assert len(found.xy) == layout["keypoints"]
    pitch = np.linalg.lstsq(np.c_[found.cells, np.ones(len(found.xy))], found.xy)[0][:2]
    expected = (25.4 if paper == "letter" else 14) * np.eye(2)
    np.testing.assert_allclose(pitch / page.dots_per_mm, expected, atol=0.03)

    ticks = np.flatnonzero(page.picture[-round(13.6 * page.dots_per_mm[1])] < 200)
    assert (np.diff(ticks) > 2).sum() == 100
    assert np.ptp(ticks) / page.dots_per_mm[0] == pytest.approx(100, abs=0.25)


def test_the_picture_fills_a_screen_with_an_exact_lattice(board):
    board("--screen 480x270")
    picture = np.asarray(Image.open("board.png"))
    found = detect_board(load_marker(), picture)
    assert picture.shape == (270, 480, 3) and len(found.xy) > 200
    assert np.ptp(found.xy - 20 * found.cells, axis=0).max() < 0.02


@pytest.mark.parametrize("focal", ["1600", "4mm --pixel 2.5"])
def test_the_camera_chooses_the_tile(board, focal):
    layout = board(f"--paper A3 --focal {focal} --distance 1.5m")
    assert (layout["tile_mm"], layout["tile_pixels"]) == (30, pytest.approx(32))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("--focal 600 --distance 3m", "detection needs 16 px"),
        ("--focal 600 --distance 1 --tile 5", "3.0 px across"),
        ("--focal 600 --distance 5cm --tile 20", "step back"),
        ("--tile 60", "only 2×4 tiles fit"),
        ("--tile 1", "too fine to print"),
        ("--paper 2x2m --tile 5", "the tags can name 90"),
        ("--paper 9x9m", "over the limit"),
        ("--paper Leter", "Did you mean Letter?"),
        ("--focal 4.2 --distance 1", "--pixel"),
        ("--focal 900", "both --focal and --distance"),
        ("--tile nan", "not a length"),
        ("--screen 40x30", "tiles fit"),
        ("--out board.svg", "names the PDF"),
        ("nowhere", "holds no marker.safetensors"),
    ],
)
def test_refusals_say_why_and_write_nothing(board, line, cause):
    status, errors = board(line)
    assert status == 2 and cause in errors and not list(Path().iterdir())


def test_a_marker_that_cannot_be_detected_is_refused(board):
    replace(load_marker(), tile=np.ones((105, 105, 3), np.float32)).save(Path())
    status, errors = board(".")
    assert status == 2 and "cannot be detected" in errors


def test_files_are_replaced_only_by_force(board):
    Path("board.png").write_text("mine")
    assert board()[0] == 2 and Path("board.png").read_text() == "mine"
    assert board("--force --tile 28")["columns"] == 6


def test_a_board_is_read_after_its_search_has_gone(board):
    Path("best").mkdir()
    shipped = load_marker()
    replace(shipped, threshold=0.25).save(Path("best"))
    layout = board("best --paper 150x120")
    shutil.rmtree("best")
    marker = load_marker(layout["model"])
    assert marker.threshold == 0.25 != shipped.threshold
    picture = np.asarray(Image.open("board.png").convert("RGB"))
    assert len(detect_board(marker, picture).xy) > 0.9 * layout["keypoints"]
