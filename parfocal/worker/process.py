"""A worker process: it sets up and tears down the environment of each task."""

import gc
import marshal
import multiprocessing
import os
import shutil
import socket
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from parfocal.environment import override_environment
from parfocal.errors import InputError, NodeError
from parfocal.records import Halted, Record, Stepped
from parfocal.settings import Schema
from parfocal.stint import Site, Stint
from parfocal.storage import Bucket
from parfocal.storage.disk import disk_faults
from parfocal.tracking import trial_runs
from parfocal.trainable import Trainable, load_trainable
from parfocal.user_modules import get_module_aliases, use_script_environment
from parfocal.worker import gpu, hooks, isolation, overlay, references
from parfocal.worker.supervisor import Supervisor
from parfocal.worker.training import Session
from parfocal.worker.trial_files import TrialFiles


class WorkerProcess:
    def __init__(self, sources: dict[str, bytes]) -> None:
        """`sources` is the snapshot of the trainable's code, by resolved path."""
        self._command_directory = Path.cwd()
        self._resources = ExitStack()
        self._supervisor = self._resources.enter_context(closing(Supervisor()))
        self._sources_file = self._supervisor.scratch_directory / "sources"
        self._sources_file.write_bytes(marshal.dumps(sources))
        self._trainable: tuple[type[Trainable], Schema] | None = None
        self._source_files = set(sources)
        self._import_directories: set[Path] = set()
        self._task_count = 0
        self._is_retired = False

    def accepts_task(self, task: Stint) -> bool:
        """Return False if this process has to be replaced by a new one before `task` runs."""
        return not (self._is_retired or (task.needs_new_worker and self._task_count))

    def run_task(self, task: Stint) -> Generator[list[Record]]:
        """Yield reports for as long as they are requested. One ends at every rung."""
        self._task_count += 1
        session = Session(task, is_first_task=self._task_count == 1, retire_worker=self._retire)
        report: list[Record] = []
        try:
            with self._enter_task_environment(task) as files:
                trainable = self._load_trainable(task.site, files)
                with (
                    isolation.isolate_process_state(task.seed, self._retire),
                    trial_runs.end_runs_on_exit(lambda: session.has_failed),
                    closing(session.iter_reports(*trainable)) as reports,
                ):
                    for report in reports:
                        if session.is_sync_due or not all(isinstance(r, Stepped) for r in report):
                            with isolation.preserve_random_state():
                                files.sync_files()
                        yield report
                        report = []
                report = session.take_report()
        except (NodeError, InputError) as error:
            fault = task.site.secrets.redact_text(f"On {socket.gethostname()}: {error}")
            report = [*report, *session.take_report(), Halted(task.trial, fault=fault)]
        finally:
            if not gpu.release_device():
                self._retire()
            if self._task_count == 1:
                gc.freeze()  # Again, for the modules that training imports lazily.
        yield report

    def close(self) -> None:
        self._resources.close()

    def _retire(self) -> None:
        self._is_retired = True

    @contextmanager
    def _enter_task_environment(self, task: Stint) -> Iterator[TrialFiles]:
        site, scratch = task.site, self._supervisor.scratch_directory / "output"
        scratch.mkdir(exist_ok=True)
        files = TrialFiles(task, self._command_directory, scratch)
        context = hooks.TrialContext(
            sources_file=str(self._sources_file),
            overlay_paths={name: str(path) for name, path in vars(files.overlay).items() if path},
            run_owner=trial_runs.describe_run_owner(task),
            module_aliases=get_module_aliases(
                site.trainable, self._command_directory / site.folder
            ),
        )
        python_path = [str(hooks.BOOTSTRAP_DIRECTORY), os.environ.get("PYTHONPATH", "")]
        variables = {
            hooks.CONTEXT_VARIABLE: context.to_json(),
            "PYTHONPATH": os.pathsep.join(filter(None, python_path)),
            "MLFLOW_RUN_ID": None,
        }
        if site.tracking_uri:
            variables["MLFLOW_TRACKING_URI"] = site.tracking_uri
        if not task.gpus:
            variables["CUDA_VISIBLE_DEVICES"] = ""
        with ExitStack() as stack:
            if isinstance(site.out, Bucket):
                stack.callback(shutil.rmtree, scratch, ignore_errors=True)
            stack.enter_context(files.open_files())
            stack.enter_context(self._supervisor.supervise_task(files))
            stack.enter_context(_sync_on_exit(files))
            stack.enter_context(isolation.output_to(files.log_file))
            stack.enter_context(override_environment(variables))
            stack.enter_context(isolation.hide_main_module())
            hooks.activate_hooks(context)
            stack.callback(hooks.deactivate_hooks)
            stack.enter_context(self._enter_directory(files.overlay.directory))
            yield files

    def _load_trainable(self, site: Site, files: TrialFiles) -> tuple[type[Trainable], Schema]:
        """Import it once, in the first trial's directory, and repeat its effects in the others."""
        working_directory = files.overlay.directory
        if self._trainable is None:
            earlier_files = files.list_own_files()
            earlier_directories = _list_empty_directories(working_directory)
            directory = (self._command_directory / site.folder).resolve()
            self._resources.enter_context(use_script_environment(site.trainable, directory))
            trainable = load_trainable(site.trainable, directory)
            os.chdir(working_directory)
            self._import_directories = (
                _list_empty_directories(working_directory) - earlier_directories
            )
            if files.list_own_files() != earlier_files:
                self._retire()  # The module may keep writing to those files.
            # A script's fork server imports the script once, instead of once per child.
            multiprocessing.set_forkserver_preload([trainable.__module__])
            gc.freeze()  # The collection after each task need not visit all that is imported.
            self._trainable = trainable, Schema(trainable)
        with disk_faults(site.out):
            for relative in self._import_directories:
                (working_directory / relative).mkdir(parents=True, exist_ok=True)
        return self._trainable

    @contextmanager
    def _enter_directory(self, directory: Path) -> Iterator[None]:
        os.chdir(directory)
        try:
            with override_environment({"PWD": str(directory)}):
                yield
        finally:
            with suppress(FileNotFoundError):  # Ray may replace a job's working directory.
                os.chdir(self._command_directory)
            if references.is_referenced(directory, self._source_files):
                self._retire()  # The next trial would use this trial's directory.


def _list_empty_directories(root: Path) -> set[Path]:
    with overlay.suspend_overlay():
        return {path.relative_to(root) for path, *entries in root.walk() if not any(entries)}


@contextmanager
def _sync_on_exit(files: TrialFiles) -> Iterator[None]:
    try:
        yield
    except BaseException:
        with suppress(NodeError):
            files.sync_files()
        raise
    files.sync_files()
