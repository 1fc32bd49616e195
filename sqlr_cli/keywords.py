"""Between flat keywords, as the CLI and the API get them, and the nested groups of a request."""

import dataclasses
import difflib
import os
from collections.abc import Iterable
from typing import Any, TypeVar

from sqlr_cli.errors import InputError

T = TypeVar("T")

_COMMA_LISTS = ("pheno_name", "covar_name", "categorical", "condition", "chr", "missing_code")


def from_keywords(kind: type[T], keywords: dict[str, Any]) -> T:
    """Sort flat keywords into the groups of a request."""
    known = list(_defaults(kind))
    for name in keywords.keys() - known:
        hint = "".join(f" Did you mean '{n}'?" for n in difflib.get_close_matches(name, known, 1))
        raise TypeError(f"There is no option '{name}'.{hint}")
    return _build(kind, keywords)


def _build(kind: Any, keywords: dict[str, Any]) -> Any:
    values = {}
    for field in dataclasses.fields(kind):
        if dataclasses.is_dataclass(field.type):
            values[field.name] = _build(field.type, keywords)
        elif (value := keywords.get(field.name)) is not None:
            convert = _as_texts if field.default == () else _as_value
            values[field.name] = convert(field.name, value)
    return kind(**values)


def _as_value(name: str, value: Any) -> Any:
    """`covar` is one table, or a tuple of several."""
    if name == "covar" and isinstance(value, list | tuple):
        return tuple(map(_plain, value)) if len(value) != 1 else _plain(value[0])
    return _plain(value)


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.item() if getattr(value, "shape", None) == () else value  # a NumPy scalar


def _as_texts(name: str, value: Any) -> tuple[str, ...]:
    """One value or several. A single text lists names with commas; a list keeps its commas."""
    if isinstance(value, dict):
        return tuple(f"{column}={wanted}" for column, wanted in value.items())
    if isinstance(value, str) and name in _COMMA_LISTS:
        value = filter(None, map(str.strip, value.split(",")))
    kinds = (str, int, float) if name == "missing_code" else (str, int)
    items = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if not all(isinstance(_plain(item), kinds) for item in items):
        hint = " Arrays go to genotypes=." if name == "bfile" else ""
        raise InputError(f"{name} takes text, or a list of texts.{hint}")
    texts = [str(_plain(item)) for item in items]
    return tuple(dict.fromkeys(texts) if name in _COMMA_LISTS else texts)


def _defaults(kind: Any) -> dict[str, Any]:
    defaults: dict[str, Any] = {}
    for field in dataclasses.fields(kind):
        nested = dataclasses.is_dataclass(field.type)
        defaults |= _defaults(field.type) if nested else {field.name: field.default}
    return defaults


def as_arguments(group: Any) -> dict[str, Any]:
    """The options that differ from their defaults, fit for JSON. Data in memory are not shown."""
    arguments: dict[str, Any] = {}
    for field in dataclasses.fields(group):
        value = getattr(group, field.name)
        if dataclasses.is_dataclass(field.type):
            arguments |= as_arguments(value)
        elif field.default == () or (field.name == "covar" and isinstance(value, tuple)):
            arguments |= {field.name: list(map(_shown, value))} if value else {}
        elif _shown(value) != field.default:
            arguments[field.name] = _shown(value)
    return arguments


def _shown(value: Any) -> Any:
    return value if isinstance(value, str | int | float | None) else "(in memory)"
