"""One Tune experiment, set up to spend as little as it can on each stint."""

import os
import tempfile
from collections.abc import Callable
from unittest import mock

from ray import tune

from parfocal.driver import Driver
from parfocal.tune.capacity import Capacity
from parfocal.tune.scheduler import Over, PromotionScheduler, StintSearcher
from parfocal.tune.worker import Worker

_SETTINGS = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": str(10**9),
    "TUNE_MAX_PENDING_TRIALS_PG": str(10**6),  # The searcher sets the limit.
    "RAY_AIR_NEW_OUTPUT": "0",
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
}


def run_experiment(
    driver: Driver, capacity: Capacity, sources: dict[str, bytes], tick: Callable[[], None]
) -> None:
    searcher = StintSearcher(driver, capacity)
    scheduler = PromotionScheduler(driver, searcher, sources, tick)
    with (
        tempfile.TemporaryDirectory(prefix="parfocal-") as scratch,
        mock.patch.dict(os.environ, _SETTINGS),
    ):
        try:
            tune.run(
                Worker,
                name="search",
                search_alg=searcher,
                scheduler=scheduler,
                num_samples=-1,
                reuse_actors=True,
                storage_path=scratch,
                trial_dirname_creator=lambda trial: "stint",
                verbose=0,
            )
        except Over:
            scheduler.wait_for_cleanups()
