"""The photometric loss for Adam, as recipe `paper` has it: the rendering against the photo."""

from collections.abc import Callable
from functools import cache, partial

import torch
from torch import Tensor, nn

from trainables.lens.bundle import Bundle
from trainables.lens.photometric.rendering import Photos, pitch, place, render
from trainables.marker.template import shown
from trainables.marker.tiles import Tiles
from trainables.marker.windows import Windows

_BINS = 20
"""Along the side of a corner's window."""
_ONE_IN = 16
"""Of the windows are drawn for each update."""
_NUDGE = 0.1
"""Pixels."""


class PhotometricLoss(nn.Module):
    """Its parameters are the vignetting, and each frame's blur and exposure."""

    def __init__(self, start: Bundle, photos: Photos) -> None:
        super().__init__()
        self._start, self._photos, self._side = start, photos, pitch(start.frames)
        self._sight = cache(self._look)
        self.vignetting = nn.Parameter(torch.zeros(3))
        # Logarithms: of the blur in pixels, of the level, of the contrast, and the light's slopes.
        self.looks = nn.ParameterList(torch.zeros(5) for _ in range(len(start.frames)))

    def forward(
        self, frame: int, project: Callable[[Tensor], Tensor], pose: Tensor, rng: torch.Generator
    ) -> Tensor:
        """The mean squared difference on some windows, scaled so that a shift of 1 px gives 1."""
        frames, look = self._start.frames, self.looks[frame]
        windows, exposure, steepness = self._sight(frame)
        some = torch.randperm(len(exposure), generator=rng)[::_ONE_IN].to(look.device)
        board = frames.board[frame, frames.seen[frame]][some]
        light = look[1:3] + board[:, :2].float() @ look[3:, None]
        rendered = render(
            self._photos.pattern,
            place(project, pose, board, self._side),
            windows.xy[some],
            blur=look[0].exp(),
            exposure=exposure[some] * light.exp(),
            vignetting=self._dimming,
        )
        squares = (rendered - windows.values[some]).square()
        # An edge that is twice as soft says half as much of a shift.
        return _mean(squares, windows.weight[some]) * look[0].exp().detach() / steepness

    def _dimming(self, pixels: Tensor) -> Tensor:
        squared = self._start.lens.off_centre(pixels).float().square()[..., None]
        return (squared ** torch.arange(1, 4).to(squared) @ self.vignetting).exp()

    @torch.no_grad()
    def _look(self, frame: int) -> tuple[Windows, Tensor, Tensor]:
        """The pixels about a frame's corners, a first (n, 2) exposure, and the loss's scale."""
        start, pattern = self._start, self._photos.pattern
        seen = start.frames.seen[frame]
        board, xy = start.frames.board[frame, seen], start.frames.pixels[frame, seen].float()
        tiles = place(start.lens.forward, start.poses[frame], board, self._side)._replace(xy=xy)
        pictures = self._photos.pictures(start.frames.names[frame])
        cut = pictures.windows(torch.zeros(len(xy)).long(), Tiles(*(t.cpu() for t in tiles)), _BINS)
        values, offsets, weight, _ = (part.to(xy) for part in cut)
        weight, pixels = weight * shown(pattern, tiles.locate(offsets)), offsets + xy[..., None]

        signs = torch.ones_like(xy[:, :1])
        if pattern.alternates:
            signs -= 2 * (((board - board[0]) / self._side).round().sum(1, keepdim=True) % 2)
        plain = torch.cat([torch.zeros_like(signs), signs], 1)
        draw = partial(render, pattern, tiles, blur=xy.new_ones(()), exposure=plain)
        ink, moved = (draw(pixels + shift, vignetting=_clear) for shift in (0, _NUDGE))
        level = _mean(values, weight)
        contrast = _mean((values - level) * ink, weight) / _mean(ink.square(), weight)
        steepness = _mean((contrast * (moved - ink)).square(), weight) / (2 * _NUDGE**2)
        exposure = torch.cat([level.expand_as(signs), contrast * signs], 1)
        return Windows(values, pixels, weight, cut.seen), exposure, steepness + 1e-9


def _clear(pixels: Tensor) -> Tensor:
    return pixels.new_ones(())


def _mean(values: Tensor, weight: Tensor) -> Tensor:
    return (values * weight).sum() / weight.sum().clamp(min=1e-9)
