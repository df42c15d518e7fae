"""Notices that a process of the embedded Ray has died."""

import os
import sys
import threading
from collections.abc import Callable

import psutil

from parfocal.terminal import print_text
from parfocal.worker.children import is_running

_POLL_SECONDS = 0.2


class HealthMonitor:
    """Ray would wait for a dead raylet for ever, and for a dead GCS for a minute."""

    def __init__(self, on_failure: Callable[[str], None]) -> None:
        """`on_failure` gets the cause, in another thread."""
        self._on_failure = on_failure
        self._is_closed = threading.Event()
        self.has_failed = False

    def start_polling(self, log_directory: str) -> None:
        children = {child.name(): child for child in psutil.Process().children()}
        processes = {name: children[name] for name in ("gcs_server", "raylet") if name in children}
        threading.Thread(target=self._poll, args=(processes, log_directory), daemon=True).start()

    def close(self) -> None:
        self._is_closed.set()

    def _poll(self, processes: dict[str, psutil.Process], log_directory: str) -> None:
        while not self._is_closed.wait(_POLL_SECONDS):
            if name := next((n for n, p in processes.items() if not is_running(p)), None):
                cause = f"Ray's {name} died. See {log_directory}. The same command resumes."
                if name == "gcs_server":
                    # Ray would block in C++, and then abort this process with no explanation.
                    print_text(cause, sys.stderr)
                    os._exit(1)
                self.has_failed = True
                self._on_failure(cause)
                return
