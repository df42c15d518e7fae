"""Figures 1 and 2 of the supplement, from the trials of a comparison."""

from collections import defaultdict
from collections.abc import Iterator
from statistics import geometric_mean, median
from typing import Any

import numpy as np
from matplotlib.figure import Figure

Trials = list[dict[str, Any]]

_METHODS = {
    "opencv": ("OpenCV's best model", "#868e96"),
    "mrcal": ("mrcal's best spline", "#e8890c"),
    "fast": ("Recipe fast", "#2c6fad"),
    "photometric": ("Recipe fast, photometric", "#2b9348"),
    "paper": ("Recipe paper", "#9c36b5"),
}
_ERROR = "True error in pixels, RMS"
_LEAST = 1e-8  # Below this, an error is rounding.


def against_noise(trials: Trials) -> Figure:
    """A line through the geometric mean over the cameras, and a dot for each."""
    figure = Figure(figsize=(8, 4.5), layout="constrained")
    plot = figure.subplots()
    for label, colour, some in _by_method(trials):
        errors = defaultdict(list)
        for trial in sorted(some, key=lambda trial: trial["noise"]):
            errors[trial["noise"]].append(_error(trial))
        plot.plot([*errors], [*map(geometric_mean, errors.values())], color=colour, label=label)
        plot.scatter([t["noise"] for t in some], [*map(_error, some)], 12, colour, alpha=0.6, lw=0)
    plot.set(xlabel="Keypoint noise, % of the spacing", ylabel=_ERROR, yscale="log")
    plot.grid(alpha=0.3)
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    return figure


def histogram(trials: Trials) -> Figure:
    """One for each method, over the same bins of half a decade."""
    methods, powers = list(_by_method(trials)), np.log10([*map(_error, trials)])
    bins = 10 ** np.arange(np.floor(powers.min()), np.floor(powers.max()) + 1.1, 0.5)
    figure = Figure(figsize=(8, 0.8 + 1.4 * len(methods)), layout="constrained")
    plots = figure.subplots(len(methods), sharex=True, sharey=True, squeeze=False)[:, 0]
    for plot, (label, colour, some) in zip(plots, methods, strict=True):
        middle = median(trial["true_rms"] for trial in some)
        plot.hist([*map(_error, some)], bins, color=colour, rwidth=0.9)
        plot.set_title(f"{label}: median {middle:.2g} px", loc="left", size=10)
        plot.set(xscale="log", ylabel="Lenses")
    plots[-1].set_xlabel(f"{_ERROR}, with smaller ones at {_LEAST:g}")
    return figure


def _by_method(trials: Trials) -> Iterator[tuple[str, str, Trials]]:
    for method, style in _METHODS.items():
        if some := [trial for trial in trials if trial["method"] == method]:
            yield *style, some


def _error(trial: dict[str, Any]) -> float:
    return max(trial["true_rms"], _LEAST)
