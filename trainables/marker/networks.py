"""The two detectors. Each maps views to a keypoint, in pixels from the centre, and its σ."""

from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn

from trainables.marker.pattern import PATCH

BACKBONE = "mobilenetv3_small_100.lamb_in1k"


class Prediction(NamedTuple):
    offset: Tensor
    """(n, 2) pixels from the view's centre."""
    sigma: Tensor
    """(n,) pixels, along each axis."""
    votes: Tensor
    """(n, cells, 2) the offsets of which `offset` is a mean."""

    def negative_log_likelihood(self, keypoints: Tensor) -> Tensor:
        squared = (self.offset - keypoints).square().sum(-1)
        return (squared / (2 * self.sigma.square()) + 2 * self.sigma.log()).mean()


class VotingNet(nn.Module):
    """Five small convolutions on a grey crop, whose 5×5 output cells vote for the keypoint."""

    side = 48

    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        shapes = (1, 16, 4, 2), (16, 32, 3, 2), (32, 48, 3, 1), (48, 48, 3, 1), (48, 64, 3, 1)
        for inputs, outputs, kernel, stride in shapes:
            # Unpadded, so that a cell cannot tell where it is from the border.
            convolution = nn.Conv2d(inputs, outputs, kernel, stride, bias=False)
            layers += [convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]
        self.backbone = nn.Sequential(*layers)
        self.head = nn.Linear(64, 4)
        line = 4.0 * torch.arange(-2, 3) - 1  # The strides leave the last two pixels unread.
        self.cells = nn.Buffer(torch.cartesian_prod(line, line).flip(-1), persistent=False)

    def forward(self, views: Tensor) -> Prediction:
        grey = views.mean(1, keepdim=True)
        std, mean = torch.std_mean(grey, (2, 3), keepdim=True)
        features = self.backbone((grey - mean) / (std + 1e-3))
        offset, weight, log_sigma = self.head(features.flatten(2).mT).split([2, 1, 1], -1)
        votes, weight = self.cells + 4 * offset, weight.softmax(1)
        sigma = (weight * log_sigma).sum((1, 2)).exp()
        return Prediction((weight * votes).sum(1), sigma, votes)


class MobileNet(nn.Module):
    """The paper's detector: MobileNetV3-Small, then 1000 → 386 → 3."""

    side = PATCH

    def __init__(self) -> None:
        import timm

        super().__init__()
        self.backbone = timm.create_model(BACKBONE)
        self.head = nn.Sequential(nn.Linear(1000, 386), nn.ReLU(), nn.Linear(386, 3))

    def forward(self, views: Tensor) -> Prediction:
        views = views.contiguous(memory_format=torch.channels_last)
        outputs = self.head(self.backbone(views)).sigmoid()
        offset = PATCH * (outputs[:, :2] - 0.5)
        return Prediction(offset, PATCH / 2 * outputs[:, 2], offset[:, None])


NETWORKS: dict[str, type[VotingNet] | type[MobileNet]] = {"fast": VotingNet, "paper": MobileNet}


def pretrained_backbone(path: Path | None) -> dict[str, Tensor]:
    """MobileNet's ImageNet weights, from a safetensors file or else from the Hugging Face Hub."""
    from huggingface_hub import hf_hub_download
    from safetensors import SafetensorError
    from safetensors.torch import load_file

    try:
        weights = load_file(path or hf_hub_download(f"timm/{BACKBONE}", "model.safetensors"))
    except (OSError, SafetensorError) as error:
        raise ValueError(
            f"recipe paper needs its pretrained backbone, and {path or 'the Hugging Face Hub'} "
            f"did not give it ({type(error).__name__}). Download model.safetensors from "
            f"https://huggingface.co/timm/{BACKBONE} and pass --set weights=FILE."
        ) from None
    with torch.device("meta"):
        expected = MobileNet().backbone.state_dict()
    if {k: v.shape for k, v in weights.items()} != {k: v.shape for k, v in expected.items()}:
        raise ValueError(f"{path} does not hold the weights of timm/{BACKBONE}.")
    return weights
