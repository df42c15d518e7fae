"""A conformance test for authors of trainables."""

import math
import tempfile
from pathlib import Path
from typing import Any

import torch

from parfocal import checkpoints
from parfocal.trainable import Trainable, check_shape, take_step

Curve = list[dict[str, float]]


def check_trainable(
    trainable: type,
    config: Any = None,
    *,
    steps: int = 4,
    device: str | torch.device = "cpu",
    tolerance: float = 0,
) -> None:
    """Prove that one seed gives one curve, and that a restored run equals an unbroken one.

    `config` is an instance of the trainable's Config or a dict of settings. `tolerance` is the
    relative difference to allow, for GPU kernels that do not repeat exactly. Raises
    AssertionError.
    """
    kind = check_shape(trainable)
    if config is None or isinstance(config, dict):
        config = kind.Config(**config or {})

    def build() -> Trainable:
        return kind(config, seed=0, device=torch.device(device), steps=steps)

    def compare(curve: Curve, first: int, fault: str) -> None:
        for step, metrics in enumerate(curve, first):
            if not _equal(metrics, unbroken[step - 1], tolerance):
                raise AssertionError(
                    f"{kind.__name__} {fault}\nStep {step}: {unbroken[step - 1]}, then {metrics}."
                )

    unbroken = _curve(build(), steps)
    if not any(unbroken):
        raise AssertionError(f"{kind.__name__} reports no number. Return a dict of them from step.")
    with tempfile.TemporaryDirectory() as folder:
        paused, pause, file = build(), max(steps // 2, 1), Path(folder, "state.pt")
        fault = "gives two curves from one seed. Take all randomness from `seed`."
        compare(_curve(paused, pause), 1, fault)
        checkpoints.save(paused.state_dict(), file)
        compare(_curve(paused, steps - pause), pause + 1, fault)

        restored = build()
        try:
            state = checkpoints.load(file)
        except ValueError as error:
            raise AssertionError(f"{kind.__name__}: {error}") from None
        restored.load_state_dict(state)
        fault = (
            "changes when it is paused and restored. Put all that a step changes into state_dict: "
            "the optimizer, the step count and any generator too."
        )
        compare(_curve(restored, steps - pause), pause + 1, fault)
        if hasattr(restored, "export"):
            (export := Path(folder, "export")).mkdir()
            restored.export(export)


def _curve(trainable: Trainable, steps: int) -> Curve:
    return [take_step(trainable) for _ in range(steps)]


def _equal(a: dict[str, float], b: dict[str, float], tolerance: float) -> bool:
    return a.keys() == b.keys() and all(
        math.isclose(a[key], b[key], rel_tol=tolerance)
        or (math.isnan(a[key]) and math.isnan(b[key]))
        for key in a
    )
