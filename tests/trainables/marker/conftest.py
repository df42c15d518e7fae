import pytest
import torch

from trainables.marker import load_marker


@pytest.fixture(scope="session")
def marker():
    return load_marker()


@pytest.fixture(scope="session")
def random_weights(tmp_path_factory):
    """A file with the shapes of the paper's backbone, for tests that have no network."""
    from safetensors.torch import save_file

    from trainables.marker.networks import MobileNet

    torch.manual_seed(0)
    path = tmp_path_factory.mktemp("backbone") / "model.safetensors"
    save_file(MobileNet().backbone.state_dict(), path)
    return path
