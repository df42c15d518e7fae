import math

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from trainables.geometry import angle_between, local_frame, nearest_rotation, rotation, turn


def directions(count):
    return torch.from_numpy(Rotation.random(count, random_state=0).apply([0, 0, 1]))


@pytest.mark.parametrize("degrees", [1e-3, 0.01, 0.028, 1, 45, 90])
def test_angles_are_exact_in_float32_and_ignore_sign(degrees):
    frames = Rotation.random(100, random_state=0)
    angle = math.radians(degrees)
    a, b = (
        torch.tensor(frames.apply(v)).float()
        for v in ([0, 0, 1], [math.sin(angle), 0, math.cos(angle)])
    )
    for sign in (1, -1):
        assert angle_between(a, sign * b).rad2deg().numpy() == pytest.approx(degrees, abs=2e-5)


def test_the_gradient_of_a_zero_angle_is_finite():
    a = directions(20).float().requires_grad_()
    angle_between(a, a.detach()).sum().backward()
    assert a.grad.isfinite().all()


def test_local_frames_are_rotations_that_lead_to_the_optical_axis():
    v = torch.cat([directions(50), torch.eye(3).double()])
    frames = local_frame(v)
    assert torch.allclose(frames @ frames.mT, torch.eye(3).double())
    assert torch.allclose(frames.det(), torch.ones(()).double())
    closer = turn(v[:50], torch.tensor([0.01, 0.0]).double().expand(50, 2))
    assert (closer[:, 2] > v[:50, 2].abs()).all()
    assert angle_between(closer, v[:50]).numpy() == pytest.approx(math.atan(0.01))


def test_rotations_agree_with_scipy():
    turns = Rotation.random(10, random_state=1)
    matrices = rotation(torch.tensor(turns.as_rotvec()))
    np.testing.assert_allclose(matrices, turns.as_matrix(), atol=1e-9)
    np.testing.assert_allclose(nearest_rotation(3 * matrices), turns.as_matrix(), atol=1e-9)
