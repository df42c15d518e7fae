"""The Pareto front of two objectives, both to be minimised."""

import math
from collections.abc import Mapping


def pareto(points: Mapping[int, tuple[float, float]]) -> list[int]:
    """The trials that no other beats on both (loss, cost), lowest loss first.

    Of trials that are equal in both, only the first is kept.
    """
    front, cheapest = [], math.inf
    for trial, (_, cost) in sorted(points.items(), key=lambda item: (item[1], item[0])):
        if cost < cheapest:
            front.append(trial)
            cheapest = cost
    return front
