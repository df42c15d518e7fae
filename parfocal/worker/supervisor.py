"""A detached process that cleans up after a worker, however the worker ends.

It is a shell that waits for the worker's end of a pipe to close. Python starts only if a task was
running then.
"""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from parfocal.worker.hooks import CONTEXT_VARIABLE
from parfocal.worker.trial_files import TrialFiles

_TASK_FILE = "task.pickle"
# In a background subshell, since Ray kills the direct children of a worker.
_SCRIPT = f"""
exec 3<&0
(trap '' TERM; read -r _ <&3; [ -e "$1/{_TASK_FILE}" ] && "$2" -P -c "$3" "$1"; rm -rf "$1") &
"""


class Supervisor:
    def __init__(self) -> None:
        self.scratch_directory = Path(tempfile.mkdtemp(prefix="parfocal-worker-")).resolve()
        """Only this user can read it. It is deleted when the worker ends."""
        code = (
            f"import sys; sys.path.insert(0, {str(Path(__file__).parents[2])!r})\n"
            f"from {__name__} import clean_up_task; clean_up_task(sys.argv[1])"
        )
        shell = subprocess.Popen(
            ["sh", "-c", _SCRIPT, "supervisor", self.scratch_directory, sys.executable, code],
            cwd="/",
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        shell.wait()
        assert shell.stdin
        self.close = shell.stdin.close
        os.register_at_fork(after_in_child=self.close)

    @contextmanager
    def supervise_task(self, files: TrialFiles) -> Iterator[None]:
        task_file = self.scratch_directory / _TASK_FILE
        task_file.write_bytes(pickle.dumps(files))
        try:
            yield
        finally:
            task_file.unlink()


def clean_up_task(scratch_directory: str) -> None:
    """Kill the processes that left the dead worker's process group, and sync the trial's files."""
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if scratch_directory in process.environ().get(CONTEXT_VARIABLE, ""):
                process.kill()
    files: TrialFiles = pickle.loads(Path(scratch_directory, _TASK_FILE).read_bytes())
    files.remove_links()
    files.sync_files()
