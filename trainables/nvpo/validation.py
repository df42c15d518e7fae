"""The score of a network: its optimizer from fixed starts, and its proposals."""

import math

import torch

from trainables.geometry import angle_between
from trainables.nvpo.anchors import PROPOSALS
from trainables.nvpo.batches import Examples
from trainables.nvpo.metrics import RECALLED, summarize
from trainables.nvpo.network import Network
from trainables.nvpo.optimizer import displace

START = math.radians(4.28)
"""How far the supplement's proposals are from the truth."""


@torch.no_grad()
def validate(network: Network, examples: Examples) -> dict[str, float]:
    """`summarize` of the optimizer's errors, and the share of directions near a proposal."""
    generator, errors, gaps = torch.Generator().manual_seed(0), [], []
    batches = examples.batches(list(range(len(examples))), 8, network.anchors.device)
    for inputs, directions, labelled in batches:
        features = network.encode(inputs)
        starts = displace(directions, torch.full(labelled.shape, START), generator)
        found = network.optimizer(features, starts, network.config.iterations)[-1]
        errors.append(angle_between(found, directions)[labelled])
        proposals, _ = network.propose(features, PROPOSALS)
        gaps.append(angle_between(directions[:, :, None], proposals[:, None]).amin(-1)[labelled])
    recall = (torch.cat(gaps).rad2deg() < RECALLED).double().mean()
    return summarize(torch.cat(errors).rad2deg().cpu().numpy()) | {"recall": float(recall)}
