"""Detects that the frames of one calibration come from several cameras.

The evidence is either the fixed relative pose of a rig, or a grouping of the frames under which
separate lenses, fitted to first order, remove the disagreement between frames.
"""

import itertools
import math
import re
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from trainables.lens import poses
from trainables.lens.bundle import Bundle, Linearization, adjust, cost_after, minimize
from trainables.lens.frames import Frames
from trainables.lens.parametric import INTRINSICS
from trainables.lens.screening import Screening, screen

_FREE = (*INTRINSICS, "k2", "k4", "k6", "p1", "p2")
_GROUP_PARAMETER_COUNT = len(INTRINSICS) + 1
"""The first so many of `_FREE` differ between groups. The others are shared."""
_MIN_GROUP_SIZE = 3
_MAX_GROUP_COUNT = 12
_MAX_GROUP_ERROR_PIXELS = 1.5
_MIN_NOISE_PIXELS = 0.02
_PERMUTATION_COUNT = 300
_MAX_P_VALUE = 0.02
_MIN_F_STATISTIC = 4
_MAX_UNEXPLAINED_SHARE = 0.15
_MAX_COST_RATIO = 0.36
"""One camera with a bent board or a tilted sensor reaches 0.6 under its best split."""
_RIG_TOLERANCE = 0.15
"""The most that a rig's relative poses scatter, as a share of the board's own motion."""


class Grouping(NamedTuple):
    labels: Tensor
    """(frames,) the index of each frame's group."""
    patterns: list[str]
    """A glob for each group, if the frames' names give the grouping."""


def require_one_camera(frames: Frames) -> None:
    """Raise ValueError, naming the groups, if `frames` come from several cameras."""
    try:
        screening = screen(frames)
    except ValueError:
        screening = None
    for grouping in _group_by_name(frames.names):
        if _has_incompatible_group(frames, grouping, screening):
            raise ValueError(_describe_grouping(grouping, frames.names, "no one lens fits them"))
    screening = screening or screen(frames)
    kept = screening.kept
    if len(kept) < 2 * _MIN_GROUP_SIZE:
        return
    bundle = adjust(Bundle(kept, screening.lens, poses.locate(screening.lens, kept)), _FREE, 5)
    analysis, named = _VarianceAnalysis(bundle), list(_group_by_name(kept.names))
    cause = "separate lenses fit them better"
    if found := next((g for g in named if _is_rig(bundle, g)), None):
        cause = "their views keep the fixed relative pose of a rig"
    else:
        found = min(named, key=lambda g: analysis.compute_cost(g.labels), default=None)
        if not (found and analysis.is_significant(found.labels)):
            found = Grouping(_split_by_cost(analysis.quadratics), [])
            if not analysis.is_decisive(found.labels):
                return
    raise ValueError(_describe_grouping(found, kept.names, cause))


class _VarianceAnalysis:
    """Splits the cost into noise within frames, and disagreement between frames about the lens."""

    def __init__(self, bundle: Bundle) -> None:
        frame_count, size = len(bundle.frames), 1 + _GROUP_PARAMETER_COUNT
        self.quadratics = Linearization(bundle, _FREE).folds(frame_count)
        own = self.quadratics[:, :size, :size]
        self._noise_cost = float(cost_after(own, minimize(own, 1e-9)).minimum(own[:, 0, 0]).sum())
        freedom = 2 * int(bundle.frames.seen.sum()) - (6 + _GROUP_PARAMETER_COUNT) * frame_count
        self._variance = max(self._noise_cost / max(freedom, 1), _MIN_NOISE_PIXELS**2)
        self._merged = torch.zeros(frame_count, dtype=torch.long)

    def compute_cost(self, labels: Tensor) -> float:
        total = _expand_quadratics(self.quadratics, labels).sum(0)
        return float(cost_after(total, minimize(total)))

    def is_significant(self, labels: Tensor) -> bool:
        """A permutation test, for a grouping that was chosen without the data."""
        cost, added_count = self.compute_cost(labels), _GROUP_PARAMETER_COUNT * int(labels.max())
        gain = (self._merged_cost - cost) / added_count / self._variance
        if not self._has_disagreement(3) or gain < _MIN_F_STATISTIC * self._get_dispersion(labels):
            return False
        generator = torch.Generator().manual_seed(0)
        orders = (
            torch.randperm(len(labels), generator=generator) for _ in range(_PERMUTATION_COUNT)
        )
        better_count = sum(self.compute_cost(labels[o]) <= cost * (1 + 1e-9) for o in orders)
        return better_count <= _MAX_P_VALUE * _PERMUTATION_COUNT or self.is_decisive(labels)

    def is_decisive(self, labels: Tensor) -> bool:
        """A stricter test, for the best of all groupings."""
        excess, merged_excess = (self._get_dispersion(x) - 1 for x in (labels, self._merged))
        return self._has_disagreement(5) and (
            excess < _MAX_UNEXPLAINED_SHARE * merged_excess
            or self.compute_cost(labels) < _MAX_COST_RATIO * self._merged_cost
        )

    @cached_property
    def _merged_cost(self) -> float:
        return self.compute_cost(self._merged)

    def _get_dispersion(self, labels: Tensor) -> float:
        """Return the disagreement within the groups, over what noise alone would give."""
        freedom = _GROUP_PARAMETER_COUNT * (len(labels) - 1 - int(labels.max()))
        return (self.compute_cost(labels) - self._noise_cost) / freedom / self._variance

    def _has_disagreement(self, sigmas: float) -> bool:
        freedom = _GROUP_PARAMETER_COUNT * (len(self._merged) - 1)
        return self._get_dispersion(self._merged) > 1 + sigmas * math.sqrt(2 / freedom)


