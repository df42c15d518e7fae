import numpy as np
import pytest
from scipy.special import erf

from trainables.geometry import centred_pinhole
from trainables.nvpo.baseline import lines_and_ransac
from trainables.nvpo.metrics import errors_to_nearest
from trainables.nvpo.polish import polish
from trainables.nvpo.scene import Scene, unit
from trainables.nvpo.segments import find_segments

CAMERA = centred_pinhole(500, 600, 400)


@pytest.mark.parametrize("degrees", [0.7, 22, 45, 101])
def test_an_edge_is_found_to_a_small_part_of_a_pixel(degrees):
    normal = np.array([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])
    distance = (np.stack(np.mgrid[:400, :600][::-1], -1) - [300.3, 200]) @ normal
    image = (128 + 80 * erf(distance)).round().astype(np.uint8)
    segments = find_segments(Scene(image, CAMERA))
    assert np.degrees(np.arcsin(abs(segments.across[0] @ [-normal[1], normal[0]]))) < 0.02
    assert abs((segments.middles[0] - [300.3, 200]) @ normal) < 0.05


def test_a_border_around_the_photo_is_no_line():
    image = np.pad(np.full((390, 590), 60, np.uint8), 5, constant_values=255)
    assert not len(find_segments(Scene(image, CAMERA)).lengths)


def test_the_polish_and_the_baseline_reach_the_truth(sticks):
    scene = sticks(CAMERA, (600, 400))
    polished = polish(find_segments(scene), unit(scene.directions + 0.01))
    assert errors_to_nearest(scene.directions, polished).max() < 0.3  # From about 0.8°.
    assert errors_to_nearest(scene.directions, lines_and_ransac(scene)).max() < 0.2
