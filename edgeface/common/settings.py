"""TOML files as people save them, read into nested frozen dataclasses."""

import dataclasses
import difflib
import math
import os
import re
import tomllib
import types
import typing
from collections import Counter
from collections.abc import Mapping
from numbers import Real
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec

from edgeface.common.files import StrPath
from edgeface.errors import SettingError

T = TypeVar("T")
Key = tuple[str | int, ...]

MAX_TOML_BYTES = 2**20
_KEY_LINE = re.compile(r"""\s*+(\[{0,2}+)\s*+([\w"'. \t-]{1,200}+)[=\]]""")
_BACKSLASHES = "put a path with backslashes in 'single quotes'"
# What a line that does not parse may hold, and what to do about it.
_HINTS = {
    r"[\u2018\u2019\u201c-\u201e]": "use straight quotes",
    r"\u00a0": "the line holds a no-break space",
    r"^```": "remove the lines of backticks",
    r"=\s*-?\d+,\d": "use a decimal point",
    r'"[^"]*\\': _BACKSLASHES,
    r"(?i)=\s*(true|false|yes|no|on|off)\b": "write true or false",
    r"=\s*[A-Za-z/~.]": "text needs quotes",
}
_PLAIN = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text in quotes",
    Path: "a path in quotes",
}


class _KeyFault(Exception):
    def __init__(self, key: Key, message: str) -> None:
        self.key, self.message = key, message


def read_toml(path: StrPath) -> dict[str, Any]:
    """Parse a file. A mistake is reported with its file, line and column."""
    text = _read_text(path)
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise SettingError(f"{path}: brackets are nested too deeply") from None
    except ValueError as error:
        lines = text.rstrip("\n").split("\n")
        cause, _, place = str(error).partition(" (at ")
        line, column = map(int, re.findall(r"\d+", place) or (len(lines), len(lines[-1]) + 1))
        written = "".join(lines[line - 1 : line])[:500]
        hint = next((f"; {hint}" for pattern, hint in _HINTS.items() if re.search(pattern, written)), "")
        raise SettingError(f"{path}, line {line}, column {column}: {cause}{hint}") from None


def read_settings(path: StrPath, kind: type[T]) -> T:
    """Read a TOML file into a dataclass, whose fields that are dataclasses are tables."""
    return from_mapping(kind, read_toml(path), path)


def from_mapping(kind: type[T], mapping: Mapping[str, Any], source: StrPath = "settings") -> T:
    """Build a dataclass, naming any unknown key or wrong value.

    A table is a dataclass or a dict, or a tuple of dataclasses; msgspec checks every other value against its
    field's type. A dataclass checks ranges by raising SettingError in `__post_init__`, with a message that
    starts with the field's name. A field with `metadata={"formerly": key}` also takes that older key.
    If `source` is the mapping's file, errors give the line and column.
    """
    try:
        return typing.cast(T, _convert(kind, mapping, ()))
    except _KeyFault as fault:
        raise SettingError(f"{source}{_locate(source, fault.key)}: {fault.message}") from None


def require_range(settings: object, low: float, high: float, *names: str) -> None:
    """For `__post_init__`: each of these fields, or each of its items, is None or in the range."""
    for name in names:
        value = getattr(settings, name)
        for item in value if isinstance(value, tuple) else [value]:
            if item is not None and not low <= item <= high:
                raise SettingError(f"{name} must be from {low:g} to {high:g}, not {item:g}")


def _read_text(path: StrPath) -> str:
    try:
        with Path(path).open(encoding="utf-8-sig") as file:
            text = file.read(MAX_TOML_BYTES + 1)
    except OSError as error:
        raise SettingError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise SettingError(f"{path}: not UTF-8 text; save it with the encoding UTF-8") from None
    if len(text) > MAX_TOML_BYTES:
        raise SettingError(f"{path}: over the limit of {MAX_TOML_BYTES >> 20} MB for a settings file")
    return text


def _locate(source: StrPath, key: Key) -> str:
    """Where a key is written, or else the nearest table around it. tomllib keeps no positions."""
    try:
        lines = _read_text(source).split("\n")
    except SettingError:
        return ""
    places: dict[Key, tuple[int, int]] = {}
    table: Key = ()
    repeats: Counter[Key] = Counter()
    for number, line in enumerate(lines, 1):
        if found := _KEY_LINE.match(line):
            brackets, parts = found[1], tuple(part.strip(" \t\"'") for part in found[2].split("."))
            if brackets:
                repeats[parts] += 1
                table = (*parts, repeats[parts] - 1) if brackets == "[[" else parts
            whole = table if brackets else table + parts
            for length in range(1, len(whole) + 1):
                places.setdefault(whole[:length], (number, found.start(2) + 1))
    while key and key not in places:
        key = key[:-1]
    return ", line {}, column {}".format(*places[key]) if key else ""


