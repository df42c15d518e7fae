"""Aligning the middle tile of a patch. The tiles around it give its bend, and nothing else."""

import torch
from torch import Tensor

from trainables.marker.alignment import FINE, ROUGH, Fit, align
from trainables.marker.template import Template
from trainables.marker.tiles import Tiles, around, interpolate
from trainables.marker.windows import Pictures

_NEIGHBOURS = around(1)


def align_middle(template: Template, patches: Tensor, xy: Tensor) -> Fit:
    """Fit the tiles near (n, 2) `xy` in (n, 105, 105) grey patches, however they are turned."""
    pictures, which = Pictures(patches), torch.arange(len(patches))
    rough = align(template, pictures, which, Tiles.flat(xy, template.orient(patches, xy)), ROUGH)
    start = rough.tiles._replace(bend=_bend(template, pictures, rough))
    return align(template, pictures, which, start, FINE, rough.blur)


def _bend(template: Template, pictures: Pictures, middle: Fit) -> Tensor:
    xy, axes, _ = middle.tiles
    which = torch.arange(len(xy)).repeat_interleave(len(_NEIGHBOURS))
    start = Tiles.flat((xy[:, None] + _NEIGHBOURS.float() @ axes.mT).flatten(0, 1), axes[which])
    fit = align(template, pictures, which, start, ROUGH, middle.blur[which])
    found = torch.arange(len(which)).where(fit.sigma.isfinite() & (fit.seen > 0.5), -1)
    return interpolate(fit.tiles, found.view(len(xy), -1), _NEIGHBOURS).bend