def _has_incompatible_group(frames: Frames, grouping: Grouping, joint: Screening | None) -> bool:
    """Return whether a group that the joint fit rejects has a lens of its own."""
    for label in range(len(grouping.patterns)):
        members = frames.take((grouping.labels == label).nonzero()[:, 0].tolist())
        if joint is None or 2 * len(joint.wrong_frames.keys() & members.names) > len(members):
            with suppress(ValueError):
                if screen(members).rms < _MAX_GROUP_ERROR_PIXELS:
                    return True
    return False


def _is_rig(bundle: Bundle, grouping: Grouping) -> bool:
    """Return whether the first two groups see each board from one fixed, nonzero relative pose."""
    first, second = (
        {
            name.replace(grouping.patterns[group].strip("*"), "", 1): index
            for index, name in enumerate(bundle.frames.names)
            if grouping.labels[index] == group
        }
        for group in (0, 1)
    )
    pairs = [(first[key], second[key]) for key in first.keys() & second.keys()]
    if len(pairs) <= _MIN_GROUP_SIZE:
        return False
    source, target = bundle.poses[torch.tensor(pairs).T]
    rotations = target[..., :3] @ source[..., :3].mT
    baselines = target[..., 3] - (rotations @ source[..., 3:])[..., 0]

    def measure_scatter(values: Tensor) -> float:
        return float((values - values.median(0).values).flatten(1).norm(dim=1).median())

    distance = float(source[..., 3].norm(dim=1).median())
    return (
        measure_scatter(rotations) < _RIG_TOLERANCE * measure_scatter(source[..., :3])
        and measure_scatter(baselines) < _RIG_TOLERANCE * measure_scatter(source[..., 3])
        and float(baselines.median(0).values.norm())
        > max(3 * measure_scatter(baselines), 0.005 * distance)
    )


def _expand_quadratics(quadratics: Tensor, labels: Tensor) -> Tensor:
    """Add each later group's offsets as unknowns: (frames, k, k) → (frames, k + more, k + more)."""
    size, count = quadratics.shape[-1], _GROUP_PARAMETER_COUNT
    is_member = torch.nn.functional.one_hot(labels)[:, 1:].to(quadratics)
    identity = torch.eye(size).to(quadratics)
    offsets = (is_member[:, None, :, None] * identity[:, None, 1 : 1 + count]).flatten(2)
    expansion = torch.cat([identity.expand(len(labels), -1, -1), offsets], 2)
    return expansion.mT @ quadratics @ expansion


def _group_by_name(frame_names: Sequence[str]) -> Iterator[Grouping]:
    """Yield the groupings by directory, and by each word or number in the names."""
    names = frame_names
    if all(re.fullmatch(r".+/\d", name) for name in names):  # The boards of one Deltille target.
        names = [name.rpartition("/")[0] for name in names]
    parts = [re.findall(r"\d+|[^\W\d_]+|[\W_]+", name) for name in names]
    counts = range(1, min(map(len, parts)) + 1)
    candidates = [[f"{name.rpartition('/')[0]}/*" for name in names]]
    candidates += [[f"{''.join(part[:n])}*" for part in parts] for n in counts]
    candidates += [[f"*{''.join(part[-n:])}" for part in parts] for n in reversed(counts)]
    candidates += [[f"*{''.join(part[max(n - 2, 0) : n + 1])}*" for part in parts] for n in counts]
    seen_labels = set()
    for frame_patterns in candidates:
        patterns = list(dict.fromkeys(frame_patterns))
        labels = tuple(map(patterns.index, frame_patterns))
        if labels in seen_labels or not 1 < len(patterns) <= _MAX_GROUP_COUNT:
            continue
        is_exact = all(
            fnmatchcase(name, pattern) == (label == index)
            for name, label in zip(names, labels, strict=True)
            for index, pattern in enumerate(patterns)
        )
        image_counts = Counter(dict(zip(names, labels, strict=True)).values())
        if is_exact and min(image_counts.values()) >= _MIN_GROUP_SIZE:
            seen_labels.add(labels)
            yield Grouping(torch.tensor(labels), patterns)


def _split_by_cost(quadratics: Tensor) -> Tensor:
    """Return the best labels, 0 or 1, that moving each frame to its better lens finds."""
    indices, generator = torch.arange(len(quadratics)), torch.Generator().manual_seed(0)
    starts = [indices * 2 // len(indices), indices % 2]
    starts += [torch.randperm(len(indices), generator=generator) % 2 for _ in range(16)]
    best_cost, best_labels = math.inf, starts[0]
    for labels in starts:
        for _ in range(10):
            expanded = _expand_quadratics(quadratics, labels)
            changes = minimize(expanded.sum(0) - expanded)  # Each without the frame that it judges.
            costs = cost_after(expanded, changes)
            if costs.sum() < best_cost:
                best_cost, best_labels = float(costs.sum()), labels
            is_moved = cost_after(_expand_quadratics(quadratics, 1 - labels), changes) < costs
            labels = torch.where(is_moved, 1 - labels, labels)
            if not is_moved.any() or labels.bincount(minlength=2).min() < _MIN_GROUP_SIZE:
                break
    return best_labels


def _describe_grouping(grouping: Grouping, names: Sequence[str], cause: str) -> str:
    if grouping.patterns:
        groups, example = " and ".join(grouping.patterns), shlex.quote(grouping.patterns[0])
    else:
        is_smaller = grouping.labels == grouping.labels.bincount().argmin()
        members = list(itertools.compress(names, is_smaller))
        listed = ", ".join(members[:12]) + (", …" if members[12:] else "")
        groups, example = f"({listed}) and the others", "GLOB"
    return (
        f"The frames {groups} come from different cameras or zoom settings: {cause}. Select one "
        f"camera with --frames {example}, or pass --one-camera if they are from one."
    )
