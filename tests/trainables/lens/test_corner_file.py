import numpy as np
import pytest

from benchmarks.board_photos import Camera, poses
from trainables.lens.bundle import Bundle, adjust
from trainables.lens.corner_file import read_corners
from trainables.lens.poses import locate
from trainables.lens.start import starts

HEADER = "frame,board_x,board_y,u,v,split"
ROWS = [
    f"0{frame},{x},{y},{1000 + 50 * x + frame}.25,{100 + 50 * y}.5,{split}"
    for frame, split in enumerate(["train"] * 4 + ["test"])
    for x in range(3)
    for y in range(2)
]
CLEAN = "\n".join([HEADER, *ROWS])


def read(tmp_path, text, size='{"width": 1280, "height": 800}'):
    (tmp_path / "c.csv").write_bytes(text.encode())
    (tmp_path / "c.json").write_text(size)
    return read_corners(tmp_path / "c.csv")


def test_frames_are_split_as_marked(tmp_path):
    capture = read(tmp_path, CLEAN + "\n09,0,0,5,5,train")
    assert (capture.training.names, capture.test.names) == (("00", "01", "02", "03"), ("04",))
    assert capture.skipped == ("09",)
    assert capture.test.pixels[0, 0].tolist() == [1004.25, 100.5]
    assert [frames.names for frames in capture.hold_out()] == [("00", "02", "03"), ("01",)]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").replace("\t10", "\t1,0").replace("\t1,00.5", "\t100.5"),
        CLEAN.replace(",", ", ").upper().replace("_", " "),
        "Corners of camera 2\n,,,,,\n" + CLEAN.replace("\n03", "\n\n,,,,,\n03") + "\n\n",
        "\n".join([HEADER, *reversed(ROWS), HEADER, ROWS[0]]),
    ],
    ids=["windows", "semicolons", "thousands", "typed", "title", "joined"],
)
def test_a_file_as_people_save_it_gives_the_same_frames(tmp_path, text):
    saved, clean = read(tmp_path, text), read(tmp_path, CLEAN)
    assert (saved.training, saved.test) == (clean.training, clean.test)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "its header lacks frame"),
        (HEADER, "a header and no rows"),
        (CLEAN.replace(",u,", ",x,"), "its header lacks u"),
        (CLEAN.replace("1000.25", "nan", 1), "line 2: u is 'nan'"),
        (CLEAN.replace("1000.25", "1000,25", 1), "line 2 has 7 cells"),
        (CLEAN.replace("1000.25", "2000.25", 1), "outside the 1280x800 image"),
        (CLEAN + "\n00,0,0,5,5,train", "already has this board corner"),
        (CLEAN + "\n00,9,9,5,5,test", "both train and test"),
        (CLEAN.replace("train", "test"), "only 0 training frames"),
    ],
    ids=lambda value: value[:12],
)
def test_a_bad_file_is_refused_with_the_cause(tmp_path, text, message):
    with pytest.raises(ValueError, match=rf"c\.csv: .*{message}"):
        read(tmp_path, text)


def test_a_missing_size_names_both_fixes(tmp_path):
    with pytest.raises(ValueError, match=r"c\.json has no width.*set size="):
        read(tmp_path, CLEAN, size="{}")


def test_weights_keep_noisy_corners_from_moving_lens(tmp_path):
    camera, rng = Camera(), np.random.default_rng(0)
    board = np.indices((1, 6, 9))[::-1].reshape(3, -1).T - [4, 2.5, 0]
    lines = []
    for frame, pose in enumerate(poses(8, spread=0.5)):
        weights = 0.5 ** rng.choice([0, 5], (len(board), 1))
        pixels = camera.project(board, pose) + rng.normal(0, 0.02, (len(board), 2)) / weights
        rows = np.hstack([board[:, :2], pixels, weights])
        lines += [",".join(map(str, [frame, *row])) for row in rows]

    def fit_matrix(last_column, lines):
        path = tmp_path / "corners.csv"
        path.write_text("\n".join([f"frame,board_x,board_y,u,v,{last_column}", *lines]))
        frames = read_corners(path, (640, 480)).training
        start = Bundle(frames, lens := starts(frames)[0].lens, locate(lens, frames))
        return adjust(start, ("fx", "fy", "cx", "cy", "k2", "k4", "p1", "p2")).lens.matrix

    expected = fit_matrix("ignored", [line for line in lines if line.endswith(",1.0")])
    assert np.abs(fit_matrix("weight", lines) - expected).max() < 0.03
    assert np.abs(fit_matrix("ignored", lines) - expected).max() > 0.3
