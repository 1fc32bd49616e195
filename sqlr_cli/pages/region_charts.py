"""A locus: its variants, coloured by their LD with the lead, above its genes."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator

from sqlr_cli.pages.charts import BLACK, BLUE, LOG_P, WIDE, Chart, character_width, mark_level
from sqlr_cli.pages.hits import Hit
from sqlr_cli.pages.text import label
from sqlr_cli.results.record import GeneSpan, RegionPlot

_STEPS = (0.2, 0.4, 0.6, 0.8)
_COLOURS = ("#B8BDC4", "#56B4E9", "#009E73", "#E69F00", "#D55E00")
_GENE_ROWS, _ROW_HEIGHT = 3, 0.12  # of the tallest point


def region_chart(
    number: int, title: str, plot: RegionPlot, signals: Sequence[Hit], level: float | None
) -> Chart:
    x, y = np.array(plot.positions), np.array(plot.heights)
    classes, chromosome = np.digitize(plot.linkage, _STEPS), signals[0].row["CHR"]
    leads = [hit for hit in signals if hit.row["CHR"] == chromosome]
    top = max(y.max(initial=1), *(hit.row["MLOG10P"] for hit in leads))

    def draw(axes: Axes) -> None:
        for index, (colour, low) in enumerate(zip(_COLOURS, (0, *_STEPS))):
            name, own = f"r² from {low:g}", classes == index
            axes.plot(x[own], y[own], "o", color=colour, markersize=3 + index / 2, label=name)
        for hit in leads:
            at = hit.row["BP"], hit.row["MLOG10P"]
            axes.plot(*at, "D", color=BLACK, markersize=7, markerfacecolor="none")
            axes.annotate(hit.row["SIGNAL"], at, (0, 7), textcoords="offset points", ha="center")
        if level:
            mark_level(axes, -math.log10(level), f"P = {level:.2g}")
        axes.xaxis.set_major_formatter(FuncFormatter(lambda at, _: f"{at / 1e6:.9g}"))
        axes.locator_params("x", nbins=6)
        axes.set_xlabel(f"Position on chromosome {label(chromosome)} (Mb)")
        axes.set(ylabel=f"SQLR {LOG_P}", yticks=MaxNLocator(5).tick_values(0, top))
        rows = _draw_genes(axes, plot.genes, _ROW_HEIGHT * top)
        axes.set_ylim(-(rows + 0.3) * _ROW_HEIGHT * top, 1.15 * top)

    caption = (
        "Each variant's own test, coloured by its r² with signal 1. Diamonds are the signals, by "
        "number: chosen together, they need not be the highest points."
    ) + " Genes are drawn from the nearest, as far as their names fit." * bool(plot.genes)
    return Chart(f"locus-{number}", title, caption, (WIDE[0], 4.2), draw)


def _draw_genes(axes: Axes, genes: Sequence[GeneSpan], height: float) -> int:
    """Below 0. Returns the number of rows."""
    low, high = axes.set_xlim(axes.get_xlim())
    rows: list[list[tuple[float, float]]] = [[] for _ in range(_GENE_ROWS)]
    for gene in genes:
        name, start, end = label(gene.name, 15), max(gene.start, low), min(gene.end, high)
        half = (len(name) + 1) * character_width(axes) * (high - low) / 2
        centre = min(max((start + end) / 2, low + half), high - half)
        left, right = min(start, centre - half), max(end, centre + half)
        free = (i for i, row in enumerate(rows) if all(right < a or b < left for a, b in row))
        if (row := next(free, None)) is not None:
            rows[row].append((left, right))
            axes.plot([start, end], [-(row + 0.4) * height] * 2, color=BLUE, linewidth=3)
            style = {"fontsize": 7, "fontstyle": "italic", "ha": "center", "va": "top"}
            axes.text(centre, -(row + 0.6) * height, name, style)
    return sum(map(bool, rows))
