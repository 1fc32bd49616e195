"""The null model of a quantitative trait.

SQLR's law is exact for normal errors of equal variance. Four steps make the errors so:
1. the trait becomes its normal scores;
2. the mean grows curves and products of the covariates;
3. the log variance is modelled on the same candidates, and everything is divided by the SD;
4. the residuals become their normal scores, and the model is projected out again.
The F-test takes none of them.
"""

import dataclasses
import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sqlr_cli.errors import InputError
from sqlr_cli.stats.basis import intercept, orthonormalise, project_off, standardise
from sqlr_cli.stats.design import Design
from sqlr_cli.stats.growth import Growth, Threshold
from sqlr_cli.stats.kinship import Kinship
from sqlr_cli.stats.scores import normal_scores
from sqlr_cli.stats.ties import Ties

_SCORING_ROUNDS = 3
_VARIANCE_ROUNDS = 20
_SAMPLES_PER_COLUMN = 15
_LENIENT_SAMPLES = 30
_FLAT = 0.2  # the remaining trend of the variance, in standard errors
_MAX_LOG_VARIANCE = np.log(400)  # relative to the median sample


@dataclass(frozen=True)
class Steps:
    """What the four steps did."""

    raw_residuals: bool
    tied_samples: int
    mean_terms: list[str]
    variance_terms: list[str]
    sd_ratio: float
    heritability: float | None = None


@dataclass(frozen=True)
class VarianceModel:
    """The design without weights, and the basis along which the log variance may change."""

    plain: Design
    terms: np.ndarray

    def equalise(self, scores: np.ndarray) -> Design:
        """Alternate steps 3 and 4 until the final scores' variance is flat along the terms."""
        basis, terms = self.plain.basis, self.terms
        scores = project_off(basis, scores)
        weighted, weight, log_variance = basis, None, np.zeros(len(scores))
        residual = residual_scores(basis, scores, _SCORING_ROUNDS)
        for _ in range(_VARIANCE_ROUNDS if len(terms) > 1 else 0):
            # Fisher scoring for a log-linear variance; a squared normal has variance 2.
            trend = terms @ (_squared_studentised(weighted, residual) - 1)
            if np.linalg.norm(trend) < _FLAT * np.sqrt(2):
                break
            log_variance += np.clip(trend @ terms, -1, 1)
            log_variance -= np.median(log_variance)
            log_variance = np.clip(log_variance, -_MAX_LOG_VARIANCE, _MAX_LOG_VARIANCE)
            weight = np.exp(-log_variance / 2)
            weighted = orthonormalise(basis * weight)[0]
            residual = residual_scores(weighted, scores * weight, _SCORING_ROUNDS)
        design = Design.of(weighted, residual, weight)
        return dataclasses.replace(design, whitening=self.plain.whitening)


@dataclass(frozen=True)
class NullModel:
    """`linear` serves the F-test, in the trait's SDs; `scored` serves SQLR.

    `untied` is the standardised trait on the scale on which an effect counts as straight.
    `variance` is there if `scored` has weights.
    """

    linear: Design
    scored: Design
    trait_sd: float
    untied: np.ndarray
    steps: Steps
    variance: VarianceModel | None

    def reweighted(self, trait: np.ndarray) -> Design:
        """The scored design of another trait, with the same terms but weights of its own."""
        assert self.variance is not None
        return self.variance.equalise(self.variance.plain.weigh(normal_scores(trait)))

    def rescore(self, traits: np.ndarray) -> np.ndarray:
        """Residual scores of other traits, under this model's terms and weights."""
        return residual_scores(self.scored.basis, self.scored.weigh(normal_scores(traits)), 1)

    @functools.cached_property
    def own_residual(self) -> np.ndarray:
        """The weighted residual of the trait without any scoring."""
        return project_off(self.scored.basis, self.scored.weigh(self.untied))

    @functools.cached_property
    def distortion(self) -> float:
        """The share of the scored residual that is not linear in the trait."""
        own = self.own_residual
        return float(1 - (own @ self.scored.residual) ** 2 / (own @ own * self.scored.total))


