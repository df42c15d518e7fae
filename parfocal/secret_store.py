"""The secrets of one search: placeholders for all that is stored, real values for the trials."""

import hashlib
import json
import re
import tomllib
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import quote, unquote

from parfocal import redaction
from parfocal.dimensions import Dimension
from parfocal.redaction import MASK
from parfocal.space import Settings, Space

_MIN_CREDENTIAL_LENGTH = 16
_MIN_SUBSTRING_LENGTH = 8
"""A shorter secret is masked only where it is a whole word."""
_TOML_COMMENT_OR_STRING = re.compile(
    r'''#[^\n]*|"""(?:\\.|[^\\])*?"{3,5}|\'\'\'.*?\'{3,5}|"(?:\\.|[^"\\])*"|'[^']*\'''', re.DOTALL
)


@dataclass
class SecretStore:
    substitutions: dict[str, list[tuple[Any, Any]]] = field(default_factory=dict)
    """Pairs of stored and real value, by hyperparameter. No two have the same stored value."""
    strings: set[str] = field(default_factory=set)
    """Every secret seen, also in defaults and in values that were overridden."""

    def redact_space(self, space: Space) -> Space:
        """Return `space` with placeholders, and keep what `restore_config` needs to undo that."""
        for name, value in space.fixed.items():  # First, since another value may repeat a secret.
            self.redact_value(name, value)
        fixed = {name: self._substitute(name, [value])[0] for name, value in space.fixed.items()}
        search = {name: self._redact_dimension(name, d) for name, d in space.search.items()}
        for name, dimension in search.items():
            when = {
                parent: [self._get_stored_value(parent, value) for value in values]
                for parent, values in dimension.when.items()
            }
            search[name] = replace(dimension, when=when)
        defaults = {name: self.redact_value(name, value) for name, value in space.defaults.items()}
        return replace(space, fixed=fixed, search=search, defaults=defaults)

    def restore_config(self, config: Settings) -> Settings:
        restored = dict(config)
        for name in config.keys() & self.substitutions.keys():
            pairs = self.substitutions[name]
            restored[name] = next(
                (r for stored, r in pairs if stored == config[name]), config[name]
            )
        return restored

    def compute_digests(self, space: Space) -> dict[str, str]:
        """Return a digest of the masked values that a resume must not change unnoticed.

        Those are the searched ones, and those that may be no secret. A fixed credential may be
        rotated. Two bytes reveal an edit, and are too few to confirm a guess.
        """
        return {
            f"the secret values of {name}": hashlib.scrypt(
                json.dumps(pairs).encode(), salt=name.encode(), n=2**14, r=8, p=1, dklen=2
            ).hex()
            for name, pairs in self.substitutions.items()
            if name in space.search or _may_be_ordinary(name, *pairs[0])
        }

    def redact_value(self, name: str, value: Any, *, is_searched: bool = False) -> Any:
        """Return `value` with its secrets masked at any depth, and add them to `strings`."""
        if isinstance(value, dict):
            is_inherited = redaction.has_secret_name(name)
            return {
                key: self.redact_value(name if is_inherited else key, part, is_searched=is_searched)
                for key, part in value.items()
            }
        if isinstance(value, list):
            names = _name_items(name, value)
            return [
                self.redact_value(item_name, item, is_searched=is_searched)
                for item_name, item in zip(names, value, strict=True)
            ]
        if isinstance(value, str):
            self.strings.update(filter(None, redaction.list_embedded_secrets(value)))
            if not redaction.is_secret(name, value, is_searched=is_searched):
                value = redaction.redact_text(value)
                for secret in sorted(self.strings, key=lambda s: (-len(s), s)):
                    if len(secret) >= _MIN_SUBSTRING_LENGTH:
                        value = value.replace(secret, MASK)
                return value
        elif not (type(value) is int and value > 999 and redaction.has_secret_name(name)):
            return value
        self.strings.add(str(value))
        return f"{MASK}{name}"

    def redact_text(self, text: str) -> str:
        """Return `text` without this search's secrets, and without any that can be recognized."""
        text = redaction.redact_text(text)
        return re.sub(self._build_pattern(), MASK, text) if self.strings else text

    def mask_bytes(self, data: bytes) -> bytes:
        """Overwrite this search's secrets with asterisks, keeping the length of `data`."""
        if not self.strings:
            return data
        return re.sub(self._build_pattern().encode(), lambda match: b"*" * len(match[0]), data)

    def redact_toml(self, text: str) -> str:
        """Return a TOML document without secrets, however its strings are escaped."""

        def redact_token(match: re.Match[str]) -> str:
            with suppress(tomllib.TOMLDecodeError):
                value = tomllib.loads(f"value = {match[0]}")["value"]
                redacted = self.redact_text(value)
                return match[0] if redacted == value else json.dumps(redacted, ensure_ascii=False)
            return self.redact_text(match[0])

        text = _TOML_COMMENT_OR_STRING.sub(redact_token, text)
        for digits in filter(str.isdigit, self.strings):
            text = re.sub(rf"(=\s*){digits}\b(?![.\"'])", rf'\1"{MASK}"', text)
        return text

    def _redact_dimension(self, name: str, dimension: Dimension) -> Dimension:
        if dimension.is_range:
            return dimension
        values = self._substitute(name, dimension.values)
        return replace(
            dimension, values=values, prior=self._get_stored_value(name, dimension.prior)
        )

    def _substitute(self, name: str, values: list[Any]) -> list[Any]:
        """Return the stored form of each value. Those that would look the same get a number."""
        redacted = [self.redact_value(name, v, is_searched=len(values) > 1) for v in values]
        stored = list(redacted)
        for index, (masked, real) in enumerate(zip(redacted, values, strict=True)):
            if masked is real or json.dumps(masked) == json.dumps(real):
                continue
            if redacted.count(masked) > 1:
                text = masked if isinstance(masked, str) else json.dumps(masked)
                stored[index] = f"{text} #{index + 1}"
            self.substitutions.setdefault(name, []).append((stored[index], real))
        return stored

    def _get_stored_value(self, name: str, value: Any) -> Any:
        pairs = self.substitutions.get(name, [])
        return next((stored for stored, real in pairs if real == value), value)

    def _build_pattern(self) -> str:
        """Return a regular expression for every secret, also escaped or URL-encoded."""
        spellings = {
            spelling
            for secret in self.strings
            for spelling in (
                *(secret, repr(secret)[1:-1], json.dumps(secret)[1:-1]),
                *(quote(secret, safe=""), unquote(secret)),
            )
        }
        return "|".join(
            re.escape(s) if len(s) >= _MIN_SUBSTRING_LENGTH else rf"(?<!\w){re.escape(s)}(?!\w)"
            for s in sorted(spellings, key=len, reverse=True)
        )


def _may_be_ordinary(name: str, stored: Any, real: Any) -> bool:
    if stored != f"{MASK}{name}" or redaction.has_secret_name(name):
        return False
    return len(real) < _MIN_CREDENTIAL_LENGTH or redaction.is_readable(real)


def _name_items(name: str, items: list[Any]) -> list[str]:
    """Return the name under which each item is judged: that of the list, or the item before it."""
    names = [name] * len(items)
    for index, previous in enumerate(items[:-1], 1):
        if not isinstance(previous, str) or "=" in previous or redaction.has_secret_name(name):
            continue
        is_pair = len(items) == 2 and redaction.has_secret_name(previous)
        if is_pair or (previous.startswith("--") and not str(items[index]).startswith("--")):
            names[index] = previous.lstrip("-")
    return names
