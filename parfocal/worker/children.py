"""Ends the processes that a trial has started."""

import ctypes
import os
import time
from contextlib import suppress

import psutil

_PR_SET_CHILD_SUBREAPER = 36
_SHARED_SERVICES = ("resource_tracker", "torch_shm_manager", "compile_worker")
"""Helpers that a library starts once per process, and cannot do without afterwards."""
_FORK_SERVER = "from multiprocessing.forkserver import main"
_EXIT_TIMEOUT_SECONDS = 5


def adopt_orphans() -> None:
    """Make this process the parent of descendants whose own parent has exited (Linux only)."""
    with suppress(AttributeError):
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def list_descendants() -> set[psutil.Process]:
    try:  # Much faster than psutil's scan of all processes.
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return set()
    return set(filter(is_running, psutil.Process().children(recursive=True)))


def kill_descendants(earlier: set[psutil.Process]) -> bool:
    """Kill those that are not in `earlier`. Return whether the trial's code may still need one.

    They are not reaped, so that their owners can still read their exit status.
    """
    killed, is_referenced = [], False
    for process in list_descendants() - earlier:
        with suppress(psutil.Error):
            command = " ".join(process.cmdline())
            if not any(service in command for service in _SHARED_SERVICES):
                # multiprocessing restarts its server. The server's forks share its command line.
                is_referenced |= not (_FORK_SERVER in command and process.ppid() == os.getpid())
                killed.append(process)
    for process in killed:
        with suppress(psutil.Error):
            process.kill()
    deadline = time.monotonic() + _EXIT_TIMEOUT_SECONDS
    while any(map(is_running, killed)) and time.monotonic() < deadline:
        time.sleep(0.005)
    return is_referenced


def is_running(process: psutil.Process) -> bool:
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
