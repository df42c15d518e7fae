"""The network for a recipe's name."""

import torch

from trainables.nvpo.config import NvpoConfig
from trainables.nvpo.fast.network import FastNetwork
from trainables.nvpo.network import Network
from trainables.nvpo.paper.network import PaperNetwork

RECIPES: dict[str, type[Network]] = {"fast": FastNetwork, "paper": PaperNetwork}


def build_network(config: NvpoConfig, seed: int = 0) -> Network:
    """A network on the CPU whose weights depend on `seed` alone."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return RECIPES[config.recipe](config)
