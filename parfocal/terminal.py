"""Prints users' text so that a terminal shows it and does not interpret it."""

import re
from typing import TextIO

_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
"""All but tab and line feed, and the characters that reorder text."""


def escape_control_characters(text: str) -> str:
    return _CONTROL_CHARACTER.sub(lambda match: ascii(match[0])[1:-1], text)


def print_text(text: object, file: TextIO | None = None) -> None:
    print(escape_control_characters(str(text)), file=file, flush=True)
