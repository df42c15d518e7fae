from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from trainables.nvpo.batches import Examples
from trainables.nvpo.config import NvpoConfig
from trainables.nvpo.data import rendered
from trainables.nvpo.data.splits import scenes
from trainables.nvpo.recipes import RECIPES

SMALL = NvpoConfig(scenes=3, validation=3, size=64)


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
    return tmp_path / "torch"


def examples(config=SMALL, split="training"):
    return Examples(scenes(config, split), config)


def assert_as_if_prepared(config=SMALL, split="training"):
    scene = scenes(config, split)[2]
    expected = *RECIPES[config.recipe].prepare(scene, config), scene.directions
    np.testing.assert_equal(examples(config, split)[2], expected)


def test_no_recipe_size_or_split_gets_anothers_scenes():
    for _ in ("cold", "warm"):
        for config in SMALL, replace(SMALL, size=96), replace(SMALL, recipe="paper"):
            assert_as_if_prepared(config, "training")
            assert_as_if_prepared(config, "validation")


def test_what_one_worker_has_rendered_another_does_not_render(monkeypatch):
    ours, theirs = examples(), examples()
    theirs.fill()
    monkeypatch.delattr(rendered, "render")
    assert len(ours[1]) == len(ours[2]) == 4


def test_a_file_that_was_cut_short_is_made_again(home):
    examples()[2]
    (file,) = home.rglob("*.safetensors")
    whole = file.read_bytes()
    file.write_bytes(whole[:-8])
    assert_as_if_prepared()
    assert file.read_bytes() == whole


def test_a_cache_that_cannot_be_written_changes_nothing(home):
    home.touch()
    assert_as_if_prepared()


def test_nothing_of_photos_is_cached(home, tmp_path):
    rows = ["image,fx,fy,cx,cy,vx,vy,vz"]
    for index in range(8):
        Image.fromarray(scenes(SMALL, "training")[index % 3].image).save(tmp_path / f"{index}.png")
        rows.append(f"{index}.png,60,60,32,32,0,0,1")
    (tmp_path / "labels.csv").write_text("\n".join(rows))
    examples(NvpoConfig(data=tmp_path)).fill()
    assert not home.exists()
