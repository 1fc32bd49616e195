"""Score tests of a case/control trait, level by level.

A fit's components are standardised scores, whose squares add up to chi-square statistics. Where
few cases bear on a score its tail is not normal, and `score_tails.py` corrects it.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from sqlr_cli.stats import score_tails
from sqlr_cli.stats.curvature import wild_values
from sqlr_cli.stats.design import Fit, fit_columns
from sqlr_cli.stats.logistic import LogisticModel, fit_with_line
from sqlr_cli.stats.scanner import Fits, Scanner, Statistics, heterozygote_departure
from sqlr_cli.stats.sieves import Columns, Sieve
from sqlr_cli.stats.view import SampleView

_NU = 1e8  # with so many residual df, a level's Beta law is the chi-square law
_MIN_INFORMATION = 0.5  # about the cases expected in the rarest class that a curve needs
_STRONG = 0.05  # the noncentrality that the logistic link can lend to a curve
_MAX_SLOPE = 3.0  # log odds for an allele or an SD


@dataclass(frozen=True)
class _Line:
    """The one-df test: its score as a normal deviate, and the line's coefficient in its SEs."""

    fit: Fit
    deviate: np.ndarray
    estimate: np.ndarray

    @classmethod
    def uncorrected(cls, fit: Fit) -> "_Line":
        return cls(fit, fit.components[0].copy(), fit.components[0].copy())

    def statistics(self) -> Statistics:
        fit = self.fit
        testable = np.where((fit.pivots[0] > 0) & (fit.nu >= 2), 1.0, np.nan)
        beta = self.estimate / (fit.pivots[0] * testable)
        plain_se = 1 / (fit.pivots[0] * testable)
        return {
            "BETA_LIN": beta,
            # The SE that gives the p-value back, as meta-analyses assume.
            "SE_LIN": np.divide(beta, self.deviate, out=plain_se, where=self.deviate != 0),
            "F_LIN": fit.components[0] ** 2 * testable,
            "LOG_P_LIN": np.log(2) + special.log_ndtr(-np.abs(self.deviate)) * testable,
            **heterozygote_departure(fit),
        }


class CaseControlScanner(Scanner):
    """`linear` serves the one-df test, and `grown` serves SQLR."""

    def __init__(
        self, linear: LogisticModel, grown: LogisticModel, view: SampleView, line_only: bool = False
    ) -> None:
        self.linear, self.grown = linear, grown
        designs = [linear.design] if grown is linear else [linear.design, grown.design]
        super().__init__(designs, view, line_only)

    def _from_sums(
        self, fits: list[Fit], n: np.ndarray, unit: np.ndarray
    ) -> tuple[Fits, np.ndarray]:
        linear, grown = fits[0], fits[-1]
        information = grown.pivots**2 / [[1], [4]]
        scored = _supported(grown, information)
        redo = score_tails.is_far(linear.components[0] ** 2, information[0])
        redo |= score_tails.has_far_level(scored, information) | self._has_strong_line(scored)
        scored = _as_chi_square(scored)
        return Fits(_Line.uncorrected(linear).statistics(), scored, scored, n, unit), redo

    def _from_columns(self, values: np.ndarray, sieve: Sieve, columns: Columns) -> Fits:
        full = fit_columns(self.grown.design, columns.values, columns.missing)
        information = _information(self.grown, full, columns, sieve)
        scored = _supported(full, information)
        curved, strong = Fit(scored.table.copy()), self._has_strong_line(scored)
        for row in np.flatnonzero(score_tails.has_far_level(scored, information)):
            frame = score_tails.frame_of(self.grown, columns.values[row], scored.pivots[:, row] > 0)
            scores = scored.components[:, row].copy()
            curved.components[:, row] = score_tails.curves(self.grown, frame, scores, sieve.levels)
            scored.components[:, row] = (
                score_tails.by_genotype(self.grown, frame, scores, values[row])
                if sieve.is_genotype
                else score_tails.by_level(self.grown, frame, scores, sieve.levels.ends)
            )
        for row in np.flatnonzero(strong):
            if (beside := self._curves_beside_line(values[row], sieve)) is not None:
                curved.components[:, row] = beside * (curved.pivots[:, row] > 0)
        line = self._test_line(columns, sieve, information[0])
        return Fits(line, _as_chi_square(scored), _as_chi_square(curved), columns.n, columns.unit)

    def _test_line(self, columns: Columns, sieve: Sieve, information: np.ndarray) -> Statistics:
        lines = columns.values[:, : sieve.linear_size]
        line = _Line.uncorrected(fit_columns(self.linear.design, lines, columns.missing))
        for row in np.flatnonzero(score_tails.is_far(line.deviate**2, information)):
            frame = score_tails.frame_of(self.linear, lines[row, :1], np.array([True]))
            line.deviate[[row]], line.estimate[[row]] = self.linear.corrected(
                frame, line.deviate[[row]]
            )
        return line.statistics()

    def _has_strong_line(self, fit: Fit) -> np.ndarray:
        squares, weight = fit.components[0] ** 2, self.grown.weight
        bent = squares**2 / (4 * (weight @ weight)) > _STRONG
        return bent & (squares > 9) & fit.pivots[1:].any(axis=0)

    def _curves_beside_line(self, values: np.ndarray, sieve: Sieve) -> np.ndarray | None:
        """The curves' scores when the line is fitted, since a strong one bends the risk.

        None when the line is so steep that it is a step, as a fully penetrant recessive makes it.
        """
        used = ~np.isnan(values) & (sieve.is_genotype | ~wild_values(values[None])[0])
        columns = sieve.columns(values[None, used])
        line = columns.values[0, 0]
        if not line.any():
            return None
        model, slope = fit_with_line(self.grown, used, line)
        if abs(slope) * (1 / columns.unit[0] if sieve.is_genotype else line.std()) > _MAX_SLOPE:
            return None
        frame = score_tails.frame_of(model, columns.values[0], np.arange(sieve.levels.ends[-1]) > 0)
        return score_tails.curves(model, frame, frame @ model.design.residual, sieve.levels)

    def _likelihood_ratio(self, fits: Fits, share: np.ndarray) -> np.ndarray:
        return _NU * share


def _as_chi_square(fit: Fit) -> Fit:
    testable = (fit.nu >= 2) & (fit.residual_ss > 0)
    limit = Fit(fit.table.copy())
    limit.components[:] *= testable
    limit.residual_ss[:] = np.where(testable, _NU - np.sum(fit.components**2, axis=0), 0)
    limit.nu[fit.nu >= 2] = _NU
    return limit


def _information(model: LogisticModel, fit: Fit, columns: Columns, sieve: Sieve) -> np.ndarray:
    """For each column, about how many cases (or controls, if fewer) bear on its score."""
    if sieve.is_genotype:
        return (fit.pivots * [columns.unit, np.full(len(columns.unit), 0.5)]) ** 2
    squares = columns.values**2
    second, fourth = (power @ model.weight**2 for power in (squares, squares**2))
    return (second**2 / np.maximum(fourth, 1e-300)).T / np.arange(1, fit.size + 1)[:, None]


def _supported(fit: Fit, information: np.ndarray) -> Fit:
    """Without the curves that the counts cannot support."""
    kept = Fit(fit.table.copy())
    for part in (kept.pivots, kept.components):
        part[1:] *= information[1:] >= _MIN_INFORMATION
    return kept
