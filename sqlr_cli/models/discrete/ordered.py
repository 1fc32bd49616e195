"""The null model of a trait with heavy ties: a grade, a count, or a value with a floor.

Each category is an interval of a hidden normal value whose mean follows the covariates: an ordered
probit model. A sample's residual is the expected error, given its interval.
"""

import functools
from dataclasses import dataclass

import numpy as np
from scipy import special

from sqlr_cli.algebra.basis import orthonormalise, project_off
from sqlr_cli.algebra.design import Design, Whitening
from sqlr_cli.algebra.growth import GrowingBasis
from sqlr_cli.models.continuous.spread import OwnScale
from sqlr_cli.models.continuous.variance import choose_variance_terms
from sqlr_cli.models.description import ModelSummary
from sqlr_cli.models.discrete.score_laws import ScoreLaws
from sqlr_cli.models.ties import Ties

_NEWTON_STEPS = 40
_GROWTH_ROUNDS = 4
_RIDGE = 1e-4  # on the mean square of the hidden means; it holds a group that has one category
_STRATUM_WIDTH = 0.15  # of the hidden mean
_MOST_STRATA = 60
_LEAST_VARIANCE = 1e-8
_LOGITS_PER_SD = 1.8
_LOG_RANGE = 3.0  # of the variance, either side of the probit's
_LARGEST_SQUARE = 20.0  # of a standardised residual, in the search for variance terms