def fit_null_model(
    trait: np.ndarray,
    mean: Growth,
    uniforms: Callable[[np.ndarray], np.ndarray],
    raw_residuals: bool = False,
    kinship: Kinship | None = None,
) -> NullModel:
    """`mean` holds the linear model, and is grown.

    `uniforms` gives the samples asked for the numbers that break their ties.
    """
    y = standardise(trait)
    linear, heritability = _whitened(mean.basis, y, kinship)
    if linear.total < 1e-12 * len(y):
        raise InputError("The covariates determine the trait exactly. Drop the one that copies it.")
    threshold = functools.partial(mean_threshold, len(y), len(mean.basis))
    sd = float(np.ptp(trait) / np.ptp(y))
    if raw_residuals:
        mean.grow(y, threshold)
        steps = Steps(True, 0, _names(mean), [], 1.0, heritability)
        return NullModel(linear, _whitened(mean.basis, y, kinship)[0], sd, y, steps, None)
    ties = Ties(trait, uniforms)
    scores = _grow_on_scores(mean, ties, threshold)
    plain = _whitened(mean.basis, scores, kinship, symmetric=True)[0]
    chosen = _choose_variance_terms(plain.basis, plain.residual, mean)
    variance = VarianceModel(plain, chosen.basis)
    scored = variance.equalise(plain.residual)
    ratio = 1.0 if scored.weight is None else float(scored.weight.max() / scored.weight.min())
    steps = Steps(False, len(ties.samples), _names(mean), _names(chosen), ratio, heritability)
    untied = standardise(ties.untied_trait(scores))
    return NullModel(linear, scored, sd, untied, steps, None if scored.weight is None else variance)


def _whitened(
    basis: np.ndarray, response: np.ndarray, kinship: Kinship | None, symmetric: bool = False
) -> tuple[Design, float | None]:
    """Least squares, generalised where there are relatives, and then their heritability."""
    if kinship is None:
        return Design.of(basis, project_off(basis, response)), None
    heritability = kinship.heritability(basis, response)
    whitening = kinship.whitening(heritability, symmetric)
    basis = orthonormalise(basis @ whitening)[0]
    design = Design.of(basis, project_off(basis, response @ whitening))
    return dataclasses.replace(design, whitening=whitening), heritability


def _grow_on_scores(mean: Growth, ties: Ties, threshold: Threshold) -> np.ndarray:
    """Steps 1 and 2. Tied scores are drawn again once the mean is better known."""
    scores = ties.draw(mean.basis, ties.midscores)
    mean.grow(scores, threshold)
    if len(ties.samples) and mean.terms:
        scores = ties.draw(mean.basis, scores)
        mean.grow(scores, threshold)
    return scores


def mean_threshold(n: int, rank: int, added: int, candidates: int) -> float:
    """Lenient while df are plentiful; noise terms would otherwise cost a small study its power."""
    return 0.01 if added < (n - rank) // 200 else min(0.01, 0.1 * _plenty(n, rank) / candidates)


def _plenty(n: int, rank: int) -> float:
    """Below 1 when the covariates have used up much of the sample, and a false term costs more."""
    return min(1.0, n / rank / _SAMPLES_PER_COLUMN) ** 2


def residual_scores(basis: np.ndarray, values: np.ndarray, rounds: int) -> np.ndarray:
    residual = project_off(basis, values)
    for _ in range(rounds):
        residual = project_off(basis, normal_scores(residual))
    return residual


def _names(growth: Growth) -> list[str]:
    return [term.name for term in growth.terms]


def _squared_studentised(basis: np.ndarray, residual: np.ndarray) -> np.ndarray:
    """Scaled to mean 1. A sample that the model fits exactly says nothing, and takes the mean."""
    free = 1 - np.einsum("ij,ij->j", basis, basis)
    informative = free > 1e-6
    squares = residual**2 / np.maximum(free, 1e-6)
    return np.where(informative, squares / squares[informative].mean(), 1.0)


def _choose_variance_terms(basis: np.ndarray, residual: np.ndarray, mean: Growth) -> Growth:
    response = normal_scores(np.sqrt(_squared_studentised(basis, residual)))
    variance = Growth(intercept(len(residual)), mean.candidates, allowed=mean.allowed)
    plain, plenty = mean.candidates.covariates, _plenty(len(residual), len(basis) - len(mean.terms))
    # In a small sample even a fourfold variance is hard to tell, yet it inflates the test. So the
    # covariates themselves go first, on terms that tighten as the sample grows.
    lenient = min(0.2, _LENIENT_SAMPLES / len(residual) / max(plain, 1))
    variance.grow(response, lambda *_: plenty * lenient, among_first=plain)
    variance.grow(response, lambda _, count: plenty * 0.2 / count)
    return variance
