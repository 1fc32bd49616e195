"""One test for a set of features.

Any nested columns chosen without a look at the trait keep the exact law. A set's levels are its
first principal component, its leading ones, all its lines, each feature's first curve, and the
products of its leading components.
"""

import dataclasses
from collections.abc import Iterable

import numpy as np

from sqlr_cli.algebra.basis import project_off, standardise
from sqlr_cli.algebra.design import Fit
from sqlr_cli.algebra.levels import Levels, best_level, joint_f_test, log_p_curved
from sqlr_cli.algebra.sieves import CONTINUOUS_SIEVE, DOSAGE_SIEVE, Columns
from sqlr_cli.algebra.status import Status
from sqlr_cli.kernels.products import squares
from sqlr_cli.kernels.vectors import aligned_empty
from sqlr_cli.models.null_model import NullModel

_WEIGHTS = (0.15, 0.25, 0.2, 0.25, 0.15)
_LEADING_SHARE = 0.8  # of the set's variance
_ALL_PAIRS = 10  # with up to this many components, all their products are a level
_MULTIPLIED = 6  # with more, those of the leading ones
_MAX_COLUMNS = 500  # of lines, and of curves; a larger set gives its leading components
_STATISTICS = ("LR", "DF", "LOG_P", "LOG_P_NONLIN", "F_LIN", "LOG_P_LIN")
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


@dataclasses.dataclass(frozen=True)
class SetFit:
    """The fits behind a set's P, its P_NONLIN and its linear test, and the LR of a perfect one."""

    levels: Levels
    scored: Fit
    curved: Fit
    linear: Fit
    whole_ratio: float


def fit_set(model: NullModel, lines: np.ndarray, curves: np.ndarray | None) -> SetFit | None:
    """Without `curves`, only the lines are fitted. None if they are all constant."""
    n = lines.shape[1]
    most = max(1, min(_MAX_COLUMNS, (n - model.sqlr.design.rank) // 4))
    rotation, variances = _principal_axes(lines, most)
    if not len(rotation):
        return None
    columns, levels = _sieve(lines, rotation, variances, curves, most)
    scored, curved = model.sqlr.from_columns(Columns.whole(columns), levels)
    linear = model.linear.fit_lines(Columns.whole(columns[:, : levels.lines]))
    whole_ratio = model.sqlr.likelihood_ratio(scored, np.array([n]), np.ones(1))
    return SetFit(levels, scored, curved, linear, float(whole_ratio[0]))


def test_sets(fits: Iterable[SetFit | None]) -> dict[str, np.ndarray]:
    """The statistics of sets. Those that have the same levels are computed together."""
    groups: dict[Levels, dict[int, SetFit]] = {}
    for row, fit in enumerate(fits := list(fits)):
        if fit is not None:
            groups.setdefault(fit.levels, {})[row] = fit
    results = {name: np.full(len(fits), np.nan) for name in _STATISTICS}
    results["STATUS"] = np.full(len(fits), Status.constant, np.int8)
    for levels, group in groups.items():
        for name, values in zip(results, _test_alike(levels, list(group.values()))):
            results[name][list(group)] = values
    return results


def _test_alike(levels: Levels, fits: list[SetFit]) -> list[np.ndarray]:
    """`_STATISTICS`, and then the status."""
    tables = zip(*((fit.scored.table, fit.curved.table, fit.linear.table) for fit in fits))
    scored, curved, linear = (Fit(np.hstack(same)) for same in tables)
    best, ratios = best_level(scored, levels), np.array([fit.whole_ratio for fit in fits])
    spanned = ~scored.pivots[: levels.lines].any(axis=0)
    status = np.select([spanned, np.isnan(best.log_p)], [Status.collinear, Status.too_few_samples])
    found = (
        ratios * best.share, best.df, best.log_p, log_p_curved(curved, levels),
        *joint_f_test(linear, levels.lines),
    )  # fmt: skip
    return [*(np.where(status == Status.ok, values, np.nan) for values in found), status]


def _principal_axes(rows: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Up to `most` combinations of the rows that have unit length, and their sums of squares."""
    is_tall = len(rows) > rows.shape[1]
    gram = squares(np.ascontiguousarray(rows.T if is_tall else rows)[None])[0]
    variances, axes = np.linalg.eigh(gram, "L")
    kept = np.flatnonzero(variances > 1e-9 * variances[-1])[::-1][:most]
    axes, variances = axes[:, kept].T, variances[kept, None]
    return axes @ rows.T / variances if is_tall else axes / np.sqrt(variances), variances[:, 0]


def _sieve(
    lines: np.ndarray,
    rotation: np.ndarray,
    variances: np.ndarray,
    curves: np.ndarray | None,
    most: int,
) -> tuple[np.ndarray, Levels]:
    rank = len(rotation)
    leading = int(np.searchsorted(np.cumsum(variances), _LEADING_SHARE * variances.sum())) + 1
    if curves is None:
        return (rotation @ lines)[None], _merged([1, leading, rank, rank, rank], rank)
    if len(curves) > most:
        curves = project_off(rotation @ lines, curves - curves.mean(axis=1, keepdims=True))
        curves = _principal_axes(curves, most)[0] @ curves
    count = 0 if rank == 1 else rank if rank <= _ALL_PAIRS else _MULTIPLIED
    at = start = rank + len(curves)
    columns = aligned_empty((1, start + count * (count + 1) // 2, lines.shape[1]), float)
    components = np.matmul(rotation, lines, out=columns[0, :rank])
    columns[0, rank:start] = curves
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
