"""What a search found, for people and programs to read."""

from dataclasses import asdict, dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from parfocal import journal
from parfocal.errors import InputError
from parfocal.history import History
from parfocal.records import Closed, SearchState
from parfocal.space import Settings, Space
from parfocal.storage import Folder, open_folder
from parfocal.trial import Trial, TrialState
from parfocal.verdict import Verdict, judge

if TYPE_CHECKING:
    import pyarrow


@dataclass(frozen=True)
class TrialResult:
    trial: int
    state: TrialState
    steps: int
    value: float | None
    """Its last score or, for a finalist, the mean of `seeds`. A diverged or failed one has none."""
    config: Settings
    error: str | None
    traceback: str | None
    seeds: list[float]
    """Its last score under each seed."""
    repeat_of: int | None
    tradeoff: float | None
    """Its value of the second objective."""
    device: str | None
    """`cpu`, or `cuda` and the GPU's model."""


class Results:
    def __init__(self, out: Path | str, history: History) -> None:
        self._history = history
        self.out = out
        """A folder, or an s3:// address."""
        best = history.best()
        self.exported: bool = best is not None and history.holds_export_of(best)
        """Whether `best/` holds the model of the best trial's score."""
        self.space: Space = history.space
        self.metric: str = history.space.metric
        self.state: SearchState = history.state
        self.reason: str = history.reason
        """Why the search failed, or ended short."""
        self.seconds: float = history.seconds(history.updated)
        self.trials: list[TrialResult] = [self._result(trial) for trial in history.trials]
        self.ranking: list[TrialResult] = [
            self.trials[trial.number] for trial in sorted(history.trials, key=history.standing)
        ]
        """Best first: by the rung reached, then by score."""
        self.best: TrialResult | None = next((t for t in self.ranking if t.value is not None), None)

    @cached_property
    def verdict(self) -> Verdict:
        return judge(self._history)

    def get_trial_record(self, result: TrialResult) -> Trial:
        return self._history.trials[result.trial]

    def table(self) -> pyarrow.Table:
        """One row for each step of each trial, as in `results.parquet`."""
        from parfocal.table import tabulate

        return tabulate(self._history)

    def to_dict(self) -> dict[str, Any]:
        """The document that `--json` prints."""
        return {
            "state": self.state,
            "reason": self.reason or None,
            "metric": self.metric,
            "mode": self.space.mode,
            "out": str(self.out),
            "best": self.best and asdict(self.best),
            **asdict(self.verdict),
            "trials": [vars(trial) for trial in self.trials],
        }

    def __repr__(self) -> str:
        return f"<Results of {self.out}: {self.state}, {len(self.trials)} trials, best {self.best}>"

    def _result(self, trial: Trial) -> TrialResult:
        return TrialResult(
            trial=trial.number,
            state=trial.state,
            steps=trial.step,
            value=trial.mean,
            config=self._history.config(trial),
            error=trial.error or None,
            traceback=trial.traceback or None,
            seeds=trial.seed_scores,
            repeat_of=trial.repeat_of,
            tradeoff=None if trial.cost is None else self.space.priced(trial.cost),
            device=trial.device or None,
        )


def load(out: str | PathLike[str]) -> Results:
    """The results in an output folder, also of a search that is still running."""
    folder = open_folder(out)
    return Results(folder.address, read_history(folder))


def read_history(folder: Folder) -> History:
    driven = journal.is_driven(folder)
    history = History(journal.Reader(folder).read())
    if not history.runs:
        raise InputError(f"{folder} holds no search. Give the output folder of one, as runs/NAME.")
    if history.state == "running" and not driven:
        history.apply(Closed("interrupted", "Its driver died.", time=history.updated))
    return history
