"""What keeps one trial from affecting the next in a worker that both use."""

import gc
import logging
import multiprocessing
import os
import random
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import torch

from parfocal.worker import children
from parfocal.worker.torch_flags import TorchFlags

_RESTORED_SIGNALS = (signal.SIGALRM, signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2)


@contextmanager
def isolate_process_state(seed: int, retire_worker: Callable[[], None]) -> Iterator[None]:
    """Seed the global generators, and afterwards undo what a trial did to the process.

    `retire_worker` is called if some of that cannot be undone.
    """
    flags, environment = TorchFlags(), dict(os.environ)
    earlier_processes = children.list_descendants()
    start_method = multiprocessing.get_start_method(allow_none=True)
    had_process_group = _has_process_group()
    random.seed(seed)
    np.random.seed(seed)
    torch.default_generator.manual_seed(seed)
    if torch.cuda.is_available():
        torch.cuda.manual_seed_all(seed)
    try:
        with (
            np.errstate(),
            warnings.catch_warnings(),
            redirect_stdout(sys.stdout),
            redirect_stderr(sys.stderr),
            _restore_logging(),
            _restore_signal_handlers(),
        ):
            yield
    finally:
        gc.collect()  # First, since data loaders and pools stop their own processes.
        if _has_process_group() and not had_process_group:
            torch.distributed.destroy_process_group()
        multiprocessing.set_start_method(start_method, force=True)
        if os.environ != environment:
            os.environ.clear()
            os.environ.update(environment)
        killed_processes = children.kill_descendants(earlier_processes)
        if killed_processes or not flags.restore_values():
            retire_worker()


@contextmanager
def preserve_random_state() -> Iterator[None]:
    """Keep boto3, which draws temporary names and retry delays, off the trial's generator."""
    state = random.getstate()
    try:
        yield
    finally:
        random.setstate(state)


def generator_states() -> dict[str, Any]:
    cuda = torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else []
    return {
        "python": np.array(random.getstate()[1], np.int64),
        "gauss": random.getstate()[2],
        "numpy": np.random.get_state(),
        "torch": torch.get_rng_state(),
        "cuda": cuda,
    }


def restore_generators(states: Mapping[str, Any]) -> None:
    random.setstate((random.getstate()[0], tuple(states["python"].tolist()), states["gauss"]))
    np.random.set_state(states["numpy"])
    torch.set_rng_state(states["torch"])
    torch.cuda.set_rng_state_all(states["cuda"][: torch.cuda.device_count()])


@contextmanager
def output_to(log: Path) -> Iterator[None]:
    """Send all that this process prints, from Python or not, to a file."""
    with log.open("ab") as file, ExitStack() as undo:
        for descriptor, stream in ((1, sys.stdout), (2, sys.stderr)):
            stream.flush()
            original = os.dup(descriptor)
            undo.callback(os.close, original)
            undo.callback(os.dup2, original, descriptor)
            undo.callback(stream.flush)
            os.dup2(file.fileno(), descriptor)
        yield


@contextmanager
def hide_main_module() -> Iterator[None]:
    """Keep spawned processes from importing this process's `__main__`, which is not the user's."""
    main_module, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = main_module


@contextmanager
def _restore_logging() -> Iterator[None]:
    """Undo `logging.basicConfig`, and detach the files that a trial has added to any logger."""

    def list_handlers() -> set[tuple[logging.Logger, logging.Handler]]:
        loggers = (logging.root, *logging.root.manager.loggerDict.values())
        return {(g, h) for g in loggers if isinstance(g, logging.Logger) for h in g.handlers}

    level, handlers = logging.root.level, list_handlers()
    try:
        yield
    finally:
        for logger, handler in list_handlers() - handlers:
            if logger is logging.root or isinstance(handler, logging.FileHandler):
                logger.removeHandler(handler)
                handler.close()
        if logging.root.level != level:
            logging.root.setLevel(level)


@contextmanager
def _restore_signal_handlers() -> Iterator[None]:
    is_main_thread = threading.current_thread() is threading.main_thread()
    handlers = {n: signal.getsignal(n) for n in _RESTORED_SIGNALS if is_main_thread}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            if handler is not None and signal.getsignal(number) is not handler:
                if number == signal.SIGALRM:
                    signal.alarm(0)
                signal.signal(number, handler)


def _has_process_group() -> bool:
    return torch.distributed.is_available() and torch.distributed.is_initialized()
