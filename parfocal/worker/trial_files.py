"""A trial's log and working directory. With output in S3, both are local copies that are synced."""

import fcntl
import itertools
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from parfocal.stint import Stint
from parfocal.storage import Bucket, Disk
from parfocal.storage.disk import disk_faults
from parfocal.worker.overlay import Overlay, suspend_overlay


class TrialFiles:
    def __init__(self, task: Stint, command_directory: Path, scratch_directory: Path) -> None:
        self._out, self._secrets = task.site.out, task.site.secrets
        self._log_name, self._directory_name = task.log, f"trials/trial-{task.trial}"
        self._is_resumed, self._parent_names = bool(task.checkpoint), task.site.parent_names
        self._root = self._out.root.resolve() if isinstance(self._out, Disk) else scratch_directory
        self.log_file = self._root / self._log_name
        self.overlay = Overlay(
            command_directory,
            self._root / self._directory_name,
            self._root,
            task.site.new_files_log,
        )
        self._offset_file = scratch_directory / "log-offset"
        """The number of bytes of the log that are synced. It outlives a crash of the worker."""
        self._uploaded_versions: dict[Path, tuple[int, int]] = {}

    @contextmanager
    def open_files(self) -> Iterator[None]:
        """Create the log and the working directory, and remove the links afterwards."""
        with disk_faults(self._out):
            self.log_file.parent.mkdir(exist_ok=True)
            lock = self.log_file.open("a+b")
        with lock:
            # The previous task of this trial may still be closing on another worker.
            fcntl.flock(lock, fcntl.LOCK_SH)
            try:
                with disk_faults(self._out):
                    self._offset_file.write_text("0")
                    self._prepare_directory()
                yield
            finally:
                fcntl.flock(lock, fcntl.LOCK_UN)
                self.remove_links()

    def remove_links(self) -> None:
        """Do nothing while another task of this trial uses the directory."""
        with suppress(OSError), self.log_file.open("r+b") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self.overlay.remove_links()

    def sync_files(self) -> None:
        self._sync_log()
        if isinstance(self._out, Bucket):
            versions = self.list_own_files()
            for file, _ in versions.items() - self._uploaded_versions.items():
                with suppress(FileNotFoundError):
                    self._out.upload(file, file.relative_to(self._root).as_posix())
            for file in self._uploaded_versions.keys() - versions.keys():
                self._out.remove(file.relative_to(self._root).as_posix())
            self._uploaded_versions = versions

    def _sync_log(self) -> None:
        """Mask the secrets in what has been printed since the last call, and append it in S3."""
        if isinstance(self._out, Disk) and not self._secrets.strings:
            return
        with disk_faults(self._out), self.log_file.open("r+b") as log:
            offset = log.seek(int(self._offset_file.read_text()))
            printed = log.read()
            if (masked := self._secrets.mask_bytes(printed)) != printed:
                os.pwrite(log.fileno(), masked, offset)
        if printed and isinstance(self._out, Bucket):
            earlier = b""
            with suppress(FileNotFoundError):
                earlier = self._out.read(self._log_name)
            self._out.write(self._log_name, earlier + masked)
        self._offset_file.write_text(str(offset + len(printed)))

    def _prepare_directory(self) -> None:
        directory = self.overlay.directory
        if isinstance(self._out, Bucket) and self._is_resumed:
            with suppress(FileNotFoundError):
                self._out.download(self._directory_name, directory)
            self._uploaded_versions = self.list_own_files()
        elif not self._is_resumed and directory.exists():
            self._set_earlier_attempt_aside()
        self.overlay.create_links()
        for name in self._parent_names:
            if (source := self.overlay.source.parent / name).exists():
                with suppress(FileExistsError):
                    directory.with_name(name).symlink_to(source)

    def _set_earlier_attempt_aside(self) -> None:
        """A trial that starts from its seed must not find the files of an attempt that crashed."""
        directory = self.overlay.directory
        self.overlay.remove_links()
        if directory.exists():
            names = (directory.with_suffix(f".attempt-{n}") for n in itertools.count(1))
            directory.rename(next(name for name in names if not name.exists()))

    def list_own_files(self) -> dict[Path, tuple[int, int]]:
        """Return the modification time and size of each regular file in the working directory."""
        versions = {}
        with suspend_overlay():
            entries = list(self.overlay.directory.walk())
        for parent, _, names in entries:
            for file in (parent / name for name in names):
                with suppress(FileNotFoundError):
                    if not file.is_symlink() and file.is_file():
                        versions[file] = file.stat().st_mtime_ns, file.stat().st_size
        return versions


def remove_parent_links(out: Disk, names: Iterable[str]) -> None:
    """Remove the links that all trials share for `../NAME`, and their directory if it is empty."""
    directory = out.root / "trials"
    with suppress(OSError):
        for link in filter(Path.is_symlink, (directory / name for name in names)):
            link.unlink()
        directory.rmdir()
