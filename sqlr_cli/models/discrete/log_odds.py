"""The log odds ratios of a case/control trait, as Firth's.

One scoring step gives them where cases are plentiful and the effect is small. A rare genotype's
come from the sums over its classes.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import special

from sqlr_cli.algebra.carriers import Carriers
from sqlr_cli.algebra.design import Fit
from sqlr_cli.algebra.genotype_sieve import Summed
from sqlr_cli.algebra.sieves import Columns
from sqlr_cli.kernels.entries import sum_by_class
from sqlr_cli.kernels.firth import firth_slopes
from sqlr_cli.models.discrete.logistic import LogisticModel
from sqlr_cli.models.discrete.score_line import DEPARTURE, Estimates, ScoreLine
from sqlr_cli.models.discrete.score_test import genotype_events

_NEGLIGIBLE = 0.03  # in SEs, of the difference between one step and Firth's estimate
_FEW_CARRIERS = 32
_BEND = 0.05  # times a slope's square: what mixed risks can add to a class's log odds


@dataclass(frozen=True)
class LogOddsTest(ScoreLine[LogisticModel]):
    @functools.cached_property
    def plain(self) -> Sequence[np.ndarray]:
        """Summed over a class, they give its size, its cases, and their mean and variance."""
        model = self.model
        return np.ones(len(model.cases)), model.cases, model.risk, model.variance

    def rough_from_sums(self, summed: Summed) -> tuple[Fit, Estimates]:
        return summed.fits[0], self._by_class(summed.fits[0], summed.classes)

    def rough(self, columns: Columns, fit: Fit, likeliest: np.ndarray) -> Estimates:
        if columns.dosages is None:
            return super().rough(columns, fit, likeliest)
        return self._of_dosages(fit, columns.dosages, 1 / _nonzero(columns.unit))

    def _needs_samples(self, columns: Columns) -> bool:
        """Without covariates, a genotype's classes say all that its samples could."""
        return columns.dosages is None or len(self.design.basis) > 1

    def of_lists(self, fit: Fit, carriers: Carriers) -> Estimates:
        classes = np.zeros((len(carriers), 2, len(self.plain)))
        sum_by_class(carriers.starts, carriers.samples, carriers.copies, self._by_sample, classes)
        found = self._by_class(fit, classes, carriers)
        return replace(found, doubt=np.inf) if self.model.strata else found

    @functools.cached_property
    def _by_sample(self) -> np.ndarray:
        return np.column_stack(self.plain)

    def _of_dosages(self, fit: Fit, dosages: np.ndarray, per_allele: np.ndarray) -> Estimates:
        """The fit's line is of A1, and changes by `per_allele`."""
        is_flipped = np.nansum(dosages - 1, axis=1) > 0
        minor = Carriers.of(dosages.astype(np.float32), dosages.shape[1], is_flipped)
        signs, of_minor = np.where(is_flipped, -1, 1), Fit(fit.table.copy())
        of_minor.pivots[0] /= per_allele
        of_minor.components[0] *= signs
        estimates = self.of_lists(of_minor, minor.keeping(minor.copies > 0))
        estimates.beta[0] *= signs / per_allele
        estimates.se[0] /= per_allele
        return estimates

    def _by_class(self, fit: Fit, carriers: np.ndarray, minor: Carriers | None = None) -> Estimates:
        """For the minor allele. `carriers` holds the sums of `plain` over its two classes.

        Given their list, a few carriers count one by one, since their risks may differ.
        """
        step = Estimates.one_step(fit)
        # Firth's estimate leaves the one step by about (1 + z^2) / 2 over the events, in SEs.
        events = genotype_events(self.model.laws, fit, np.ones(1))
        differs = (1 + fit.components**2) > 2 * _NEGLIGIBLE * np.sqrt(events)
        rows = np.flatnonzero((differs & ~np.isnan(step.se)).any(axis=0))
        others = self._totals - carriers[rows].sum(axis=1)
        sums = np.concatenate([others[:, None], carriers[rows]], axis=1)
        firth, crude = _class_estimates(sums)
        mixing = np.tile(1 - _Classes.of(sums.sum(axis=1, keepdims=True)).damping.T, (2, 1))
        if minor is not None and minor.width > _FEW_CARRIERS:
            few = np.flatnonzero(carriers[rows, :, 0].sum(axis=1) < _FEW_CARRIERS)
            firth.beta[0, few], firth.se[0, few] = self._by_carrier(minor[rows[few]])
            mixing[0, few] = 0
        # The classes know nothing of the covariates, which the one step does.
        beta, se = step.beta[:, rows], step.se[:, rows]
        widening, trust = se / crude.se, np.minimum(firth.se / crude.se, 1) ** 2
        adjusted = widening**2 * (firth.beta - trust * crude.beta) + trust * beta
        adjusted[1] = firth.beta[1] + trust[1] * (beta[1] - crude.beta[1])
        step.beta[:, rows] = np.where(
            np.abs(adjusted - beta) > _NEGLIGIBLE * firth.se, adjusted, beta
        )
        step.se[:, rows] = firth.se * widening
        doubt, unknown = np.zeros(step.beta.shape), np.abs(mixing) + np.abs(1 - widening**-2)
        doubt[:, rows] = unknown * (np.abs(adjusted - beta) + _BEND * firth.beta[0] ** 2)
        return replace(step, doubt=doubt)

    @functools.cached_property
    def _totals(self) -> np.ndarray:
        return np.sum(self.plain, axis=1)

    def _by_carrier(self, minor: Carriers) -> np.ndarray:
        """Those with the most copies are classes of their own."""
        variants = minor.variants
        order = np.lexsort((-minor.copies, variants))
        places = 1 + np.arange(len(order)) - minor.starts[variants]
        cells = variants[is_own := places <= _FEW_CARRIERS], places[is_own]
        own = np.zeros((len(minor), 1 + _FEW_CARRIERS, len(self.plain)))
        copies = np.zeros(own.shape[:2])
        own[cells] = self._by_sample[minor.samples[order[is_own]]]
        copies[cells], own[:, 0] = minor.copies[order[is_own]], self._totals - own.sum(axis=1)
        return _firth_lines(_Classes.of(own), copies)


