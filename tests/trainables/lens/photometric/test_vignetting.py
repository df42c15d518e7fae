from dataclasses import replace

import cv2
import numpy as np
import pytest

from benchmarks.board_photos import Camera
from trainables.lens.photometric.patterns import CHESSBOARD
from trainables.lens.photometric.refinement import refine
from trainables.lens.photometric.rendering import Photos
from trainables.lens.photometric.vignetting import fit_vignetting
from trainables.lens.screening import screen

CAMERA = Camera()
PIXELS = np.indices((480, 640))[::-1].transpose(1, 2, 0).astype(float)
PLANE = cv2.undistortPoints(PIXELS.reshape(-1, 1, 2), CAMERA.matrix, CAMERA.distortion)
LIGHTS = {
    "even": lambda board, room, image, draw: 1 + 0 * board[..., 0],
    "a ramp across the board": lambda board, room, image, draw: 1 + board @ (0.05 * draw),
    "a ramp across the image": lambda board, room, image, draw: 1 + image @ (0.3 * draw),
    "the same ramp in each image": lambda board, room, image, draw: 1 + 0.3 * image[..., 0],
    "a spot on the board": lambda board, room, image, draw: np.exp(-0.01 * (board**2).sum(-1)),
    "a lamp beside the camera": lambda board, room, image, draw: (
        (600 / ((room - [15, -10, 0]) ** 2).sum(-1)) ** (1 / 2.2)
    ),
}


def cos4(pixels, strength):
    return (1 + np.square((pixels - CAMERA.matrix[:2, 2]) / 525).sum(-1)) ** -strength


def measured(shoot, light, strength):
    photos, frames, views = shoot

    def read(name):
        rng, (turn, place) = np.random.default_rng(int(name)), views[name]
        to_room = np.column_stack([cv2.Rodrigues(turn)[0][:, :2], place])
        board = cv2.perspectiveTransform(PLANE, np.linalg.inv(to_room)).reshape(480, 640, 2)
        room = board @ to_room[:, :2].T + place
        lit = light(board.clip(-6, 6), room, PIXELS / [320, 240] - 1, rng.uniform(-1, 1, 2))
        exposed = photos[name] * lit * cos4(PIXELS, strength) * rng.uniform(0.55, 0.75)
        return exposed.round().clip(0, 255).astype(np.uint8)

    given = frames(0.05)
    result = refine(screen(given).lens, given, Photos(CHESSBOARD, read))
    return result, fit_vignetting(result)


@pytest.mark.parametrize("strength", [0, 1])
@pytest.mark.parametrize("light", LIGHTS)
def test_vignetting_is_within_a_percent_under_any_light(shoot, light, strength):
    result, found = measured(shoot, LIGHTS[light], strength)
    lens, corners = result.given.lens, result.frames.pixels.numpy()
    dimming = replace(lens, falloff=found.falloff).vignetting(corners)
    np.testing.assert_allclose(dimming, cos4(corners, strength), rtol=0.01)


def test_overexposed_photos_give_none(shoot):
    assert measured(shoot, lambda *_: 3, 0)[1] is None
