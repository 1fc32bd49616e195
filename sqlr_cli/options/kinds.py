"""The kinds of option. Each is a dataclass field that takes what users give, and checks it."""

import contextlib
import math
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, get_args

from sqlr_cli.messages.errors import InputError

IN_MEMORY = "(in memory)"
AUTO = "auto"


class InMemory(Protocol):
    """A DataFrame, a Series or an array."""

    @property
    def shape(self) -> tuple[int, ...]: ...


Path = str | os.PathLike[str]
Argument = bool | str | int | float | list[str]  # an option as the run record has it


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


class Option[Given, Held]:
    """Without `help`, it is for Python alone. None stands for the default."""

    parse: ClassVar[type] = str  # what the command line's text becomes
    repeats: ClassVar[bool] = False

    def __init__(self, metavar: str | None, help: str | None, default: Any = None) -> None:
        self.metavar, self.help, self.default = metavar, help, default

    def __set_name__(self, owner: type[Group], name: str) -> None:
        self.name, self.heading = name, owner.heading

    def __get__(self, group: object, owner: type | None = None) -> Held:
        return self.default if group is None else vars(group)[self.name]

    def __set__(self, group: object, value: Given | None) -> None:
        vars(group)[self.name] = self.default if value is None else self.checked(_plain(value))

    def checked(self, value: Any) -> Any:
        return value

    @property
    def annotation(self) -> object:
        given = get_args(vars(type(self))["__orig_bases__"][0])[0]
        return given | None if self.default is None else given


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.item() if getattr(value, "shape", None) == () else value  # a NumPy scalar


class Flag(Option[bool, bool]):
    def __init__(self, help: str) -> None:
        super().__init__(None, help, False)


class Text(Option[str, str | None]):
    pass


class File(Option[Path, str | None]):
    def checked(self, value: Any) -> str:
        if not isinstance(value, str):
            raise InputError(f"{self.name} takes the path of a file.")
        return value


class Choice[Held](Option[str, Held]):
    """`metavar` lists the choices, as a|b."""

    def checked(self, value: Any) -> str:
        if value not in (choices := str(self.metavar).split("|")):
            raise InputError(f"{flag(self.name)} must be one of {', '.join(choices)}.")
        return value


class _Bounded[Given, Held](Option[Given, Held]):
    def __init__(
        self, metavar: str, help: str, low: float, high: float = math.inf, default: Any = None
    ) -> None:
        super().__init__(metavar, help, default)
        self._low, self._high = low, high

    def checked(self, value: Any) -> Any:
        low, high = self._low, self._high
        if not (isinstance(value, int | float) and low <= value <= high):
            bounds = f"at least {low}" if high == math.inf else f"from {low} to {high}"
            raise InputError(f"{flag(self.name)} must be {bounds}, not {value}.")
        return value


class Number[Held](_Bounded[float, Held]):
    parse = float


class Count[Held](_Bounded[int, Held]):
    parse = int


class CountOrAll(Option[int | str, int | str | None]):
    def checked(self, value: Any) -> int | str:
        if value != "all" and not (str(value).isdecimal() and 0 < float(value) < 1e12):
            raise InputError(f"{flag(self.name)} takes a number of features or 'all', not {value}.")
        return value


class ChanceOrAuto(Option[float | str, float | str | None]):
    def checked(self, value: Any) -> float | str:
        with contextlib.suppress(TypeError, ValueError):
            if value == AUTO or 0 < float(value) <= 1:
                return value if value == AUTO else float(value)
        raise InputError(f"{flag(self.name)} takes a p-value above 0, or 'auto', not {value}.")


class _Several[Given](Option[Given, tuple[str, ...]]):
    repeats = True
    _items: ClassVar[tuple[type, ...]] = (str, int)

    def __init__(self, metavar: str, help: str) -> None:
        super().__init__(metavar, help, ())

    def checked(self, value: Any) -> tuple[str, ...]:
        is_one = isinstance(value, str) or not isinstance(value, Iterable)
        items = [_plain(item) for item in ([value] if is_one else value)]
        if not all(isinstance(item, self._items) for item in items):
            hint = " Arrays go to genotypes=." if self.name == "bfile" else ""
            raise InputError(f"{self.name} takes text, or a list of texts.{hint}")
        return tuple(map(str, items))


class Texts(_Several[Path | Iterable[Path]]):
    pass


class Rules(_Several[str | Iterable[str] | Mapping[str, object]]):
    def checked(self, value: Any) -> tuple[str, ...]:
        if isinstance(value, Mapping):
            value = [f"{column}={wanted}" for column, wanted in value.items()]
        for rule in (rules := super().checked(value)):
            if not rule.partition("=")[0] or "=" not in rule:
                raise InputError(f"{flag(self.name)} '{rule}' is not COLUMN=VALUE.")
        return rules


class Names(_Several[str | float | Iterable[str | float]]):
    """A single text lists names with commas; a list keeps its commas."""

    repeats = False
    _items = (str, int, float)

    def checked(self, value: Any) -> tuple[str, ...]:
        if isinstance(value, str):
            value = filter(None, map(str.strip, value.split(",")))
        return tuple(dict.fromkeys(super().checked(value)))


class Table(Option[Path | InMemory, str | InMemory | None]):
    pass


class Tables(Option[Path | InMemory | Iterable[Path | InMemory], tuple[str | InMemory, ...]]):
    repeats = True

    def __init__(self, metavar: str, help: str) -> None:
        super().__init__(metavar, help, ())

    def checked(self, value: Any) -> tuple[str | InMemory, ...]:
        return tuple(map(_plain, value)) if isinstance(value, list | tuple) else (value,)


class Listed(Option[Path | Iterable[object], str | Iterable[object] | None]):
    """A file, or a collection of what it would list."""


class Arrays(Option[InMemory | tuple[InMemory, ...], InMemory | tuple[InMemory, ...] | None]):
    pass


@dataclass(kw_only=True, eq=False)
class Group:
    """Options under one heading. A request inherits its groups, and each checks itself.

    It does not offer those that are `withheld`.
    """

    heading: ClassVar[str]
    withheld: ClassVar[frozenset[str]] = frozenset()

    def __post_init__(self) -> None:
        pass

    @classmethod
    def options(cls) -> Iterator[Option[Any, Any]]:
        fields = (field for group in cls.__mro__ for field in vars(group).values())
        options: dict[str, Option[Any, Any]] = {}
        for option in (field for field in fields if isinstance(field, Option)):
            options.setdefault(option.name, option)  # a request may word one anew
        return (option for name, option in options.items() if name not in cls.withheld)

    def given(self, *groups: type[Group]) -> dict[str, Argument]:
        """The options, of all or of these groups, that differ from their defaults."""
        options = (option for group in groups or [type(self)] for option in group.options())
        shown = ((option, _shown(option, getattr(self, option.name))) for option in options)
        return {option.name: value for option, value in shown if value not in (option.default, [])}


def _shown(option: Option[Any, Any], value: Any) -> Any:
    """Fit for JSON, and without any data."""
    if option.default == ():
        texts = [item if isinstance(item, str) else IN_MEMORY for item in value]
        return texts[0] if isinstance(option, Tables) and len(texts) == 1 else texts
    return value if isinstance(value, str | int | float | None) else IN_MEMORY
