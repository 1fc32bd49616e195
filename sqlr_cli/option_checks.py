"""Checks on one group of options, whose messages name the flag."""

from collections.abc import Iterable

from sqlr_cli.errors import InputError


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def check_range(group: object, name: str, low: float, high: float = float("inf")) -> None:
    value = getattr(group, name)
    if value is not None and not (isinstance(value, int | float) and low <= value <= high):
        bounds = f"at least {low}" if high == float("inf") else f"from {low} to {high}"
        raise InputError(f"{flag(name)} must be {bounds}, not {value}.")


def check_choice(group: object, name: str, *choices: str | None) -> None:
    if getattr(group, name) not in choices:
        raise InputError(f"{flag(name)} must be one of {', '.join(filter(None, choices))}.")


def given_among(group: object, names: Iterable[str]) -> list[str]:
    values = {name: getattr(group, name) for name in names}
    return [
        name
        for name, value in values.items()
        if not (value is None or value is False or (isinstance(value, tuple) and not value))
    ]
