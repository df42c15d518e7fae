"""The process that keeps MLflow up to date, so that the search never waits for it.

It reads the journal as any other reader does, and ends when its standard input closes: when the
driver is done, or dead.
"""

import fcntl
import gc
import hashlib
import json
import os
import select
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from parfocal.errors import describe
from parfocal.imports import importing
from parfocal.redaction import redact_text
from parfocal.storage import Disk, Folder, open_folder
from parfocal.tracking import store

_POLL_SECONDS = 1.0
_HTTP = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0", "MLFLOW_HTTP_REQUEST_TIMEOUT": "10"}
_SECONDS_WHEN_INTERRUPTED = 1.5
_SECONDS_AT_END, _SECONDS_PER_TRIAL = 10, 0.5
"""A server that needs longer than this, once the search has ended, is left to the next run."""


class Follower:
    def __init__(self, uri: str) -> None:
        """It imports MLflow while the search is planned, and touches no store until it follows."""
        self._errors = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self.uri, self._follows = uri, False
        self._process = subprocess.Popen(
            [
                *(sys.executable, "-P", "-c"),
                f"import sys; sys.path.insert(0, {str(Path(__file__).parents[2])!r})\n"
                f"from {__name__} import follow; follow()",
            ],
            env=_HTTP | store.environment(uri),
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=self._errors,
            start_new_session=True,  # Ctrl-C is for the driver.
        )

    def follow(self, out: Folder, *, patient: bool) -> None:
        """A `patient` one waits for a server however slow it is."""
        assert self._process.stdin
        address = str(out.root if isinstance(out, Disk) else out)
        # The environment again, as the trainable may have loaded credentials into it.
        order = address, patient or not self.uri.startswith("http"), store.environment(self.uri)
        self._follows = True
        with suppress(BrokenPipeError):  # `wait` tells why it has ended.
            self._process.stdin.write(f"{json.dumps(order)}\n".encode())

    def release(self) -> None:
        """Say that the journal is complete."""
        assert self._process.stdin
        self._process.stdin.close()

    def wait(self, interrupted_at: Callable[[], float | None]) -> str | None:
        """Wait until MLflow has the whole journal. Returns what to tell the user if it has not."""
        self.release()
        while self._process.poll() is None:
            if (since := interrupted_at()) and time.time() > since + _SECONDS_WHEN_INTERRUPTED:
                return f"Process {self._process.pid} is finishing the MLflow runs."
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(0.1)
        self._errors.seek(0)
        cause = redact_text(self._errors.read().strip().rpartition("\n")[2])
        if self._process.returncode:
            return f"MLflow is behind: {cause}\nThe same command again brings it up to date."
        return None

    def close(self) -> None:
        self.release()
        self._errors.close()
        if not self._follows:
            self._process.kill()
            self._process.wait()


def follow() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # `ray job stop` sends it to every process.
    with importing():
        from parfocal.tracking.mirror import Mirror
    gc.freeze()
    address, patient, environment = json.loads(sys.stdin.readline())
    os.environ.update(environment)

    name = hashlib.sha256(address.encode()).hexdigest()[:16]
    with Path(tempfile.gettempdir(), f"parfocal-mlflow-{os.getuid()}-{name}.lock").open(
        "a"
    ) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # A dead driver's follower may still be writing.
        mirror, last, failed = None, _released(0), False
        while True:
            try:
                mirror = mirror or Mirror(open_folder(address))
                _pace(mirror.catch_up(last=last), patient)
            except Exception as error:
                # One failure is forgiven: a server may close a connection just as it is reused.
                if failed and _released(0):
                    sys.exit(describe(error))
                mirror, failed = None, True  # What it knows of the store may be wrong now.
            else:
                failed = False
                if last:
                    break
            last = _released(_POLL_SECONDS)
    os._exit(0)  # Unloading MLflow takes a third of a second.


def _pace(trials: Iterator[None], patient: bool) -> None:
    deadline = None
    for _ in trials:
        if not patient and _released(0):
            deadline = (deadline or time.monotonic() + _SECONDS_AT_END) + _SECONDS_PER_TRIAL
            if time.monotonic() > deadline:
                sys.exit("the server is slow.")


def _released(seconds: float) -> bool:
    return bool(select.select([sys.stdin], [], [], seconds)[0])
