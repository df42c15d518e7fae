"""Proposals by learned line voting: segments vote for lines, and lines for the anchors on them."""

import math
from functools import cache

import torch
from torch import Tensor, nn

from trainables.nvpo.anchors import fibonacci_lattice, suppress
from trainables.nvpo.fast.sparse import Sparse
from trainables.nvpo.fast.votes import BALLOTS, Ballots, Voters, tally

_ANGLES, _OFFSETS = 90, 56
_REACH = math.radians(56)
"""The farthest from the optical axis that a line may pass."""
_BLUR = math.radians(1.5)
_CHANNELS, _WIDTH, _ROUNDS = 6, 64, 4
_NEIGHBOURS, _LEADERS = 7, 5


class LineVoting(nn.Module):
    """Voters → (rounds, b, anchors) logits.

    After the first round, a line counts for less where a likely anchor has claimed it, and each
    anchor is told how it stands to the leading ones, which reveals the third axis of a room.
    """

    anchors: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("anchors", fibonacci_lattice(), persistent=False)
        self.ballots = Ballots()
        self.lines = nn.Sequential(
            nn.Conv2d(BALLOTS, 8, 3, padding=(0, 1)),
            nn.ReLU(),
            nn.Conv2d(8, _CHANNELS, 3, padding=(0, 1)),
            nn.ReLU(),
        )
        seen = 3 * _CHANNELS + 1
        self.judges = nn.ModuleList(
            _judge(2 * seen + 4 * _LEADERS + 2 if later else seen) for later in range(_ROUNDS)
        )

    def forward(self, voters: Voters) -> Tensor:
        votes = _line_votes(voters.normals, self.ballots(voters.cues)).log1p()
        # Half a turn on, a line is the same line with its offset negated.
        wrapped = torch.cat([votes[..., -2:, :].flip(-1), votes, votes[..., :2, :].flip(-1)], -2)
        lines = self.lines(wrapped).flatten(-2).permute(2, 0, 1)
        incidence = _incidence(lines.device)

        first = self._count(incidence @ lines)
        rounds = [self.judges[0](first)[..., 0]]
        for judge in self.judges[1:]:
            belief = rounds[-1].detach().sigmoid()
            unclaimed = lines / (1 + 8 * (incidence.T @ belief))[..., None]
            counts = self._count(incidence @ unclaimed)
            rounds.append(judge(torch.cat([first, counts, self._standing(belief)], -1))[..., 0])
        return torch.stack(rounds).mT

    def _count(self, votes: Tensor) -> Tensor:
        """An anchor's votes beside its neighbours' and the best: (n, b, c) → (n, b, 3c + 1)."""
        votes = (votes / 4).log1p()
        around = _neighbourhood(votes.device) @ votes
        depth = self.anchors[:, None, 2:].expand(-1, votes.shape[1], -1)
        return torch.cat([votes, 5 * (votes - around), votes - votes.amax(0), depth], -1)

    def _standing(self, belief: Tensor) -> Tensor:
        """How each anchor lies to the leaders: (n, b) → (n, b, 4 × leaders + 2)."""
        around = _neighbourhood(belief.device) @ belief
        leaders = suppress(belief.T, self.anchors, _LEADERS)
        strength = belief.T.gather(1, leaders)
        cosine = self.anchors[leaders] @ self.anchors.T
        # A leader stands at the centre of the belief around it, which is finer than the anchors.
        pull = (cosine.abs() > math.cos(math.radians(7))) * cosine.sign() * belief.T[:, None]
        centres = nn.functional.normalize(pull @ self.anchors, dim=-1)
        cosine = (centres @ self.anchors.T).permute(2, 0, 1).abs()
        square, roughly = ((-((cosine / width) ** 2)).exp() for width in (0.07, 0.25))
        near = ((cosine - 1) * 30).exp()
        relations = [square, roughly, near, strength.expand_as(cosine)]
        return torch.cat([*relations, belief[..., None], around[..., None]], -1)


def _judge(inputs: int) -> nn.Sequential:
    answer = nn.Linear(_WIDTH, 1)
    nn.init.constant_(answer.bias, -4)  # Few anchors are vanishing points.
    hidden = nn.Linear(inputs, _WIDTH), nn.ReLU(), nn.Linear(_WIDTH, _WIDTH), nn.ReLU()
    return nn.Sequential(*hidden, answer)


def _line_votes(normals: Tensor, ballots: Tensor) -> Tensor:
    """(b, BALLOTS, angles, offsets). A normal is (cos φ cos ψ, sin φ cos ψ, sin ψ), 0 ≤ φ < π."""
    x, y, z = normals.unbind(-1)
    sign = torch.ones_like(y).copysign(y)
    row = torch.atan2(sign * y, sign * x) * (_ANGLES / math.pi)
    column = ((sign * z).clamp(-1, 1).asin() / _REACH + 1) * ((_OFFSETS - 1) / 2)
    votes = tally(ballots, row, column, (_ANGLES + 1, _OFFSETS))
    return torch.cat([votes[..., :1, :] + votes[..., -1:, :].flip(-1), votes[..., 1:-1, :]], -2)


@cache
def _incidence(device: torch.device) -> Sparse:
    """(anchors, lines): how nearly each line passes through each anchor, at any focal length."""
    axes = torch.arange(_ANGLES) * (math.pi / _ANGLES), torch.linspace(-_REACH, _REACH, _OFFSETS)
    phi, psi = torch.cartesian_prod(*axes).T
    normals = torch.stack([phi.cos() * psi.cos(), phi.sin() * psi.cos(), psi.sin()])
    miss = fibonacci_lattice() @ normals / _BLUR
    return Sparse.of(((-(miss**2) / 2).exp() * (miss.abs() < 2.5)).to(device))


@cache
def _neighbourhood(device: torch.device) -> Sparse:
    """(anchors, anchors): the mean over each anchor and its nearest."""
    anchors = fibonacci_lattice()
    closeness = (anchors @ anchors.T).abs()
    nearest = closeness.topk(_NEIGHBOURS).indices
    return Sparse.of(torch.zeros_like(closeness).scatter(1, nearest, 1 / _NEIGHBOURS).to(device))
