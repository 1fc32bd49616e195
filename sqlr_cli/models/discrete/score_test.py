"""SQLR's fits for a discrete trait: score tests, level by level.

A fit's components are standardised scores, whose squares add up to chi-square statistics. Where
few events bear on a score its tail is not normal, and `score_tails.py` corrects it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import numpy as np

from sqlr_cli.algebra.basis import frame_of
from sqlr_cli.algebra.carriers import Carriers, Lister
from sqlr_cli.algebra.design import Design, Fit, fit_columns
from sqlr_cli.algebra.levels import (
    CHI_SQUARE_NU,
    CONTINUOUS,
    GENOTYPE,
    Levels,
    best_level,
    deviates,
    less_curved,
    log_p_curved,
)
from sqlr_cli.algebra.sieves import Columns
from sqlr_cli.models.continuous.curvature import CLEAR_LINE, fitted_lines
from sqlr_cli.models.continuous.spread import OwnScale
from sqlr_cli.models.discrete import score_tails
from sqlr_cli.models.discrete.listed import Listed
from sqlr_cli.models.discrete.score_laws import Laws

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_MIN_EVENTS = 0.5  # that a curve needs to expect
_IN_REACH = np.log(1e5)  # or else it needs so many samples that it could reach this -log p
_NOTABLE = np.log(0.05)  # a larger p-value keeps its normal tail
_SKEWED = 2.0  # the least squared score that is corrected, where many will be added up
_STRONG = 0.05  # the noncentrality that the link can lend to a curve
STEP = 5.9  # in log odds: one allele takes the risk from under 5% to over 95%


class ScoreModel(Protocol):
    @property
    def design(self) -> Design:
        """Least squares whose components are the standardised efficient scores."""

    @property
    def laws(self) -> Laws: ...

    def with_line(self, used: np.ndarray, line: np.ndarray) -> tuple[ScoreModel, float]:
        """The model of the `used` samples with one more term, and its slope in log odds."""


@dataclass(frozen=True)
class ScoreTest:
    """With `own`, a curve must show on the trait's own scale as well as on the model's.

    `quick_curves` gives the deviates of genotypes' curves beside their fitted lines, or NaN.
    """

    model: ScoreModel
    own: OwnScale | None = None
    quick_curves: Callable[[Fit, Carriers], np.ndarray] | None = None

    @property
    def design(self) -> Design:
        return self.model.design

    def from_sums(self, fit: Fit, lister: Lister) -> tuple[Fit, Fit, np.ndarray]:
        laws = self.model.laws
        events = genotype_events(laws, fit, np.ones(1))
        fit = _supported(fit, _reaches(laws, events))
        is_far, strong = score_tails.has_far_level(fit, events), self._has_strong_line(fit, 1)
        scored, curved, redo = Fit(fit.table.copy()), Fit(fit.table.copy()), is_far | strong
        wanted = redo if self.quick_curves else redo & ~strong
        for listed in Listed.of(self.design, fit, lister, wanted):
            rows, own = listed.rows, fit.take(listed.rows)
            far, curves = own.components * is_far[rows], own.components[1]
            both = listed.scored(laws, far, own.pivots[1] > 0)
            scored.components[:, rows] = np.where(is_far[rows], both, own.components)
            curves = np.where(is_far[rows], listed.curve(laws, far[1] * ~strong[rows]), curves)
            if self.quick_curves and len(at := np.flatnonzero(strong[rows])):
                curves[at] = self.quick_curves(own.take(at), listed.carriers[at])
            curved.components[1, rows], redo[rows] = np.nan_to_num(curves), np.isnan(curves)
        return _as_chi_square(scored, laws), _as_chi_square(curved, laws), redo

    def from_columns(self, columns: Columns, levels: Levels) -> tuple[Fit, Fit]:
        scored, curved = _corrected_fits(self.model, columns, levels)
        strong = self._has_strong_line(scored, levels.lines)
        scored, curved = (_as_chi_square(fit, self.model.laws) for fit in (scored, curved))
        if levels.is_crossed:  # a rare variant's line may be steep, and yet explain little
            is_clear = np.sum(scored.components[: levels.lines] ** 2, axis=0) > 2 * CLEAR_LINE
            strong |= is_clear & (log_p_curved(curved, levels) < _NOTABLE)
        for row in np.flatnonzero(strong).tolist():
            if beside := self._curves_beside_line(columns.take([row]), levels):
                curved.table[:, [row]] = beside.table
        return scored, curved

    @property
    def samples_per_event(self) -> float:
        return self.model.laws.samples_per_event

    def from_carriers(self, columns: csr_array, fit: Fit) -> np.ndarray:
        laws, design = self.model.laws, self.design
        scores = deviates(_as_chi_square(fit, laws))[0]
        rows = np.flatnonzero(score_tails.is_far(scores**2, column_events(laws, columns), _SKEWED))
        if not len(rows):
            return scores
        if (corrected := laws.of_carriers(columns[rows], scores[rows])) is not None:
            scores[rows] = corrected
        for row in rows.tolist() if corrected is None else ():
            frame = frame_of(design.basis, design.weigh(columns[[row]].toarray()))
            scores[[row]] = laws.corrected(frame, scores[[row]])[0]
        return scores

    def likelihood_ratio(self, fit: Fit, n: np.ndarray, share: np.ndarray) -> np.ndarray:
        return share * (fit.residual_ss + np.sum(fit.components**2, axis=0))

    def _has_strong_line(self, fit: Fit, lines: int) -> np.ndarray:
        squares = np.sum(fit.components[:lines] ** 2, axis=0) - 2 * (lines - 1)
        events = len(self.design.residual) / max(self.model.laws.samples_per_event, 4)
        return (squares**2 > 4 * _STRONG * events) & (squares > 9) & fit.pivots[lines:].any(axis=0)

    def _curves_beside_line(self, columns: Columns, levels: Levels) -> Fit | None:
        """The curves' fit when the line is fitted too, since a strong one bends the risk.

        None for a genotype's line that is a step, as a fully penetrant recessive makes it.
        """
        used, line = columns.present()[0], fitted_lines(self.design, columns, levels)[0]
        model, slope = self.model.with_line(used, line[used])
        if columns.dosages is not None and abs(slope / columns.unit[0]) > STEP:
            return None
        dosages = None if columns.dosages is None else columns.dosages[:, used]
        among = Columns(
            columns.values[:, :, used], columns.missing.nowhere(1), columns.unit, columns.n, dosages
        )
        fit = _as_chi_square(_corrected_fits(model, among, levels)[1], model.laws)
        if self.own is None:
            return fit
        return less_curved(self.own.fit(columns, levels.lines), fit, levels)


def _corrected_fits(model: ScoreModel, columns: Columns, levels: Levels) -> tuple[Fit, Fit]:
    """For P and for P_NONLIN, with the far scores replaced by the deviates of their tails."""
    design, laws = model.design, model.laws
    fit = fit_columns(design, columns.values, columns.missing)
    dosages = columns.dosages if levels == GENOTYPE else None
    if dosages is None:
        events = column_events(laws, columns.values)
        # One feature's curves share its events, whereas a set's columns have their own.
        shared = events / np.arange(1, fit.size + 1)[:, None]
        scored = _supported(
            fit, shared >= _MIN_EVENTS if levels == CONTINUOUS else _reaches(laws, events)
        )
        events = shared
    else:
        events = genotype_events(laws, fit, columns.unit)
        scored = _supported(fit, _reaches(laws, events))
    curved = Fit(scored.table.copy())
    for_p = for_curves = score_tails.has_far_level(scored, events)
    if dosages is None and for_p.any():  # among many columns, one is often far by chance
        normal = _as_chi_square(scored, laws)
        for_p = for_p & (best_level(normal, levels).log_p < _NOTABLE)
        for_curves = for_curves & (log_p_curved(normal, levels) < _NOTABLE)
    for row in np.flatnonzero(for_p | for_curves):
        kept, scores = scored.pivots[:, [row]] > 0, scored.components[:, row].copy()
        frame = frame_of(design.basis, design.weigh(columns.values[row] * kept))
        if for_curves[row]:
            curved.components[:, row] = score_tails.curves(laws, frame, scores, levels)
        if dosages is not None:
            homozygous = design.weigh(_homozygous(dosages[row]))
            scored.components[:, row] = score_tails.by_genotype(laws, frame, scores, homozygous)
        elif for_p[row]:
            scored.components[:, row] = score_tails.by_level(laws, frame, scores, levels.ends)
    return scored, curved


def _homozygous(dosages: np.ndarray) -> np.ndarray:
    minor = dosages if np.nanmean(dosages) <= 1 else 2 - dosages
    return np.nan_to_num(np.maximum(minor - 1, 0))


def genotype_events(laws: Laws, fit: Fit, unit: np.ndarray) -> np.ndarray:
    """For each column, about how many events bear on its score: cases, if they are few."""
    squares = fit.pivots**2
    squares[0] *= unit**2
    squares[1] /= 4
    return _events(laws, squares)


def column_events(laws: Laws, columns: np.ndarray | csr_array) -> np.ndarray:
    """The same for any columns."""
    squares = columns**2
    second, fourth = (power @ laws.variances for power in (squares, squares**2))
    return _events(laws, (second**2 / np.maximum(fourth, 1e-300)).T)


def _events(laws: Laws, information: np.ndarray) -> np.ndarray:
    per_event = laws.variances.mean() * laws.samples_per_event
    return np.minimum(information / per_event, laws.most_events)


def _reaches(laws: Laws, events: np.ndarray) -> np.ndarray:
    """Whether a class could give a small p-value. This must not look at the trait in it."""
    surprise = laws.samples_per_event * np.log(max(laws.samples_per_event, 1))
    return (events >= _MIN_EVENTS) | (events * surprise >= _IN_REACH)


def _supported(fit: Fit, supported: np.ndarray) -> Fit:
    """Without the later columns that are not supported, or that pass half of the df."""
    supported = supported & (2 * np.cumsum(fit.pivots > 0, axis=0) <= fit.nu)
    supported[0] = True
    return fit.keeping(supported)


def _as_chi_square(fit: Fit, laws: Laws) -> Fit:
    """With the df under which a level's Beta law is that of its scores' squares."""
    testable = (fit.nu >= 2) & (fit.residual_ss + np.sum(fit.components**2, axis=0) > 0)
    nu = np.minimum(fit.nu / max(laws.freedom, 1 / CHI_SQUARE_NU), CHI_SQUARE_NU)
    limit = Fit(fit.table.copy())
    limit.components[:] *= testable
    left = np.maximum(nu - np.sum(fit.components**2, axis=0), nu / 2)
    limit.residual_ss[:] = left * testable
    limit.nu[:] = np.where(fit.nu >= 2, nu, fit.nu)
    return limit
