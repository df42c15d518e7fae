"""Seconds from Ctrl-C or SIGTERM to the end of the lens grid's command, early and late in it."""

import os
import signal
import subprocess
import sys
import tempfile
import time

from benchmarks.measure import ROOT


def main() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        for after in (1, 3, 4, 5, 6, 7, 8, 10, 25):
            with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
                search = subprocess.Popen(
                    [sys.executable, ROOT / "search" / "lens_grid.py"],
                    cwd=folder,
                    stderr=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    start_new_session=True,
                    preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
                )
                time.sleep(after)
                began = time.perf_counter()
                # A terminal signals the whole group.
                (os.killpg if number == signal.SIGINT else os.kill)(search.pid, number)
                status = search.wait()
                taken = time.perf_counter() - began
            print(f"{number.name} after {after} s: status {status} in {taken:.1f} s", flush=True)
            time.sleep(6)  # MLflow's follower may still be at work.


if __name__ == "__main__":
    main()
