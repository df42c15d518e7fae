"""Hyperparameter search on Ray Tune, logged to MLflow.

results = parfocal.run("space.toml", out="runs/mine", trials=50)
results = parfocal.load("runs/mine")
"""

from parfocal.errors import Failure, InputError
from parfocal.results import Results, load
from parfocal.search import run

__all__ = ["Failure", "InputError", "Results", "load", "run"]
