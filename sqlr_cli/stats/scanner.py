"""SQLR and the linear test for a batch of features, against one null model."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from sqlr_cli.stats.design import Design, Fit
from sqlr_cli.stats.frequencies import Tally
from sqlr_cli.stats.genotype_sieve import GenotypeSieve, Summands, Summed
from sqlr_cli.stats.levels import GENOTYPE, LINE, Levels, best_level, log_p_curved
from sqlr_cli.stats.sieves import CONTINUOUS_SIEVE, DOSAGE_SIEVE, Columns, Sieve, wild_values
from sqlr_cli.stats.status import Status
from sqlr_cli.stats.view import SampleView

Statistics = dict[str, np.ndarray]

_DENSE_CELLS = 1 << 18  # sieve values built at once, so that they stay in cache
_MIN_DENSE_COLUMNS = 8
_MIN_WHITENED_COLUMNS = 512  # to repay a pass over the whitening matrix


class LinearTest(Protocol):
    """Gives the `_LIN` and `_DOM` columns, for one unit of the line."""

    @property
    def design(self) -> Design: ...

    @property
    def plain(self) -> Sequence[np.ndarray]:
        """Columns whose sums over a genotype's classes it needs."""

    def from_sums(self, summed: Summed) -> tuple[Statistics, np.ndarray]:
        """Also marks the variants that must be redone from their columns."""

    def from_columns(self, columns: Columns) -> Statistics: ...


class SieveTest(Protocol):
    """Gives the fits behind P and P_NONLIN."""

    @property
    def design(self) -> Design: ...

    def from_sums(self, fit: Fit) -> tuple[Fit, np.ndarray]:
        """One fit for both, and marks for the variants that must be redone from their columns."""

    def from_columns(self, columns: Columns, levels: Levels) -> tuple[Fit, Fit]: ...

    def likelihood_ratio(self, fit: Fit, n: np.ndarray, share: np.ndarray) -> np.ndarray:
        """Of a level that explains this share."""


@dataclass(frozen=True)
class Fits:
    """The linear test, for one unit of the line, and the fits behind P and P_NONLIN.

    `unit` is as in `Columns`.
    """

    linear: Statistics
    scored: Fit
    curved: Fit
    n: np.ndarray
    unit: np.ndarray

    @classmethod
    def joined(cls, parts: list["Fits"]) -> "Fits":
        linear = {name: np.concatenate([p.linear[name] for p in parts]) for name in parts[0].linear}
        arrays = zip(*((p.scored.table, p.curved.table, p.n, p.unit) for p in parts))
        scored, curved, n, unit = (np.concatenate(same, axis=-1) for same in arrays)
        return cls(linear, Fit(scored), Fit(curved), n, unit)


