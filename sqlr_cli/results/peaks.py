"""Top hits that are not neighbours of a better one."""

import numpy as np
import pyarrow as pa

TOP_HITS = 20
PEAK_WIDTH = 2_000_000  # base pairs on either side


def distinct_peaks(labels: pa.Table, ranked_rows: np.ndarray) -> np.ndarray:
    """The best of `ranked_rows`, leaving out the variants near one already taken."""
    if labels.column_names[0] != "CHR" or not len(ranked_rows):
        return ranked_rows[:TOP_HITS]
    chromosomes = np.array(labels["CHR"].take(ranked_rows).to_pylist())
    positions = labels["BP"].take(ranked_rows).to_numpy()
    open_rows = np.ones(len(ranked_rows), bool)
    peaks: list[int] = []
    while open_rows.any() and len(peaks) < TOP_HITS:
        best = int(np.argmax(open_rows))
        peaks.append(best)
        open_rows[best] = False
        if positions[best] > 0:  # position 0 is unknown
            near = np.abs(positions - positions[best]) <= PEAK_WIDTH
            open_rows &= ~(near & (chromosomes == chromosomes[best]))
    return ranked_rows[peaks]
