"""A generator function as a trainable. It keeps its state to itself, so it cannot be paused."""

import traceback
from collections.abc import Callable, Generator
from typing import Any, ClassVar

from parfocal.space import Settings


class Exhausted(Exception):
    """The function has returned `value`."""

    def __init__(self, value: Any) -> None:
        self.value = value


class FunctionTrainable:
    Config = dict
    function: ClassVar[Callable[[Settings], Generator[Any]]]

    def __init__(self, config: Settings, **_: Any) -> None:
        self._metrics = type(self).function(config)

    def step(self) -> Any:
        try:
            return next(self._metrics)
        except StopIteration as end:
            raise Exhausted(end.value) from None

    def finish(self) -> None:
        """Run the code after the last yield. Raises Exhausted if the function then returns.

        A loop that is longer than the search's `steps` takes one more iteration instead, and an
        exception in that is ignored.
        """
        offsets, generator = {}, self._metrics
        while frame := getattr(generator, "gi_frame", None):
            offsets[frame], generator = frame.f_lasti, generator.gi_yieldfrom  # type: ignore[attr-defined]
        try:
            self.step()
        except Exception as error:
            entry = error.__traceback__
            while entry and entry.tb_lasti >= offsets.get(entry.tb_frame, 0):
                entry = entry.tb_next
            if entry is None:  # No frame has jumped back to before its yield.
                raise
            traceback.print_exception(error)

    def close(self) -> None:
        """Run the function's `finally` blocks, if it is suspended."""
        self._metrics.close()


def as_trainable(function: Callable[[Settings], Generator[Any]]) -> type:
    members = {"function": function, "__module__": function.__module__}
    return type(function.__name__, (FunctionTrainable,), members)
