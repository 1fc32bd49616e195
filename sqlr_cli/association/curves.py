"""The shape of a hit: the adjusted trait by genotype or by bin, with the fitted line and curve.

Shapes get shared, so they must not give away a few samples. To leave those out would not do: the
totals, which other hits show, less the rest would be their values. So all samples are divided into
cells of at least `min_group`, and the means and the curve are made of whole cells.
"""

from typing import Any

import numpy as np

from sqlr_cli.algebra.basis import project_off, standardise
from sqlr_cli.algebra.sieves import CONTINUOUS_SIEVE
from sqlr_cli.models.continuous.spread import differs_in_spread_alone

Shape = dict[str, Any]  # as the run record has it

_BINS = 10
_CELLS_PER_BIN = 4  # each is a point of the curve
_DOMINANT_SHARE = 0.9  # of a feature's variance
_FAINT = 1e-3  # of the columns' variance: the cells' means have too little of it to be fitted


def describe_shape(
    basis: np.ndarray,
    residual: np.ndarray,
    values: np.ndarray,
    df: int,
    is_genotype: bool,
    min_group: int,
) -> Shape:
    """`residual` is the trait projected off the covariates' `basis`.

    `pooled` counts the samples that were given a neighbour's value of the feature, because they
    were too few to be shown. A genotype that they had keeps its count alone.
    """
    observed = ~np.isnan(values)
    true_x = values[observed].astype(float)
    cell, group, x = shown_groups(true_x, is_genotype, min_group)
    centres, others = _centres(cell, x, min_group)
    shown_x = centres[cell]
    if others < min_group:  # the line less the means would be the trait of these few
        x = shown_x
    slope, y = adjusted_trait(basis, residual, observed, x)
    # Against another hit's, the exact spread would tell of a few who lack this feature.
    digits = 2 if 0 < len(values) - len(x) < min_group else 17
    groups = _groups(group, shown_x, y, min_group, digits)
    shape: Shape = {"line": {"slope": slope, "intercept": -slope * shown_x.mean()}}
    if pooled := int(np.count_nonzero(x != true_x)):
        shape["pooled"] = pooled
    if differs_in_spread_alone(group, y):
        shape["spread"] = True
    if is_genotype:
        counts = enumerate(np.bincount(_copies(true_x), minlength=3).tolist())
        return shape | {"groups": [{"copies": i, "n": n} | groups.get(i, {}) for i, n in counts]}
    counts = enumerate(np.bincount(group).tolist())
    bins = [{"n": n} | groups.get(i, {}) for i, n in counts if n]
    return shape | {"groups": bins, "curve": _curve(cell, centres, x, y, df)}


def describe_levels(
    basis: np.ndarray, residual: np.ndarray, codes: np.ndarray, named: np.ndarray, min_group: int
) -> Shape:
    """An outcome by a factor. A group's `level` is its place among the record's, the `named`."""
    cell = _joined(codes, codes.astype(float), min_group)
    members = 1.0 * (cell == np.unique(cell)[1:, None])
    rest = project_off(basis, members)
    y = residual + np.linalg.lstsq(rest.T, residual, rcond=1e-8)[0] @ (members - rest)
    shown = _groups(cell, np.searchsorted(named, cell) * 1.0, y - y.mean(), min_group, 2)
    counts = np.bincount(codes, minlength=named.max(initial=0) + 1).tolist()
    groups = [
        {"level": i, "n": counts[code]} | shown.get(code, {})
        for i, code in enumerate(named.tolist())
    ]
    shape: Shape = {"line": {"slope": 0, "intercept": 0}, "groups": groups}
    return shape | ({"pooled": pooled} if (pooled := int(np.sum(cell != codes))) else {})


