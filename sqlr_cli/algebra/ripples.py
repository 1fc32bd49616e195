"""Steps, seasons and other structure along a covariate that is too fine for its smooth curves."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import special

_BINS = 64
_LEAST_BINS = 8
_SAMPLES_PER_BIN = 12
_SAMPLES_PER_KNOT = 20
_CLEAR_STEP = 16.0  # a chi-square, the largest over all places
_CLEAR = 2e-3  # a p-value, over all the covariates


class Ripples:
    """A covariate in bins of about equal size."""

    def __init__(self, name: str, values: np.ndarray) -> None:
        self._name, self._values = name, values
        ordered = np.sort(values)
        self._knots = ordered[np.arange(_BINS + 1) * (len(values) - 1) // _BINS]
        self._bins = np.zeros(len(values), np.uint8)
        for knot in self._knots[1:-1]:  # twice as fast as a search for each value
            self._bins += values > knot
        self._sizes = np.bincount(self._bins, None, _BINS)

    def widths(self, residual: np.ndarray) -> Iterator[tuple[float, int]]:
        """For each width in bins, the p-value of the residual's means along the covariate."""
        sums, squares = (np.bincount(self._bins, x, _BINS) for x in (residual, residual**2))
        table = np.array([sums, squares, self._sizes * squares.sum() / len(residual)])
        for width in (8, 4, 2, 1):
            total, own, pooled = table.reshape(3, -1, width).sum(axis=2)
            df = np.count_nonzero(pooled) - 1
            if len(residual) >= _SAMPLES_PER_BIN * len(total) and df >= _LEAST_BINS - 1:
                statistic = np.sum(total**2 / np.maximum(np.maximum(own, pooled), 1e-300))
                yield float(special.chdtrc(df, statistic)), width

    def step(self, basis: np.ndarray, residual: np.ndarray) -> tuple[str, np.ndarray] | None:
        """The one jump that the residual clearly needs. No broken line can follow it."""
        order = np.argsort(self._values)
        ends = np.flatnonzero(np.diff(self._values[order]))
        spanned = sum(np.cumsum(row[order])[ends] ** 2 for row in basis)
        gains = np.cumsum(residual[order])[ends] ** 2 / np.maximum(ends + 1 - spanned, 1)
        if gains.max() < _CLEAR_STEP * np.mean(residual**2):
            return None
        return f"step({self._name})", 1.0 * (
            self._values > self._values[order[ends[gains.argmax()]]]
        )[None]

    def finest(self, samples: int, room: int) -> tuple[str, np.ndarray] | None:
        """The finest broken line that costs next to no power."""
        most = min(samples // _SAMPLES_PER_KNOT, room)
        return next((self.line(width) for width in (2, 4) if _BINS // width <= most), None)

    def line(self, width: int) -> tuple[str, np.ndarray]:
        """The name and the columns of a broken line, with a knot after every `width` bins."""
        knots = np.unique(self._knots[::width])
        columns = [np.interp(self._values, knots, unit) for unit in np.eye(len(knots))]
        return f"knots{_BINS // width}({self._name})", np.array(columns)


def clearest(
    ripples: Sequence[Ripples], residual: np.ndarray, room: int
) -> tuple[str, np.ndarray] | None:
    """The broken line that the residual most clearly needs, twice as fine as what showed it."""
    found = [
        (p, index, max(width // 2, 1) if 2 * _BINS // width <= room else width)
        for index, covariate in enumerate(ripples)
        for p, width in covariate.widths(residual)
        if _BINS // width <= room
    ]
    if not found or min(found)[0] > _CLEAR / len(ripples):
        return None
    _, index, width = min(found)
    return ripples[index].line(width)
