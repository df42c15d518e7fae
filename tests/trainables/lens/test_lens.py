from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import save_file

from trainables.lens import Lens, load_lens
from trainables.lens.lens import ImagePlane
from trainables.lens.network import LIPSCHITZ, InvertibleResNet
from trainables.lens.parametric import EQUIDISTANT, PARAMETERS, PINHOLE, Parametric

SIZE = (640, 480)
CAMERA = {"fx": 500, "fy": 510, "cx": 321, "cy": 238}
MATRIX = np.array([[500, 0, 321], [0, 510, 238], [0, 0, 1.0]])
POINTS = np.random.default_rng(0).uniform([-0.5, -0.4, 1], [0.5, 0.4, 2], (200, 3))
PIXELS = np.stack(np.meshgrid(np.linspace(0, 639, 30), np.linspace(0, 479, 20)), -1)


def base(bend, reach=0.7, **values):
    parameters = torch.tensor([(CAMERA | values).get(name, 0.0) for name in PARAMETERS]).double()
    return Parametric(bend, parameters, limit=1, rim=1).covering(reach)


def wild_network(depth=5, width=32):
    """As an update with far too high a rate would leave it, and then constrained."""
    network, rng = InvertibleResNet(depth, width, 4, seed=0), torch.Generator().manual_seed(0)
    for parameter in network.parameters():
        parameter.data += torch.randn(parameter.shape, generator=rng)
    network.constrain(iterations=200)
    return network.requires_grad_(False)


@pytest.fixture(scope="module")
def lens():
    plane = ImagePlane(SIZE, torch.device("cpu"))
    blocks = tuple(plane.tabulate(block) for block in wild_network().blocks)
    return Lens(SIZE, base(PINHOLE, k2=-0.2, p1=1e-3), blocks)


def test_a_pinhole_base_is_opencvs_model():
    lens = Lens(SIZE, base(PINHOLE, k2=-0.25, k4=0.0625, k6=2**-7, p1=2**-9, p2=-(2**-10)))
    distortion = np.array([-0.25, 0.0625, 0, 0, 2**-7])
    radial, _ = cv2.projectPoints(POINTS, np.zeros(3), np.zeros(3), np.eye(3), distortion)
    tangential = np.array([0, 0, 2**-9, -(2**-10)])  # Ours acts on the distorted point.
    moved = np.pad(radial[:, 0], [(0, 0), (0, 1)], constant_values=1)
    expected, _ = cv2.projectPoints(moved, np.zeros(3), np.zeros(3), MATRIX, tangential)
    np.testing.assert_allclose(lens.project(POINTS), expected[:, 0], atol=1e-9)


def test_an_equidistant_base_is_opencvs_fisheye_and_goes_on_past_180_degrees():
    lens = Lens(SIZE, base(EQUIDISTANT, reach=2, k2=-(2**-5)))
    d = np.array([-(2**-5), 0, 0, 0])
    expected, _ = cv2.fisheye.projectPoints(POINTS[None], np.zeros(3), np.zeros(3), MATRIX, d)
    np.testing.assert_allclose(lens.project(POINTS), expected[0], atol=1e-9)
    behind = np.array([np.sin(1.9), 0, np.cos(1.9)])
    assert lens.project(behind)[0] == pytest.approx(321 + 500 * (1.9 - 1.9**3 / 32))
    np.testing.assert_allclose(lens.unproject(lens.project(behind)), behind, atol=1e-9)


def test_a_lens_that_would_fold_among_the_corners_is_refused():
    assert base(PINHOLE, k2=-1) is None


@pytest.mark.parametrize(("depth", "layers"), [(4, [2, 2]), (15, [8, 7]), (1, [1]), (0, [])])
def test_depth_and_width_shape_the_network(depth, layers):
    blocks = InvertibleResNet(depth, 24, 4, seed=0).blocks
    assert [len(block.hidden) for block in blocks] == layers
    assert all(layer.weight.shape[0] == 24 for block in blocks for layer in block.hidden)


def test_the_lipschitz_bound_is_enforced():
    for block in wild_network().blocks:
        layers = (*block.hidden, block.readout)
        norms = torch.stack([torch.linalg.matrix_norm(layer.weight, 2) for layer in layers])
        assert norms.prod() <= LIPSCHITZ * 1.001