def shown_groups(
    x: np.ndarray, is_genotype: bool, min_group: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each sample's cell, group and value."""
    return (_by_genotype if is_genotype else _by_bin)(x.astype(float), min_group)


def _copies(dosages: np.ndarray) -> np.ndarray:
    return np.rint(dosages).astype(int)


def _by_genotype(x: np.ndarray, min_group: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each sample's cell, group and dosage. A rare genotype takes those of the nearest."""
    copies = _copies(x)
    if (cell := _joined(copies, x, min_group)) is copies:
        return cell, cell, x
    return cell, cell, np.where(cell == copies, x, _means(copies, x)[cell])


def _by_bin(x: np.ndarray, min_group: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each sample's cell, bin and value. Both are of about equal size; equal values share one."""
    x, n = _without_outliers(x, min_group), len(x)
    bins = int(np.clip(n // (2 * min_group), 1, _BINS))
    per_bin = int(np.clip(n // (bins * min_group), 1, _CELLS_PER_BIN))
    cell = _joined(np.searchsorted(np.sort(x), x) * bins * per_bin // n, x, min_group)
    return cell, cell // per_bin, x


def _without_outliers(x: np.ndarray, min_group: int) -> np.ndarray:
    """A few values that dwarf the rest would be all of the line, and of their bin's mean."""
    if len(x) < 4 * min_group:
        return x
    ends = [min_group - 1, -min_group]
    clipped = np.clip(x, *np.partition(x, ends)[ends])
    return clipped if clipped.var() < (1 - _DOMINANT_SHARE) * x.var() else x


def _means(cell: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.bincount(cell, values) / np.maximum(np.bincount(cell), 1)


def _joined(cell: np.ndarray, x: np.ndarray, min_group: int) -> np.ndarray:
    """Small cells join the nearest that is not: of two as near, the larger."""
    sizes = np.bincount(cell)
    if sizes[sizes > 0].min() >= min_group:
        return cell
    means = _means(cell, x)
    hosts = np.argsort(-sizes, kind="stable")[: max(1, np.count_nonzero(sizes >= min_group))]
    return hosts[np.abs(means[:, None] - means[hosts]).argmin(axis=1)][cell]


def _centres(cell: np.ndarray, x: np.ndarray, min_group: int) -> tuple[np.ndarray, int]:
    """Each cell's mean, or the value of all but a few in it; and how many samples have another."""
    centres, others = _means(cell, x), 0
    varies = np.bincount(cell[x != centres[cell]])
    for index in np.flatnonzero(varies):
        members = x[cell == index]
        first = np.sort(members[: 2 * min_group - 1])  # a value of all but a few is their median
        count = np.count_nonzero(members != (usual := first[len(first) // 2]))
        if count < min_group <= len(members) - count:
            centres[index] = usual
        others += int(np.count_nonzero(members != centres[index]))
    return centres * (len(x) >= min_group), others


def adjusted_trait(
    basis: np.ndarray, residual: np.ndarray, observed: np.ndarray, x: np.ndarray
) -> tuple[float, np.ndarray]:
    """The slope; and the trait less its mean and the covariates' part, as estimated beside it."""
    line = np.zeros(len(observed))
    line[observed] = x - x.mean() if np.ptp(x) else 0
    rest = project_off(basis, line)
    slope = rest @ residual / (rest @ rest) if rest @ rest > 1e-20 * (line @ line) else 0.0
    y = (residual + slope * (line - rest))[observed]
    return float(slope), y - y.mean()


def _groups(
    group: np.ndarray, x: np.ndarray, y: np.ndarray, min_group: int, digits: int
) -> dict[int, dict[str, float]]:
    """`digits` are those of the standard errors."""

    def describe(n: int, sx: float, sy: float, syy: float) -> dict[str, float]:
        se = (max(syy - sy**2 / n, 0) / (n - 1) / n) ** 0.5
        return {"x": sx / n, "mean": sy / n, "se": float(f"{se:.{digits}g}")}

    sums = zip(*(np.bincount(group, weights).tolist() for weights in (None, x, y, y * y)))
    return {index: describe(*own) for index, own in enumerate(sums) if own[0] >= min_group}


def _curve(
    cell: np.ndarray, centres: np.ndarray, x: np.ndarray, y: np.ndarray, df: int
) -> list[dict[str, float]]:
    """The sieve's first `df` columns, averaged in each cell and fitted to the cells' means."""
    cells, sizes = np.unique(cell, return_counts=True)
    if len(cells) < 2:
        return []
    curves = CONTINUOUS_SIEVE.columns(x[None]).values[0, 1 : max(df, 1)]
    columns = np.array([standardise(centres[cells]), *(_means(cell, c)[cells] for c in curves)])
    columns -= np.average(columns, 1, sizes, keepdims=True)
    weighted = columns * sizes
    solved, means = np.linalg.lstsq(weighted @ columns.T, columns, _FAINT)[0], _means(cell, y)
    fitted = weighted @ means[cells] @ solved
    # The exact spread would tell of single samples, as in the groups.
    spread = float(f"{np.std(y - means[cell], ddof=min(len(cells), len(y) - 1)):.2g}")
    errors = spread * np.sqrt(1 / len(y) + np.maximum(np.sum(columns * solved, axis=0), 0))
    points = np.column_stack([centres[cells], fitted, errors]).tolist()
    return [dict(zip(("x", "fitted", "se"), point)) for point in points]
