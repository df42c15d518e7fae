"""A trial's state in a file. Reading one runs no code."""

import argparse
import collections
import datetime
import pathlib
import pickle
import types
from pathlib import Path
from typing import Any

from parfocal.errors import StorageError

_SAFE_TYPES: list[Any] = [
    *(bool, bytes, dict, float, frozenset, int, list, range, slice, str, tuple),
    *(collections.defaultdict, collections.deque, argparse.Namespace, types.SimpleNamespace),
    *(datetime.date, datetime.datetime, datetime.timedelta, datetime.timezone),
    *(pathlib.PosixPath, pathlib.PurePosixPath),
]
"""Standard types that only hold data, besides those that torch allows."""


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """torch's restricted loader fills no container but a list or a dict item by item."""
        if type(value) is collections.deque:
            return collections.deque, (list(value), value.maxlen)
        if type(value) is collections.defaultdict:
            return collections.defaultdict, (value.default_factory, dict(value))
        return NotImplemented


def name(trial: int, step: int) -> str:
    return f"checkpoints/trial-{trial}-step-{step}.pt"


def save(state: dict[str, Any], file: Path) -> None:
    import torch

    pickle_module: Any = types.SimpleNamespace(__name__="pickle", Pickler=_Pickler)
    with file.open("wb") as stream:  # Given a path, torch would not say that the disk is full.
        torch.save(state, stream, pickle_module=pickle_module)


def load(file: Path) -> dict[str, Any]:
    """Tensors come back on the device that they were on, or on the CPU if there is no GPU.

    Raises ValueError if the file is damaged, or holds more than tensors and plain values.
    """
    import numpy as np
    import torch

    dtypes = [type(np.dtype(code)) for code in np.typecodes["All"] if code != "O"]
    makers: list[Any] = [np.empty(0).__reduce__()[0], np.float64().__reduce__()[0]]
    device = None if torch.cuda.is_available() else "cpu"
    allowed = [np.ndarray, np.dtype, *makers, *dtypes, *_SAFE_TYPES]
    with torch.serialization.safe_globals(allowed):
        try:
            return torch.load(file, device, weights_only=True)
        except pickle.UnpicklingError:
            classes = torch.serialization.get_unsafe_globals_in_checkpoint(file)
            raise ValueError(
                f"state_dict holds {', '.join(classes) or 'objects'}, which cannot be loaded "
                "safely. Keep to tensors, arrays, numbers, strings and standard containers."
            ) from None
        except PermissionError as error:
            raise StorageError(f"{file} cannot be read: {error.strerror}.") from None
        except torch.OutOfMemoryError:
            raise
        except (OSError, RuntimeError, EOFError) as error:
            raise ValueError(f"{file} cannot be read: {error}") from None
