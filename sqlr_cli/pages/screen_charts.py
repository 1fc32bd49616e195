"""The steps of a forward screen."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from sqlr_cli.messages.wording import feature_name
from sqlr_cli.pages.charts import BLUE, ORANGE, PALE, WIDE, Chart
from sqlr_cli.pages.reading import SavedResults
from sqlr_cli.pages.text import label

_MOST_STEPS_DRAWN = 40


def read_steps(results: SavedResults) -> list[dict[str, Any]]:
    labels = ["SNP", "CHR", "BP", "A1", "A2"] if results.kind == "genotypes" else ["FEATURE"]
    chunks = results.chunks([*labels, "CUTOFF", "P", "SELECTED"])
    return [row for chunk in chunks for row in chunk.to_pylist()]


def steps_chart(results: SavedResults, steps: list[dict[str, Any]]) -> Chart:
    drawn = steps[:_MOST_STEPS_DRAWN]
    places = np.arange(len(drawn))
    cd, cutoff = (np.array([step[key] for step in drawn], float) for key in ("CD", "CUTOFF"))
    selected = np.array([step["SELECTED"] == "yes" for step in drawn], bool)
    names = [f"{step['STEP']}. {label(feature_name(step))}" for step in drawn]

    def draw(axes: Axes) -> None:
        axes.hlines(places, 0, cd, color=PALE, zorder=0)
        for rows, face, name in ((selected, BLUE, "selected"), (~selected, "w", "not selected")):
            if rows.any():
                axes.plot(cd[rows], places[rows], "o", color=BLUE, markerfacecolor=face, label=name)
        axes.plot(cutoff, places, "|", color=ORANGE, markersize=13, mew=2, label="cutoff")
        axes.set_yticks(places, names)
        axes.locator_params("x", nbins=5)
        axes.set(xlabel="Cumulative divergence (CD)", xlim=(0, None), ylim=(len(drawn) - 0.5, -0.5))

    caption = (
        "Each step takes the feature of largest CD, given those before it. The screen stops at "
        "the first that does not pass its cutoff."
    ) + f" The first {len(drawn)} steps are drawn." * (len(drawn) < len(steps))
    size = (WIDE[0], 1.6 + 0.25 * len(drawn))
    return Chart("steps", f"Forward screen: {results.trait}", caption, size, draw)
