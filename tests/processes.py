"""Starting, awaiting and ending other processes."""

import os
import socket
import subprocess
import time
from contextlib import contextmanager, suppress

import psutil

# Above Ray's workers and below the range that the kernel gives to any socket that names no port.
# Each of pytest's workers has its own stretch.
_WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "0").removeprefix("gw"))
_PORTS = iter(range(20_000 + 200 * _WORKER, 20_200 + 200 * _WORKER))


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def wait_until_gone(processes):
    def alive(process):
        with suppress(psutil.NoSuchProcess):
            return process.status() != psutil.STATUS_ZOMBIE

    wait_until(lambda: not any(map(alive, processes)), seconds=45)


def descendant(parent, matches):
    """The first whose command line matches, or None. Others may end while they are looked at."""
    for process in parent.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if matches(process.cmdline()):
                return process


def free_port():
    """One that stays free until a server that is slow to start has bound it."""
    return next(port for port in _PORTS if not listening(port))


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_until_serving(process, port):
    wait_until(lambda: listening(port) or process.poll() is not None)
    assert process.poll() is None, f"{process.args} has ended"


def kill_family(process):
    with suppress(psutil.NoSuchProcess):
        for member in (process, *process.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                member.kill()
    process.wait()


@contextmanager
def background(*command, **options):
    """A process that is killed at the end, with all that it has started."""
    quiet = {"stdout": subprocess.DEVNULL}
    process = psutil.Popen(list(map(str, command)), **quiet | options)
    try:
        yield process
    finally:
        kill_family(process)
