"""Where the trait's spread follows the feature.

Ranks compare whole distributions, so they would take skewed noise that grows for a bend. The curves
are then tested on the trait's mean itself, with a variance that follows the feature.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from sqlr_cli.algebra.basis import frame_of, orthonormalise, project_off
from sqlr_cli.algebra.design import Design, Fit
from sqlr_cli.algebra.levels import CHI_SQUARE_NU
from sqlr_cli.algebra.scores import normal_scores
from sqlr_cli.algebra.sieves import Columns
from sqlr_cli.models.continuous.variance import flatten

_CHANGING = 9.2  # a chi-square with 2 df that chance passes once in a hundred
_CLEAR, _POSSIBLE = 1e-3, 0.03  # p-values
_LEAST_GROUP = 10
_DF_PER_SAMPLE = 2
_POISSON_STEPS, _LOG_RANGE = 6, 10.0


def differs_in_spread_alone(group: np.ndarray, trait: np.ndarray) -> bool:
    """Whether the groups' spreads differ clearly, and their means do not.

    Noise that only widens moves the ranks away from its long tail. An effect that multiplies the
    trait moves them towards it, and is one of the mean even where outliers hide that.
    """
    members = [trait[group == g] for g in np.flatnonzero(np.bincount(group) >= _LEAST_GROUP)]
    if len(members) < 2 or _p_of_means(members) <= _CLEAR:
        return False
    # Ranks are costly, and few hits get as far as them.
    if _p_of_means([np.abs(own - own.mean()) for own in members]) > _POSSIBLE:
        return False
    sizes = np.array([len(own) for own in members])
    group, trait = np.repeat(np.arange(len(sizes)), sizes), np.concatenate(members)
    means, medians = np.array([(own.mean(), np.median(own)) for own in members]).T
    widths, ranks = (
        np.bincount(group, normal_scores(values)) / np.sqrt(sizes)
        for values in (np.abs(trait - medians[group]), trait)
    )
    skew = np.sum((trait - means[group]) ** 3)
    p_widths = special.chdtrc(len(sizes) - 1, widths @ widths)
    return bool(p_widths < _CLEAR and skew * (widths @ ranks) < 0)


def _p_of_means(groups: list[np.ndarray]) -> float:
    """Each group has its own variance."""
    sizes, means, variances = np.array([(len(own), own.mean(), own.var()) for own in groups]).T
    precision = (sizes - 1) / np.maximum(variances, 1e-12 * variances.max() + 1e-200)
    statistic = precision @ (means - np.average(means, weights=precision)) ** 2
    return float(special.chdtrc(len(groups) - 1, statistic))


def spread_changes(design: Design, columns: Columns, scores: np.ndarray, step: float) -> np.ndarray:
    """Whether what each sieve leaves of its scores changes size along its first two columns."""
    sieves = project_off(design.basis, design.weigh(columns.values))
    present = columns.present()
    left = scores - _fitted(sieves, scores * present)
    sizes = normal_scores(np.abs(left), step) * present
    trend = _fitted(sieves[:, :2], sizes)
    return np.sum(trend**2, axis=1) > _CHANGING


def _fitted(sieves: np.ndarray, responses: np.ndarray) -> np.ndarray:
    gram, cross = sieves @ sieves.swapaxes(1, 2), sieves @ responses[:, :, None]
    return np.sum(np.linalg.pinv(gram, 1e-10, hermitian=True) @ cross * sieves, axis=1)


@dataclass(frozen=True)
class OwnScale:
    """The trait as given against a model's mean terms, and what its log variance may follow."""

    design: Design
    variance_terms: np.ndarray

    def fit(self, columns: Columns, lines: int) -> Fit:
        """Of one sieve, with components that are standardised whatever the variance does."""
        used = columns.present()[0]
        sieve = self.design.weigh(columns.values[0])[:, used]
        basis, trait = self.design.basis[:, used], self.design.residual[used]
        straight = frame_of(orthonormalise(basis)[0], sieve[:lines])
        line = np.round(straight @ trait @ sieve[:lines], 9) if lines > 1 else sieve[0]
        terms = orthonormalise(np.vstack([self.variance_terms[:, used], normal_scores(line)]))[0]

        def fit_under(weight: np.ndarray | None) -> Design:
            factor = 1 if weight is None else weight
            whole = orthonormalise(np.vstack([basis, sieve]) * factor)[0]
            return Design.of(whole, project_off(whole, trait * factor), weight)

        full = flatten(fit_under, terms)
        frame = frame_of(
            orthonormalise(basis * full.weigh(np.ones(len(trait))))[0], full.weigh(sieve)
        )
        return _standardised(full, frame, frame @ full.weigh(trait))


def _standardised(full: Design, frame: np.ndarray, scores: np.ndarray) -> Fit:
    """By the larger of the model's SD and that of the samples which bear on each score.

    Skewed noise makes the first too small in one tail, and the second in the other. A score that
    rests on a few samples has their long tails, for which it is read as a t statistic.
    """
    left = max(len(full.residual) - full.rank, 1)
    own = frame**2 @ (full.residual**2 / np.maximum(1 - full.leverage, 1e-6))
    variance = np.maximum(own, max(full.total / left, 1e-300))
    kept = frame.any(axis=1)
    bearing = 1 / np.maximum(np.sum(frame**4, axis=1), 1 / len(full.residual))
    tails = special.stdtr(
        np.minimum(_DF_PER_SAMPLE * bearing, left), -np.abs(scores) / np.sqrt(variance)
    )
    deviates = np.copysign(special.ndtri(np.maximum(tails, 1e-300)), scores)
    return Fit(np.r_[kept, deviates, CHI_SQUARE_NU, CHI_SQUARE_NU, 1][:, None])


def fit_rates(counts: np.ndarray, basis: np.ndarray, columns: Columns, lines: int) -> Fit:
    """Of one sieve, beside a Poisson regression on its first columns: effects multiply a rate."""
    used = columns.present()[0]
    counts, basis, sieve = counts[used], basis[:, used], columns.values[0][:, used]
    terms, logs = np.vstack([basis, sieve[:lines]]), np.log((counts + counts.mean()) / 2)
    for _ in range(_POISSON_STEPS):
        weight = np.exp(logs / 2)
        fitted = orthonormalise(terms * weight)[0]
        residual = project_off(fitted, working := logs * weight + counts / weight - weight)
        logs = np.maximum((working - residual) / weight, np.log(counts.mean()) - _LOG_RANGE)
    whole = orthonormalise(np.vstack([basis, sieve]) * weight)[0]
    frame = frame_of(orthonormalise(basis * weight)[0], sieve * weight)
    return _standardised(Design.of(whole, project_off(whole, residual)), frame, frame @ residual)
