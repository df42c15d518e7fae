import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import parfocal
import parfocal.cli
from parfocal.cli import main
from trainables.photos import read_photo

ROOT = Path(__file__).parents[1]


def write_examples(page, folder):
    for name, text in re.findall(r"```\w+\n# (\S+)\n(.*?)```", page.read_text(), re.DOTALL):
        (folder / name).write_text(text)


def test_the_page_for_users_of_other_tuners_runs_as_written(tmp_path):
    write_examples(ROOT / "docs/migrating.md", tmp_path)
    command = [sys.executable, "-m", "parfocal", "run", "descent.toml"]
    subprocess.run(command, cwd=tmp_path, check=True, timeout=300)
    best = parfocal.load(tmp_path / "runs/descent").best
    assert best.steps == 27
    assert best.value < 1  # Every trial starts at 17.5.


def test_the_page_on_trainables_runs_as_written(tmp_path):
    write_examples(ROOT / "docs/trainables.md", tmp_path)
    subprocess.run([sys.executable, "tune_ridge.py"], cwd=tmp_path, check=True, timeout=300)
    results = parfocal.load(tmp_path / "runs/ridge")
    assert results.best.value < results.table()["loss"][0].as_py() / 3
    assert (results.out / "best/model.safetensors").exists()


@pytest.fixture
def desk(write_space, in_process):
    """A working folder with what the pages take for granted."""
    space = write_space("[search]\nx = { uniform = [0, 1] }", trials=12)
    shutil.copy(space, "my_space.toml")
    parfocal.run(space, out="runs/mine")
    shutil.copytree(ROOT / "trainables/marker/shipped", "runs/marker_lrs/best")
    shutil.copytree(ROOT / "trainables/nvpo/shipped", "runs/nvpo/best")
    for name in ("street.jpg", "photo.jpg"):
        shutil.copy(ROOT / "docs/images/vanishing.jpg", name)


def blocks(page, language):
    text = (ROOT / page).read_text().replace("\\\n", "")
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def run_commands(page):
    """Each of ours, with a search only planned. Those that need a public data set are left out."""
    lines = "".join(blocks(page, "sh"))
    lines = re.sub(r"python search/(\w+)\.py", r"parfocal run \1", lines)
    commands = re.findall(r"^parfocal (?!ui|.*layout=)(.*)", lines, re.MULTILINE)
    assert commands
    for command in commands:
        words = shlex.split(command, comments=True)
        assert main(words + ["--dry-run"] * (words[0] == "run")) == 0, command


def run_python(page, **given):
    for block in blocks(page, "python"):
        exec(block, given)
    return given


def photograph(board):
    assert main(["synlens", "--out", "photos", "--board", board, "--views", "6"]) == 0


def test_the_pages_on_calibration_and_the_lens_run_as_written(desk):
    photograph("chessboard:9x6")
    shutil.copy("photos/view00.png", "holiday.jpg")
    for page in ("README.md", "docs/calibration.md", "docs/photometric.md", "docs/lens.md"):
        Path("opencv.yml").unlink(missing_ok=True)
        run_commands(page)
    run_commands("docs/export.md")
    shutil.copytree("runs/cam/best", "runs/lens_grid/best")
    found = run_python("docs/lens.md", points=np.array([0, 0, 1.0]))
    assert found["covered"] and found["dimming"] == pytest.approx(1)
    np.testing.assert_allclose(found["pixels"], 511.5, atol=1)


def test_the_pages_on_the_marker_run_as_written(desk):
    photograph("learned")
    shutil.copy("photos/view00.png", "photo.jpg")
    run_commands("docs/marker.md")
    for board in Path().glob("board.*"):
        board.unlink()
    run_commands("docs/marker-training.md")
    assert len(run_python("docs/marker.md", patches=np.zeros((1, 105, 105, 3)))["cells"]) > 50


def test_the_pages_on_vanishing_points_and_the_policy_run_as_written(desk):
    for page in ("vanishing", "vanishing-training", "policy"):
        run_commands(f"docs/{page}.md")
    camera = np.array([[300, 0, 320], [0, 300, 240], [0, 0, 1.0]])
    found = run_python("docs/vanishing.md", image=read_photo("photo.jpg"), camera_matrix=camera)
    np.testing.assert_allclose(np.linalg.norm(found["directions"], axis=1), 1, atol=1e-5)


def test_a_command_is_added_as_the_architecture_says(desk, monkeypatch, capsys):
    Path("parfocal/cli").mkdir(parents=True)
    write_examples(ROOT / "docs/architecture.md", Path())
    monkeypatch.setattr(parfocal.cli, "__path__", [str(Path("parfocal/cli").resolve())])
    capsys.readouterr()
    assert main(["winner", "runs/mine"]) == 0
    assert capsys.readouterr().out.strip() == str(parfocal.load("runs/mine").best.config)


def test_every_link_between_pages_leads_somewhere():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            if anchor:
                titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
                slugs = [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]
                assert anchor in slugs, (page, path, anchor)
