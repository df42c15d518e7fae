"""The invertible ResNet: two blocks x + g(x), each g an MLP with a Lipschitz constant below 1."""

import math

import torch
from torch import Tensor, nn

LIPSCHITZ = 0.9
"""The most that a block's readout may stretch. Its other layers do not stretch at all."""


class Layer(nn.Module):
    """An affine map that can hold its own spectral norm down."""

    direction: Tensor

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        super().__init__()
        self.weight = nn.Parameter(weight)
        self.bias = nn.Parameter(bias)
        self.register_buffer("direction", torch.ones(weight.shape[1]))

    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.linear(x, self.weight, self.bias)

    @torch.no_grad()
    def constrain(self, bound: float, iterations: int) -> None:
        """Scale the weight to a spectral norm of at most `bound`, found by power iteration."""
        for _ in range(iterations):
            pulled = self.weight.T @ (self.weight @ self.direction)
            self.direction = nn.functional.normalize(pulled + 1e-9 * self.direction, dim=0)
        self.weight.div_(((self.weight @ self.direction).norm() / bound).clamp(min=1))


class Block(nn.Module):
    """The g of one residual block: (..., 2) → (..., 2). It starts at zero.

    Hidden layers start orthogonal, with sines between them. The input is scaled up and the output
    down by the same factor, which sets the size of the detail and leaves the bound as it is.
    """

    def __init__(self, layers: int, width: int, input_scale: float, rng: torch.Generator) -> None:
        super().__init__()
        self.gain = input_scale * math.sqrt(width / 2)  # The same detail at every width.
        first = torch.linalg.qr(torch.randn(width, 2, generator=rng)).Q.contiguous()
        hidden = [Layer(first, 2 * math.pi * torch.rand(width, generator=rng))]
        cosines = _cosine_transform(width) if layers > 1 else first
        for _ in range(layers - 1):
            # A scrambled cosine transform is orthogonal, without the cubic cost of a QR.
            signs = torch.randint(2, (width,), generator=rng) * 2.0 - 1
            weight = cosines[torch.randperm(width, generator=rng)].mul_(signs)
            hidden.append(Layer(weight, 0.1 * torch.randn(width, generator=rng)))
        self.hidden = nn.ModuleList(hidden)
        self.readout = Layer(torch.zeros(2, width), torch.zeros(2))

    def features(self, x: Tensor) -> Tensor:
        """What the readout sees: (..., 2) → (..., width)."""
        x = x.float() * self.gain
        for layer in self.hidden:
            x = layer(x).sin()
        return x / self.gain

    def forward(self, x: Tensor) -> Tensor:
        return self.readout(self.features(x)).to(x.dtype)

    def constrain(self, iterations: int) -> None:
        for layer in self.hidden.children():
            assert isinstance(layer, Layer)
            layer.constrain(1, iterations)
        self.readout.constrain(LIPSCHITZ, iterations)


class InvertibleResNet(nn.Module):
    """Undistorted to distorted image coordinates. `depth` counts the hidden layers in all."""

    def __init__(self, depth: int, width: int, input_scale: float, seed: int) -> None:
        super().__init__()
        rng = torch.Generator().manual_seed(seed)
        shares = [share for share in (depth - depth // 2, depth // 2) if share]
        self.layers = nn.ModuleList(Block(share, width, input_scale, rng) for share in shares)

    @property
    def blocks(self) -> list[Block]:
        return [block for block in self.layers if isinstance(block, Block)]

    def forward(self, x: Tensor) -> Tensor:
        for block in self.blocks:
            x = x + block(x)
        return x

    def constrain(self, iterations: int) -> None:
        """Bring every block back under its Lipschitz bound after an update."""
        for block in self.blocks:
            block.constrain(iterations)


def _cosine_transform(size: int) -> Tensor:
    """The orthogonal DCT-IV matrix."""
    index = torch.arange(size, dtype=torch.float64) + 0.5
    return torch.outer(index, index * math.pi / size).cos_().float() * math.sqrt(2 / size)
