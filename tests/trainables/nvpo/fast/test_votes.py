import numpy as np
import torch

from trainables.nvpo.config import NvpoConfig
from trainables.nvpo.fast.sparse import Sparse
from trainables.nvpo.fast.votes import tally
from trainables.nvpo.recipes import build_network


def test_a_tally_is_a_sum_of_tents_and_loses_what_falls_outside():
    rng = np.random.default_rng(0)
    ballots, (row, column) = rng.random((2, 3, 200)), rng.uniform(-3, 9, (2, 2, 200))
    down, across = (
        np.maximum(1 - np.abs(at[..., None] - np.arange(n)), 0) for at, n in ((row, 5), (column, 7))
    )
    found = tally(*map(torch.tensor, (ballots, row, column)), (5, 7))
    np.testing.assert_allclose(found, np.einsum("mcn,mny,mnx->mcyx", ballots, down, across))


def test_a_sparse_product_has_the_dense_value_and_gradient():
    generator = torch.manual_seed(0)
    dense = torch.randn(5, 7, generator=generator).relu().double()
    values = torch.randn(7, 2, 3, generator=generator).double().requires_grad_()
    torch.testing.assert_close(Sparse.of(dense) @ values, torch.tensordot(dense, values, 1))
    assert torch.autograd.gradcheck(Sparse.of(dense).__matmul__, values)


def test_augmented_lines_still_pass_through_their_augmented_direction():
    generator = torch.manual_seed(0)
    directions, rays = (
        torch.nn.functional.normalize(torch.randn(32, n, 3, generator=generator), dim=-1)
        for n in (1, 20)
    )
    inputs = rays, torch.linalg.cross(rays, directions), torch.ones(32, 20, 5)
    (_, normals, _), moved = build_network(NvpoConfig()).augment(inputs, directions, generator)
    misses = (normals * moved).sum(-1).abs().amax(-1)
    assert (moved - directions).norm(dim=-1).median() > 0.3
    assert misses.median() < 1e-5
    assert misses.max() < 0.06  # A third of the scenes are jittered.
