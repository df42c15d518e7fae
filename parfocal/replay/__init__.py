"""The driver and policy of a live search, run on recorded curves."""

from parfocal.replay.bench import Bench
from parfocal.replay.simulation import repeats, steps_to_target

__all__ = ["Bench", "repeats", "steps_to_target"]
