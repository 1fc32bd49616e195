"""Null p-values, too many to keep, as a histogram of their logs."""

import numpy as np
from scipy import stats

from sqlr_cli.algebra.laws import inflation
from validation.findings import FIGURES, Finding

_STEP = 0.0005  # in natural logs
_BINS = 60_000
LAMBDA_SLACK = 0.03


class Tail:
    def __init__(self):
        self.counts = np.zeros(_BINS, np.int64)

    def add(self, log_p):
        log_p = log_p[~np.isnan(log_p)]
        np.add.at(self.counts, np.minimum(-log_p / _STEP, _BINS - 1).astype(int), 1)
        return self

    @property
    def size(self):
        return int(self.counts.sum())

    @property
    def inflation(self):
        middle = np.searchsorted(np.cumsum(self.counts), self.size / 2)
        return inflation(np.array([-(middle + 0.5) * _STEP]))

    def hits(self, alpha):
        return int(self.counts[round(-np.log(alpha) / _STEP) :].sum())

    def lambda_finding(self, name, slack=LAMBDA_SLACK):
        """Within `slack` of 1, widened where few tests make the median itself that uncertain."""
        slack = max(slack, 3 * 2.33 / np.sqrt(self.size))
        return Finding(f"{name}: lambda", self.inflation, 1 - slack, 1 + slack)

    def least_finding(self, name):
        """Rates are blind to a few absurd p-values. Chance passes this once in 10,000."""
        return Finding(f"{name}: p-values below 1e-4 / tests", self.hits(1e-4 / self.size), high=0)

    def rate_finding(self, name, alpha, most, least=-np.inf):
        return rate_finding(name, self.hits(alpha), self.size, alpha, most, least)


def rate_finding(name, hits, tests, alpha, most, least=-np.inf):
    """The limit widens where a calibrated test would pass it by chance once in 1,000."""
    expected = alpha * tests
    limit = max(most, stats.poisson.isf(1e-3, expected) / expected)
    return Finding(
        f"{name}: rate / {alpha:g}", hits / expected, least, limit, f"{hits:,} of {tests:,}"
    )


def draw_qq(name, panels):
    """`panels` maps a title to its labelled tails."""
    from matplotlib.figure import Figure

    columns = min(3, len(panels))
    rows = -(-len(panels) // columns)
    figure = Figure(figsize=(4.5 * columns, 4 * rows), layout="constrained")
    for index, (title, tails) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(rows, columns, index, title=title)
        for label, tail in tails.items():
            filled = np.flatnonzero(tail.counts)
            beyond = np.cumsum(tail.counts[::-1])[::-1][filled]
            axes.plot(-np.log10(beyond / tail.size), filled * _STEP / np.log(10), lw=1, label=label)
        axes.axline((0, 0), slope=1, color="black", lw=0.5)
        axes.set(xlabel="expected -log10 p", ylabel="observed -log10 p")
        axes.legend(fontsize=6)
    FIGURES.mkdir(parents=True, exist_ok=True)
    figure.savefig(FIGURES / f"qq-{name}.png", dpi=110)
