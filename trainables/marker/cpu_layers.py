"""Two of MobileNet's layers, with the same weights and gradients, by a quicker way on a CPU."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.grad import conv2d_weight


def swap_slow_layers(network: nn.Module) -> None:
    for name, layer in list(network.named_modules()):
        if isinstance(layer, nn.Conv2d) and layer.weight.shape[1:] == (1, 5, 5):
            network.set_submodule(name, _Depthwise(layer))
        elif isinstance(layer, nn.Conv2d) and name.endswith(("reduce", "expand", "conv_head")):
            network.set_submodule(name, _Pooled(layer))


class _Pooled(nn.Module):
    """A 1×1 convolution of 1×1 maps, which is a matrix product with less to set up."""

    def __init__(self, layer: nn.Conv2d) -> None:
        super().__init__()
        self.weight, self.bias = layer.weight, layer.bias

    def forward(self, maps: Tensor) -> Tensor:
        return F.linear(maps.flatten(1), self.weight.flatten(1), self.bias)[..., None, None]


class _Depthwise(nn.Module):
    """A 5×5 depthwise convolution.

    oneDNN has a fast kernel for the gradient of such weights only up to three columns. At five it
    is several times slower, so the gradient is taken in halves.
    """

    def __init__(self, layer: nn.Conv2d) -> None:
        super().__init__()
        self.weight, self.stride = layer.weight, layer.stride

    def forward(self, maps: Tensor) -> Tensor:
        return _InHalves.apply(maps, self.weight, self.stride)


class _InHalves(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, maps: Tensor, weight: Tensor, stride: tuple[int, int]) -> Tensor:
        context.save_for_backward(maps, weight)
        context.stride = stride
        return F.conv2d(maps, weight, None, stride, 2, 1, len(weight))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        (maps, weight), stride = context.saved_tensors, context.stride
        channels = len(weight)
        by_maps, _, _ = torch.ops.aten.convolution_backward(
            gradient, maps, weight, None, stride, [2, 2], [1, 1], False, [0, 0], channels, [1, 0, 0]
        )
        halves = [
            conv2d_weight(
                F.pad(maps, pad), (channels, 1, 5, width), gradient, stride, 0, 1, channels
            )
            for width, pad in ((3, (2, 0, 2, 2)), (2, (-1, 2, 2, 2)))
        ]
        return by_maps, torch.cat(halves, 3), None
