"""Lengths of time as people type them."""

import re

from parfocal.errors import InputError

_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_PART = r"(\d+\.?\d*|\.\d+)\s*(days?|d|hours?|h|minutes?|mins?|m|seconds?|secs?|s)\s*"


def seconds(duration: object) -> float:
    """From a number of seconds, or text such as `1h30m`."""
    text = re.sub(r"^([\d.]+)$", r"\1s", str(duration).strip().lower())
    parts = re.findall(_PART, text) if re.fullmatch(f"({_PART})+", text) else []
    if total := sum(float(amount) * _SECONDS[unit[0]] for amount, unit in parts):
        return total
    raise InputError(f"cannot be {duration!r}. Give a time such as 90s, 10m or 1h30m.")
