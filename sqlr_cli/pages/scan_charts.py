"""The charts of a whole scan."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter
from scipy import special

from sqlr_cli.pages import points as pts
from sqlr_cli.pages.charts import (
    BLACK,
    BLUE,
    GREY,
    LOG_P,
    ORANGE,
    PALE,
    SQUARE,
    WIDE,
    Chart,
    character_width,
    mark_level,
)
from sqlr_cli.pages.points import KNEE, Points, largest, squeezed, thinned
from sqlr_cli.pages.reading import SavedResults
from sqlr_cli.pages.text import label
from sqlr_cli.results.thresholds import rule_of

_TALL = 4 * KNEE
_MOST_VECTOR_POINTS = 1000
_MOST_NAMES = 8
_NAME_HEIGHT = 0.045  # of the axes
_NEITHER = {"color": GREY, "marker": "o", "markersize": 2.5}
_PALER = _NEITHER | {"color": "#C3C8CF"}
_BENT = {"color": BLUE, "marker": "D", "markersize": 4.5}
_FOUND_BY: dict[tuple[bool, bool], dict[str, Any]] = {  # (SQLR, the linear test)
    (True, True): {"label": "both tests", "color": BLACK, "marker": "o", "markersize": 4.2},
    (True, False): {"label": "SQLR only", "color": BLUE, "marker": "D", "markersize": 4.5},
    (False, True): {"label": "{} only", "color": ORANGE, "marker": "^", "markersize": 5},
}
# The key among the lambdas, what the test finds, and the captions of its Manhattan and QQ plots.
_FURTHER = {
    "P_NONLIN": (
        "nonlinear",
        "bends",
        "Departures from a line. A neighbour or the trait's scale can make one too.",
        "Additive effects leave these points on the line, however many there are.",
    ),
    "P_INT": (
        "interaction",
        "interactions",
        "Effects that change with the column of --interaction.",
        "Effects that are the same throughout leave these points on the line.",
    ),
}


def scan_charts(results: SavedResults) -> list[Chart]:
    if results.is_of_genes:
        return [chart(results, pts.read_genes(results)) for chart in (_distances, _qq, _comparison)]
    points = pts.read_points(results)
    if not len(points.sqlr):
        return []
    if results.record.command == "qtl":
        return [_manhattan(results, points)]
    on_genome = pts.placed(results, points) if results.kind == "matrix" else None
    on_genome = points if results.kind == "genotypes" else on_genome
    charts = [] if on_genome is None else [_manhattan(results, on_genome)]
    if results.kind != "genotypes":
        charts += [(_volcano if results.has_slopes else _best)(results, points)]
    charts += [_qq(results, points), _comparison(results, points)]
    for column, heights in points.further.items():
        if not np.isnan(heights).all():
            charts += [] if on_genome is None else [_further_manhattan(results, on_genome, column)]
            charts += [] if results.is_cut else [_further_qq(results, heights, column)]
    return charts


def _qq(results: SavedResults, points: Points) -> Chart:
    curves = [("SQLR", "sqlr", BLUE, "o", pts.quantiles(points.sqlr, results.tested))]
    if not results.is_cut:  # the rows were chosen by P, so their ranks by P_LIN are unknown
        curves.append((results.linear_test, "linear", ORANGE, "^", pts.quantiles(points.linear)))
    caption = (
        "Without associations, points follow the grey line and λ is near 1. A rise at the right "
        "end is signal. A rise along the whole line is confounding (relatives, ancestry, batches) "
        "or a great many true effects. The band is pointwise, and assumes independent features."
    )
    return Chart("qq", "QQ plot", caption, SQUARE, _quantiles(results, curves, results.tested))


def _further_qq(results: SavedResults, heights: np.ndarray, column: str) -> Chart:
    key, noun, _, caption = _FURTHER[column]
    curves = [(column, key, BLUE, "o", pts.quantiles(heights))]
    draw = _quantiles(results, curves, int(np.count_nonzero(~np.isnan(heights))))
    return Chart(f"qq-{key}", f"QQ plot of the {noun}", caption, SQUARE, draw)


def _quantiles(results: SavedResults, curves: list[Any], tested: int) -> Callable[[Axes], None]:
    """Each curve has a name, its key among the lambdas, a colour, a marker and its points."""
    ranks = pts.spaced_ranks(tested)
    diagonal = pts.expected(ranks, tested)
    # The k-th smallest of n uniform values follows Beta(k, n + 1 - k).
    band = special.betaincinv(ranks, tested + 1 - ranks, [[0.975], [0.025]])
    low, high = -np.log10(band)

    def draw(axes: Axes) -> None:
        for order, (name, key, color, marker, (x, y)) in enumerate(curves):
            style = {"color": color, "marker": marker, "markersize": 3.5, "zorder": 4 - order}
            inflation = getattr(results.ranked.lambdas, key)
            _dots(axes, x, y, label=f"{name}, λ = {inflation:.3f}" if inflation else name, **style)
        axes.fill_between(diagonal, low, high, color=PALE, linewidth=0, label="95% band")
        axes.plot(diagonal, diagonal, color=GREY, linewidth=0.8)
        axes.set(xlabel=f"Expected {LOG_P}", xlim=(0, None))
        _p_axis(axes, "y", "Observed", max(high[0], *(largest(c[-1][1]) for c in curves)))

    return draw


def _comparison(results: SavedResults, points: Points) -> Chart:
    rows = thinned(squeezed(points.linear), squeezed(points.sqlr))
    top = max(largest(points.sqlr, line := points.line), largest(points.linear))
    marked = _Marked(results, points, points.linear, rows)

    def draw(axes: Axes) -> None:
        axes.plot([0, top], [0, top], color=PALE, linewidth=1, zorder=0)
        axes.axvline(line, color=GREY, linestyle="--", linewidth=0.8)
        _p_axis(axes, "x", results.linear_test, top)
        marked.draw(axes, top)

    caption = (
        "Straight effects lie near the diagonal, and curved ones above it. SQLR works on normal "
        "scores, so a point far below it often owes its linear effect to a skewed trait or a few "
        "extreme samples. Dashed lines mark the threshold."
    )
    return Chart("comparison", f"SQLR against the {results.linear_test}", caption, SQUARE, draw)


def _volcano(results: SavedResults, points: Points) -> Chart:
    marked = _Marked(results, points, points.x, thinned(points.x, squeezed(points.sqlr)))
    unit = "log odds" if results.is_case_control else label(results.trait)
    unit = "log hazard" if results.is_timed else unit
    unit, per = ("the feature", unit) if results.is_predictor else (unit, "the feature")

    def draw(axes: Axes) -> None:
        axes.axvline(0, color=PALE, linewidth=1, zorder=0)
        axes.set_xlabel(f"Linear slope ({unit} per unit of {per})")
        marked.draw(axes)
        marked.name_the_best(axes)

    caption = "A high point with a slope near 0 is a curved effect that a line would miss."
    return Chart("volcano", f"Volcano plot: {results.trait}", caption, WIDE, draw)


def _distances(results: SavedResults, points: Points) -> Chart:
    marked = _Marked(results, points, points.x, thinned(points.x, squeezed(points.sqlr)))

    def draw(axes: Axes) -> None:
        axes.axvline(0, color=PALE, linewidth=1, zorder=0)
        axes.set_xlabel("The lead variant's distance from its gene (kb)")
        marked.draw(axes)
        marked.name_the_best(axes)

    caption = (
        "A point is a gene, and its height is of P_GENE. True eQTLs crowd near the gene; the leads "
        "of other genes lie all over the window. The dashed line is a false discovery rate of "
        f"{results.threshold:.0%}."
    )
    return Chart("distances", "Lead variants by distance", caption, WIDE, draw)


def _manhattan(results: SavedResults, points: Points) -> Chart:
    layout = pts.lay_out(points)
    rows = thinned(layout.x, squeezed(points.sqlr))
    marked = _Marked(results, points, layout.x, rows, layout.is_odd)

    def draw(axes: Axes) -> None:
        _genome_axis(axes, layout)
        marked.draw(axes)
        marked.name_the_best(axes)

    caption = f"Heights are SQLR's. Markers say which tests pass P = {10**-points.line:.2g}."
    return Chart("manhattan", f"Manhattan plot: {results.trait}", caption, WIDE, draw)


def _further_manhattan(results: SavedResults, points: Points, column: str) -> Chart:
    layout, heights = pts.lay_out(points), points.further[column]
    rows = thinned(layout.x, squeezed(heights))

    def draw(axes: Axes) -> None:
        _genome_axis(axes, layout)
        odd, passes = layout.is_odd[rows], heights[rows] >= points.line
        for own, style in ((~odd, _NEITHER), (odd, _PALER), (passes, _BENT)):
            _dots(axes, layout.x[rows[own]], heights[rows[own]], **style)
        mark_level(axes, points.line, _level_name(results, points.line))
        _p_axis(axes, "y", column, largest(heights, points.line))

    key, noun, caption, _ = _FURTHER[column]
    return Chart(f"manhattan-{key}", f"{noun.capitalize()}: {results.trait}", caption, WIDE, draw)


def _level_name(results: SavedResults, line: float) -> str:
    if results.record.command == "qtl":
        return f"FDR {results.threshold:.0%}"
    return f"P = {10**-line:.2g}, {rule_of(results.record).name}"


def _genome_axis(axes: Axes, layout: pts.Layout) -> None:
    names, (low, high) = layout.names, layout.ends
    axes.set_xlim(low - (high - low) / 100, high + (high - low) / 100)
    if len(names) == 1:
        axes.xaxis.set_major_formatter(FuncFormatter(lambda x, _: f"{x / 1e6:.9g}"))
        axes.set_xlabel(f"Position on chromosome {label(names[0])} (Mb)")
    else:
        _name_chromosomes(axes, names, layout.centres)


def _name_chromosomes(axes: Axes, names: list[str], centres: np.ndarray) -> None:
    """As many as fit."""
    character = np.ptp(axes.get_xlim()) * character_width(axes)
    ticks, free = {}, -math.inf
    for name, centre in zip(names, centres):
        text = label(name, 12)
        half = character * (len(text) + 0.6) / 2
        if centre - half >= free:
            ticks[centre], free = text, centre + half
    axes.set_xticks(list(ticks), list(ticks.values()), fontsize=8)
    axes.set_xlabel("Chromosome")


def _best(results: SavedResults, points: Points) -> Chart:
    hits = [hit for hit in results.hits if hit.number <= len(points.sqlr)]
    rows, places = [hit.number - 1 for hit in hits], np.arange(len(hits))
    sqlr, linear, line = points.sqlr[rows], points.linear[rows], -math.log10(results.threshold)

    def draw(axes: Axes) -> None:
        axes.hlines(places, 0, np.fmax(sqlr, linear), color=PALE, zorder=0)
        axes.plot(sqlr, places, "o", color=BLUE, label="SQLR")
        axes.plot(linear, places, "^", color=ORANGE, fillstyle="none", label="F-test")
        axes.axvline(
            line, color=GREY, linestyle="--", linewidth=0.8, label=_level_name(results, line)
        )
        axes.set_yticks(places, [label(hit.name) for hit in hits])
        axes.set_ylim(max(len(hits), 1) - 0.5, -0.5)
        _p_axis(axes, "x", "", max(largest(sqlr, line), largest(linear)))

    caption = f"The dashed line is P = {results.threshold:.2g}."
    units = "sets" if results.kind == "sets" else "features"
    return Chart(units, f"Top {units}: {results.trait}", caption, (WIDE[0], SQUARE[1]), draw)


class _Marked:
    """SQLR's -log10 P against `x`, marked by the tests that find each feature."""

    def __init__(
        self,
        results: SavedResults,
        points: Points,
        x: np.ndarray,
        rows: np.ndarray,
        is_pale: np.ndarray | None = None,
    ) -> None:
        self._line, (by_sqlr, by_linear) = points.line, points.found
        self._layers: list[tuple[np.ndarray, np.ndarray, dict[str, Any]]] = []

        def add(rows: np.ndarray, style: dict[str, Any]) -> None:
            self._layers.append((x[rows], points.sqlr[rows], style))

        rest = rows[~by_sqlr[rows] & ~by_linear[rows]]
        pale = np.zeros(len(rest), bool) if is_pale is None else is_pale[rest]
        add(rest[~pale], _NEITHER)
        add(rest[pale], _PALER)
        for (sqlr, linear), style in _FOUND_BY.items():
            found = np.flatnonzero((by_sqlr == sqlr) & (by_linear == linear))
            if len(found):  # thinned apart, lest the crowd hide them
                shown = found[thinned(x[found], squeezed(points.sqlr[found]))]
                name = style["label"].format(results.linear_test)
                add(shown, style | {"label": f"{name} ({len(found):,})"})
        self._top = largest(points.sqlr, self._line)
        self._level, self._rate = _level_name(results, points.line), points.false_discoveries
        self._names = [
            (label(hit.name, 18), x[hit.number - 1], points.sqlr[hit.number - 1])
            for hit in results.hits[:_MOST_NAMES]
            if results.is_significant(hit)
            and hit.number <= len(x)
            and x[hit.number - 1] == x[hit.number - 1]
        ]

    def draw(self, axes: Axes, top: float | None = None) -> None:
        for x, y, style in self._layers:
            _dots(axes, x, y, **style)
        mark_level(axes, self._line, self._level)
        if self._rate is not None:
            mark_level(axes, self._rate, "FDR 5%", ":")
        _p_axis(axes, "y", "SQLR", top or self._top)

    def name_the_best(self, axes: Axes) -> None:
        """Leaves out a name that would hide points, or run into a better one."""
        axes.autoscale_view()
        on_axes = (axes.transScale + axes.transLimits).transform
        dots = on_axes(np.concatenate([np.column_stack(layer[:2]) for layer in self._layers]))
        taken: list[tuple[float, float, float]] = []
        for name, x, y in self._names:
            across, up = on_axes((x, y))
            half = len(name) * character_width(axes) / 2
            centre, middle = min(max(across, half), 1 - half), up + _NAME_HEIGHT
            hidden = (np.abs(dots - (centre, middle)) < (half, _NAME_HEIGHT / 2)).all(axis=1)
            near = [abs(centre - c) < half + h and abs(up - u) < 0.06 for c, u, h in taken]
            if not hidden.any() and not any(near):
                taken.append((centre, up, half))
                style: dict[str, Any] = {"ha": "center", "va": "center", "fontsize": 8}
                axes.text(centre, middle, name, transform=axes.transAxes, **style)


def _dots(axes: Axes, x: np.ndarray, y: np.ndarray, **style: Any) -> None:
    many = len(x) > _MOST_VECTOR_POINTS
    axes.plot(x, y, linestyle="none", markeredgewidth=0, rasterized=many, **style)


def _p_axis(axes: Axes, which: str, name: str, top: float) -> None:
    """One very strong hit must not flatten all else."""
    text, limit = f"{name} {LOG_P}".strip(), 1.1 * top
    if top > _TALL:
        getattr(axes, f"set_{which}scale")("function", functions=(squeezed, pts.unsqueezed))
        steps = (1, 2, 5) if top < 300 else (1, 3) if top < 10_000 else (1,)
        ticks = [0, 5, *(step * 10**power for power in range(1, 9) for step in steps)]
        axes.set(**{f"{which}ticks": [tick for tick in ticks if tick <= 1.5 * top]})
        text, limit = f"{text} (log scale above {KNEE:g})", 1.7 * top
    axes.set(**{f"{which}lim": (0, limit), f"{which}label": text})
