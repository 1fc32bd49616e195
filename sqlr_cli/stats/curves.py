"""The shape of a hit: the adjusted trait by genotype or by bin, with the fitted line and curve."""

from typing import Any

import numpy as np

from sqlr_cli.stats.basis import project_off
from sqlr_cli.stats.sieves import CONTINUOUS_SIEVE

_BINS = 10
_CURVE_POINTS = 40


def describe_shape(
    basis: np.ndarray,
    residual: np.ndarray,
    values: np.ndarray,
    df: int,
    is_genotype: bool,
    min_group: int,
) -> dict[str, Any]:
    """`residual` is the trait projected off the covariates' `basis`.

    Groups of fewer than `min_group` samples are given by their count alone.
    """
    observed = ~np.isnan(values)
    x = values[observed].astype(float)
    line = np.zeros(len(values))
    line[observed] = x - x.mean()
    rest = project_off(basis, line)
    slope = rest @ residual / max(rest @ rest, np.finfo(float).tiny)
    # The trait less the covariates' part, as estimated beside the feature.
    y = (residual + slope * (line - rest))[observed]
    y -= y.mean()
    shape = {"line": {"slope": slope, "intercept": -slope * x.mean()}}
    if is_genotype:
        groups = _groups(np.rint(x).astype(int), x, y, min_group, 3)
        return {**shape, "groups": [{"copies": i, **group} for i, group in enumerate(groups)]}
    columns = CONTINUOUS_SIEVE.columns(x[None]).values[0, : max(df, 1)]
    columns -= columns.mean(axis=1, keepdims=True)
    fitted = np.linalg.lstsq(columns @ columns.T, columns @ y, rcond=1e-10)[0] @ columns
    curve = _groups(_bins(x, _CURVE_POINTS, min_group), x, fitted, min_group)
    return {
        **shape,
        "groups": _groups(_bins(x, _BINS, 2 * min_group), x, y, min_group),
        "curve": [{"x": point["x"], "fitted": point["mean"]} for point in curve if "x" in point],
    }


def _bins(x: np.ndarray, most: int, least_size: int) -> np.ndarray:
    """Bins of about equal size. Equal values share one."""
    count = max(1, min(most, len(x) // least_size))
    below = np.searchsorted(np.sort(x), x)
    return np.unique(below * count // len(x), return_inverse=True)[1]


def _groups(
    group: np.ndarray, x: np.ndarray, y: np.ndarray, min_group: int, at_least: int = 0
) -> list[dict[str, float]]:
    def sums(weights: np.ndarray | None) -> list[float]:
        return np.bincount(group, weights, at_least).tolist()

    return [
        {"n": n, "x": sx / n, "mean": sy / n, "se": (max(syy - sy**2 / n, 0) / (n - 1) / n) ** 0.5}
        if n >= min_group
        else {"n": n}
        for n, sx, sy, syy in zip(sums(None), sums(x), sums(y), sums(y * y))
    ]
