"""One test for a set of features.

Any nested columns chosen without a look at the trait keep the exact law. A set's levels are its
first principal component, its leading ones, all its lines, each feature's first curve, and the
products of its leading components.
"""

import dataclasses
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from sqlr_cli.algebra.basis import frame_of, orthonormalise, project_off, standardise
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
_DOSAGES, _VALUES = DOSAGE_SIEVE.imputing(), CONTINUOUS_SIEVE.imputing()


class Members(NamedTuple):
    """Each feature's line and first curve. Where it is `absent`, they take their means."""

    lines: np.ndarray
    curves: np.ndarray | None
    absent: np.ndarray


def feature_columns(values: np.ndarray, is_genotype: bool) -> Members:
    if not is_genotype:
        values = np.where(np.isinf(values), np.nan, values)
    columns = (_DOSAGES if is_genotype else _VALUES).columns(values)
    lines, curves = columns.values[:, 0], columns.values[:, 1]
    curves[columns.unit == 0] = 0
    # Allele counts share a unit, and common variants count for more, as in SKAT's linear kernel.
    if is_genotype:
        lines = np.multiply(lines, columns.unit[:, None], aligned_empty(lines.shape, float))
    return Members(lines if is_genotype else standardise(lines), curves, np.isnan(values))


@dataclasses.dataclass(frozen=True)
class SetFit:
    """The fits behind a set's P, its P_NONLIN and its linear test, and the LR of a perfect one."""

    levels: Levels
    scored: Fit
    curved: Fit
    linear: Fit
    whole_ratio: float


def fit_set(model: NullModel, members: Members) -> SetFit | None:
    """Without curves, only the lines are fitted. None if they are all constant."""
    n = members.lines.shape[1]
    most = max(1, min(_MAX_COLUMNS, (n - model.sqlr.design.rank) // 4))
    rotation, variances = _principal_axes(members.lines, most)
    if not len(rotation):
        return None
    columns, levels = _sieve(members, rotation, variances, most)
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
    members: Members, rotation: np.ndarray, variances: np.ndarray, most: int
) -> tuple[np.ndarray, Levels]:
    (lines, curves, absent), rank = members, len(rotation)
    leading = int(np.searchsorted(np.cumsum(variances), _LEADING_SHARE * variances.sum())) + 1
    if curves is None:
        return (rotation @ lines)[None], Levels.merged(
            [1, leading, rank, rank, rank], _WEIGHTS, rank
        )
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
    if count and absent.any():
        # A mean in place of a value shrinks its products, which would then test the call rate.
        known = np.vstack(
            [np.ones(lines.shape[1]), columns[0, :start], _gaps(rotation[:count], absent)]
        )
        columns[0, start:] = frame_of(
            orthonormalise(orthonormalise(known)[0])[0], columns[0, start:]
        )
    return columns, Levels.merged([1, leading, rank, start, at], _WEIGHTS, rank)


def _gaps(rotation: np.ndarray, absent: np.ndarray) -> np.ndarray:
    """Rows that nearly span what the gaps do to the mean of these components' products."""
    first, second = np.triu_indices(len(rotation))
    count, lost = absent.sum(axis=0), rotation @ absent
    shares = (rotation[first] * rotation[second]) @ absent
    return np.vstack([count > 0, count, count**2, lost, shares, lost[first] * lost[second]])
