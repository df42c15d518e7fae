"""Reads and restores torch's process-wide flags."""

import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import torch

_UNREADABLE = object()
"""torch refuses to read a legacy precision flag once it disagrees with `fp32_precision`."""
_BACKEND_GETTER = re.compile(
    r"_(cuda_)?get_(blas|cpu_allow|cublas|cudnn|deterministic_fill|float32|linalg|math_sdp|miopen"
    r"|mkldnn|nnpack|onednn|qengine|sdp_priority|sync_debug|graph_executor_optimize|warnAlways)"
)
_COMPILER_CONFIGS = ("torch._dynamo.config", "torch._inductor.config")


class _Flag(NamedTuple):
    get_value: Callable[[], Any]
    set_value: Callable[..., object]
    """A tuple is passed as several arguments."""


def _list_flags() -> list[_Flag]:
    """Return the flags in the order to restore them: each before those that inherit from it."""
    core: Any = torch._C
    cuda = torch.backends.cuda
    flags = [
        _Flag(torch.get_default_dtype, torch.set_default_dtype),
        _Flag(torch.is_grad_enabled, torch.set_grad_enabled),
        _Flag(torch.get_num_threads, torch.set_num_threads),
        _Flag(torch.get_default_device, torch.set_default_device),
        _Flag(torch.get_deterministic_debug_mode, torch.set_deterministic_debug_mode),
        _Flag(
            lambda: (torch.is_anomaly_enabled(), torch.is_anomaly_check_nan_enabled()),
            torch.set_anomaly_enabled,
        ),
        _Flag(lambda: sys.float_info.min / 2 == 0, torch.set_flush_denormal),
        _Flag(torch.backends.mha.get_fastpath_enabled, torch.backends.mha.set_fastpath_enabled),
        _Flag(
            torch.multiprocessing.get_sharing_strategy, torch.multiprocessing.set_sharing_strategy
        ),
        _Flag(lambda: dict(vars(torch._tensor_str.PRINT_OPTS)), _set_print_options),
        # It has no setter, so a trial that leaves it on costs the worker.
        _Flag(torch.is_inference_mode_enabled, lambda _: None),
    ]
    for kernel in ("flash", "mem_efficient", "math", "cudnn"):
        getter, setter = f"{kernel}_sdp_enabled", f"enable_{kernel}_sdp"
        flags.append(_Flag(getattr(cuda, getter), getattr(cuda, setter)))
    for device in ("cpu", "cuda"):
        for get_value, set_value in (
            (torch.is_autocast_enabled, torch.set_autocast_enabled),
            (torch.get_autocast_dtype, torch.set_autocast_dtype),
        ):
            flags.append(_Flag(partial(get_value, device), partial(set_value, device)))
    # These back the attributes of `torch.backends`, to which each release of torch adds.
    for name in filter(_BACKEND_GETTER.match, dir(core)):
        if set_backend_flag := getattr(core, name.replace("_get_", "_set_"), None):
            flags.append(_Flag(getattr(core, name), set_backend_flag))
    operations = [(b, op) for b in ("cuda", "mkldnn") for op in ("all", "matmul", "conv", "rnn")]
    for key in (("generic", "all"), *operations):
        accessors = core._get_fp32_precision_getter, core._set_fp32_precision_setter
        flags.append(_Flag(*(partial(accessor, *key) for accessor in accessors)))
    return flags


def _set_print_options(options: dict[str, Any]) -> None:
    vars(torch._tensor_str.PRINT_OPTS).update(options)


_FLAGS = _list_flags()


class TorchFlags:
    """The values of the flags at the time of its creation."""

    def __init__(self) -> None:
        self._values = list(map(_read_flag, _FLAGS))
        self._compiler_configs = {
            name: sys.modules[name].get_config_copy()
            for name in _COMPILER_CONFIGS
            if name in sys.modules
        }

    def restore_values(self) -> bool:
        """Return whether every flag has its earlier value again."""
        for name in filter(sys.modules.__contains__, _COMPILER_CONFIGS):
            config = sys.modules[name]
            for key, value in config.get_config_copy().items():
                if name in self._compiler_configs:
                    earlier = self._compiler_configs[name].get(key, value)
                else:  # The trial has imported it.
                    earlier = config._config[key].default
                if value != earlier:
                    setattr(config, key, earlier)
        for _ in range(3):  # The legacy and the new precision flags overwrite each other.
            if list(map(_read_flag, _FLAGS)) == self._values:
                return True
            for flag, value in zip(_FLAGS, self._values, strict=True):
                if value is not _UNREADABLE and _read_flag(flag) != value:
                    with suppress(RuntimeError, TypeError):
                        flag.set_value(*value if isinstance(value, tuple) else (value,))
        return False


def _read_flag(flag: _Flag) -> Any:
    try:
        return flag.get_value()
    except RuntimeError:
        return _UNREADABLE
