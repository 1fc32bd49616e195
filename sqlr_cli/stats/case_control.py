"""Score tests of a case/control trait, level by level.

A fit's components are standardised scores, whose squares add up to chi-square statistics. Where
few cases bear on a score its tail is not normal, and the score is replaced by the normal deviate
of its saddlepoint tail.
"""

import numpy as np
from scipy import special

from sqlr_cli.stats.basis import orthonormalise, project_off
from sqlr_cli.stats.curvature import wild_values
from sqlr_cli.stats.design import Fit, fit_columns
from sqlr_cli.stats.logistic import LogisticModel, fit_logistic
from sqlr_cli.stats.scanner import Fits, Scanner, Statistics, heterozygote_departure
from sqlr_cli.stats.sieves import Columns, Sieve
from sqlr_cli.stats.view import SampleView

_NU = 1e8  # with so many residual df, a level's Beta law is the chi-square law
_TAIL_FROM = 5.0  # the least squared score that is corrected
_TOLERATED_ERROR = 0.02  # of log p
_MIN_INFORMATION = 0.5  # about the cases expected in the rarest class that a curve needs
_STRONG = 0.05  # the noncentrality that the logistic link can lend to a curve
_MAX_SLOPE = 3.0  # log odds for an allele or an SD


class CaseControlScanner(Scanner):
    """`linear` serves the one-df test, and `grown` serves SQLR.

    The linear fit's last row holds the raw score and its residual row the log odds ratio.
    """

    def __init__(
        self, linear: LogisticModel, grown: LogisticModel, view: SampleView, line_only: bool = False
    ) -> None:
        self._models = [linear] if grown is linear else [linear, grown]
        super().__init__([model.design for model in self._models], view, line_only)

    def _from_sums(
        self, fits: list[Fit], n: np.ndarray, unit: np.ndarray
    ) -> tuple[Fits, np.ndarray]:
        information = fits[-1].pivots ** 2 / [[1], [4]]
        scored = _supported(fits[-1], information)
        redo = _is_far(fits[0].components[0] ** 2, information[0])
        redo |= _needs_tails(scored, information).any(axis=0) | _has_strong_line(
            self._models[-1], scored
        )
        scored = _as_chi_square(scored)
        return Fits(_with_estimates(fits[0]), scored, scored, n, unit), redo

    def _from_columns(self, values: np.ndarray, sieve: Sieve, columns: Columns) -> Fits:
        linear, grown = self._models[0], self._models[-1]
        full = fit_columns(grown.design, columns.values, columns.missing)
        line = _with_estimates(
            fit_columns(linear.design, columns.values[:, : sieve.linear_size], columns.missing)
        )
        information = _information(grown, full, columns, sieve)
        scored = _supported(full, information)
        curved = Fit(scored.table.copy())
        for row in np.flatnonzero(_is_far(line.components[0] ** 2, information[0])):
            _correct_line(linear, line, row, columns.values[row, :1])
        strong = _has_strong_line(grown, scored)
        for row in np.flatnonzero(_needs_tails(scored, information).any(axis=0)):
            _correct_levels(grown, scored, curved, row, columns.values[row], values[row], sieve)
        tame = np.where(wild_values(values), np.nan, values) if sieve.may_be_wild else values
        for row in np.flatnonzero(strong):
            if (refit := _fit_beside_line(grown, tame[row], sieve)) is not None:
                curved.components[:, row] = refit * (curved.pivots[:, row] > 0)
        return Fits(line, _as_chi_square(scored), _as_chi_square(curved), columns.n, columns.unit)

    def _linear_test(self, fits: Fits) -> Statistics:
        fit = fits.linear
        pivot = np.where(fit.pivots[0] > 0, fit.pivots[0], np.nan)
        deviate, beta, score = fit.components[0], fit.residual_ss / pivot, fit.smallest_share
        # The SE is the one that gives the p-value back, as meta-analyses assume.
        se = np.divide(beta, deviate, out=1 / pivot, where=deviate != 0)
        log_p = np.log(2) + special.log_ndtr(-np.abs(deviate)) + 0 * pivot
        results = {
            "BETA_LIN": beta,
            "SE_LIN": se,
            "F_LIN": score**2 + 0 * pivot,
            "LOG_P_LIN": log_p,
        }
        return results | ({"BETA_DOM": heterozygote_departure(fit)} if fit.size == 2 else {})

    def _likelihood_ratio(self, fits: Fits, share: np.ndarray) -> np.ndarray:
        return _NU * share


def _with_estimates(fit: Fit) -> Fit:
    """The one-step estimate of the line's coefficient, and its raw score, are both its score."""
    table = fit.table.copy()
    table[-3] = table[-1] = fit.components[0]
    return Fit(table)


def _as_chi_square(fit: Fit) -> Fit:
    table = fit.table.copy()
    testable = (fit.nu >= 2) & (fit.residual_ss > 0)
    table[-3] = np.where(testable, _NU - np.sum(fit.components**2, axis=0), 0)
    table[-2] = np.where(fit.nu >= 2, _NU, fit.nu)
    table[fit.size : 2 * fit.size] *= testable
    return Fit(table)


