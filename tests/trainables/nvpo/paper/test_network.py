import numpy as np
import pytest
import torch

from trainables.geometry import pinhole
from trainables.nvpo.config import NvpoConfig
from trainables.nvpo.recipes import build_network
from trainables.nvpo.scene import Scene


def network(layout):
    return build_network(NvpoConfig(recipe="paper", width=4, layout=layout))


@pytest.mark.parametrize(
    ("layout", "epochs", "decay", "shape"),
    [
        ("su3", 40, 30, (512, 512)),
        ("natural_scene", 160, 120, (512, 512)),
        ("holicity", 30, 24, (512, 512)),
        ("nyu_vp", 40, 30, (480, 640)),
    ],
)
def test_each_data_set_has_the_supplements_schedule(layout, epochs, decay, shape):
    paper = network(layout)
    rates = [paper.rate(epoch / epochs) for epoch in range(paper.schedule.epochs)]
    assert rates == [1] * decay + [0.1] * (epochs - decay)
    scene = Scene(np.zeros((48, 64), np.uint8), pinhole(50, 50, 30, 20))
    assert paper.prepare(scene, paper.config)[0].shape == shape


def test_a_flipped_direction_points_at_the_flipped_pixel():
    paper, image = network("natural_scene"), np.zeros((512, 512), np.uint8)
    image[100, 400] = 255
    prepared = paper.prepare(Scene(image, pinhole(300, 300, 240, 260)), paper.config)
    inputs = tuple(torch.tensor(np.stack([array] * 8)) for array in prepared)
    direction = torch.tensor([160 / 300, -160 / 300, 1]).expand(8, 1, 3)
    (images, cameras), directions = paper.augment(inputs, direction, torch.manual_seed(0))
    pixels = (((directions @ cameras.mT)[:, 0, :2] + 1) * 256 - 0.5).round().long()
    assert set(pixels[:, 0].tolist()) == {400, 111}
    assert (images[range(8), pixels[:, 1], pixels[:, 0]] == 255).all()
