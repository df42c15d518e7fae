import math

import pytest
import torch

from trainables.geometry import angle_between
from trainables.nvpo.config import NvpoConfig
from trainables.nvpo.paper.conic import ConicConv, EfficientConicConv
from trainables.nvpo.paper.heads import Features
from trainables.nvpo.paper.hourglass import edge_field
from trainables.nvpo.recipes import build_network


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def read(image, x, y):
    """Bilinear, from the nearest point of the image."""
    x, y = min(max(x, 0), image.shape[2] - 1), min(max(y, 0), image.shape[1] - 1)
    total = torch.zeros(len(image))
    for row in range(math.floor(y), min(math.floor(y) + 2, image.shape[1])):
        for column in range(math.floor(x), min(math.floor(x) + 2, image.shape[2])):
            total += (1 - abs(x - column)) * (1 - abs(y - row)) * image[:, row, column]
    return total


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("point", [(2.3, 1.6), (-40.0, 13.0)])
def test_conic_convolution_equals_a_direct_loop(point, stride):
    layer, image = ConicConv(2, 3, stride).requires_grad_(False), torch.randn(2, 6, 8)
    scaled = torch.tensor([[(2 * point[0] + 1) / 8 - 1, (2 * point[1] + 1) / 6 - 1, 1]])
    found = layer(image[None], scaled)[0]
    assert found.shape == (3, 6 // stride, 8 // stride)
    for row in range(found.shape[1]):
        for column in range(found.shape[2]):
            p = complex(column + 0.5, row + 0.5) * stride - complex(0.5, 0.5)
            d = (complex(*point) - p) / abs(complex(*point) - p)
            expected = layer.kernel.bias.clone()
            for b in (-1, 0, 1):
                for a in (-1, 0, 1):
                    at = p + a * d + b * 1j * d
                    expected += layer.kernel.weight[..., b + 1, a + 1] @ read(
                        image, at.real, at.imag
                    )
            torch.testing.assert_close(found[:, row, column], expected, atol=1e-5, rtol=0)


def test_each_rotated_kernel_is_the_conic_convolution_towards_a_point_at_infinity():
    efficient, exact, image = EfficientConicConv(2, 3, 6), ConicConv(2, 3), torch.randn(1, 2, 7, 7)
    exact.kernel.weight.data, exact.kernel.bias.data = efficient.kernel.weight.data, torch.zeros(3)
    angles = torch.arange(6) * math.pi / 6
    points = torch.stack([angles.cos(), angles.sin(), torch.zeros(6)], -1)
    found = efficient(image.repeat(1, 6, 1, 1)).view(6, 3, 7, 7)
    torch.testing.assert_close(found, exact(image.expand(6, -1, -1, -1), points))


@pytest.mark.parametrize("degrees", [0, 10, 45, 120])
def test_the_edge_field_doubles_the_angle_of_stripes(degrees):
    angle, axis = math.radians(degrees), torch.arange(32.0)
    across = axis[:, None] * math.cos(angle) - axis * math.sin(angle)
    found = edge_field(100 * (across / 2).sin()[None, None])[0, 2:-2, 2:-2]
    expected = complex(math.cos(2 * angle), math.sin(2 * angle))
    assert (found - expected).abs().max() < 0.02


def test_turning_the_map_turns_the_optimizers_answer():
    optimizer = build_network(NvpoConfig(recipe="paper", width=8)).optimizer
    torch.nn.init.normal_(optimizer.heads[0].linear.weight, std=0.1)
    maps, camera = torch.randn(1, 8, 16, 16), torch.diag(torch.tensor([1.5, 1.5, 1]))[None]
    starts = torch.nn.functional.normalize(torch.randn(1, 5, 3), dim=-1)
    quarter = torch.tensor([[0.0, -1, 0], [1, 0, 0], [0, 0, 1]])  # What rot90 does to a row vector.
    image = 255 * torch.rand(1, 1, 8, 8).repeat_interleave(8, 2).repeat_interleave(8, 3)
    found = optimizer(Features(maps, camera, edge_field(image)), starts, 3)[-1]
    features = Features(maps.rot90(1, (2, 3)), camera, edge_field(image.rot90(1, (2, 3))))
    turned = optimizer(features, starts @ quarter, 3)[-1]
    assert angle_between(found, starts).min() > 1e-3
    assert angle_between(found @ quarter, turned).max() < 1e-5
