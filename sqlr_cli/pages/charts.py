"""A chart, its look, and its rendering as SVG or PNG."""

import contextlib
import io
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sqlr_cli.pages.text import label

# Okabe and Ito's colours, which the colour-blind can tell apart. Markers differ too.
BLUE, ORANGE, BLACK, GREY, PALE = "#0072B2", "#D55E00", "#222222", "#8A8F98", "#DDE1E6"
SQUARE, WIDE, SMALL = (4.6, 4.2), (9.6, 3.7), (3.5, 3.0)  # inches
LOG_P = "\N{MINUS SIGN}log₁₀ P"
_CHARACTER_INCHES = 0.07
_STYLE: dict[Any, Any] = {
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "font.sans-serif": ["DejaVu Sans", "Arial", "Helvetica"],
    "font.size": 9,
    "legend.columnspacing": 1.0,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "legend.handletextpad": 0.4,
    "svg.fonttype": "none",  # text stays editable, and a browser finds the glyphs of any script
    "svg.hashsalt": "sqlr",  # the same figure gives the same bytes
    "text.parse_math": False,  # a $ in a name is a $
}


@dataclass(frozen=True)
class Chart:
    """`name` is the stem of its files; `caption` says how to read it."""

    name: str
    title: str
    caption: str
    size: tuple[float, float]
    draw: Callable[[Axes], None]


def character_width(axes: Axes) -> float:
    """As a share of the axes' width."""
    return _CHARACTER_INCHES / (axes.figure.bbox.width / axes.figure.dpi - 0.7)


def mark_level(axes: Axes, height: float, name: str, style: str = "--") -> None:
    axes.axhline(height, color=GREY, linestyle=style, linewidth=0.9, label=name)


@contextlib.contextmanager
def _styled() -> Iterator[None]:
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


@_styled()
def as_figure(chart: Chart, size: tuple[float, float] | None = None) -> Figure:
    figure = Figure(figsize=size or chart.size, layout="constrained")
    axes = figure.add_subplot(title=label(chart.title, int(10.5 * figure.get_figwidth())))
    chart.draw(axes)
    if names := axes.get_legend_handles_labels()[1]:
        fitting = int(figure.get_figwidth() / (0.06 * max(map(len, names)) + 0.45))
        figure.legend(loc="outside lower center", ncols=max(fitting, 1))
    return figure


@_styled()
def render(chart: Chart, format: str, dpi: int, size: tuple[float, float] | None = None) -> bytes:
    image, metadata = io.BytesIO(), {"Date": None} if format == "svg" else None
    as_figure(chart, size).savefig(image, format=format, dpi=dpi, metadata=metadata)
    return image.getvalue()