def _information(model: LogisticModel, fit: Fit, columns: Columns, sieve: Sieve) -> np.ndarray:
    """For each column, about how many cases (or controls, if fewer) bear on its score."""
    if not sieve.may_be_wild:
        return (fit.pivots * [columns.unit, np.full(len(columns.unit), 0.5)]) ** 2
    squares = columns.values**2
    second, fourth = (power @ model.weight**2 for power in (squares, squares**2))
    return (second**2 / np.maximum(fourth, 1e-300)).T / np.arange(1, fit.size + 1)[:, None]


def _supported(fit: Fit, information: np.ndarray) -> Fit:
    """Without the curves that the counts cannot support."""
    weak = information < _MIN_INFORMATION
    weak[0] = False
    table = fit.table.copy()
    table[: 2 * fit.size] *= np.tile(~weak, (2, 1))
    return Fit(table)


def _is_far(squares: np.ndarray, information: np.ndarray) -> np.ndarray:
    """Whether the normal tail errs, by the first terms of its Edgeworth series."""
    return (squares > _TAIL_FROM) & (
        squares**2 / 24 + squares**3 / 72 > _TOLERATED_ERROR * information
    )


def _needs_tails(fit: Fit, information: np.ndarray) -> np.ndarray:
    squares = fit.components**2
    if fit.size == 2:  # the homozygotes' score mixes both components
        squares = np.array([squares[0], np.maximum(squares[1], squares.sum(axis=0) - 2)])
    return _is_far(squares, information) & (fit.pivots > 0)


def _has_strong_line(model: LogisticModel, fit: Fit) -> np.ndarray:
    squares = fit.components[0] ** 2
    bent = squares**2 / (4 * (model.weight @ model.weight)) > _STRONG
    return bent & (squares > 9) & fit.pivots[1:].any(axis=0)


def _frame(model: LogisticModel, columns: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """Unit vectors along which the kept columns' scores are measured; zero for the others."""
    weighted = columns[kept] * model.weight
    norms = np.einsum("ij,ij->i", weighted, weighted)
    units, independent = orthonormalise(project_off(model.design.basis, weighted), norms)
    frame = np.zeros(columns.shape)
    frame[np.flatnonzero(kept)[independent]] = units
    return frame


def _correct_line(model: LogisticModel, fit: Fit, row: np.intp, line: np.ndarray) -> None:
    frame = _frame(model, line, np.array([True]))
    (fit.components[0, row],), (fit.residual_ss[row],) = model.corrected(
        frame, fit.components[:1, row]
    )


def _corrected(model: LogisticModel, frame: np.ndarray, scores: np.ndarray) -> np.ndarray:
    far = (scores**2 > _TAIL_FROM) & frame.any(axis=1)
    scores = scores.copy()
    scores[far] = model.corrected(frame[far], scores[far])[0]
    return scores


def _correct_levels(
    model: LogisticModel,
    scored: Fit,
    curved: Fit,
    row: np.intp,
    columns: np.ndarray,
    values: np.ndarray,
    sieve: Sieve,
) -> None:
    scores = scored.components[:, row].copy()
    frame = _frame(model, columns, scored.pivots[:, row] > 0)
    deviates = curved.components[:, row] = _corrected(model, frame, scores)
    if not sieve.may_be_wild and frame[1].any():
        # One homozygous case would move both components and count twice. The homozygotes and the
        # other carriers are different people, so their two scores are nearly independent.
        minor = values if np.nanmean(values) <= 1 else 2 - values
        cos, sin = frame @ (np.nan_to_num(np.maximum(minor - 1, 0)) * model.weight)
        rotation = np.array([[cos, sin], [-sin, cos]]) / max(np.hypot(cos, sin), 1e-300)
        total = np.sum(_corrected(model, rotation @ frame, rotation @ scores) ** 2)
        deviates = np.array([deviates[0], np.sqrt(max(total - deviates[0] ** 2, 0))])
    scored.components[:, row] = deviates


def _fit_beside_line(model: LogisticModel, values: np.ndarray, sieve: Sieve) -> np.ndarray | None:
    """The curves' scores when the line is fitted, since a strong one bends the risk.

    None when the line is so steep that it is a step, as a fully penetrant recessive makes it.
    """
    observed = ~np.isnan(values)
    columns = sieve.columns(values[None, observed])
    line = columns.values[0, 0]
    scale = line.std() if sieve.may_be_wild else 1 / columns.unit[0]  # of an SD or an allele
    cases, terms = model.cases[observed], model.terms[:, observed]
    both = fit_logistic(
        cases, np.vstack([terms, line / np.linalg.norm(line)]), model.logits[observed]
    )
    rest = project_off(orthonormalise(terms)[0], line)
    slope = (both.logits - model.logits[observed]) @ rest / max(rest @ rest, 1e-300)
    if abs(slope) * scale > _MAX_SLOPE:
        return None
    curves = np.arange(len(columns.values[0])) > 0
    frame = _frame(both, columns.values[0], curves)
    return _corrected(both, frame, frame @ both.design.residual)
