"""Loci by distance: significant variants, each within LOCUS_GAP of the next, are one."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

TOP_HITS, TOP_BENDS = 20, 8
_BENDS_ARE_RARER = 4.0  # in log p: by chance, few need a shape
LOCUS_GAP = 2_000_000  # base pairs
_APART = 1 << 42  # chromosomes, on one axis


def _places(labels: pa.Table) -> np.ndarray:
    """On one axis. Position 0 is unknown, so such a variant is far from all others."""
    codes = pc.index_in(labels["CHR"], labels["CHR"].unique()).to_numpy().astype(np.int64)
    positions, nowhere = labels["BP"].to_numpy(), -4 * LOCUS_GAP * (1 + np.arange(len(labels)))
    return np.where(positions > 0, codes * _APART + positions, nowhere)


def _chained(places: np.ndarray) -> np.ndarray:
    order, numbers = np.argsort(places, kind="stable"), np.zeros(len(places), int)
    numbers[order[1:]] = np.cumsum(np.diff(places[order]) > LOCUS_GAP)
    return numbers


def locus_numbers(significant: pa.Table) -> np.ndarray:
    """For each row, from 0. A feature without a place is a locus of its own."""
    if "CHR" in significant.column_names:
        return _chained(_places(significant))
    return pc.index_in(significant.column(0), significant.column(0).unique()).to_numpy()


def distinct_peaks(
    labels: pa.Table, ranked_rows: np.ndarray, significant: pa.Table | None = None
) -> np.ndarray:
    """The best of `ranked_rows`, without those in or near the locus of one already taken."""
    if labels.column_names[0] != "CHR" or not len(ranked_rows):
        return ranked_rows[:TOP_HITS]
    both = [labels.select(["CHR", "BP"]).take(ranked_rows), *filter(None, [significant])]
    places, linking = np.split(_places(pa.concat_tables(both)), [len(ranked_rows)])
    loci, open_rows = _chained(linking), np.ones(len(ranked_rows), bool)
    peaks: list[int] = []
    while open_rows.any() and len(peaks) < TOP_HITS:
        peaks.append(best := int(np.argmax(open_rows)))
        own = np.r_[places[best], linking[np.isin(loci, loci[linking == places[best]][:1])]]
        open_rows &= (places < own.min() - LOCUS_GAP) | (places > own.max() + LOCUS_GAP)
    return ranked_rows[peaks]


def worth_a_shape(
    labels: pa.Table, statistics: Mapping[str, np.ndarray], bound: float
) -> np.ndarray:
    """The rows that may be among the top hits, which pass this log p, or among the most curved."""

    def peaks(log_p: np.ndarray, bound: float) -> np.ndarray:
        rows = np.flatnonzero(log_p <= bound)
        return distinct_peaks(labels, rows[np.argsort(log_p[rows], kind="stable")])

    bends = statistics.get("LOG_P_NONLIN", np.empty(0))
    return np.union1d(
        peaks(statistics["LOG_P"], bound), peaks(bends, bound - _BENDS_ARE_RARER)[:TOP_BENDS]
    )
