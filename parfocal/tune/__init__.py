"""Runs a driver's stints on Ray Tune. It is the only code that imports Ray."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial

from parfocal.driver import Driver
from parfocal.imports import importing
from parfocal.source_snapshot import Code
from parfocal.tune import cluster
from parfocal.tune.embedded import embedded


@contextmanager
def connect(driver: Driver, code: Code) -> Iterator[Callable[[Callable[[], None]], None]]:
    """Use the Ray that the caller has started, else that at RAY_ADDRESS, else one of our own.

    Raises InputError if trials could not run there. Yields a function that runs stints until the
    driver has no more, and ticks as it goes.
    """
    address = os.environ.get("RAY_ADDRESS") or "local"
    started = "ray" in sys.modules and sys.modules["ray"].is_initialized()
    with ExitStack() as stack:
        if not started and address == "local":
            stack.enter_context(embedded(driver.abort_search))
        elif not started:
            driver.site = stack.enter_context(cluster.joined(address, driver.site, code))
        with importing():  # Not before: Ray reads some of its settings as it is imported.
            from parfocal.tune.capacity import Capacity
            from parfocal.tune.experiment import run_experiment

        capacity = stack.enter_context(closing(Capacity(driver)))
        if started or address != "local":
            driver.site = cluster.prepared(driver.site)
        yield partial(run_experiment, driver, capacity, code.sources)
