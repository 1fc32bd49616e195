"""The adjusted trait against one feature."""

import dataclasses
import functools
import re

import numpy as np
from matplotlib.axes import Axes
from scipy.interpolate import PchipInterpolator

from sqlr_cli.algebra.laws import HALF_INTERVAL
from sqlr_cli.pages.charts import BLACK, BLUE, ORANGE, PALE, SMALL, Chart
from sqlr_cli.pages.hits import Hit, Shape
from sqlr_cli.pages.reading import SavedResults
from sqlr_cli.pages.subgroup_charts import BY_GROUP, SURVIVAL, draw_effects, draw_survival
from sqlr_cli.pages.text import label
from sqlr_cli.pages.words import is_modified, verdict

_SMOOTH = 150  # points
_DWARFING = 2  # times the height of the means, from which bars of the spread would flatten them
_MOST_ACROSS, _MOST_UPRIGHT = 3, 20  # names of groups


def hit_charts(results: SavedResults, hit: Hit) -> list[Chart]:
    """Where the effect differs by group, the shape of all together would mislead."""
    chart, stored = _shape_chart(results, hit), hit.row["shape"]
    if "survival" in stored:
        draw = functools.partial(draw_survival, results=results, hit=hit)
        chart = dataclasses.replace(chart, caption=SURVIVAL, draw=draw)
    if "by_group" not in stored:
        return [chart]
    draw = functools.partial(draw_effects, results=results, hit=hit)
    if is_modified(hit):
        return [dataclasses.replace(chart, caption=BY_GROUP, draw=draw)]
    title = f"{label(hit.name, 25)}: by group"
    return [chart, Chart(f"{chart.name}-by-group", title, BY_GROUP, SMALL, draw)]


def _shape_chart(results: SavedResults, hit: Hit) -> Chart:
    shape, found = hit.shape, verdict(hit, results.is_predictor)
    word, meaning = found.title, found.meaning
    assert shape is not None
    cases, own = results.share_of_cases(hit), results.trait_of(hit)
    trait = label(own, 20) if cases is None else "Share of cases"
    lead = label(hit.row["SNP"], 36) if results.is_of_genes else ""
    across, up = (
        (trait, label(hit.name, 18)) if results.is_predictor else (label(hit.name, 18), trait)
    )

    def draw(axes: Axes) -> None:
        _draw_fit(axes, shape, cases)
        if shape.genotypes or shape.is_by_level:
            _name_groups(axes, shape, shape.genotypes or results.levels, cases is None)
            axes.set_xlabel(lead)
        else:
            axes.locator_params("x", nbins=5)
            axes.set_xlabel(f"{across} ({_bin_sizes(shape)})")
        axes.set_ylabel(f"{up}, adjusted")

    if pooled := hit.row["shape"].get("pooled"):
        meaning += f" So that they cannot be told apart, {pooled} count with their neighbours."

    stem = re.sub(r"[^A-Za-z0-9]+", "_", hit.name)[:40].strip("_")
    name = f"hit-{hit.number}-{stem}".rstrip("-")
    return Chart(name, f"{label(hit.name, 30 - len(word))}: {word}", meaning, SMALL, draw)


def _draw_fit(axes: Axes, shape: Shape, cases: float | None) -> None:
    """With the share of `cases` in all, heights are shares too."""
    groups = np.array([(g.x, g.mean, g.se, g.sd, g.n) for g in shape.shown]).reshape(-1, 5)
    x, mean, se, sd, n = groups.T

    def lifted(values: np.ndarray) -> np.ndarray:
        return values if cases is None else np.clip(values + cases, 0, 1)

    if len(shape.curve) > 1:
        along, fitted, error = _smoothed(shape)
        axes.plot(along, lifted(fitted), color=BLUE, linewidth=1.8, label="curve")
        band = lifted(fitted - HALF_INTERVAL * error), lifted(fitted + HALF_INTERVAL * error)
        axes.fill_between(along, *band, color=BLUE, alpha=0.15, linewidth=0)
    elif shape.genotypes and len(x) > 2:  # with a parameter for each, the curve is their means
        axes.plot(x, lifted(mean), color=BLUE, linewidth=1.8, label="curve")
    if len(x) > 1 and not shape.is_by_level:
        ends = [0, 2] if shape.genotypes else [*x, *(point[0] for point in shape.curve)]
        along = np.linspace(min(ends), max(ends), _SMOOTH)
        line = lifted(shape.intercept + shape.slope * along)
        axes.plot(along, line, color=ORANGE, linestyle="--", linewidth=1.3, label="line")
    if not len(x):
        return
    errors = HALF_INTERVAL * se if cases is None else _wilson(lifted(mean), n)
    axes.errorbar(
        x, lifted(mean), errors, fmt="o", color=BLACK, markersize=4, linewidth=1, capsize=2,
        label="mean, 95% CI",
    )  # fmt: skip
    if cases is None and (shape.is_of_spread or sd.max() < _DWARFING * np.ptp(axes.get_ylim())):
        axes.vlines(x, mean - sd, mean + sd, PALE, linewidth=6, zorder=0, label="± 1 SD")


def _smoothed(shape: Shape) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Through the curve's points, with no turn that they lack."""
    points = np.array(shape.curve)
    x, first = np.unique(points[:, 0], return_index=True)
    along = np.union1d(x, np.linspace(x[0], x[-1], _SMOOTH))
    fitted, error = (
        PchipInterpolator(x, points[first, 1:])(along) if len(x) > 1 else points[first, 1:]
    ).T
    return along, fitted, error


def _wilson(share: np.ndarray, n: np.ndarray) -> np.ndarray:
    """How far the interval reaches below and above. It stays within 0 and 1."""
    pull = HALF_INTERVAL**2 / n
    centre = (share + pull / 2) / (1 + pull)
    half = np.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return np.maximum([share - centre + half, centre + half - share], 0)


def _name_groups(axes: Axes, shape: Shape, names: list[str], with_spread: bool) -> None:
    ticks = [
        f"{label(name)}\nn = {group.n:,}"
        + (
            f"\nSD {group.sd:.2g}" * with_spread
            if group.is_shown
            else "\n(not drawn)" * bool(group.n)
        )
        for name, group in zip(names, shape.groups)
    ]
    if len(ticks) <= _MOST_ACROSS:
        axes.set_xticks(range(len(ticks)), ticks)
    else:
        step = -(-len(ticks) // _MOST_UPRIGHT)
        short = [label(name, 12) for name in names[::step]]
        axes.set_xticks(range(0, len(ticks), step), short, rotation=90, fontsize=7)
    axes.set_xlim(-0.4, len(ticks) - 0.6)


def _bin_sizes(shape: Shape) -> str:
    sizes = [group.n for group in shape.groups]
    ends = dict.fromkeys(f"{size:,}" for size in (min(sizes), max(sizes)))
    return f"n = {' to '.join(ends)} a bin"
