"""The Tune trainable that runs stints. Its process is reused from one to the next."""

import pickle
import signal
from collections.abc import Generator
from contextlib import closing, suppress
from typing import TYPE_CHECKING, Any

from ray import tune

from parfocal.imports import importing

if TYPE_CHECKING:
    from parfocal.worker.process import WorkerProcess


class Worker(tune.Trainable):
    _process: WorkerProcess | None = None
    _reports: Generator[dict[str, Any]] | None = None

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        return tune.PlacementGroupFactory([{"CPU": config["cpus"], "GPU": config["gpus"]}])

    def setup(self, config: dict[str, Any]) -> None:
        # Ray would raise SystemExit inside a step, and a trial would be blamed for a drained node.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.cleanup()
        return True

    def assign(self, stint: bytes, sources: dict[str, bytes] | None) -> None:
        """Nobody awaits this call, so all that may fail is left to `step`.

        A Tune trial's first stint comes with `sources`, and is announced with an empty report.
        """
        self.cleanup()
        self._reports = self._iter_results(stint, sources)

    def step(self) -> dict[str, Any]:
        """With no stint, its answer says that it is ready for one."""
        if self._reports is None:
            with importing():
                import parfocal.worker.process  # noqa: F401
            return {"report": []}
        return next(self._reports)

    def cleanup(self) -> None:
        """Close a stint that waits at a rung. The trial's `finally` blocks run then."""
        reports, self._reports = self._reports, None
        if reports is not None:
            with suppress(Exception):  # The stint has sent its last report, and the next must run.
                reports.close()

    def _iter_results(
        self, pickled_task: bytes, sources: dict[str, bytes] | None
    ) -> Generator[dict[str, Any]]:
        from parfocal.worker.children import adopt_orphans
        from parfocal.worker.process import WorkerProcess

        task = pickle.loads(pickled_task)
        if self._process is None:
            self._process = WorkerProcess(sources or {})
            adopt_orphans()  # Only now, so that the supervisor is not among them.
        if not self._process.accepts_task(task):
            yield {"report": [], "declined": True}
            return
        with closing(self._process.run_task(task)) as reports:
            if (first := next(reports)) or sources is not None:
                yield {"report": first}
            for report in reports:
                yield {"report": report}
