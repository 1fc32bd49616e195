"""HTML from parts. Plain text is always escaped, so a name can never become markup."""

import html
from collections.abc import Iterable

from sqlr_cli.pages.text import printable

_VOID = ("img", "link", "meta", "source")


class Html(str):
    """Text that is markup already."""


def join(parts: Iterable[str]) -> Html:
    return Html("".join(part if isinstance(part, Html) else _escaped(part) for part in parts))


def tag(name: str, /, *children: str, **attributes: str) -> Html:
    """In an attribute's name, `_` stands for `-`, or is dropped at the end, as in `class_`."""
    named = ((key.rstrip("_").replace("_", "-"), value) for key, value in attributes.items())
    opening = f"<{name}" + "".join(f' {key}="{_escaped(value)}"' for key, value in named) + ">"
    return Html(opening if name in _VOID else f"{opening}{join(children)}</{name}>")


def _escaped(text: str) -> str:
    return html.escape(printable(text))
