from dataclasses import dataclass
from fractions import Fraction

import pytest
import torch

from parfocal.testing import check_trainable


class Walk:
    @dataclass(frozen=True, kw_only=True)
    class Config:
        stride: float = 1

    def __init__(self, config, *, seed, device, steps):
        self.stride, self.place = config.stride, torch.zeros(())
        self.rng = torch.Generator().manual_seed(seed)

    def step(self):
        self.place += self.stride * torch.randn((), generator=self.rng)
        return {"place": self.place}

    def state_dict(self):
        return {"place": self.place, "rng": self.rng.get_state()}

    def load_state_dict(self, state):
        self.place = state["place"]
        self.rng.set_state(state["rng"])


class Unseeded(Walk):
    def step(self):
        return {"place": torch.randn(())}


class Forgetful(Walk):
    def load_state_dict(self, state):
        self.place = state["place"]


class Pickled(Walk):
    def state_dict(self):
        return super().state_dict() | {"odd": Fraction(1, 3)}


class Silent(Walk):
    def step(self):
        return {}


@pytest.mark.parametrize("config", [None, {"stride": 2}, Walk.Config(stride=2)])
def test_a_sound_trainable_passes(config):
    assert check_trainable(Walk, config) is None


@pytest.mark.parametrize(
    ("trainable", "message"),
    [
        (Unseeded, "two curves from one seed"),
        (Forgetful, "changes when it is paused"),
        (Pickled, "holds fractions.Fraction"),
        (Silent, "reports no number"),
    ],
)
def test_each_fault_is_named(trainable, message):
    with pytest.raises(AssertionError, match=message):
        check_trainable(trainable)