def _dotted(key: Key) -> str:
    return "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in key).lstrip(".")


def _convert(kind: Any, value: Any, key: Key) -> Any:
    """Tables are opened here, since msgspec passes over a dataclass's unknown keys and hides a dict's."""
    for option in _options(kind):
        origin, arguments = typing.get_origin(option), typing.get_args(option)
        if dataclasses.is_dataclass(option) and isinstance(value, Mapping):
            return _build(option, value, key)
        if origin is dict and isinstance(value, Mapping):
            return {name: _convert(arguments[1], item, (*key, name)) for name, item in value.items()}
        if origin is tuple and arguments[-1] is ... and isinstance(value, list | tuple):
            return tuple(_convert(arguments[0], item, (*key, index)) for index, item in enumerate(value))
        if option is Path and isinstance(value, str) and re.search(r"[\0-\x1f]", value):  # as "C:\temp" has
            raise _KeyFault(key, f"{_dotted(key)} holds a control character; {_BACKSLASHES}")
    if value is None and types.NoneType in _options(kind):
        return None
    try:
        return msgspec.convert(_numbers_alike(value), kind, dec_hook=_path)
    except (ValueError, msgspec.ValidationError):
        raise _KeyFault(key, f"{_dotted(key)} must be {_expected(kind)}, not {_shown(value, key)}") from None


def _numbers_alike(value: Any) -> Any:
    """People write 8080.0 for 8080, and never mean nan or inf."""
    if isinstance(value, list | tuple):
        return list(map(_numbers_alike, value))
    if isinstance(value, int) or not isinstance(value, Real):
        return value
    if not math.isfinite(number := float(value)):  # which also takes numpy's numbers
        raise ValueError(value)
    return int(number) if number.is_integer() else number


def _path(_kind: type[Path], value: Any) -> Path:
    if not value:
        raise ValueError(value)
    return Path(os.path.expanduser(value))  # noqa: PTH111 (Path's own raises for an unknown user)


def _build(kind: Any, table: Mapping[str, Any], key: Key) -> Any:
    fields = {field.name: field for field in dataclasses.fields(kind) if field.init}
    former = {field.metadata.get("formerly"): name for name, field in fields.items()}
    for name in table:
        if former.get(name) in table:
            raise _KeyFault((*key, name), f"{name} is the old name of {former[name]}; keep one of the two")
        if name not in fields and name not in former:
            close = difflib.get_close_matches(name.lower(), fields, n=1)
            hint = f"did you mean {close[0]}?" if close else f"the keys are {', '.join(fields)}"
            raise _KeyFault((*key, name), f"unknown key {_dotted((*key, name))!r}; {hint}")
    for name, field in fields.items():
        if name not in table and field.default is field.default_factory is dataclasses.MISSING:
            raise _KeyFault(key, f"{_dotted((*key, name))} is missing")
    hints = typing.get_type_hints(kind)
    written = {former.get(name, name): name for name in table}
    values = {name: _convert(hints[name], table[at], (*key, at)) for name, at in written.items()}
    try:
        return kind(**values)
    except ValueError as error:
        named = [word for word in re.findall(r"\w+", str(error)) if word in table]
        table_name = f"in [{_dotted(key)}], " if key else ""
        raise _KeyFault((*key, *named[:1]), f"{table_name}{error}") from None


def _options(kind: Any) -> tuple[Any, ...]:
    return typing.get_args(kind) if typing.get_origin(kind) in (typing.Union, types.UnionType) else (kind,)


def _expected(kind: Any) -> str:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if len(_options(kind)) > 1:
        return " or ".join(_expected(option) for option in arguments if option is not types.NoneType)
    if origin is Literal:
        return f"one of {', '.join(map(repr, arguments))}"
    if origin is tuple and ... not in arguments:
        return f"a list of {len(arguments)} values, each {_expected(arguments[0])}"
    return "a list in [brackets]" if origin in (tuple, list) else _PLAIN.get(kind, "a table")


def _shown(value: Any, key: Key) -> str:
    """The wrong value, unless it could be a secret: messages end up in logs."""
    if isinstance(value, Mapping):
        return "a table"
    if isinstance(value, list | tuple):
        numbers = len(value) <= 4 and all(type(item) in (int, float) for item in value)
        return str(list(value)) if numbers else f"this list of {len(value)}"
    if re.search("password|token|secret|url|header", _dotted(key)) or "://" in str(value):
        return _PLAIN.get(type(value), "this value")
    return str(value).lower() if isinstance(value, bool) else repr(value)