def test_the_series_is_the_network(lens):
    xy = lens.plane.from_pixels(torch.tensor(PIXELS))
    for series, block in zip(lens.blocks, wild_network().blocks, strict=True):
        assert block(xy).std() > 1e-3
        torch.testing.assert_close(lens.plane.look_up(series, xy), block(xy), atol=1e-6, rtol=0)


def test_unproject_inverts_project_over_the_whole_image(lens):
    rays = lens.unproject(PIXELS)
    np.testing.assert_allclose(np.linalg.norm(rays, axis=-1), 1)
    np.testing.assert_allclose(lens.project(rays), PIXELS, atol=1e-6)


def test_tensors_get_true_gradients(lens):
    points, pixels = torch.tensor(POINTS[:2]), torch.tensor(PIXELS[5, 5:7])
    assert torch.autograd.gradcheck(lens.project, points.requires_grad_(), atol=1e-3)
    assert torch.autograd.gradcheck(lens.unproject, pixels.requires_grad_())
    assert lens.project(points.float()).dtype == torch.float32
    assert lens.project(np.empty((0, 3))).shape == (0, 2)


def test_a_saved_lens_loads_as_it_was_and_a_newer_one_is_refused(lens, tmp_path):
    lens.save(tmp_path)
    np.testing.assert_array_equal(load_lens(tmp_path).project(POINTS), lens.project(POINTS))
    save_file({"x": torch.zeros(1)}, tmp_path / "lens.safetensors", {"version": "4"})
    with pytest.raises(ValueError, match="Upgrade Parfocal"):
        load_lens(tmp_path)


def test_vignetting_is_kept_with_the_lens_and_has_gradients(lens, tmp_path):
    replace(lens, falloff=(1, 0.9, 0.5)).save(tmp_path)
    centre, corner = np.array([321, 238]), np.array([-0.5, 479.5])
    pixels = centre + np.outer([0, 0.25, 1, 2], corner - centre)
    dimmed = load_lens(tmp_path)
    np.testing.assert_allclose(dimmed.vignetting(pixels), [1, 0.95, 0.5, 0.5])
    assert torch.autograd.gradcheck(dimmed.vignetting, torch.tensor(pixels[1]).requires_grad_())


def test_a_lens_of_format_1_opens_with_no_vignetting(tmp_path):
    about = '{"size": [640, 480], "bend": 1.0, "limit": 1.2, "rim": 1.0, "outline": [600.0]}'
    tensors = {
        "parameters": base(PINHOLE).parameters[:21],
        "blocks.0": torch.zeros(40, 40, 2).double(),
    }
    save_file(tensors, tmp_path / "lens.safetensors", {"version": "1", "lens": about})
    old = load_lens(tmp_path)
    np.testing.assert_allclose(old.project(POINTS), (POINTS / POINTS[:, 2:] @ MATRIX.T)[:, :2])
    assert old.trusted(np.array([[590, 9], [610, 9]])).tolist() == [True, False]
    assert (old.vignetting(PIXELS) == 1).all()


def test_sensor_tilt_matches_opencv_and_is_stored(tmp_path):
    Lens(SIZE, base(PINHOLE, k2=-0.25, tau_x=0.125, tau_y=-0.0625)).save(tmp_path)
    tilted = load_lens(tmp_path)
    distortion = np.array([-0.25, *[0] * 11, 0.125, -0.0625])
    expected, _ = cv2.projectPoints(POINTS, np.zeros(3), np.zeros(3), MATRIX, distortion)
    np.testing.assert_allclose(tilted.project(POINTS), expected[:, 0], atol=1e-9)
    np.testing.assert_allclose(tilted.project(tilted.unproject(PIXELS)), PIXELS, atol=1e-6)


@pytest.mark.parametrize(("tau_x", "version", "parameter_count"), [(0, "2", 21), (0.1, "3", 23)])
def test_save_writes_format_3_only_for_sensor_tilt(tau_x, version, parameter_count, tmp_path):
    Lens(SIZE, base(PINHOLE, tau_x=tau_x)).save(tmp_path)
    with safe_open(tmp_path / "lens.safetensors", "pt") as file:
        assert file.metadata()["version"] == version
        assert len(file.get_tensor("parameters")) == parameter_count
