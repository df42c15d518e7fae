"""A stint: one trial's turn on a worker, from its checkpoint until it pauses or ends."""

import math
from dataclasses import dataclass, field
from pathlib import Path

from parfocal.inputs import Input
from parfocal.secret_store import SecretStore
from parfocal.space import Settings, Space
from parfocal.storage import Folder


@dataclass(frozen=True, kw_only=True)
class Site:
    """What all the stints of a run have in common."""

    out: Folder
    trainable: str = ""
    folder: str = "."
    """Where a worker finds the trainable."""
    inputs: dict[str, Input] = field(default_factory=dict)
    """By the value of the setting that names them."""
    secrets: SecretStore = field(default_factory=SecretStore)
    exports: bool = False
    parent_names: frozenset[str] = frozenset()
    """The names that the code or the space refers to as `../NAME`."""
    search_id: str = ""
    tracking_uri: str = ""
    new_files_log: Path | None = None
    """Where trials on the driver's node list the files that they create."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Stint:
    site: Site
    space: Space
    trial: int
    settings: Settings
    seed: int = 0
    checkpoint: int
    """The step to start from. 0 is the seed."""
    recorded: int
    """The steps that the journal has. Any that must be trained again are not reported."""
    scored_step: int = 0
    """The last recorded step that reported the metric."""
    rungs: list[int]
    device: str = ""
    """The device that the journal has for this trial."""
    needs_new_worker: bool = False
    gpus: float = 0
    deadline: float = math.inf
    """The time of day by which training must have stopped."""
    export: bool = False
    """Train no further than `recorded`, and export."""
    rehearsal: bool = False
    exported_files: dict[str, str] = field(default_factory=dict)
    """The digests of the files that an export replaces."""

    @property
    def log(self) -> str:
        return f"logs/trial-{self.trial}.log"
