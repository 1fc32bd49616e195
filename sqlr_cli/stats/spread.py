"""Where the trait's spread follows the feature.

Ranks compare whole distributions, so they would take skewed noise that grows for a bend. The curves
are then tested on the trait's mean itself, with a variance that follows the feature.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from sqlr_cli.stats.basis import frame_of, orthonormalise, project_off
from sqlr_cli.stats.design import Design, Fit
from sqlr_cli.stats.scores import normal_scores
from sqlr_cli.stats.sieves import Columns
from sqlr_cli.stats.variance import flatten

_CHANGING = 9.2  # a chi-square with 2 df that chance passes once in a hundred
_CLEAR = 1e-3  # a p-value
_LEAST_GROUP = 10


def differs_in_spread_alone(group: np.ndarray, trait: np.ndarray) -> bool:
    """Whether the groups' spreads differ clearly, and their means do not.

    Noise that only widens moves the ranks away from its long tail. An effect that multiplies the
    trait moves them towards it, and is one of the mean even where outliers hide that.
    """
    kept = np.bincount(group)[group] >= _LEAST_GROUP
    _, group, sizes = np.unique(group[kept], return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        return False
    trait, members = trait[kept], [trait[kept][group == index] for index in range(len(sizes))]
    means, medians, variances = np.array([(x.mean(), np.median(x), x.var()) for x in members]).T
    precision = (sizes - 1) / np.maximum(variances, 1e-12 * trait.var() + 1e-300)
    of_means = precision @ (means - np.average(means, weights=precision)) ** 2
    widths, ranks = (
        np.bincount(group, normal_scores(values)) / np.sqrt(sizes)
        for values in (np.abs(trait - medians[group]), trait)
    )
    p_means, p_widths = special.chdtrc(len(sizes) - 1, [of_means, widths @ widths])
    skew = np.sum((trait - means[group]) ** 3)
    return bool(p_widths < _CLEAR < p_means and skew * (widths @ ranks) < 0)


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

    Skewed noise makes the first too small in one tail, and the second in the other.
    """
    left = max(len(full.residual) - full.rank, 1)
    own = frame**2 @ (full.residual**2 / np.maximum(1 - full.leverage, 1e-6))
    variance = np.maximum(own, max(full.total / left, 1e-300))
    kept = frame.any(axis=1)
    return Fit(np.r_[kept, scores / np.sqrt(variance), left, left + kept.sum(), 1][:, None])