@dataclass(frozen=True)
class Probit:
    """`means` are the hidden means, which the rows of `terms` span; `cuts` part the categories."""

    categories: np.ndarray
    terms: np.ndarray
    means: np.ndarray
    cuts: np.ndarray

    @classmethod
    def start(cls, categories: np.ndarray, terms: np.ndarray) -> Probit:
        below = np.cumsum(np.bincount(categories))[:-1] / len(categories)
        return cls(categories, terms, np.zeros(len(categories)), special.ndtri(below))

    @functools.cached_property
    def _interval(self) -> _Interval:
        ends = np.r_[-np.inf, self.cuts, np.inf]
        return _Interval.of(
            ends[self.categories] - self.means, ends[self.categories + 1] - self.means
        )

    @property
    def residual(self) -> np.ndarray:
        return self._interval.mean

    @functools.cached_property
    def loss(self) -> float:
        if (np.diff(self.cuts) <= 0).any():
            return np.inf
        return float(_RIDGE / 2 * self.means @ self.means - self._interval.log_chance.sum())

    def fitted(self) -> Probit:
        """By Newton's method; the log likelihood is concave."""
        model = self
        for _ in range(_NEWTON_STEPS):
            before, (means, cuts) = model, model._newton_step()
            while (model := before._moved(means, cuts)).loss > before.loss + 1e-9:
                means, cuts = means / 2, cuts / 2
            if before.loss - model.loss < 1e-6:
                break
        return model

    def _moved(self, means: np.ndarray, cuts: np.ndarray) -> Probit:
        return Probit(self.categories, self.terms, self.means + means, self.cuts + cuts)

    def _newton_step(self) -> tuple[np.ndarray, np.ndarray]:
        at, size = self._interval, len(self.cuts) + 1
        # The second derivatives of -log(chance) by the two ends of a sample's interval.
        lower, upper = at.below * (at.below - at.low), at.above * (at.above + at.high)
        both = -at.below * at.above

        def by_cut(of_upper: np.ndarray, of_lower: np.ndarray) -> np.ndarray:
            sums = (np.bincount(self.categories, values, size) for values in (of_upper, of_lower))
            return next(sums)[:-1] + next(sums)[1:]

        means = (self.terms * (lower + upper + 2 * both + _RIDGE)) @ self.terms.T
        mixed = -np.array([by_cut(t * (upper + both), t * (lower + both)) for t in self.terms])
        beside = np.diag(np.bincount(self.categories, both, size)[1:-1], 1)
        cuts = np.diag(by_cut(upper, lower)) + beside + beside.T
        slope = np.r_[self.terms @ (at.mean - _RIDGE * self.means), by_cut(at.above, -at.below)]
        step = np.linalg.solve(np.block([[means, mixed], [mixed.T, cuts]]), slope)
        return step[: len(means)] @ self.terms, step[len(means) :]

    def _laws_at(self, means: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The residual of each category, and its chance."""
        ends = np.r_[-np.inf, self.cuts, np.inf] - means[:, None]
        intervals = _Interval.of(ends[:, :-1], ends[:, 1:])
        return intervals.mean, np.exp(intervals.log_chance)

    @functools.cached_property
    def sd(self) -> np.ndarray:
        """Of each sample's residual."""
        grid = np.linspace(self.means.min() - 1e-3, self.means.max() + 1e-3, 400)
        values, chances = self._laws_at(grid)
        variances = np.maximum(np.sum(chances * values**2, axis=1), _LEAST_VARIANCE)
        return np.exp(np.interp(self.means, grid, np.log(variances)) / 2)

    @functools.cached_property
    def laws(self) -> ScoreLaws:
        width = max(_STRATUM_WIDTH, np.ptp(self.means) / _MOST_STRATA)
        return ScoreLaws.of(self.categories, self.means, width, self._laws_at)


@dataclass(frozen=True)
class _Interval:
    """Of a standard normal. `below` and `above` are the density at each end, over the chance."""

    low: np.ndarray
    high: np.ndarray
    log_chance: np.ndarray
    below: np.ndarray
    above: np.ndarray

    @classmethod
    def of(cls, low: np.ndarray, high: np.ndarray) -> _Interval:
        low, high = np.maximum(low, -1e3), np.minimum(high, 1e3)
        # Chances keep their precision in the lower tail.
        flip = low + high > 0
        near = special.log_ndtr(np.where(flip, -low, high))
        far = special.log_ndtr(np.where(flip, -high, low))
        log_chance = near + np.log(np.maximum(-np.expm1(far - near), 1e-300))
        below, above = (
            np.exp(-end * end / 2 - log_chance) / np.sqrt(2 * np.pi) for end in (low, high)
        )
        return cls(low, high, log_chance, below, above)

    @property
    def mean(self) -> np.ndarray:
        return self.below - self.above


@dataclass(frozen=True)
class OrderedModel:
    """`precision` corrects the probit's inverse SDs."""

    probit: Probit
    precision: np.ndarray

    @functools.cached_property
    def laws(self) -> ScoreLaws:
        return self.probit.laws.as_observed(self.precision)

    @functools.cached_property
    def design(self) -> Design:
        """Least squares whose components are the standardised scores."""
        weight = self.probit.sd * self.precision
        terms, residual = self.probit.terms * weight, self.probit.residual / self.probit.sd
        residual *= self.precision
        basis = orthonormalise(orthonormalise(terms)[0])[0]
        residual = project_off(basis, residual)
        residual /= max(self._dispersion(basis, residual), 1e-300)
        return Design.of(basis, residual, weight)

    def _dispersion(self, basis: np.ndarray, residual: np.ndarray) -> float:
        """Samples count by their information: most residuals of a nearly sure one are tiny."""
        free = 1 - np.einsum("ij,ij->j", basis, basis)
        return float(np.sqrt(self.probit.sd**2 @ residual**2 / (self.probit.sd**2 @ free)))

    def on_own_scale(self, trait: np.ndarray, whitening: Whitening | None) -> OwnScale:
        design = Design.fitted(self.probit.terms, trait, whitening)
        return OwnScale(design, np.vstack([np.ones(len(trait)), self.probit.means]))

    def with_line(self, used: np.ndarray, line: np.ndarray) -> tuple[OrderedModel, float]:
        terms = orthonormalise(np.vstack([self.probit.terms[:, used], line]))[0]
        categories = np.unique(self.probit.categories[used], return_inverse=True)[1]
        probit = Probit.start(categories, terms).fitted()
        slope = _LOGITS_PER_SD * (terms[-1] @ probit.means) / (terms[-1] @ line or np.inf)
        return OrderedModel(probit, self.precision[used]), float(slope)


def fit_ordered(ties: Ties, linear: GrowingBasis) -> tuple[OrderedModel, ModelSummary]:
    mean = linear.copy()
    probit = Probit.start(ties.categories(), mean.basis).fitted()

    def refitted() -> Probit:
        return Probit(probit.categories, mean.basis, probit.means, probit.cuts).fitted()

    for _ in range(_GROWTH_ROUNDS):
        if not mean.grow_mean(probit.residual):
            break
        probit = refitted()
    if mean.bend_along(probit.means, probit.residual / probit.sd, probit.sd):
        probit = refitted()
    precision, names = _precision(probit, mean)
    ratio = float(precision.max() / precision.min())
    scale = f"{len(probit.cuts) + 1} ordered categories"
    return OrderedModel(probit, precision), ModelSummary(
        scale=scale,
        mean_terms=mean.names,
        variance_terms=names,
        sd_ratio=ratio,
        tied_samples=ties.samples,
        is_ordered=True,
    )


def _precision(probit: Probit, mean: GrowingBasis) -> tuple[np.ndarray, list[str]]:
    """Weights for a variance that differs from the probit's, and the terms that they follow."""
    squares = np.minimum((probit.residual / probit.sd) ** 2, _LARGEST_SQUARE)
    expected, spread = probit.laws.clipped_square(_LARGEST_SQUARE)
    chosen = choose_variance_terms(sizes := (squares - expected) / spread, mean)
    if mean.modifier:  # a small group's own spread is what its carriers are drawn from
        chosen.take(mean.modifier.covariate.name, mean.modifier.straight)
        chosen.grow_by_modifier(sizes, with_products=False)
    terms, trust = chosen.basis, (expected / spread) ** 2
    log_variance, information = np.zeros(len(squares)), (terms * trust) @ terms.T
    for _ in range(_NEWTON_STEPS if len(terms) > 1 else 0):
        excess = squares / expected / np.exp(log_variance) - 1
        change = np.linalg.lstsq(information, terms @ (trust * excess), rcond=1e-10)[0] @ terms
        log_variance = np.clip(log_variance + np.clip(change, -1, 1), -_LOG_RANGE, _LOG_RANGE)
        if trust @ change**2 < 0.01:
            break
    return np.exp((np.median(log_variance) - log_variance) / 2), chosen.names
