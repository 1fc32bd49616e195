"""One test for a set of features.

Any nested columns chosen without a look at the trait keep the exact law. A set's levels are its
first principal component, its leading ones, all its lines, each feature's first curve, and the
products of its leading components.
"""

import dataclasses

import numpy as np

from sqlr_cli.kernels.products import squares
from sqlr_cli.kernels.vectors import aligned_empty
from sqlr_cli.stats import curvature
from sqlr_cli.stats.basis import project_off, standardise
from sqlr_cli.stats.design import Fit, Missing, fit_columns
from sqlr_cli.stats.levels import Levels, best_level, joint_f_test
from sqlr_cli.stats.null_model import NullModel
from sqlr_cli.stats.sieves import CONTINUOUS_SIEVE, DOSAGE_SIEVE
from sqlr_cli.stats.status import Status

_WEIGHTS = (0.15, 0.25, 0.2, 0.25, 0.15)
_LEADING_SHARE = 0.8  # of the set's variance
_ALL_PAIRS = 10  # with up to this many components, all their products are a level
_MULTIPLIED = 6  # with more, those of the leading ones
_MAX_COLUMNS = 500  # of lines, and of curves; a larger set gives its leading components
_DOSAGES, _VALUES = (dataclasses.replace(s, imputes=True) for s in (DOSAGE_SIEVE, CONTINUOUS_SIEVE))


def feature_columns(values: np.ndarray, is_genotype: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each feature's line and first curve. Where it is missing, they take their means."""
    if not is_genotype:
        values = np.where(np.isinf(values), np.nan, values)
    columns = (_DOSAGES if is_genotype else _VALUES).columns(values)
    lines, curves = columns.values[:, 0], columns.values[:, 1]
    curves[columns.unit == 0] = 0
    # Allele counts share a unit, and common variants count for more, as in SKAT's linear kernel.
    if is_genotype:
        return np.multiply(lines, columns.unit[:, None], aligned_empty(lines.shape, float)), curves
    return standardise(lines), curves


def test_set(model: NullModel, lines: np.ndarray, curves: np.ndarray | None) -> dict[str, float]:
    """The statistics of one set. Without `curves`, only the lines are tested."""
    n = lines.shape[1]
    most = max(1, min(_MAX_COLUMNS, (n - model.scored.rank) // 4))
    components, variances = _principal_components(lines, most)
    if not len(components):
        return {"N": n, "STATUS": Status.constant}
    columns, levels = _sieve(components, variances, curves, most)
    missing = Missing.nowhere(1)
    scored = fit_columns(model.scored, columns, missing)
    best = best_level(scored, levels)
    if not scored.pivots[: levels.lines].any() or np.isnan(best.log_p[0]):
        spanned = not scored.pivots[: levels.lines].any()
        return {"N": n, "STATUS": Status.collinear if spanned else Status.too_few_samples}
    linear = fit_columns(model.linear, columns[:, : levels.lines], missing)
    f, log_p = joint_f_test(linear, levels.lines)
    curved = _without_strong_lines(model, columns, levels.lines, scored)
    return {
        "N": n, "LR": n * best.share[0], "DF": best.df[0], "LOG_P": best.log_p[0],
        "LOG_P_NONLIN": curvature.log_p_curved(curved, levels)[0], "F_LIN": f[0],
        "LOG_P_LIN": log_p[0], "STATUS": Status.ok,
    }  # fmt: skip


def _principal_components(rows: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Up to `most` of unit length, and their sums of squares."""
    shorter = np.ascontiguousarray(rows.T if len(rows) > rows.shape[1] else rows)
    variances, axes = np.linalg.eigh(squares(shorter[None])[0], "L")
    kept = np.flatnonzero(variances > 1e-9 * variances[-1])[::-1][:most]
    axes, variances = axes[:, kept].T, variances[kept]
    return axes if len(rows) > rows.shape[1] else axes / np.sqrt(variances)[
        :, None
    ] @ rows, variances


def _sieve(
    components: np.ndarray, variances: np.ndarray, curves: np.ndarray | None, most: int
) -> tuple[np.ndarray, Levels]:
    rank = len(components)
    leading = int(np.searchsorted(np.cumsum(variances), _LEADING_SHARE * variances.sum())) + 1
    if curves is None:
        return components[None], _merged([1, leading, rank, rank, rank], rank)
    if len(curves) > most:
        curves = _principal_components(
            project_off(components, curves - curves.mean(axis=1, keepdims=True)), most
        )[0]
    count = 0 if rank == 1 else rank if rank <= _ALL_PAIRS else _MULTIPLIED
    at = start = rank + len(curves)
    columns = aligned_empty((1, start + count * (count + 1) // 2, components.shape[1]), float)
    columns[0, :rank], columns[0, rank:start] = components, curves
    for index in range(count):
        np.multiply(components[: index + 1], components[index], out=columns[0, at : at + index + 1])
        at += index + 1
    return columns, _merged([1, leading, rank, start, at], rank)


def _merged(ends: list[int], lines: int) -> Levels:
    """Levels that end at the same column are one, with the weights of both."""
    weights = dict.fromkeys(ends, 0.0)
    for end, weight in zip(ends, _WEIGHTS):
        weights[end] += weight
    return Levels(tuple(weights), tuple(weights.values()), lines)


def _without_strong_lines(model: NullModel, columns: np.ndarray, lines: int, scored: Fit) -> Fit:
    """As for one feature, with the lines' fitted combination as the line."""
    if not curvature.has_strong_line(model, scored, lines)[0]:
        return scored
    adjusted = project_off(model.scored.basis, model.scored.weigh(columns[0, :lines]))
    slopes = np.linalg.lstsq(adjusted @ adjusted.T, adjusted @ model.scored.residual, rcond=1e-10)[
        0
    ]
    responses = curvature.scores_without_line(model, slopes[None] @ columns[0, :lines])
    return fit_columns(model.scored, columns, Missing.nowhere(1), responses)
