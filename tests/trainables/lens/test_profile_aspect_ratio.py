import math

import lensfunpy
import numpy as np
import pytest

from trainables.lens.synlens import Profile, profiled_lenses

NAME = "Olympus M.Zuiko Digital ED 12mm f/2.0"
WIDTH, HEIGHT = 1025, 769
OFFSETS = np.arange(0, 512, 32)


def test_every_profile_has_an_aspect_ratio():
    assert all(Profile.look_up(name).focal > 0 for name in profiled_lenses())


@pytest.mark.parametrize(
    ("name", "focal_mm", "sensor_height_mm"), [(NAME, 12, 13), ("Canon EF 24mm f/2.8", 24, 24)]
)
def test_focal_is_in_half_heights_of_the_sensor(name, focal_mm, sensor_height_mm):
    assert Profile.look_up(name).focal == pytest.approx(2 * focal_mm / sensor_height_mm, rel=0.01)


def test_four_thirds_vignetting_matches_lensfun():
    lens = profiled_lenses()[NAME]
    modifier = lensfunpy.Modifier(lens, lens.crop_factor, WIDTH, HEIGHT)
    flags = lensfunpy.ModifyFlags.VIGNETTING
    modifier.initialize(12, 2, 1000, scale=1, pixel_format=np.float32, flags=flags, reverse=True)
    image = np.ones((HEIGHT, WIDTH, 3), np.float32)
    modifier.apply_color_modification(image)
    expected = image[HEIGHT // 2, WIDTH // 2 + OFFSETS, 0]
    actual = Profile.look_up(NAME).vignetting(OFFSETS / math.floor(HEIGHT / 2))
    assert expected[-1] < 0.8
    np.testing.assert_allclose(actual, expected, atol=2e-3)
