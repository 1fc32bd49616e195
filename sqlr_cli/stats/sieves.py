"""The dense sieve of each kind of feature: its columns, line first, and their levels."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sqlr_cli.kernels.dense import fill_heterozygosity, fill_lines
from sqlr_cli.kernels.vectors import aligned_empty
from sqlr_cli.stats.design import Missing
from sqlr_cli.stats.hidden_layer import DIRECTIONS, fill_directions
from sqlr_cli.stats.levels import CONTINUOUS, GENOTYPE, Levels


@dataclass(frozen=True)
class Columns:
    """Sieves [feature, column, sample], zero where a feature is missing.

    The line is centred and scaled, so that no offset or unit costs precision. `unit` is the
    feature's change for one unit of the line: 0 for a constant.
    """

    values: np.ndarray
    missing: Missing
    unit: np.ndarray
    n: np.ndarray

    def take(self, rows: np.ndarray) -> "Columns":
        return Columns(self.values[rows], self.missing.take(rows), self.unit[rows], self.n[rows])


@dataclass(frozen=True)
class Sieve:
    """`fill` writes the curves of values [feature, sample] to out[feature, 1:, sample]."""

    levels: Levels
    fill: Callable[[np.ndarray, np.ndarray], None]
    is_genotype: bool
    imputes: bool = False  # a missing value takes each column's mean, and drops no sample

    @property
    def linear_size(self) -> int:
        """The columns that the linear test fits: a genotype's second gives BETA_DOM."""
        return 2 if self.is_genotype else 1

    def columns(self, values: np.ndarray) -> Columns:
        values = np.ascontiguousarray(values, float)
        m, n = values.shape
        out = aligned_empty((m, self.levels.ends[-1], n), float)
        unit, counts = np.empty(m), np.empty(m, int)
        fill_lines(values, out, unit, counts)
        self.fill(values, out)
        if (counts == n).all():
            return Columns(out, Missing.nowhere(m), unit, counts)
        if not self.imputes:
            return Columns(out, Missing.where(np.isnan(values)), unit, counts)
        means = out.sum(axis=2, keepdims=True) / np.maximum(counts, 1)[:, None, None]
        np.copyto(out, means, where=np.isnan(values)[:, None])
        return Columns(out, Missing.nowhere(m), unit, counts)


def _fill_hidden_layer(values: np.ndarray, out: np.ndarray) -> None:
    fill_directions(values, out, out.shape[1] - DIRECTIONS)


DOSAGE_SIEVE = Sieve(GENOTYPE, fill_heterozygosity, is_genotype=True)
CONTINUOUS_SIEVE = Sieve(CONTINUOUS, _fill_hidden_layer, is_genotype=False)
