"""Users' names, made fit to show."""


def printable(text: str) -> str:
    """SVG, HTML and YAML all forbid control characters."""
    return "".join(c if c.isprintable() else " " for c in text)


def label(text: str, most: int = 24) -> str:
    return printable(text if len(text) <= most else text[: most - 1] + "…")
