"""Board corners as a camera saw them, batched by frame."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

Size = tuple[int, int]
"""Width and height of the image in pixels."""

MIN_TRAINING_FRAMES = 3
VALIDATION_SHARE = 4


@dataclass(frozen=True, eq=False)
class Frames:
    """Frames padded to one length by repeating their own corners, so that all stays finite."""

    names: tuple[str, ...]
    board: Tensor
    """(frames, n, 3) corners on the target, centred and of about unit spread."""
    pixels: Tensor
    """(frames, n, 2) where they were seen."""
    seen: Tensor
    """(frames, n) false for padding."""
    size: Size
    weights: Tensor | None = None
    """(frames, n) factors on the corners' residuals in a fit. By default all are 1."""

    @classmethod
    def stack(cls, corners: Mapping[str, np.ndarray], size: Size) -> Self:
        """Batch each frame's rows of board x, y, z, pixel u, v and, optionally, weight."""
        counts = torch.tensor([len(rows) for rows in corners.values()])
        longest = int(counts.max())
        padded = torch.tensor(
            np.stack([np.resize(r, (longest, r.shape[1])) for r in corners.values()])
        )
        board = padded[..., :3] - padded[..., :3].mean((0, 1))
        seen = torch.arange(longest) < counts[:, None]
        weights = None
        if padded.shape[-1] > 5:  # With a mean square of 1, so that a cost stays in pixels².
            weights = padded[..., 5] / padded[..., 5][seen].square().mean().sqrt()
        return cls(tuple(corners), board / board.std(), padded[..., 3:5], seen, size, weights)

    @cached_property
    def residual_scales(self) -> Tensor:
        """(frames, n) the weights, and 0 for padding."""
        return self.seen if self.weights is None else self.seen * self.weights

    def __len__(self) -> int:
        return len(self.names)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Frames) and self._contents == other._contents

    def __hash__(self) -> int:
        return hash(self._contents)

    @cached_property
    def _contents(self) -> tuple[object, ...]:
        arrays = (
            t.cpu().numpy().tobytes() for t in (self.board, self.pixels, self.residual_scales)
        )
        return (self.names, self.size, self.pixels.device, *arrays)

    def take(self, frames: Sequence[int]) -> Self:
        index = list(frames)
        names = tuple(self.names[i] for i in index)
        return replace(self._map_corners(lambda tensor: tensor[index]), names=names)

    def to(self, device: torch.device) -> Self:
        return self._map_corners(lambda tensor: tensor.to(device))

    def thinned(self, most: int) -> Self:
        """At most `most` corners of each frame, the same ones on every call."""
        order = torch.rand(self.seen.shape, generator=torch.Generator().manual_seed(0))
        index = (order.to(self.seen.device) - self.seen.float()).argsort(1)[:, :most]
        rows = torch.arange(len(self), device=index.device)[:, None]
        return self._map_corners(lambda tensor: tensor[rows, index])

    def keeping(self, corners: Tensor) -> Self:
        """Only the corners of a (frames, n) mask, in their places. The rest become padding."""
        seen = self.seen & corners
        place = torch.arange(seen.shape[1], device=seen.device)
        donors = (~seen).int().argsort(dim=1, stable=True)
        donors = donors.take_along_dim(place % seen.sum(1, keepdim=True), 1)
        index = torch.where(seen, place, donors)[..., None]
        board, pixels = (t.take_along_dim(index, 1) for t in (self.board, self.pixels))
        return replace(self, board=board, pixels=pixels, seen=seen)

    def squared(self, residuals: Tensor) -> Tensor:
        """Each frame's weighted sum of squares: (..., frames, n, 2) → (..., frames)."""
        return (residuals * self.residual_scales[..., None]).square().sum(-1).sum(-1)

    def rms(self, residuals: Tensor) -> float:
        """Root mean square distance over every corner of (frames, n, 2) residuals, unweighted."""
        return float(((residuals.square().sum(-1) * self.seen).sum() / self.seen.sum()).sqrt())

    def _map_corners(self, function: Callable[[Tensor], Tensor]) -> Self:
        board, pixels, seen = map(function, (self.board, self.pixels, self.seen))
        weights = None if self.weights is None else function(self.weights)
        return replace(self, board=board, pixels=pixels, seen=seen, weights=weights)


@dataclass(frozen=True, eq=False)
class Capture:
    """All the frames of one camera, split by what they may be used for."""

    training: Frames
    test: Frames
    """Scored once, at export. May be empty."""
    skipped: tuple[str, ...] = ()
    """Frames whose corners do not fix a pose."""

    @classmethod
    def split(cls, corners: Mapping[str, np.ndarray], test: set[str], size: Size) -> Self:
        usable = {name: rows for name, rows in corners.items() if _fixes_a_pose(rows[:, :3])}
        training = [i for i, name in enumerate(usable) if name not in test]
        if len(training) < MIN_TRAINING_FRAMES:
            raise ValueError(
                f"only {len(training)} training frames have four corners that are not in one "
                f"line. A lens needs {MIN_TRAINING_FRAMES} such frames, and a good one a dozen."
            )
        frames = Frames.stack(usable, size)
        return cls(
            frames.take(training),
            frames.take([i for i, name in enumerate(usable) if name in test]),
            tuple(name for name in corners if name not in usable),
        )

    def hold_out(self) -> tuple[Frames, Frames]:
        """The training frames that a trial fits, and every fourth, on which it is scored."""
        indices = range(len(self.training))
        held = indices[1::VALIDATION_SHARE]
        return self.training.take([i for i in indices if i not in held]), self.training.take(held)


def _fixes_a_pose(board: np.ndarray) -> bool:
    if len(board) < 4:
        return False
    extent = np.linalg.svd(board - board.mean(0), compute_uv=False)
    return bool(extent[1] > 1e-3 * extent[0])
