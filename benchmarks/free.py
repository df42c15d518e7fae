"""A trainable whose steps cost nothing. It imports no torch, which spares the peer most."""

import math
from dataclasses import dataclass
from typing import Any


def drawn_space(trainable: str) -> str:
    """The text of a space with two drawn settings, for a class of this module."""
    return f"""
        trainable = "benchmarks.free:{trainable}"
        metric = "loss"
        mode = "min"
        steps = 27
        search.lr.loguniform = [1e-5, 1e-1]
        search.momentum.uniform = [0, 1]
    """


class Free:
    @dataclass(frozen=True, kw_only=True)
    class Config:
        depth: int = 4
        width: int = 128
        lr: float = 1e-3
        momentum: float = 0.9

    def __init__(self, config: Config, **_: Any) -> None:
        self._floor = (math.log10(config.lr) + 3) ** 2 + (config.momentum - 0.9) ** 2
        self._floor += 1 / config.depth + 1 / config.width
        self._step = 0

    def step(self) -> dict[str, float]:
        self._step += 1
        return {"loss": self._floor + 1 / self._step}

    def state_dict(self) -> dict[str, Any]:
        return {"step": self._step}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._step = state["step"]


class Talkative(Free):
    """Sends each step as a report of its own, as a trainable whose steps take time does."""

    def __init__(self, config: Free.Config, **_: Any) -> None:
        from parfocal.worker import training

        super().__init__(config)
        training._REPORT_SECONDS = 0
