"""A trained marker and its detector: what the trainable exports and `load_marker` returns."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from trainables.marker.networks import NETWORKS, MobileNet, VotingNet
from trainables.marker.patches import align_middle
from trainables.marker.pattern import PATCH, TILE
from trainables.marker.template import Template
from trainables.stored import opened, store

FORMAT_VERSION = 1
FILE = "marker.safetensors"
SHIPPED = Path(__file__).with_name("shipped")

_CENTRE = (PATCH - 1) / 2
_BATCH = 128

Array = TypeVar("Array", np.ndarray, Tensor)


class Keypoints(NamedTuple):
    xy: Tensor
    """(n, 2) pixels."""
    sigma: Tensor
    """(n,) pixels, along each axis."""

    @staticmethod
    def join(parts: Iterable["Keypoints"]) -> "Keypoints":
        return Keypoints(*map(torch.cat, zip(*parts, strict=True)))


@dataclass(frozen=True, eq=False)
class Marker:
    recipe: str
    tile: np.ndarray
    """(m, m, 3) RGB in [0, 1]: one period as printed, with the keypoint at its centre."""
    network: VotingNet | MobileNet
    threshold: float = 0.2
    """A tile whose σ is above this many patch pixels is rejected."""
    network_scale: float = 1.0
    """The factor that calibrates the network's σ."""
    alignment_scale: float = 1.0
    """The factor that calibrates the alignment's σ."""

    @cached_property
    def template(self) -> Template:
        return Template(torch.from_numpy(self.tile).mean(-1))

    def locate(self, patches: Array) -> tuple[Array, Array]:
        """The keypoint of the middle tile of (n, 105, 105, 3) RGB patches in [0, 1].

        A patch is three tiles across, with a keypoint some 9 px from its centre at most. Returns
        xy (n, 2), always finite, and σ (n,) along each axis, infinite for a rejected tile. The
        centre of the top-left pixel is (0, 0). Tensors come back without gradients.
        """
        given = patches if isinstance(patches, Tensor) else torch.from_numpy(np.array(patches))
        _check(given)
        guess, aligned = self.measure(given.detach().float().cpu())
        xy, sigma = aligned if self.recipe == "fast" else guess
        sigma = sigma.where(aligned.sigma.isfinite() & (sigma <= self.threshold), torch.inf)
        if isinstance(patches, Tensor):
            return xy.to(patches.device), sigma.to(patches.device)
        return xy.numpy(), sigma.numpy()

    def measure(self, patches: Tensor) -> tuple[Keypoints, Keypoints]:
        """What the network and then the alignment make of patches, before the threshold on σ."""
        if not len(patches):
            return (Keypoints(torch.zeros(0, 2), torch.zeros(0)),) * 2
        guesses, aligned = zip(*map(self._measure, patches.split(_BATCH)), strict=True)
        return Keypoints.join(guesses), Keypoints.join(aligned)

    @torch.no_grad()
    def guess(self, patches: Tensor) -> Keypoints:
        """The network's keypoints in (n, 105, 105, 3) patches."""
        side = self.network.side
        first = (PATCH - side) // 2
        views = patches[:, first : first + side, first : first + side].permute(0, 3, 1, 2)
        offset, sigma, _ = self.network(views)
        xy = (offset + first + (side - 1) / 2).nan_to_num(_CENTRE).clamp(0, PATCH - 1)
        return Keypoints(xy, self.network_scale * sigma)

    def save(self, folder: Path) -> None:
        tensors = {f"network.{k}": v for k, v in self.network.state_dict().items()}
        tensors["tile"] = torch.from_numpy(self.tile)
        numbers = self.threshold, self.network_scale, self.alignment_scale
        tensors["sigma"] = torch.tensor(numbers, dtype=torch.float64)
        store(folder / FILE, tensors, FORMAT_VERSION, recipe=self.recipe)

    def _measure(self, patches: Tensor) -> tuple[Keypoints, Keypoints]:
        guess = self.guess(patches)
        fine = align_middle(self.template, patches.mean(-1), guess.xy)
        # Further out, a keypoint may as well be the next tile's.
        found = fine.sigma.isfinite() & ((fine.tiles.xy - _CENTRE).abs() < 0.4 * TILE).all(1)
        xy = fine.tiles.xy.where(found[:, None], guess.xy)
        return guess, Keypoints(xy, self.alignment_scale * fine.sigma.where(found, torch.inf))


def load_marker(folder: str | PathLike[str] | None = None) -> Marker:
    """The marker that a search exported to `folder`, such as `runs/marker_lrs/best`.

    With no folder, the shipped one.
    """
    path = Path(SHIPPED if folder is None else folder) / FILE
    with opened(path, "marker", FORMAT_VERSION) as (tensors, metadata):
        tile, numbers = tensors.pop("tile").numpy(), tensors.pop("sigma").tolist()
        network = NETWORKS[metadata["recipe"]]().eval()
        network.load_state_dict({k.removeprefix("network."): v for k, v in tensors.items()})
    return Marker(metadata["recipe"], tile, network, *numbers)


def _check(patches: Tensor) -> None:
    if patches.shape[1:] != (PATCH, PATCH, 3):
        raise ValueError(f"expected patches of shape (n, 105, 105, 3), not {tuple(patches.shape)}")
    if not patches.is_floating_point():
        raise ValueError(f"expected patches in [0, 1], not of {patches.dtype}. Divide by 255.")
    if not patches.isfinite().all():
        raise ValueError("the patches hold values that are not finite.")
