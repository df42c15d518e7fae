"""What a command costs, with all the processes that it starts."""

import contextlib
import os
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

ROOT = Path(__file__).resolve().parents[1]


@dataclass(frozen=True)
class Cost:
    wall: float
    cpu: float
    """Seconds over the whole machine, as Ray's workers are nobody's children when they end."""
    memory: int
    """The peak of the summed resident sets, in which shared pages count once for each process."""
    output: str


def measure(*command: object, folder: Path, memory: bool = False) -> Cost:
    # No command finds the scenes that an earlier one has cached.
    environment = os.environ | {"PYTHONPATH": str(ROOT), "TORCH_HOME": str(folder / ".torch")}
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        began, busy, peak = time.perf_counter(), _busy(), 0
        process = psutil.Popen(
            list(map(str, command)), cwd=folder, env=environment, stdout=output, stderr=errors
        )
        while memory and process.poll() is None:
            with contextlib.suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            with contextlib.suppress(psutil.TimeoutExpired):
                process.wait(0.1)
        status = process.wait()
        wall, cpu = time.perf_counter() - began, _busy() - busy
        output.seek(0)
        errors.seek(0)
        if status:
            raise subprocess.SubprocessError(f"{command} failed:\n{errors.read()}")
        return Cost(wall, cpu, peak, output.read())


def _busy() -> float:
    times = psutil.cpu_times()
    return times.user + times.nice + times.system
