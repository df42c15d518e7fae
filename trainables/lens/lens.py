"""A calibrated lens: what the trainable fits, exports and loads."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from trainables.geometry import pinhole
from trainables.lens import chebyshev
from trainables.lens.contraction import undo
from trainables.lens.frames import Size
from trainables.lens.parametric import PARAMETERS, SENSOR_TILT, Parametric
from trainables.stored import opened, store

FORMAT_VERSION = 3
"""Version 2 has no sensor tilt, and version 1 no falloff either."""
UNTILTED_FORMAT_VERSION = 2
"""Written whenever it holds the lens, so that earlier releases open the file."""
FILE = "lens.safetensors"

_MARGIN = 1.06  # The network also covers a rim around the image, as it moves points across it.
_CHUNK = 32_768
_SIDES = 64
_BEYOND = 0.02  # Of the diagonal.

Array = TypeVar("Array", np.ndarray, Tensor)


@dataclass(frozen=True, eq=False)
class ImagePlane:
    """The network's coordinates: zero at the image's centre, about ±1 along its longer side."""

    size: Size
    device: torch.device

    @property
    def unit(self) -> float:
        """Pixels per unit."""
        return _MARGIN * max(self.size) / 2

    @cached_property
    def centre(self) -> Tensor:
        return (torch.tensor(self.size, dtype=torch.float64, device=self.device) - 1) / 2

    @cached_property
    def extent(self) -> Tensor:
        return (2 * self.centre + 1) / max(self.size)

    def from_pixels(self, pixels: Tensor) -> Tensor:
        return (pixels - self.centre) / self.unit

    def grid(self, cells: int) -> Tensor:
        """(rows, columns, 2) pixels from edge to edge, `cells` along the longer side."""
        counts = (max(round(cells * side / max(self.size)), 2) for side in self.size)
        axes = (torch.linspace(0, side - 1, n) for side, n in zip(self.size, counts, strict=True))
        return torch.stack(torch.meshgrid(*axes, indexing="xy"), -1).to(self.centre)

    def to_pixels(self, xy: Tensor) -> Tensor:
        return xy * self.unit + self.centre

    def tabulate(self, function: Callable[[Tensor], Tensor]) -> Tensor:
        """The Chebyshev series of a smooth function over the image."""
        with torch.no_grad():
            return chebyshev.expand(function(chebyshev.nodes(self.extent) * self.extent).double())

    def look_up(self, series: Tensor, xy: Tensor) -> Tensor:
        return chebyshev.evaluate(series, xy / self.extent)


@dataclass(frozen=True, eq=False)
class Lens:
    """A parametric lens with the residual blocks of an invertible network on top.

    Pixels follow OpenCV: the centre of the top-left pixel is (0, 0); x points right, y down and z
    forward. NumPy in gives NumPy out; tensors in give tensors out, with gradients.
    """

    size: Size
    base: Parametric
    blocks: tuple[Tensor, ...] = ()
    """Each block's g as a Chebyshev series, so that a large network costs no more than a small."""
    outline: tuple[float, ...] = ()
    """How far the calibration's corners reach along evenly spread headings, in pixels."""
    falloff: tuple[float, ...] = ()
    """The vignetting at even steps of `off_centre`, from 0 to 1. Empty if it was not measured."""

    @cached_property
    def plane(self) -> ImagePlane:
        return ImagePlane(self.size, self.base.parameters.device)

    @property
    def matrix(self) -> np.ndarray:
        """The (3, 3) camera matrix of the parametric lens, less its skew."""
        return pinhole(*self.base.parameters[:4].tolist())

    def project(self, points: Array) -> Array:
        """(..., 3) points in the camera frame → (..., 2) pixels."""
        return self._map(Lens.forward, points, 3)

    def unproject(self, pixels: Array) -> Array:
        """(..., 2) pixels → (..., 3) unit rays in the camera frame."""
        return self._map(Lens.inverse, pixels, 2)

    def trusted(self, pixels: Array) -> Array:
        """(..., 2) pixels → (...) whether the calibration covers them."""
        return self._map(Lens._covers, pixels, 2)[..., 0] > 0

    def vignetting(self, pixels: Array) -> Array:
        """(..., 2) pixels → (...) the pixel value there, relative to the optical centre's."""
        return self._map(Lens._dimming, pixels, 2)[..., 0]

    def off_centre(self, pixels: Tensor) -> Tensor:
        """(..., 2) → (...) the distance from the optical centre, as a share of the furthest."""
        centre, middle = self.base.parameters[2:4], self.plane.centre
        return (pixels - centre).norm(dim=-1) / (middle + 0.5 + (centre - middle).abs()).norm()

    def seen_at(self, corners: Tensor) -> "Lens":
        """This lens, trusted within the convex hull of (n, 2) pixels and a little beyond it."""
        reach = (corners @ _headings(_SIDES, corners)).amax(0) + _BEYOND * math.hypot(*self.size)
        return replace(self, outline=tuple(reach.tolist()))

    def with_parameters(self, parameters: Tensor) -> "Lens":
        return replace(self, base=replace(self.base, parameters=parameters))

    def forward(self, points: Tensor) -> Tensor:
        """`project` for float64 tensors on the lens's device."""
        xy = self.plane.from_pixels(self.base.project(points))
        for series in self.active_blocks:
            xy = xy + self.plane.look_up(series, xy)
        return self.plane.to_pixels(xy)

    def inverse(self, pixels: Tensor) -> Tensor:
        """`unproject` for float64 tensors on the lens's device."""
        xy = self.plane.from_pixels(pixels)
        for series in reversed(self.active_blocks):
            xy = undo(partial(self.plane.look_up, series), xy)
        return self.base.unproject(self.plane.to_pixels(xy))

    @cached_property
    def active_blocks(self) -> list[Tensor]:
        """The blocks that shift anything."""
        return [series for series in self.blocks if series.any()]

    def _covers(self, pixels: Tensor) -> Tensor:
        reach = pixels @ _headings(len(self.outline), pixels)
        in_image = (pixels - self.plane.centre).abs() <= self.plane.centre + 0.5
        return torch.cat([reach <= pixels.new_tensor(self.outline), in_image], -1).all(-1, True)

    def _dimming(self, pixels: Tensor) -> Tensor:
        table = pixels.new_tensor(self.falloff or (1, 1))
        place = self.off_centre(pixels).clamp(max=1)[..., None] * (len(table) - 1)
        below = place.nan_to_num().long().clamp(max=len(table) - 2)
        return table[below].lerp(table[below + 1], place - below)

    def _map(self, function: Callable[["Lens", Tensor], Tensor], values: Array, last: int) -> Array:
        given = values if isinstance(values, Tensor) else torch.from_numpy(np.array(values))
        if given.shape[-1:] != (last,):
            raise ValueError(f"expected an array of shape (..., {last}), not {tuple(given.shape)}")
        lens = Lens.from_state(self.state(), given.device)
        chunks = given.reshape(-1, last).double().split(_CHUNK)
        mapped = torch.cat([function(lens, chunk) for chunk in chunks])
        mapped = mapped.reshape(*given.shape[:-1], mapped.shape[-1])
        if given.dtype == torch.float32:
            mapped = mapped.float()
        return mapped if isinstance(values, Tensor) else mapped.numpy()

    def state(self) -> dict[str, Any]:
        """The lens as tensors and plain values."""
        return {
            "size": list(self.size),
            "bend": self.base.bend,
            "limit": self.base.limit,
            "rim": self.base.rim,
            "parameters": self.base.parameters,
            "blocks": list(self.blocks),
            "outline": list(self.outline),
            "falloff": list(self.falloff),
        }

    @staticmethod
    def from_state(state: dict[str, Any], device: torch.device) -> "Lens":
        parameters = state["parameters"].to(device)
        if len(parameters) == len(PARAMETERS) - len(SENSOR_TILT):
            parameters = torch.nn.functional.pad(parameters, (0, len(SENSOR_TILT)))
        base = Parametric(state["bend"], parameters, state["limit"], state["rim"])
        blocks = tuple(block.to(device) for block in state["blocks"])
        outline, falloff = tuple(state["outline"]), tuple(state.get("falloff", ()))
        return Lens(tuple(state["size"]), base, blocks, outline, falloff)

    def save(self, folder: Path) -> None:
        state = self.state()
        tensors = {f"blocks.{i}": block for i, block in enumerate(state.pop("blocks"))}
        parameters, version = state.pop("parameters"), FORMAT_VERSION
        if not self.base.has_sensor_tilt:
            parameters, version = parameters[: -len(SENSOR_TILT)], UNTILTED_FORMAT_VERSION
        tensors["parameters"] = parameters
        store(folder / FILE, tensors, version, lens=json.dumps(state))


def _headings(count: int, like: Tensor) -> Tensor:
    """(2, count) unit vectors."""
    angles = torch.linspace(0, 2 * math.pi, count + 1).to(like)[:-1]
    return torch.stack([angles.cos(), angles.sin()])


def load_lens(folder: str | PathLike[str]) -> Lens:
    """The lens that a search exported to `folder`, such as `runs/lens_grid/best`.

    The search's own folder, or the file in it, will do too.
    """
    places = Path(folder, FILE), Path(folder, "best", FILE), Path(folder)
    path = next((place for place in places if place.is_file()), places[0])
    with opened(path, "lens", FORMAT_VERSION) as (tensors, metadata):
        state = {"parameters": tensors.pop("parameters"), "blocks": list(tensors.values())}
        return Lens.from_state(json.loads(metadata["lens"]) | state, torch.device("cpu"))
