import copy
import json
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from parfocal.plan import Options, make_plan
from parfocal.testing import check_trainable
from trainables.lens import LensTrainable, load_lens
from trainables.lens.corner_file import corner_files
from trainables.lens.synlens import Profile, Scene, Target
from trainables.lens.synlens.studio import Studio

CAMERAS = Path(__file__).parents[4] / "shared/data/calibration"
MATRIX = np.array([[820, 0, 650], [0, 815, 390], [0, 0, 1.0]])
DISTORTION = np.array([-0.25, 0.08, 0, 0, 0])


def export(folder, steps=2, **settings):
    config = LensTrainable.Config(**settings)
    trainable = LensTrainable(config, seed=0, device=torch.device("cpu"), steps=steps)
    curve = [trainable.step()["rms"] for _ in range(steps)]
    trainable.export(folder)
    return curve, json.loads((folder / "metrics.json").read_text()), load_lens(folder)


def opencv_corners(path, *, relief=0.0, tilt=0.5, spoil_test=False):
    """Ten views through OpenCV's model of a target that is partly out of view."""
    rng = np.random.default_rng(0)
    board = np.stack(np.meshgrid(np.arange(-5, 6), np.arange(-4, 5), [0.0]), -1).reshape(-1, 3)
    board[:, 2] = relief * np.abs(board[:, 0])
    lines = ["frame,board_x,board_y,board_z,u,v,split"]
    for frame in range(10):
        turn = rng.uniform(-1, 1, 3) * [tilt, tilt, 1]
        place = rng.uniform([-4, -2, 11], [4, 2, 15])
        pixels = cv2.projectPoints(board, turn, place, MATRIX, DISTORTION)[0][:, 0]
        split = "test" if frame > 7 else "train"
        pixels += rng.normal(0, 3, pixels.shape) * (spoil_test and split == "test")
        seen = ((pixels > 0) & (pixels < [1279, 799])).all(1)
        rows = np.hstack([board, pixels])[seen]
        lines += [",".join(map(str, [frame, *row, split])) for row in rows]
    path.write_text("\n".join(lines))
    return {"data": path, "size": "1280x800"}


@pytest.mark.parametrize("recipe", ["fast", "paper"])
def test_the_contract_holds(recipe, tmp_path):
    settings = opencv_corners(tmp_path / "corners.csv") | {"recipe": recipe, "width": 16}
    assert check_trainable(LensTrainable, settings) is None


@pytest.mark.parametrize("relief", [0, 0.5])
def test_a_known_camera_is_found_with_no_guess(relief, tmp_path):
    _, metrics, lens = export(
        tmp_path, width=16, **opencv_corners(tmp_path / "c.csv", relief=relief)
    )
    points = np.random.default_rng(0).uniform([-0.5, -0.3, 1], [0.5, 0.3, 1], (100, 3))
    expected, _ = cv2.projectPoints(points, np.zeros(3), np.zeros(3), MATRIX, DISTORTION)
    np.testing.assert_allclose(lens.project(points), expected[:, 0], atol=0.01)
    assert metrics["test_rms"] < 0.001


def test_test_frames_are_scored_and_never_fitted_or_selected_on(tmp_path):
    clean = export(tmp_path, width=16, **opencv_corners(tmp_path / "a.csv"))
    spoilt = export(tmp_path, width=16, **opencv_corners(tmp_path / "b.csv", spoil_test=True))
    assert spoilt[0] == pytest.approx(clean[0], abs=1e-6)
    assert spoilt[1]["train_rms"] < 0.001
    assert spoilt[1]["test_rms"] == pytest.approx(3 * 2**0.5, rel=0.15)


def test_views_that_all_face_the_camera_are_refused(tmp_path):
    with pytest.raises(ValueError, match="do not fix the focal length"):
        export(tmp_path, **opencv_corners(tmp_path / "corners.csv", tilt=0))


def test_a_fisheye_is_right_past_180_degrees(tmp_path):
    name = "Sigma 8mm f/3.5 EX DG Circular"
    _, metrics, lens = export(tmp_path, steps=1, lens=name, glass=0, depth=0)
    profile = Profile.look_up(name)
    angles = np.linspace(0, profile.field[0][-1] - 0.02, 50)
    rays = np.stack([0.6 * np.sin(angles), 0.8 * np.sin(angles), np.cos(angles)], -1)
    assert rays[-1, 2] < 0
    truth = Scene(profile, Target.chessboard(9, 6), views=1).project(rays)
    np.testing.assert_allclose(lens.project(rays), truth, atol=0.02)
    assert metrics["test_rms"] < 0.005


