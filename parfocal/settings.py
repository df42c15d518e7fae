"""Values for a trainable's settings, held to the types that its Config declares."""

import ast
import contextlib
import dataclasses
import json
import re
import typing
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from parfocal import job_folder
from parfocal.errors import InputError, suggest
from parfocal.secret_store import SecretStore
from parfocal.space import Settings
from parfocal.storage import open_folder
from parfocal.trainable import Trainable

_ANY_CLASS = ConfigDict(arbitrary_types_allowed=True)
_WORDS = {"true": True, "false": False, "none": None, "null": None}


class Schema:
    """Errors name the setting and the fix. The caller adds where the value came from."""

    def __init__(self, trainable: type[Trainable]) -> None:
        self._trainable = trainable
        self._open = trainable.Config is dict
        """A function takes any setting, of any type."""
        declared = () if self._open else dataclasses.fields(trainable.Config)
        self._fields = {f.name: f for f in declared if f.init}
        try:
            self._hints = typing.get_type_hints(trainable.Config, include_extras=True)
        except NameError as error:
            raise InputError(
                f"the Config of {trainable.__name__} has a type whose {error}."
            ) from None
        self._adapters: dict[str, TypeAdapter[Any]] = {}

    @property
    def names(self) -> list[str]:
        return list(self._fields)

    def defaults(self) -> Settings:
        return {name: _to_json(value) for name, value in self._get_typed_defaults().items()}

    def list_default_paths(self) -> dict[str, list[Path]]:
        return {name: _list_paths(value) for name, value in self._get_typed_defaults().items()}

    def list_addresses(self, name: str, value: Any) -> list[str]:
        """Return the inputs in a checked value: its paths, at any depth, that exist."""
        addresses = map(_get_address, _list_paths(self.typed(name, value)))
        return [address for address in addresses if "://" in address or Path(address).exists()]

    def check(self, name: str, value: Any, folder: Path) -> Any:
        """The value as JSON holds it. A path is taken from `folder`, and must exist.

        One inside a container that is not found there is left as it is.
        """
        typed = self.typed(name, value)

        def resolve_path(path: Path) -> str:
            if "://" in (address := str(value) if path is typed else _get_address(path)):
                return str(open_folder(address))
            resolved = (folder / path.expanduser()).resolve()
            if resolved.exists():
                return str(job_folder.portable(resolved))
            if path is typed:
                raise InputError(
                    f"{name} names {resolved}, which does not exist. Correct the path."
                )
            return str(path)

        return _replace_paths(typed, _to_json(typed), resolve_path)

    def parse(self, name: str, text: str) -> Any:
        """What the text of `--set NAME=TEXT` stands for: a literal if one suits, else itself."""
        with contextlib.suppress(ValueError, SyntaxError):
            word = text.strip().lower()
            literal = _WORDS[word] if word in _WORDS else ast.literal_eval(text.strip())
            if self.accepts(name, literal):
                return literal
        return text

    def accepts(self, name: str, value: Any) -> bool:
        try:
            self.typed(name, value)
        except InputError:
            return False
        return True

    def typed(self, name: str, value: Any) -> Any:
        """The value as the trainable gets it."""
        try:
            return self._adapter(name).validate_json(json.dumps(value, default=str), strict=True)
        except ValidationError as error:
            wanted = error.errors()[0]["msg"].replace("Input should be", "Give")
            shown = SecretStore().redact_value(name, value)
            raise InputError(f"{name} cannot be {shown!r}. {wanted}.") from None

    def config(self, settings: Settings) -> Any:
        return self._trainable.Config(**{k: self.typed(k, v) for k, v in settings.items()})

    def _get_typed_defaults(self) -> dict[str, Any]:
        defaults = {}
        for name, field in self._fields.items():
            if field.default_factory is not dataclasses.MISSING:
                defaults[name] = field.default_factory()
            elif field.default is not dataclasses.MISSING:
                defaults[name] = field.default
        return defaults

    def _adapter(self, name: str) -> TypeAdapter[Any]:
        if name not in self._fields and not self._open:
            owner = self._trainable.__name__
            raise InputError(f"{name} is not a setting of {owner}. {suggest(name, self._fields)}")
        if name not in self._adapters:
            hint = self._hints.get(name, Any)
            config = None if dataclasses.is_dataclass(hint) else _ANY_CLASS
            self._adapters[name] = TypeAdapter(hint, config=config)
        return self._adapters[name]


def _replace_paths(typed: Any, plain: Any, convert: Callable[[Path], Any]) -> Any:
    """Return `plain`, the JSON form of `typed`, with `convert` applied to each path in it."""
    if isinstance(typed, Path):
        return convert(typed)
    if isinstance(plain, list) and isinstance(typed, list | tuple | set | frozenset):
        return [_replace_paths(*pair, convert) for pair in zip(typed, plain, strict=True)]
    if isinstance(plain, dict):
        parts = typed.values() if isinstance(typed, dict) else [getattr(typed, k, 0) for k in plain]
        pairs = zip(plain, parts, strict=True)
        return {key: _replace_paths(part, plain[key], convert) for key, part in pairs}
    return plain


def _list_paths(typed: Any) -> list[Path]:
    paths: list[Path] = []
    _replace_paths(typed, _to_json(typed), paths.append)
    return paths


def _get_address(path: Path) -> str:
    """A Path has dropped the second slash of a URI."""
    return re.sub(r"^(\w+):/", r"\1://", str(path))


def _to_json(value: Any) -> Any:
    return to_jsonable_python(value, fallback=_without_address)


def _without_address(value: Any) -> str:
    return re.sub(r" at 0x\w+", "", repr(value))
