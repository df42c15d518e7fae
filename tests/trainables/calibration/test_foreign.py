from pathlib import Path

import numpy as np
import pytest

from benchmarks.board_photos import Camera, poses
from trainables.calibration.foreign import read_orpc, read_vnl

REAL = Path(__file__).parents[4] / "shared/data/calibration"


@pytest.mark.parametrize(("columns", "rows"), [(9, 6), (6, 9), (4, 12)])
def test_a_vnl_board_is_laid_out_from_its_pixels(columns, rows, tmp_path):
    board = np.indices((1, rows, columns))[::-1].reshape(3, -1).T.astype(float)
    lines = ["## made by a test", "# filename x y level", "none.png - - -"]
    for i, pose in enumerate(poses(3)):
        lines += [f"{i}.png {u} {v} 0" for u, v in Camera().project(board, pose)]
    lines[3], lines[4] = "0.png - - -", "0.png 1 1 -"
    (tmp_path / "corners.vnl").write_text("\n".join(lines))
    album = read_vnl(tmp_path / "corners.vnl", (640, 480))
    assert list(album.left_out) == ["none.png"]
    np.testing.assert_array_equal(album.corners["0.png"][:, :2], board[2:, :2])
    with pytest.raises(ValueError, match="image size is unknown"):
        read_vnl(tmp_path / "corners.vnl", None)


def test_each_board_of_an_orpc_file_is_a_frame(tmp_path):
    head = "filename: a.png\nwidth: 64\nheight: 48\nnum_corners: 3\nencoding: ascii\n"
    (tmp_path / "a.orpc").write_text(head + "0,1,1,10,11\n1,0,1,20,21\n-1,-1,0,5,5\n")
    with pytest.raises(ValueError, match=r"needs the \.dsc"):
        read_orpc([tmp_path / "a.orpc"], None)
    board = "{},3,2,7.5\nt25h7,2\n-1,0,0,1,2,0\n-1,1,0,3,4,0\n"
    (tmp_path / "cube.dsc").write_text(board.format(0) + board.format(1))
    album = read_orpc([tmp_path / "a.orpc"], None)
    assert album.size == (64, 48)
    found = {name: rows.tolist() for name, rows in album.corners.items()}
    assert found == {"a/0": [[3, 4, 10, 11]], "a/1": [[1, 2, 20, 21]]}


@pytest.mark.skipif(not REAL.exists(), reason="the real files are not at hand")
def test_the_tools_own_files_are_read():
    album = read_vnl(REAL / "formats/corners.vnl", (640, 480))
    assert (len(album.corners), len(album.left_out)) == (8, 17)
    ((name, rows),) = read_orpc([*REAL.glob("formats/*.orpc")], None).corners.items()
    published = [line for line in (REAL / "ov_plane.csv").read_text().split() if name in line]
    expected = np.loadtxt(published, delimiter=",", usecols=(2, 3, 5, 6))
    np.testing.assert_allclose(rows * [10, 10, 1, 1], expected, atol=1e-3)


def write_vnl(path, header, marks):
    """Three views of a 9x6 board, whose first lines end in `marks`."""
    board = np.indices((1, 6, 9))[::-1].reshape(3, -1).T - [4, 2.5, 0]
    lines = [
        f"{index}.png {u} {v} {1 if 'weight' in header else 0}"
        for index, pose in enumerate(poses(3, spread=0.3))
        for u, v in Camera().project(board, pose)
    ]
    for index, mark in enumerate(marks):
        name, u, v, _ = lines[index].split()
        lines[index] = f"{name} {mark.format(u=u, v=v)}"
    path.write_text("\n".join([header, *lines[:9], "# a comment of many words", *lines[9:]]))
    return path


@pytest.mark.parametrize(
    ("header", "marks"),
    [
        ("# filename x y level", ["-1 -1 0", "{u} {v} -1", "{u} {v} 2 # blurred"]),
        ("#!/usr/bin/vnl-filter\n# filename x y weight", ["- - -", "{u} {v} 0", "{u} {v} 0.25"]),
        ("", ["-1.0 -1.0", "- -", "{u}\t{v}  2"]),
    ],
)
def test_vnl_missing_corners_and_weights_follow_mrcal(header, marks, tmp_path):
    corners = read_vnl(write_vnl(tmp_path / "corners.vnl", header, marks), (640, 480)).corners
    assert [len(rows) for rows in corners.values()] == [52, 54, 54]
    assert corners["0.png"][:2, [0, 1, 4]].tolist() == [[2, 0, 0.25], [3, 0, 1]]


def test_triangular_board_ids_are_row_times_columns_plus_column(tmp_path):
    cells = [(column, row) for row in range(4) for column in range(4 - row)]
    points = "".join(f"-1,{c},{r},{c + r / 2},{r * 0.866},0\n" for c, r in cells)
    (tmp_path / "board.dsc").write_text(f"0,6,0,1\nt25h7,2\n{points}")
    corners = "0,3,1,1,1\n0,9,1,2,2\n0,12,1,3,3"
    (tmp_path / "a.orpc").write_text(f"width: 64\nheight: 48\n{corners}")
    rows = read_orpc([tmp_path / "a.orpc"], None).corners["a"]
    np.testing.assert_allclose(rows[:, :2], [[3, 0], [2, 1.732], [1.5, 2.598]])
