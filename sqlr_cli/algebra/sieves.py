"""The dense sieve of each kind of feature: its columns, line first, and their levels."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from sqlr_cli.algebra.design import Missing
from sqlr_cli.algebra.hidden_layer import DIRECTIONS, fill_directions
from sqlr_cli.algebra.levels import CONTINUOUS, GENOTYPE, Levels
from sqlr_cli.kernels.dense import fill_heterozygosity, fill_lines, find_three_classes
from sqlr_cli.kernels.vectors import aligned_empty

_TAIL_SHARE = 0.02
_WILD_DISTANCE = 0.5  # beyond the central range, in lengths of that range


@dataclass(frozen=True)
class Columns:
    """Sieves [feature, column, sample], zero where a feature is missing.

    The line is centred and scaled, so that no offset or unit costs precision. `unit` is the
    feature's change for one unit of the line: 0 for a constant. Genotypes keep their `dosages`.
    """

    values: np.ndarray
    missing: Missing
    unit: np.ndarray
    n: np.ndarray
    dosages: np.ndarray | None = None

    @classmethod
    def whole(cls, values: np.ndarray) -> Columns:
        """Sieves in which no sample is missing."""
        m, _, n = values.shape
        return cls(values, Missing.nowhere(m), np.ones(m), np.full(m, n))

    def take(self, rows: np.ndarray | list[int]) -> Columns:
        dosages = None if self.dosages is None else self.dosages[rows]
        missing = self.missing.take(rows)
        return Columns(self.values[rows], missing, self.unit[rows], self.n[rows], dosages)

    @property
    def linear(self) -> np.ndarray:
        """The columns that the linear test fits: a genotype's second gives BETA_DOM."""
        return self.values[:, : 1 if self.dosages is None else 2]

    def present(self) -> np.ndarray:
        return self.missing.present(self.values.shape[2])


@dataclass(frozen=True)
class Sieve:
    """`fill` writes the curves of values [feature, sample] to out[feature, 1:, sample]."""

    levels: Levels
    fill: Callable[[np.ndarray, np.ndarray], None]
    is_genotype: bool
    imputes: bool = False  # a missing value takes each column's mean, and drops no sample

    def imputing(self, imputes: bool = True) -> Sieve:
        return replace(self, imputes=imputes)

    def columns(self, values: np.ndarray) -> Columns:
        values = np.ascontiguousarray(values, float)
        m, n = values.shape
        out = aligned_empty((m, self.levels.ends[-1], n), float)
        unit, counts = np.empty(m), np.empty(m, int)
        fill_lines(values, out, unit, counts)
        self.fill(values, out)
        missing, is_whole = Missing.nowhere(m), (counts == n).all()
        if self.imputes and not is_whole:
            means = out.sum(axis=2, keepdims=True) / np.maximum(counts, 1)[:, None, None]
            np.copyto(out, means, where=np.isnan(values)[:, None])
        elif not is_whole:
            missing = Missing.where(np.isnan(values))
        return Columns(out, missing, unit, counts, values if self.is_genotype else None)


def wild_values(values: np.ndarray) -> np.ndarray:
    """Mark the values far beyond the central 96% of their row: past 4 SDs for a normal feature."""
    ordered = np.sort(values, axis=1)
    last = np.maximum(np.count_nonzero(values == values, axis=1) - 1, 0)
    inner = np.minimum(np.ceil(_TAIL_SHARE * last).astype(int), last)
    rows = np.arange(len(values))
    low, high = ordered[rows, inner], ordered[rows, last - inner]
    margin = np.where(high > low, _WILD_DISTANCE * (high - low), np.inf)
    return (values < (low - margin)[:, None]) | (values > (high + margin)[:, None])


def has_three_classes(dosages: np.ndarray) -> np.ndarray:
    """Whether each genotype is the nearest to some dosage. A curve needs all three."""
    found = np.empty(len(dosages), bool)
    find_three_classes(np.ascontiguousarray(dosages, np.float32), found)
    return found


def _fill_heterozygosity(dosages: np.ndarray, out: np.ndarray) -> None:
    fill_heterozygosity(dosages, out)
    out[~has_three_classes(dosages), 1] = 0


def _fill_hidden_layer(values: np.ndarray, out: np.ndarray) -> None:
    fill_directions(values, out, out.shape[1] - DIRECTIONS)


DOSAGE_SIEVE = Sieve(GENOTYPE, _fill_heterozygosity, is_genotype=True)
CONTINUOUS_SIEVE = Sieve(CONTINUOUS, _fill_hidden_layer, is_genotype=False)
