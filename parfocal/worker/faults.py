"""Decides whether an exception is the fault of a trial, of its worker or of the machine."""

import errno
import os
import re
import tempfile
import traceback
from collections.abc import Iterator
from pathlib import Path

import torch

from parfocal.errors import NodeError, describe

_STORAGE_ERRORS = [
    os.strerror(code) for code in (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EIO, errno.ESTALE)
]
"""Native libraries raise their own exception types, with these messages."""
_MLFLOW_OUTAGE = re.compile(r"API request to \S+ failed with (timeout )?exception")
_GPU_MEMORY_ERRORS = ("out of memory", "_ALLOC_FAILED")
_HOST_RESOURCE_ERRORS = (
    *("can't allocate memory", "std::bad_alloc", "can't start new thread"),
    *(os.strerror(errno.ENOMEM), os.strerror(errno.EMFILE)),
)


def find_node_error(error: BaseException, trial: int, directory: Path) -> NodeError | None:
    """Return the fault of the machine behind `error`, if any. `directory` is the trial's own."""
    for cause in _iter_causes(error):
        if isinstance(cause, NodeError):
            return cause
        if found := next((text for text in _STORAGE_ERRORS if text in str(cause)), None):
            return NodeError(f"Trial {trial} could not use its files: {found}. {describe(cause)}")
        if _MLFLOW_OUTAGE.search(str(cause)):
            return NodeError(f"Trial {trial} could not reach MLflow: {describe(cause)}")
    try:
        with tempfile.TemporaryFile(dir=directory, buffering=0) as probe:
            probe.write(b"\0")
    except OSError as probe_error:
        if probe_error.errno not in (errno.EMFILE, errno.ENOENT):
            return NodeError(f"{directory} cannot be written: {probe_error.strerror}.")
    return None


def is_gpu_memory_error(error: BaseException) -> bool:
    return any(
        isinstance(cause, torch.OutOfMemoryError) or _mentions_any(cause, _GPU_MEMORY_ERRORS)
        for cause in _iter_causes(error)
    )


def is_resource_error(error: BaseException) -> bool:
    """Return whether the process has run out of something that earlier trials may have leaked."""
    return is_gpu_memory_error(error) or any(
        isinstance(cause, MemoryError) or _mentions_any(cause, _HOST_RESOURCE_ERRORS)
        for cause in _iter_causes(error)
    )


def format_traceback(error: BaseException) -> str:
    """Return the traceback from where the trainable's own code begins."""
    frames = error.__traceback__
    while frames and frames.tb_next:
        if not frames.tb_frame.f_globals.get("__name__", "").startswith("parfocal."):
            break
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames))


def _mentions_any(error: BaseException, texts: tuple[str, ...]) -> bool:
    return any(text in str(error) for text in texts)


def _iter_causes(error: BaseException) -> Iterator[BaseException]:
    seen = set()
    cause: BaseException | None = error
    while cause and id(cause) not in seen:
        yield cause
        seen.add(id(cause))
        cause = cause.__cause__ or cause.__context__