class Scanner:
    """Holds what does not depend on the feature.

    Genotypes are fitted from sums, and only those that need each sample's value are redone.
    """

    def __init__(
        self, linear: LinearTest, sqlr: SieveTest, view: SampleView, line_only: bool = False
    ) -> None:
        self.linear, self.sqlr, self.view, self.line_only = linear, sqlr, view, line_only
        self._fit_summed: Callable[[np.ndarray, Tally], Summed] | None = None
        self._is_whitened = linear.design.whitening is not None
        self.dosage_sieve, self.continuous_sieve = (
            dataclasses.replace(sieve, imputes=self._is_whitened)
            for sieve in (DOSAGE_SIEVE, CONTINUOUS_SIEVE)
        )

    @staticmethod
    def sum_together(scanners: list["Scanner"]) -> None:
        """Prepare the sums over genotypes for scanners that have the same samples."""
        sieve = GenotypeSieve([scanner._summands for scanner in scanners], scanners[0].view.layout)
        for index, scanner in enumerate(scanners):
            scanner._fit_summed = functools.partial(sieve.fit, index)

    @property
    def _summands(self) -> Summands:
        first, second = self.linear.design, self.sqlr.design
        return Summands([first] if first is second else [first, second], self.linear.plain)

    @property
    def sums_genotypes(self) -> bool:
        return not self._is_whitened and self.dosage_sieve.levels == GENOTYPE

    def test_genotypes(self, genotypes: np.ndarray, tally: Tally | None = None) -> Statistics:
        """Test packed calls or float32 dosages."""
        if not self.sums_genotypes:
            return self._test_dense(genotypes, self.dosage_sieve)
        if self._fit_summed is None:
            self.sum_together([self])
        assert self._fit_summed is not None
        genotypes = self.view.narrow(genotypes)
        tally = tally or Tally.of_genotypes(genotypes, self.view)
        summed = self._fit_summed(genotypes, tally)
        linear, redo_line = self.linear.from_sums(summed)
        fit, redo = self.sqlr.from_sums(summed.fits[-1])
        results = self._tests(Fits(linear, fit, fit, tally.n, summed.unit), GENOTYPE)
        if len(rows := np.flatnonzero((redo | redo_line | summed.imprecise) & (summed.unit != 0))):
            for name, column in self._test_dense(genotypes[rows], self.dosage_sieve).items():
                results[name][rows] = column
        return results

    def test_values(self, values: np.ndarray) -> Statistics:
        infinite = np.isinf(values).any(axis=1)
        if infinite.any():
            values = np.where(infinite[:, None] & ~np.isnan(values), 0.0, values)
        results = self._test_dense(values, self.continuous_sieve)
        results["STATUS"][infinite] = Status.not_finite
        return results

    def _test_dense(self, values: np.ndarray, sieve: Sieve) -> Statistics:
        parts = [self._fit_dense(part, sieve) for part in self._parts(values, sieve)]
        return self._tests(Fits.joined(parts), sieve.levels)

    def _parts(self, values: np.ndarray, sieve: Sieve) -> Iterator[np.ndarray]:
        least = _MIN_WHITENED_COLUMNS if self._is_whitened else _MIN_DENSE_COLUMNS
        size = max(1, max(least, _DENSE_CELLS // len(self.view)) // sieve.levels.ends[-1])
        return (self.view.dense(values[at : at + size]) for at in range(0, len(values), size))

    def _fit_dense(self, values: np.ndarray, sieve: Sieve) -> Fits:
        columns = sieve.columns(values)
        scored, curved = self.sqlr.from_columns(columns, sieve.levels)
        # One wild value would decide the line, and so what departs from it.
        wild = wild_values(values[: 0 if sieve.is_genotype else None])
        if len(rows := np.flatnonzero(wild.any(axis=1))):
            tame = sieve.columns(np.where(wild[rows], np.nan, values[rows]))
            curved.table[:, rows] = self.sqlr.from_columns(tame, sieve.levels)[1].table
        return Fits(self.linear.from_columns(columns), scored, curved, columns.n, columns.unit)

    def _tests(self, fits: Fits, levels: Levels) -> Statistics:
        levels = LINE if self.line_only else levels
        best, linear = best_level(fits.scored, levels), fits.linear
        reasons = [
            (fits.n < 3, Status.too_few_samples),
            (fits.unit == 0, Status.constant),
            (fits.scored.nu < 2, Status.too_few_samples),
            (fits.scored.pivots[0] == 0, Status.collinear),
            (np.isnan(linear["LOG_P_LIN"] + best.log_p), Status.constant_trait),
        ]
        status = np.select([holds for holds, _ in reasons], [why for _, why in reasons])
        tested = np.where(status == Status.ok, 1.0, np.nan)
        unit = np.where(fits.unit == 0, np.nan, fits.unit)
        results = linear | {
            "N": fits.n,
            "LR": self.sqlr.likelihood_ratio(fits.scored, fits.n, best.share) * tested,
            "DF": best.df * tested,
            "LOG_P": best.log_p * tested,
            "LOG_P_NONLIN": log_p_curved(fits.curved, levels) * tested,
            "BETA_LIN": linear["BETA_LIN"] / unit,
            "SE_LIN": linear["SE_LIN"] / np.abs(unit),
            "STATUS": status.astype(np.int8),
        }
        for name in linear.keys() & {"BETA_DOM", "SE_DOM"}:
            results[name] = linear[name] * (np.nan if self.line_only else tested)
        return results
