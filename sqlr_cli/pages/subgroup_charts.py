"""A hit's effect in each group of `--interaction`, and its survival curves."""

import re

import numpy as np
from matplotlib.axes import Axes

from sqlr_cli.algebra.laws import HALF_INTERVAL
from sqlr_cli.pages.charts import BLACK, BLUE, GREY, ORANGE
from sqlr_cli.pages.hits import Hit
from sqlr_cli.pages.reading import SavedResults
from sqlr_cli.pages.text import label

BY_GROUP = "The adjusted slope in each group, with its 95% interval."
SURVIVAL = "Kaplan-Meier curves, without covariates, in steps of five events or more."

_THIRDS = ("lowest third", "middle third", "highest third")
_LINES = ((BLACK, "-"), (BLUE, "--"), (ORANGE, "-."))
_MOST_ACROSS = 4


def draw_effects(axes: Axes, results: SavedResults, hit: Hit) -> None:
    effects, column = hit.row["shape"]["by_group"], results.record.covariates[0]
    slopes, errors = np.array([(own["slope"], own["se"]) for own in effects], float).T
    axes.axhline(0, color=GREY, linewidth=0.8)
    axes.errorbar(
        range(len(effects)), slopes, HALF_INTERVAL * errors, fmt="o", color=BLUE, capsize=3
    )
    levels = [*(column.levels or ())]
    names = [
        f"{own['x']:g}"
        if "x" in own
        else label(levels[own["level"]], 10) + "+" * (own["levels"] > 1)
        for own in effects
    ]
    if len(effects) <= _MOST_ACROSS:
        axes.set_xticks(
            range(len(names)), [f"{x}\nn = {own['n']:,}" for x, own in zip(names, effects)]
        )
    else:
        axes.set_xticks(range(len(names)), names, rotation=90, fontsize=7)
    axes.set_xlim(-0.5, len(effects) - 0.5)
    axes.set_xlabel(label(column.name, 24))
    unit = f"copy of {label(str(hit.row['A1']), 6)}" if "A1" in hit.row else "unit"
    axes.set_ylabel(f"{_outcome(results, hit)} per {unit}")


def _outcome(results: SavedResults, hit: Hit) -> str:
    if results.is_timed:
        return "Excess events"
    return "Risk" if results.share_of_cases(hit) is not None else label(results.trait_of(hit), 14)


def draw_survival(axes: Axes, results: SavedResults, hit: Hit) -> None:
    assert hit.shape is not None
    for curve in hit.row["shape"]["survival"]:
        name, (colour, style) = (
            (hit.shape.genotypes or _THIRDS)[curve["group"]],
            _LINES[curve["group"]],
        )
        name += f" ({curve['n']:,}" + ", few events" * (len(curve["points"]) < 2) + ")"
        times, alive = np.array(curve["points"], float).T
        axes.step(times, alive, where="post", color=colour, linestyle=style, label=name)
    axes.set_ylim(top=1 + np.ptp(axes.get_ylim()) / 30)
    time = re.search(r", at (.+?)(, from |$)", results.record.trait.coding)
    axes.set(xlabel=label(time[1]) if time else "Time", ylabel="Share without the event")
