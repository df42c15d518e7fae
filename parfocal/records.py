"""What the journal holds: one record for each thing that happens in a search."""

import time
from dataclasses import dataclass, field
from typing import Literal

from parfocal.space import Settings, Space

SearchState = Literal["running", "interrupted", "finished", "failed"]


@dataclass(frozen=True, slots=True)
class _Timed:
    time: float = field(default_factory=time.time, kw_only=True)


@dataclass(frozen=True, slots=True)
class Opened(_Timed):
    """A driver begins a search, or takes it up again under the same `search`."""

    search: str
    space: Space
    text: str
    """The space's file."""
    budget: float | None = None
    digests: dict[str, str] = field(default_factory=dict)
    """Of the trainable's source and of each data file."""
    versions: dict[str, str] = field(default_factory=dict)
    redacted: list[str] = field(default_factory=list)
    """The hyperparameters whose stored values have secrets removed."""


@dataclass(frozen=True, slots=True)
class Drawn(_Timed):
    trial: int
    settings: Settings
    """Those that are searched."""
    bracket: int = 0
    repeat_of: int | None = None
    """The finalist that it trains again, under the next seed."""


@dataclass(frozen=True, slots=True)
class Started(_Timed):
    """A trial is sent on towards the step `until`, where it pauses."""

    trial: int
    until: int


@dataclass(frozen=True, slots=True)
class DeviceAssigned(_Timed):
    trial: int
    device: str
    """`cpu`, or `cuda` and the GPU's model."""


@dataclass(frozen=True, slots=True)
class Stepped(_Timed):
    trial: int
    step: int
    metrics: dict[str, float]
    seconds: float = 0
    setup: float = 0
    """Seconds spent building or restoring the trainable before this step."""


@dataclass(frozen=True, slots=True)
class Retrained(_Timed):
    """A trial was trained to its last scored step again. `score` replaces the earlier model's."""

    trial: int
    step: int
    score: float
    cause: str


@dataclass(frozen=True, slots=True)
class Ended(_Timed):
    """A trial has no more steps to take: its function has returned."""

    trial: int
    score: float | None = None
    """The final score, if the function returned one."""


@dataclass(frozen=True, slots=True)
class Saved(_Timed):
    """A checkpoint is on disk. Step 0 says that the trial no longer has one."""

    trial: int
    step: int


@dataclass(frozen=True, slots=True)
class Halted(_Timed):
    """A trial pauses short of its rung: time or memory ran out, or something broke."""

    trial: int
    crashed: bool = False
    fault: str = ""
    """A failure of storage or of a node's set-up, which stops the search."""
    worker_error: str = ""
    """An error that earlier trials in the worker may have caused. The retry needs a new worker."""


@dataclass(frozen=True, slots=True)
class Sized(_Timed):
    """A trial needs at least this share of a GPU's memory."""

    trial: int
    share: float


@dataclass(frozen=True, slots=True)
class Failed(_Timed):
    trial: int
    error: str
    traceback: str = ""


@dataclass(frozen=True, slots=True)
class Exported(_Timed):
    trial: int
    step: int
    seconds: float
    rehearsal: bool = False
    """It was made only to be timed, and is not in `best/`."""
    error: str = ""
    files: dict[str, str] = field(default_factory=dict)
    """The SHA-256 of each exported file, by its path in `best/`."""


@dataclass(frozen=True, slots=True)
class Closed(_Timed):
    state: SearchState
    reason: str = ""


Record = (
    Opened
    | Drawn
    | Started
    | DeviceAssigned
    | Stepped
    | Retrained
    | Ended
    | Saved
    | Sized
    | Halted
    | Failed
    | Exported
    | Closed
)