def test_behind_glass_the_network_does_what_no_parametric_lens_can(tmp_path):
    _, bare, _ = export(tmp_path, steps=1, depth=0, scene=7)
    _, metrics, lens = export(tmp_path, width=256, scene=7)
    assert metrics["test_rms"] < min(0.05, bare["test_rms"] / 10)

    network = LensTrainable.Config(width=256).network(seed=1)
    network.load_state_dict(load_file(tmp_path / "network.safetensors"))
    points = torch.tensor([[0.1, 0.2, 1], [-0.3, 0.1, 1]]).double()
    bent = network(lens.plane.from_pixels(lens.base.project(points)))
    torch.testing.assert_close(lens.plane.to_pixels(bent), lens.project(points), atol=2e-3, rtol=0)


def test_recipe_paper_learns_distortion(tmp_path):
    settings = opencv_corners(tmp_path / "corners.csv")
    config = LensTrainable.Config(recipe="paper", width=256, lr=1e-3, **settings)
    trainable = LensTrainable(config, seed=0, device=torch.device("cpu"), steps=20)
    first, *_, last = (trainable.step() for _ in range(20))
    assert last["train_rms"] < first["train_rms"] / 3
    assert last["rms"] < first["rms"] * 0.7


@pytest.mark.skipif(not CAMERAS.exists(), reason="the real cameras are not at hand")
def test_a_real_camera_is_as_good_as_with_opencv(tmp_path):
    from trainables.experiments.opencv_baseline import best_opencv

    settings = {"data": CAMERAS / "opencv_left.csv", "width": 128}
    capture = LensTrainable.Config(**settings).capture()
    peer, _ = best_opencv(capture.training, capture.test)
    assert export(tmp_path, **settings)[1]["test_rms"] < 1.05 * peer


def test_the_photometric_loss_joins_paper_at_epoch_15_and_resumes():
    def start(**settings):
        config = LensTrainable.Config(recipe="paper", reduced=True, width=16, **settings)
        return LensTrainable(config, seed=0, device=torch.device("cpu"), steps=16)

    both, corners_only, resumed = start(), start(photometric=False), start()
    same = [both.step() == corners_only.step() for _ in range(15)]
    assert same == [True] * 14 + [False]
    resumed.load_state_dict(copy.deepcopy(both.state_dict()))
    assert resumed.step() == both.step()


def test_no_cut_comes_before_the_photometric_loss():
    def first_cut(**options):
        return make_plan("lens_grid", Options(steps=50, **options)).space.grace

    paper = {"recipe": "paper"}
    assert (first_cut(), first_cut(set=paper), first_cut(set=paper, grace=5)) == (2, 15, 5)


def test_photos_beside_a_corner_file_lower_the_error_and_give_the_vignetting(tmp_path):
    scene = LensTrainable.Config(reduced=True, glass=0).synthetic()
    studio, rng, corners = Studio(scene), np.random.default_rng(0), {}
    for view, rows in scene.corners.items():
        cv2.imwrite(str(tmp_path / f"{view}.png"), studio.photograph(view))
        corners[view] = rows + rng.normal(0, [0, 0, 0.35, 0.35], rows.shape)
    for path, text in corner_files(tmp_path / "c.csv", corners, (1024, 1024), "square").items():
        path.write_text(text)
    settings = {"data": tmp_path / "c.csv", "depth": 0}
    before = export(tmp_path / "a", steps=1, **settings)[2]
    after = export(tmp_path / "b", steps=1, photos=tmp_path, **settings)[2]
    assert scene.true_error(after.project) < scene.true_error(before.project) / 5
    pixels = corners["view00"][:, 2:]
    np.testing.assert_allclose(after.vignetting(pixels), studio.vignetting(pixels), rtol=0.01)

    (tmp_path / "view03.png").unlink()
    with pytest.raises(ValueError, match="no photo for the frame view03"):
        LensTrainable.check(LensTrainable.Config(photos=tmp_path, **settings))