class _Classes(NamedTuple):
    """[variant, class]. One of mixed risks answers a shift in its logits only by `damping`."""

    size: np.ndarray
    cases: np.ndarray
    expected: np.ndarray
    variance: np.ndarray
    logit: np.ndarray
    damping: np.ndarray

    @classmethod
    def of(cls, sums: np.ndarray) -> _Classes:
        size, cases, expected, variance = np.maximum(sums, 0).transpose(2, 0, 1)
        variance = np.maximum(variance, 1e-12)
        share = np.clip(expected / _nonzero(size), 1e-9, 1 - 1e-9)
        damping = np.clip(variance / (_nonzero(size) * share * (1 - share)), 0.05, 2)
        return cls(size, np.minimum(cases, size), expected, variance, special.logit(share), damping)


def _firth_lines(classes: _Classes, copies: np.ndarray) -> np.ndarray:
    parts = np.broadcast_arrays(classes.size, classes.cases, classes.logit, classes.damping, copies)
    firth_slopes(np.stack(parts, axis=2), lines := np.empty((2, len(classes.size))))
    return lines


def _class_estimates(sums: np.ndarray) -> tuple[Estimates, Estimates]:
    """Firth's estimates and those of one step, from [variant, copies, sums of `plain`]."""
    size, cases, expected, variance, logit, damping = classes = _Classes.of(sums)
    line, risk = _firth_lines(classes, np.arange(3.0)), (cases + 0.5) / (size + 1)
    departure = (special.logit(risk) - logit) / damping @ DEPARTURE
    error = np.sqrt(1 / (_nonzero(size) * risk * (1 - risk) * damping) @ DEPARTURE**2)
    copies = np.arange(3) - (variance @ np.arange(3) / variance.sum(axis=1))[:, None]
    information, excess = np.sum(variance * copies**2, axis=1), cases - expected
    crude = Estimates(
        np.array([np.sum(excess * copies, axis=1) / information, excess / variance @ DEPARTURE]),
        np.array([information**-0.5, np.sqrt(1 / variance @ DEPARTURE**2)]),
    )
    return Estimates(np.array([line[0], departure]), np.array([line[1], error])), crude


def _nonzero(values: np.ndarray) -> np.ndarray:
    return np.maximum(values, 1e-9)
