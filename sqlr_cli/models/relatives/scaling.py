"""Tests whose scores vary more, or less, than their design takes them to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy import sparse, special

from sqlr_cli.algebra.carriers import Lister
from sqlr_cli.algebra.design import Design, Fit
from sqlr_cli.algebra.genotype_sieve import Statistics, Summed
from sqlr_cli.algebra.levels import Levels, as_fit
from sqlr_cli.algebra.sieves import Columns
from sqlr_cli.models.null_model import LinearTest, SieveTest


class Factors(Protocol):
    """By which the variances of one design's scores are to be multiplied."""

    def of(self, fit: Fit, lines: int, columns: Columns | None) -> np.ndarray:
        """[column, feature]."""

    def need_columns(self, fit: Fit) -> np.ndarray:
        """[line or curve, variant], of genotypes that were fitted from their sums."""


def _scaled(fit: Fit, factors: np.ndarray) -> Fit:
    scaled = Fit(fit.table.copy())
    scaled.components[:] /= np.sqrt(factors)
    return scaled


@dataclass(frozen=True)
class ScaledSieveTest:
    test: SieveTest
    factors: Factors

    @property
    def design(self) -> Design:
        return self.test.design

    def from_sums(self, fit: Fit, lister: Lister) -> tuple[Fit, Fit, np.ndarray]:
        *fits, redo = self.test.from_sums(fit, lister)
        for own in fits:
            redo = redo | self.factors.need_columns(own).any(axis=0)
        scored, curved = (_scaled(own, self.factors.of(own, 1, None)) for own in fits)
        return scored, curved, redo

    def from_columns(self, columns: Columns, levels: Levels) -> tuple[Fit, Fit]:
        fits = self.test.from_columns(columns, levels)
        scored, curved = (_scaled(fit, self.factors.of(fit, levels.lines, columns)) for fit in fits)
        return scored, curved

    @property
    def samples_per_event(self) -> float:
        return self.test.samples_per_event

    def from_carriers(self, columns: sparse.csr_array, fit: Fit) -> np.ndarray:
        deviates = self.test.from_carriers(columns, fit)
        return deviates / np.sqrt(_of_carriers(self.factors, columns, deviates))

    def likelihood_ratio(self, fit: Fit, n: np.ndarray, share: np.ndarray) -> np.ndarray:
        return self.test.likelihood_ratio(fit, n, share)


@dataclass(frozen=True)
class ScaledLinearTest:
    """The test's own slopes are only `attenuation` times the true ones."""

    test: LinearTest
    factors: Factors
    attenuation: float = 1.0

    @property
    def design(self) -> Design:
        return self.test.design

    @property
    def plain(self) -> Sequence[np.ndarray]:
        return self.test.plain

    def from_sums(self, summed: Summed, lister: Lister) -> tuple[Statistics, np.ndarray]:
        (statistics, redo), fit = self.test.from_sums(summed, lister), summed.fits[0]
        redo = redo | self.factors.need_columns(fit)[0]
        return self._scaled(statistics, self.factors.of(fit, 1, None)), redo

    def from_columns(self, columns: Columns) -> Statistics:
        statistics = self.test.from_columns(columns)
        fit = _with_line(statistics["F_LIN"], columns.linear.shape[1])
        return self._scaled(statistics, self.factors.of(fit, 1, columns))

    def fit_lines(self, lines: Columns) -> Fit:
        fit = self.test.fit_lines(lines)
        return _scaled(fit, self.factors.of(fit, fit.size, lines))

    def from_carriers(self, columns: sparse.csr_array, fit: Fit) -> Statistics:
        statistics = self.test.from_carriers(columns, fit)
        factors = _of_carriers(self.factors, columns, np.sqrt(statistics["F_LIN"]))
        return self._scaled(statistics, factors[None])

    def second_slope(self, fit: Fit, columns: Columns | None) -> tuple[np.ndarray, np.ndarray]:
        beta, se = self.test.second_slope(fit, columns)
        return beta, se * np.sqrt(self.factors.of(fit, 1, columns)[1])

    def _scaled(self, statistics: Statistics, factors: np.ndarray) -> Statistics:
        line, curve = np.sqrt(factors[[0, -1]])
        deviate = special.ndtri_exp(statistics["LOG_P_LIN"] - np.log(2)) / line
        changes: Mapping[str, np.ndarray | float] = {
            "F_LIN": line**-2,
            "BETA_LIN": 1 / self.attenuation,
            "SE_LIN": line / self.attenuation,
            "SE_DOM": curve,
        }
        scaled = {name: values * changes.get(name, 1) for name, values in statistics.items()}
        return scaled | {"LOG_P_LIN": np.log(2) + special.log_ndtr(deviate)}


def _of_carriers(factors: Factors, columns: sparse.csr_array, deviates: np.ndarray) -> np.ndarray:
    """Those of sparse lines."""
    fit = as_fit(np.array([deviates, 0 * deviates]))
    is_dense = factors.need_columns(fit)[0]
    found = np.empty(len(deviates)) if is_dense.all() else factors.of(fit, 1, None)[0]
    for row in np.flatnonzero(is_dense).tolist():
        line = Columns.whole(columns[[row]].toarray()[None])
        found[row] = factors.of(as_fit(deviates[None, [row]]), 1, line)[0, 0]
    return found


def _with_line(f: np.ndarray, size: int) -> Fit:
    """A fit of so many columns, whose first has these statistics."""
    fit = Fit(np.ones((2 * size + 3, len(f))))
    fit.components[0], fit.components[1:] = np.sqrt(f), 0
    return fit
