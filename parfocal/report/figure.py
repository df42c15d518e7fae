"""The picture that a trainable draws of all its finished trials."""

import sys
from collections.abc import Callable
from typing import Any

from parfocal.errors import describe
from parfocal.history import History
from parfocal.space import Settings
from parfocal.storage import Folder
from parfocal.terminal import print_text

FILE = "trials.png"


def write(history: History, out: Folder, plot: Callable[[list[Settings]], Any]) -> None:
    """`plot` gets each trial's settings and last metrics. A fault in it costs only the picture."""
    finished = (trial for trial in history.trials if trial.state == "finished")
    if rows := [history.config(trial) | trial.steps[-1].metrics for trial in finished]:
        try:
            with out.writing(FILE) as file:
                plot(rows).savefig(file, format="png")
        except Exception as error:
            print_text(f"{FILE} was not drawn: {describe(error)}", file=sys.stderr)
