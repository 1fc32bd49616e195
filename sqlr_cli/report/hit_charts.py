"""The adjusted trait against one feature."""

import re

import numpy as np
from matplotlib.axes import Axes

from sqlr_cli.report.charts import BLACK, BLUE, ORANGE, SMALL, Chart
from sqlr_cli.report.hits import Hit, Shape
from sqlr_cli.report.reading import SavedResults
from sqlr_cli.report.text import label
from sqlr_cli.report.words import verdict

_HALF_INTERVAL = 1.96  # standard errors
_MOST_ACROSS, _MOST_UPRIGHT = 3, 20  # names of groups


def hit_chart(results: SavedResults, hit: Hit) -> Chart:
    shape, (word, meaning) = hit.shape, verdict(hit, results.is_predictor)
    assert shape is not None
    trait = "Share of cases" if results.is_case_control else label(results.trait, 20)
    lead = label(hit.row["SNP"], 36) if results.is_of_genes else ""
    across, up = (
        (trait, label(hit.name, 18)) if results.is_predictor else (label(hit.name, 18), trait)
    )

    def draw(axes: Axes) -> None:
        _draw_fit(axes, shape)
        if shape.genotypes or shape.is_by_level:
            _name_groups(axes, shape, shape.genotypes or results.levels)
            axes.set_xlabel(lead)
        else:
            axes.locator_params("x", nbins=5)
            axes.set_xlabel(f"{across} ({_bin_sizes(shape)})")
        axes.set_ylabel(f"{up}, adjusted")

    if pooled := hit.row["shape"].get("pooled"):
        meaning += f" So that they cannot be told apart, {pooled} count with their neighbours."

    stem = re.sub(r"[^A-Za-z0-9]+", "_", hit.name)[:40].strip("_")
    name = f"hit-{hit.number}-{stem}".rstrip("-")
    return Chart(name, f"{label(hit.name, 33 - len(word))}: {word}", meaning, SMALL, draw)


def _draw_fit(axes: Axes, shape: Shape) -> None:
    x, mean, se = np.array([(g.x, g.mean, g.se) for g in shape.shown]).reshape(-1, 3).T
    # With a parameter for each genotype, the fitted curve passes through their means.
    curve_x, fitted = np.array(shape.curve).T if shape.curve else (x, mean)
    if len(curve_x) > (2 if shape.genotypes else 1) and not shape.is_by_level:
        axes.plot(curve_x, fitted, color=BLUE, linewidth=1.8, label="curve")
    ends = np.array([0, 2]) if shape.genotypes else np.sort(np.concatenate([x, curve_x]))
    line = shape.intercept + shape.slope * ends
    if len(x) > 1 and not shape.is_by_level:
        axes.plot(ends, line, color=ORANGE, linestyle="--", linewidth=1.3, label="line")
    if len(x):
        axes.errorbar(
            x, mean, _HALF_INTERVAL * se, fmt="o", color=BLACK, markersize=4, linewidth=1,
            capsize=2, label="mean, 95% CI",
        )  # fmt: skip


def _name_groups(axes: Axes, shape: Shape, names: list[str]) -> None:
    ticks = [
        f"{label(name)}\nn = {group.n:,}" + "\n(not drawn)" * (group.n > 0 and not group.is_shown)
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
