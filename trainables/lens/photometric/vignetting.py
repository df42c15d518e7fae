"""Telling the lens's vignetting from the light on the board.

Both dim a corner. Vignetting depends only on the distance from the optical centre, and is the same
in every frame. Light is smooth across the board, and may differ from frame to frame. The logarithm
of the brightness is fitted as their sum, and the data say how much there is of each kind of term.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from trainables.lens.photometric.mixed_model import Terms, fit_mixed
from trainables.lens.photometric.refinement import Refinement

_RADIAL_TERMS = 7
_FEWEST_CORNERS = 60
_SAMPLES = 129
_DARKEST = 0.05


class Vignetting(NamedTuple):
    falloff: tuple[float, ...]
    """As `Lens.falloff`."""
    rim: float
    """Its value at the outermost corner."""
    uncertainty: float
    """The standard deviation of that, as a share."""


def fit_vignetting(refined: Refinement) -> Vignetting | None:
    """None if too few corners have a brightness."""
    frames, lens, brightness = refined.given.frames, refined.given.lens, refined.brightness
    measured = brightness > 0
    if measured.sum() < _FEWEST_CORNERS:
        return None
    radius = lens.off_centre(frames.pixels)
    reach = float(radius[measured].max())
    radial = _radial(radius / reach)
    board = frames.board[..., :2] / frames.board.abs().max()
    image = (frames.pixels - frames.pixels.mean(1, keepdim=True)) / lens.plane.unit
    local = board - board.mean(1, keepdim=True)

    own, light = [*_smooth(local, 3), image], [*_smooth(board, 4), image]
    blurring = [refined.bleeding[..., None] ** power for power in (1, 2, 3)]
    shared = [*radial.split(1, -1), *blurring, *light]
    values = brightness.where(measured, 1).log()
    fit = fit_mixed(values, measured, Terms.of(shared), Terms.of(own))
    # The logarithm of a ramp of light is curved along the ramp, and so is that of a lamp's.
    lit = torch.cat(light, -1) @ fit.shared[_RADIAL_TERMS + len(blurring) :, None]
    lit += torch.cat(own, -1) @ fit.own[..., None]
    slope = lit - lit.mean(1, keepdim=True)
    fit = fit_mixed(values, measured, Terms.of([*shared, slope**2, slope**3]), Terms.of(own))

    weights = fit.shared[:_RADIAL_TERMS]
    radii = torch.linspace(0, 1, _SAMPLES).to(weights) / reach
    near_rim, rim = _radial(weights.new_tensor([0.9, 1]))
    beyond = ((rim - near_rim) @ weights / 0.1).clamp(max=0) * (radii - 1).clamp(min=0)
    # What is brighter than the centre is light that follows the camera, and no vignetting.
    falloff = (_radial(radii.clamp(max=1)) @ weights + beyond).exp().clamp(_DARKEST, 1)
    variance = rim @ fit.covariance[:_RADIAL_TERMS, :_RADIAL_TERMS] @ rim
    numbers = torch.cat(
        [falloff, torch.stack([(rim @ weights).exp().clamp(max=1), variance.sqrt()])]
    )
    *table, at_rim, uncertainty = (round(number, 5) for number in numbers.tolist())
    return Vignetting(tuple(table), at_rim, uncertainty)


def _radial(radius: Tensor) -> Tensor:
    """Even Chebyshev polynomials, less their values at the centre: (...) → (..., terms)."""
    orders = torch.arange(1, _RADIAL_TERMS + 1).to(radius)
    return (2 * orders * radius.clamp(max=1).acos()[..., None]).cos() - (-1) ** orders


def _smooth(xy: Tensor, most: int) -> list[Tensor]:
    """The monomials of each degree up to `most`, and the round bowl that a lamp makes."""
    x, y = xy.unbind(-1)
    degrees = ([x ** (n - k) * y**k for k in range(n + 1)] for n in range(most + 1))
    return [torch.stack(terms, -1) for terms in (*degrees, [x * x + y * y])]
