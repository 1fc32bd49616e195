"""The network's fixed hidden layer, as a table of its principal directions.

A value enters by its rank alone: u in [-1, 1] is the mean of its uniform and its normal score.
The units are sigmoid(8 (u - c)), with centres c evenly spaced, so one table serves every feature.
"""

import functools
import math

import numpy as np
from scipy import special

from sqlr_cli.algebra.scores import doubled_ranks, score_of_doubled_rank
from sqlr_cli.kernels.ranks import interpolate_directions

DIRECTIONS = 7
_STEEPNESS = 8
_MIN_UNITS = 10
_QUADRATURE_POINTS = 256
_CURVE_POINTS = 1025
# The first principal direction is nearly the line, so the first even one goes ahead of it.
_ORDER = [1, 0, 2, 3, 4, 5, 6]


def fill_directions(values: np.ndarray, out: np.ndarray, first: int) -> None:
    """Write each row's directions to out[row, first:], as zero where a value is missing."""
    counts = np.count_nonzero(values == values, axis=1)
    table = direction_table(values.shape[1])
    interpolate_directions(doubled_ranks(values), counts, table, first, out)


@functools.lru_cache(maxsize=2)
def direction_table(n: int) -> np.ndarray:
    """The directions, with SD 1, at each doubled rank of n samples; the last row stands twice."""
    scores = score_of_doubled_rank(n)
    u = (np.linspace(-1, 1, len(scores)) + scores / scores[-1]) / 2
    centres = np.linspace(-1, 1, max(_MIN_UNITS, math.isqrt(n)))
    typical = np.quantile(u, (np.arange(_QUADRATURE_POINTS) + 0.5) / _QUADRATURE_POINTS)
    hidden = _hidden_units(typical, centres)
    mean = hidden.mean(axis=0)
    _, spread, output_weights = np.linalg.svd(hidden - mean, full_matrices=False)
    grid = np.linspace(-1, 1, _CURVE_POINTS)
    curves = output_weights[_ORDER] @ (_hidden_units(grid, centres) - mean).T
    curves *= (np.sign(curves[:, -1]) * math.sqrt(_QUADRATURE_POINTS) / spread[_ORDER])[:, None]
    return np.column_stack([np.interp(np.r_[u, 1], grid, curve) for curve in curves])


def _hidden_units(u: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return special.expit(_STEEPNESS * (u[:, None] - centres))
