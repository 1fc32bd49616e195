"""Filters that account for what they drop."""

from collections import Counter
from collections.abc import Iterable

import numpy as np


def passing_rows(
    size: int, tests: Iterable[tuple[str, np.ndarray]], lost: Counter[str]
) -> np.ndarray:
    """The rows that pass every test. The others are counted in `lost`, by the first they fail."""
    kept = np.ones(size, bool)
    for cause, passes in tests:
        lost[cause] += int(np.count_nonzero(kept & ~passes))
        kept &= passes
    return np.flatnonzero(kept)
