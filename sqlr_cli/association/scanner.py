"""SQLR and the linear test for a batch of features, against one null model."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sqlr_cli.algebra.carriers import Carriers, Values
from sqlr_cli.algebra.design import Fit
from sqlr_cli.algebra.frequencies import Tally
from sqlr_cli.algebra.genotype_sieve import GenotypeSieve, Statistics, Summands, Summed
from sqlr_cli.algebra.levels import GENOTYPE, LINE, Levels, best_level, deviates, log_p_curved
from sqlr_cli.algebra.sieves import CONTINUOUS_SIEVE, DOSAGE_SIEVE, Sieve, wild_values
from sqlr_cli.algebra.status import Status
from sqlr_cli.algebra.view import SampleView
from sqlr_cli.models.null_model import NullModel
from sqlr_cli.results.columns import SCORES

_DENSE_CELLS = 1 << 18  # sieve values built at once, so that they stay in cache
_MIN_DENSE_COLUMNS = 8
_LISTS_PAY_FROM = 1000  # samples


@dataclass(frozen=True)
class _Estimates:
    """The linear test, for one unit of the line, and the fits behind P and P_NONLIN.

    `unit` is as in `Columns`.
    """

    linear: Statistics
    scored: Fit
    curved: Fit
    n: np.ndarray
    unit: np.ndarray

    @classmethod
    def joined(cls, parts: list[_Estimates]) -> _Estimates:
        linear = {name: np.concatenate([p.linear[name] for p in parts]) for name in parts[0].linear}
        arrays = zip(*((p.scored.table, p.curved.table, p.n, p.unit) for p in parts))
        scored, curved, n, unit = (np.concatenate(same, axis=-1) for same in arrays)
        return cls(linear, Fit(scored), Fit(curved), n, unit)


def _scores(fits: _Estimates, levels: Levels) -> np.ndarray:
    """What a meta-analysis adds up: of A1 and its heterozygotes, or of a feature and its curves.

    A genotype's two make its P. A strong line bends the scores, so curves go by P_NONLIN's fit.
    """
    scores = deviates(fits.scored)
    curves = scores if fits.curved is fits.scored else deviates(fits.curved)
    scores[0] *= np.sign(fits.unit)
    scores[1:] = np.copysign(scores[1:], curves[1:]) if levels == GENOTYPE else curves[1:]
    scores[levels.ends[-1] :] = np.nan
    return scores


class Scanner:
    """Holds what does not depend on the feature.

    Genotypes are fitted from sums, and only those that need each sample's value are redone. Up to
    `by_columns` of them are all fitted in that way, which spares a few the tables of sums.
    """

    def __init__(
        self, model: NullModel, view: SampleView, line_only: bool = False, by_columns: int = 0
    ) -> None:
        self.model, self.view, self.line_only, self.by_columns = model, view, line_only, by_columns
        self.dosage_sieve, self.continuous_sieve = (
            sieve.imputing(model.is_whitened) for sieve in (DOSAGE_SIEVE, CONTINUOUS_SIEVE)
        )

    @property
    def sums_genotypes(self) -> bool:
        needs_rows = self.model.is_whitened or self.model.summary.is_pooled
        return not needs_rows and self.dosage_sieve.levels == GENOTYPE

    @property
    def summands(self) -> Summands:
        return self.model.summands

    @functools.cached_property
    def _own_sieve(self) -> GenotypeSieve:
        return GenotypeSieve({0: self.summands}, self.view.layout)

    def _summed(
        self, genotypes: Values, tally: Tally | None, summed: Summed | None
    ) -> tuple[Values, Tally, Summed]:
        genotypes = self.view.narrow(genotypes)
        tally = tally or Tally.of_genotypes(genotypes, self.view)
        return genotypes, tally, summed or self._own_sieve(genotypes, tally).of(0)

    def test_genotypes(
        self, genotypes: Values, tally: Tally | None = None, summed: Summed | None = None
    ) -> Statistics:
        """Test packed calls or float32 dosages, with their tally and sums if those are known."""
        if not self.sums_genotypes or len(genotypes) <= self.by_columns:
            return self._test_dense(genotypes, self.dosage_sieve)
        genotypes, tally, summed = self._summed(genotypes, tally, summed)
        lister = functools.partial(self._lists, genotypes, tally, summed.unit < 0)
        linear, redo_line = self.model.linear.from_sums(summed, lister)
        scored, curved, redo = self.model.sqlr.from_sums(summed.fits[-1], lister)
        results = self._tests(_Estimates(linear, scored, curved, tally.n, summed.unit), GENOTYPE)
        if len(rows := np.flatnonzero((redo | redo_line | summed.imprecise) & (summed.unit != 0))):
            for name, column in self._test_dense(genotypes[rows], self.dosage_sieve).items():
                results[name][rows] = column
        return results

    def _lists(
        self, genotypes: Values, tally: Tally, flips: np.ndarray, rows: np.ndarray
    ) -> Iterator[tuple[np.ndarray, Carriers]]:
        if len(self.view) < _LISTS_PAY_FROM:
            return
        if isinstance(genotypes, Carriers):
            sizes = genotypes.sizes
        else:
            sizes = tally.samples - tally.n + (tally.counts.carriers if tally.counts else tally.n)
        parts = np.cumsum(sizes[rows]) // _DENSE_CELLS
        for own in np.split(rows, np.flatnonzero(np.diff(parts)) + 1) if len(rows) else ():
            listed = self.view.listed(genotypes[own], flips[own])
            yield own, listed.keeping(listed.copies > 0)

    def test_values(self, values: np.ndarray) -> Statistics:
        infinite = np.isinf(values).any(axis=1)
        if infinite.any():
            values = np.where(infinite[:, None] & ~np.isnan(values), 0.0, values)
        results = self._test_dense(values, self.continuous_sieve)
        results["STATUS"][infinite] = Status.not_finite
        return results

    def _test_dense(self, values: Values, sieve: Sieve) -> Statistics:
        parts = [self._fit_dense(part, sieve) for part in self._parts(values, sieve)]
        return self._tests(_Estimates.joined(parts), sieve.levels)

    def _parts(self, values: Values, sieve: Sieve) -> Iterator[np.ndarray]:
        whitening = self.model.linear.design.whitening
        least = whitening.least_rows if whitening else _MIN_DENSE_COLUMNS
        size = max(1, max(least, _DENSE_CELLS // len(self.view)) // sieve.levels.ends[-1])
        return (self.view.dense(values[at : at + size]) for at in range(0, len(values), size))

    def _fit_dense(self, values: np.ndarray, sieve: Sieve) -> _Estimates:
        columns = sieve.columns(values)
        scored, curved = self.model.sqlr.from_columns(columns, sieve.levels)
        # One wild value would decide the line, and so what departs from it.
        wild = wild_values(values[: 0 if sieve.is_genotype else None])
        if len(rows := np.flatnonzero(wild.any(axis=1))):
            tame = sieve.columns(np.where(wild[rows], np.nan, values[rows]))
            curved.table[:, rows] = self.model.sqlr.from_columns(tame, sieve.levels)[1].table
        return _Estimates(
            self.model.linear.from_columns(columns), scored, curved, columns.n, columns.unit
        )

    def _tests(self, fits: _Estimates, levels: Levels) -> Statistics:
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
            "LR": self.model.sqlr.likelihood_ratio(fits.scored, fits.n, best.share) * tested,
            "DF": best.df * tested,
            "LOG_P": best.log_p * tested,
            "LOG_P_NONLIN": log_p_curved(fits.curved, levels) * tested,
            "BETA_LIN": linear["BETA_LIN"] / unit,
            "SE_LIN": linear["SE_LIN"] / np.abs(unit),
            "STATUS": status.astype(np.int8),
        }
        results |= dict(zip(SCORES, _scores(fits, levels) * tested))
        for name in linear.keys() & {"BETA_DOM", "SE_DOM"}:
            results[name] = linear[name] * (np.nan if self.line_only else tested)
        return results
