"""The cross-products of dosages' sieves, which are built a tile at a time and never leave cache."""

import numpy as np

from sqlr_cli.kernels.jit import helper, kernel, reads, writes
from sqlr_cli.kernels.products import add_products_from


@helper
def _fill(dosages: np.ndarray, flip: bool, line: np.ndarray, curve: np.ndarray) -> None:
    origin, sign = (2.0, -1.0) if flip else (0.0, 1.0)
    for at in range(len(dosages)):
        minor = origin + sign * dosages[at]
        line[at] = minor if minor == minor else 0.0
        curve[at] = 2 - 2 * minor if minor > 1 else 0.0


@helper
def _add_squares(line: np.ndarray, curve: np.ndarray, weight: np.ndarray, out: np.ndarray) -> None:
    lines = both = curves = 0.0
    for at in range(len(weight)):
        lines += weight[at] * line[at] * line[at]
        both += weight[at] * curve[at] * line[at]
        curves += weight[at] * curve[at] * curve[at]
    out[0, 0] += lines
    out[1, 0] += both
    out[1, 1] += curves


@kernel(
    reads("float32", 2), reads("boolean"), reads("float64", 2), reads("float64", 2),
    writes("float64", 2), writes("float64", 2), writes("float64", 4), reorder_sums=True,
)  # fmt: skip
def sum_dosages(
    dosages: np.ndarray,
    a1_is_major: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray,
    tile: np.ndarray,
    cross: np.ndarray,
    squares: np.ndarray,
) -> None:
    """Add up the minor dosage x and the curve -2 max(x - 1, 0), which are 0 where it is missing.

    cross[2 variant + (0, 1)] gets their products with `columns`, and squares[weight, variant] the
    lower triangle of their own. `tile` is work space.
    """
    group, length = len(tile) // 2, tile.shape[1]
    for first in range(0, len(dosages), group):
        last = min(first + group, len(dosages))
        for start in range(0, dosages.shape[1], length):
            for variant in range(first, last):
                line, curve = tile[2 * (variant - first)], tile[2 * (variant - first) + 1]
                _fill(dosages[variant, start : start + length], a1_is_major[variant], line, curve)
                for w in range(len(weights)):
                    _add_squares(
                        line, curve, weights[w, start : start + length], squares[w, variant]
                    )
            add_products_from(tile, columns, start, False, cross[2 * first : 2 * last])
