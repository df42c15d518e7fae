import pytest
import torch

from trainables.geometry import nudge
from trainables.lens import poses
from trainables.lens.bundle import Bundle
from trainables.lens.photometric.loss import PhotometricLoss
from trainables.lens.photometric.patterns import CHESSBOARD, pattern_of
from trainables.lens.photometric.rendering import Photos, pitch, place, render
from trainables.lens.screening import screen


@pytest.fixture(scope="module")
def truth(shoot):
    frames = shoot[1]()
    lens = screen(frames).lens
    return Bundle(frames, lens, poses.locate(lens, frames))


def draw(truth, pattern, change, pixels):
    """`change` is six of the pose, then the focal length, the blur, the level and the dimming."""
    focal = torch.nn.functional.pad(100 * change[6:7], (0, len(truth.parameters) - 1))
    lens = truth.lens.with_parameters(truth.parameters + focal)
    board = truth.frames.board[0, 20:21]
    tiles = place(lens.forward, nudge(truth.poses[0], change[:6]), board, pitch(truth.frames))
    blur, level, dimming = (10 * change[7:].float()).unbind()
    return render(
        pattern,
        tiles,
        pixels.flatten(0, 1).T[None].float(),
        blur=0.9 + blur,
        exposure=torch.stack([122 + 100 * level, torch.tensor(102.0)])[None],
        vignetting=lambda pixels: 1 - dimming * pixels[..., 0] / 640,
    ).view(pixels.shape[:2])


def window(truth):
    return truth.frames.pixels[0, 20].round() + torch.stack(
        torch.meshgrid(*[torch.arange(-10, 11)] * 2, indexing="xy"), -1
    )


def test_the_rendering_is_what_opencv_has_drawn(truth, shoot):
    pixels = window(truth)
    photo = torch.from_numpy(shoot[0]["0"])[pixels[..., 1].long(), pixels[..., 0].long()]
    rendered = draw(truth, CHESSBOARD, torch.zeros(10).double(), pixels)
    assert min((photo - way).square().mean().sqrt() for way in (rendered, 244 - rendered)) < 4


@pytest.mark.parametrize("kind", ["chessboard", "learned"])
def test_gradients_are_those_of_finite_differences(truth, kind):
    pattern, pixels = pattern_of(kind), window(truth)
    zero, steps = torch.zeros(10).double(), 1e-3 * torch.eye(10).double()
    jacobian = torch.func.jacrev(lambda change: draw(truth, pattern, change, pixels))(zero)
    for column, step in zip(jacobian.unbind(-1), steps, strict=True):
        slope = (draw(truth, pattern, step, pixels) - draw(truth, pattern, -step, pixels)) / 2e-3
        assert (column - slope).norm() < 0.1 * slope.norm()


def test_the_loss_grows_as_the_square_of_a_shift_in_pixels(truth, shoot):
    loss = PhotometricLoss(truth, Photos(CHESSBOARD, shoot[0].get))

    def shifted(pixels):
        rng = torch.Generator().manual_seed(0)
        project = lambda points: truth.lens.forward(points) + pixels  # noqa: E731
        return sum(loss(frame, project, truth.poses[frame], rng) for frame in range(8)) / 8

    with torch.no_grad():
        for shift in torch.tensor([[0.5, 0], [0, -0.5]]):
            grown = (shifted(shift) + shifted(-shift)) / 2 - shifted(0)
            assert grown == pytest.approx(0.25, rel=0.2)
