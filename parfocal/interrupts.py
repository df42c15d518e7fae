"""Lets Ctrl-C and SIGTERM end a search in good order."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from parfocal.driver import Driver
from parfocal.storage import Bucket


class Interrupts:
    def __init__(self, driver: Driver) -> None:
        self.time: float | None = None
        """When the first came."""
        self._driver, self._at_once = driver, False
        may_handle = threading.current_thread() is threading.main_thread()
        self._before = {
            s: signal.getsignal(s) for s in (signal.SIGINT, signal.SIGTERM) if may_handle
        }
        self._listen()

    @contextmanager
    def while_ray_starts(self) -> Iterator[None]:
        """Nothing is recorded yet and Ray is slow to start, so either signal raises at once."""
        self._at_once = True
        try:
            if self.time:
                raise KeyboardInterrupt
            yield
        except SystemExit:  # Ray takes SIGTERM for itself, and exits on it.
            self.time = time.time()
            raise KeyboardInterrupt from None
        finally:
            self._at_once = False
            self._listen()

    def close(self) -> None:
        for number, handler in self._before.items():
            signal.signal(number, handler)

    def _listen(self) -> None:
        for number in self._before:
            signal.signal(number, self._handle)

    def _handle(self, *_: object) -> None:
        if self.time and time.time() > self.time + 3:
            raise KeyboardInterrupt  # The orderly way is stuck. The journal needs no goodbye.
        self.time = self.time or time.time()
        self._driver.interrupted = True
        if isinstance(out := self._driver.site.out, Bucket):
            out.patience = 0
        if self._at_once:
            raise KeyboardInterrupt
