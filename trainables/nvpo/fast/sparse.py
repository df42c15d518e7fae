"""A fixed sparse matrix that gradients pass through quickly."""

import warnings
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor


@dataclass(frozen=True)
class Sparse:
    """Keeps its transpose, which torch's own gradient would build again at every call."""

    matrix: Tensor
    transposed: Tensor

    @staticmethod
    def of(dense: Tensor) -> "Sparse":
        with warnings.catch_warnings(action="ignore"):  # Torch calls its CSR tensors a beta.
            return Sparse(dense.to_sparse_csr(), dense.T.contiguous().to_sparse_csr())

    @property
    def T(self) -> "Sparse":
        return Sparse(self.transposed, self.matrix)

    def __matmul__(self, values: Tensor) -> Tensor:
        """(columns, ...) → (rows, ...)."""
        return _Product.apply(self, values)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, sparse: Sparse, values: Tensor) -> Tensor:
        ctx.sparse = sparse
        return (sparse.matrix @ values.flatten(1).contiguous()).unflatten(1, values.shape[1:])

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor]:
        return None, ctx.sparse.T @ gradient
