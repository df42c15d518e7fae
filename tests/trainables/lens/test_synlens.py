import cv2
import lensfunpy
import numpy as np
import pytest

from trainables.lens.synlens import SIDE, Profile, Scene, Target, profiled_lenses
from trainables.lens.synlens.pane import Pane
from trainables.lens.synlens.studio import Studio
from trainables.marker import load_marker
from trainables.marker.detection import detect_board

NAME = "Canon EF 24mm f/2.8"
WIDTH, HEIGHT, OFFSETS = 1537, 1025, np.arange(0, 700, 50)


def first_with(model, projection):
    return next(
        name
        for name, lens in sorted(profiled_lenses().items())
        if (lens.calib_distortion[0].model.name, lens.type.name) == (model, projection)
    )


@pytest.mark.parametrize(
    ("model", "projection"),
    [
        ("PTLENS", "RECTILINEAR"),
        ("POLY3", "RECTILINEAR"),
        ("POLY5", "RECTILINEAR"),
        ("PTLENS", "FISHEYE"),
        ("PTLENS", "FISHEYE_EQUISOLID"),
        ("POLY3", "FISHEYE_STEREOGRAPHIC"),
    ],
)
def test_the_distortion_is_lensfuns_own(model, projection):
    lens = profiled_lenses()[name := first_with(model, projection)]
    modifier = lensfunpy.Modifier(lens, lens.crop_factor, WIDTH, HEIGHT)
    focal = min(calibration.focal for calibration in lens.calib_distortion)
    modifier.initialize(focal, 8, scale=1, flags=lensfunpy.ModifyFlags.DISTORTION)
    theirs = modifier.apply_geometry_distortion()[512, 768 + OFFSETS, 0] - 768
    assert np.abs(theirs - OFFSETS).max() > 1
    # Lensfun's unit is half the height of the sensor that the lens was measured on, which this test
    # does not look up. It lies between a 3:2 sensor's and a 4:3 sensor's, within a percent.
    units, distortion = (
        512 * np.linspace(0.99, 1.09, 1000)[:, None],
        Profile.look_up(name).distortion,
    )
    assert np.abs(distortion(OFFSETS / units) * units - theirs).max(1).min() < 0.15


def test_the_vignetting_is_lensfuns_own():
    lens = profiled_lenses()[NAME]
    modifier = lensfunpy.Modifier(lens, lens.crop_factor, WIDTH, HEIGHT)
    flags = lensfunpy.ModifyFlags.VIGNETTING
    modifier.initialize(24, 2.8, scale=1, pixel_format=np.float32, flags=flags, reverse=True)
    image = np.ones((HEIGHT, WIDTH, 3), np.float32)
    modifier.apply_color_modification(image)
    theirs = image[512, 768 + OFFSETS, 0]
    assert theirs[-1] < 0.6
    np.testing.assert_allclose(Profile.look_up(NAME).vignetting(OFFSETS / 512), theirs, atol=2e-3)


def test_glass_and_noise_have_the_stated_size():
    rng = np.random.default_rng(0)
    shifts = Pane.draw(2, rng).shift(rng.uniform(-20, 20, (20_000, 2)))
    assert np.sqrt(np.square(shifts).sum(1).mean()) == pytest.approx(2, rel=0.05)
    scene = Scene(Profile.look_up(NAME), Target.chessboard(24, 24))
    noise = scene.capture(0.3).training.pixels - scene.capture().training.pixels
    assert noise.std() == pytest.approx(0.3, rel=0.05)


def test_an_unknown_lens_gets_the_nearest_name():
    with pytest.raises(ValueError, match=f"Did you mean '{NAME}'"):
        Profile.look_up("Canon EF 24 mm f2.8")


def test_opencv_finds_a_photos_corners_where_the_truth_has_them():
    scene = Scene(Profile.look_up(NAME), Target.chessboard(9, 6), glass=2, views=1, whole=True)
    flags = cv2.CALIB_CB_ACCURACY
    _, found = cv2.findChessboardCornersSB(Studio(scene).photograph("view00"), (9, 6), flags=flags)
    found, truth = found.reshape(-1, 2), scene.corners["view00"][:, 2:]
    assert min(np.abs(way - truth).mean() for way in (found, found[::-1])) < 0.1


def test_the_learned_board_is_numbered_as_its_detector_has_it():
    scene = Scene(Profile.look_up(NAME), Target.learned(15, 11), views=1, whole=True)
    photo = cv2.cvtColor(Studio(scene).photograph("view00"), cv2.COLOR_GRAY2RGB)
    cells, xy, _, _ = detect_board(load_marker(), photo)
    np.testing.assert_allclose(np.hstack([cells, xy]), scene.corners["view00"], atol=0.1)


def test_the_true_error_forgives_a_turn_and_not_a_wrong_focal_length():
    scene = Scene(Profile.look_up(NAME), Target.chessboard(9, 6), glass=1, views=8)
    turn, centre = cv2.Rodrigues(np.array([0.01, 0.02, 0.03]))[0], (SIDE - 1) / 2
    assert scene.true_error(lambda rays: scene.project(rays @ turn)) < 1e-6
    assert (
        0.1 < scene.true_error(lambda rays: (scene.project(rays) - centre) * 1.001 + centre) < 0.7
    )
