"""Which photos would make a calibration better."""

import math
from collections.abc import Iterator

import torch
from torch.nn.functional import normalize

from trainables.calibration.assessment import Assessment
from trainables.lens.bundle import Bundle

_ENOUGH_FRAMES = 12
_TILT = math.radians(15)
_FLAT = 0.003
_PARTS = (
    *("top left", "top", "top right"),
    *("left", "middle", "right"),
    *("bottom left", "bottom", "bottom right"),
)


def advice(assessment: Assessment) -> Iterator[str]:
    bundle = assessment.bundle
    if (count := len(bundle.frames)) < _ENOUGH_FRAMES:
        yield f"Add photos: {count} were used, and {_ENOUGH_FRAMES} or more give a steadier lens."
    if parts := _bare_parts(bundle):
        yield f"Add photos with the board at the {_listed(parts)}, if the picture reaches there."
    if edges := _missing_tilts(bundle):
        yield f"Add photos with the board's {_listed(edges)} edge tilted away by 20° to 45°."
    if (bow := assessment.metrics.get("board_bow", 0)) > _FLAT:
        yield f"The board is bent by {bow:.1%} of its length. Fix it to something flat."


def _bare_parts(bundle: Bundle) -> list[str]:
    """The ninths of the image that have no corner, or are trusted for less than two thirds."""
    lens, frames = bundle.lens, bundle.frames

    def ninth(pixels: torch.Tensor) -> torch.Tensor:
        x, y = (3 * pixels / pixels.new_tensor(lens.size)).clamp(0, 2).long().unbind(-1)
        return 3 * y + x

    grid, hit = lens.plane.grid(60), ninth(frames.pixels[frames.seen])
    trusted = lens.trusted(grid).float()
    return [
        part
        for i, part in enumerate(_PARTS)
        if i not in hit or trusted[ninth(grid) == i].mean() < 2 / 3
    ]


def _missing_tilts(bundle: Bundle) -> list[str]:
    sight, normal = normalize(bundle.points.mean(1), dim=-1), bundle.poses[..., 2]
    normal = normal * (normal * sight).sum(-1, keepdim=True).sign()
    x, y, _ = (normal - sight).unbind(-1)
    leans = {"left": x, "right": -x, "upper": y, "lower": -y}
    return [edge for edge, lean in leans.items() if lean.max() < _TILT]


def _listed(words: list[str]) -> str:
    return " and ".join(filter(None, (", ".join(words[:-1]), words[-1])))
