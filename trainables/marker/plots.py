"""The picture that shows whether an exported marker's σ can be believed."""

import numpy as np
from matplotlib.figure import Figure


def plot_sigma(error: np.ndarray, sigma: np.ndarray) -> Figure:
    """(n,) lengths of errors against their (n,) σ, in patch pixels."""
    kept = np.isfinite(sigma)
    error, sigma = error[kept], sigma[kept]
    figure = Figure(figsize=(10, 4.2), layout="constrained")
    figure.suptitle(f"σ on {len(kept)} held-out photos, of which {(~kept).sum()} were rejected")
    coverage, size = figure.subplots(1, 2)

    multiple = np.linspace(0, 4, 200)
    coverage.plot(multiple, 1 - np.exp(-(multiple**2) / 2), "k--", label="2-D Gaussian")
    coverage.set(xlim=(0, 4), xlabel="error ÷ σ", ylabel="share of keypoints within it")
    size.set(xlabel="σ (patch pixels)", ylabel="error (patch pixels)")
    if len(error):
        coverage.ecdf(error / sigma, label="measured")
        size.loglog(sigma, error, ".", alpha=0.25, ms=4)
        size.tick_params("x", which="both", labelrotation=45)  # Level ones overlap.
        groups = np.array_split(np.argsort(sigma), min(8, len(sigma)))
        sigmas, errors = ([np.sqrt(np.mean(v[g] ** 2)) for g in groups] for v in (sigma, error))
        size.plot(sigmas, errors, "o", color="C1", label="RMS of keypoints with a like σ")
        span = np.array([sigma.min(), sigma.max()])
        size.plot(span, np.sqrt(2) * span, "k--", label="√2 σ, as calibrated")
        size.legend(loc="lower right")
    coverage.legend(loc="lower right")
    return figure
