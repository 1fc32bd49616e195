"""SQLR and the linear test for a batch of features, against one null model."""

import abc
import dataclasses
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from sqlr_cli.stats import curvature
from sqlr_cli.stats.design import Design, Fit
from sqlr_cli.stats.frequencies import Tally
from sqlr_cli.stats.genotype_sieve import GenotypeSieve, Summed
from sqlr_cli.stats.levels import GENOTYPE, LINE, Levels, best_level
from sqlr_cli.stats.sieves import CONTINUOUS_SIEVE, DOSAGE_SIEVE, Columns, Sieve
from sqlr_cli.stats.status import Status
from sqlr_cli.stats.view import SampleView

Statistics = dict[str, np.ndarray]

_DENSE_CELLS = 1 << 18  # sieve values built at once, so that they stay in cache
_MIN_DENSE_COLUMNS = 8
_MIN_WHITENED_COLUMNS = 512  # to repay a pass over the whitening matrix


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


class Scanner(abc.ABC):
    """Holds what does not depend on the feature. A kind of null model supplies the fits.

    Genotypes are fitted from sums, and only those that need each sample's value are redone.
    """

    def __init__(self, designs: list[Design], view: SampleView, line_only: bool) -> None:
        self.view, self._designs, self.line_only = view, designs, line_only
        self._fit_summed: Callable[[np.ndarray, Tally], Summed] | None = None
        self._is_whitened = designs[0].whitening is not None
        self.dosage_sieve, self.continuous_sieve = (
            dataclasses.replace(sieve, imputes=self._is_whitened)
            for sieve in (DOSAGE_SIEVE, CONTINUOUS_SIEVE)
        )

    @abc.abstractmethod
    def _from_sums(
        self, fits: list[Fit], n: np.ndarray, unit: np.ndarray
    ) -> tuple[Fits, np.ndarray]:
        """The fits of genotypes from one fit for each design, and which must be redone."""

    @abc.abstractmethod
    def _from_columns(self, values: np.ndarray, sieve: Sieve, columns: Columns) -> Fits: ...

    @staticmethod
    def sum_together(scanners: list["Scanner"]) -> None:
        """Prepare the sums over genotypes for scanners that have the same samples."""
        sieve = GenotypeSieve([scanner._designs for scanner in scanners], scanners[0].view.layout)
        for index, scanner in enumerate(scanners):
            scanner._fit_summed = functools.partial(sieve.fit, index)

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
        fits, redo = self._from_sums(summed.fits, tally.n, summed.unit)
        results = self._tests(fits, GENOTYPE)
        if len(rows := np.flatnonzero((redo | summed.imprecise) & (summed.unit != 0))):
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
        parts = [self._from_columns(v, sieve, sieve.columns(v)) for v in self._parts(values, sieve)]
        return self._tests(Fits.joined(parts), sieve.levels)

    def _parts(self, values: np.ndarray, sieve: Sieve) -> Iterator[np.ndarray]:
        least = _MIN_WHITENED_COLUMNS if self._is_whitened else _MIN_DENSE_COLUMNS
        size = max(1, max(least, _DENSE_CELLS // len(self.view)) // sieve.levels.ends[-1])
        return (self.view.dense(values[at : at + size]) for at in range(0, len(values), size))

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
            "LR": self._likelihood_ratio(fits, best.share) * tested,
            "DF": best.df * tested,
            "LOG_P": best.log_p * tested,
            "LOG_P_NONLIN": curvature.log_p_curved(fits.curved, levels) * tested,
            "BETA_LIN": linear["BETA_LIN"] / unit,
            "SE_LIN": linear["SE_LIN"] / np.abs(unit),
            "STATUS": status.astype(np.int8),
        }
        if "BETA_DOM" in linear:
            results["BETA_DOM"] = linear["BETA_DOM"] * (np.nan if self.line_only else tested)
        return results

    def _likelihood_ratio(self, fits: Fits, share: np.ndarray) -> np.ndarray:
        return fits.n * share


def heterozygote_departure(fit: Fit, scale: float = 1.0) -> Statistics:
    """BETA_DOM, if the linear test's fit is of a genotype."""
    if fit.size == 1:
        return {}
    return {
        "BETA_DOM": scale * fit.components[1] / np.where(fit.pivots[1] > 0, fit.pivots[1], np.nan)
    }
