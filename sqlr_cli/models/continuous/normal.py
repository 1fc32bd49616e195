"""The null model of a continuous trait.

SQLR's law is exact for normal errors of equal variance. Four steps make the errors so:
1. the trait is put on the scale that suits its covariates;
2. the mean grows curves and products of the covariates, and curves of the fitted mean;
3. the log variance is modelled on the same candidates, and everything is divided by the SD;
4. the residuals become their normal scores, and the model is projected out again.
The F-test takes none of them.
"""

import functools
from dataclasses import dataclass

import numpy as np

from sqlr_cli.algebra.basis import intercept, orthonormalise, project_off, standardise
from sqlr_cli.algebra.design import Design
from sqlr_cli.algebra.growth import GrowingBasis
from sqlr_cli.models.continuous.residuals import (
    rank_residuals,
    residual_scores,
    tamed,
    with_scored_levels,
)
from sqlr_cli.models.continuous.scales import Scale, choose_scale
from sqlr_cli.models.continuous.spread import OwnScale
from sqlr_cli.models.continuous.variance import VarianceModel, choose_variance_terms, sizes
from sqlr_cli.models.description import ModelSummary
from sqlr_cli.models.relatives.covariance import Covariance, whitened
from sqlr_cli.models.ties import Ties

_GROWTH_ROUNDS = 3
_SAMPLES_PER_CURVE = 20


@dataclass(frozen=True)
class NormalModel:
    """`trait` is standardised, and `step` is what it was rounded to, if that matters."""

    scored: Design
    trait: np.ndarray
    step: float
    scale: Scale
    variance: VarianceModel
    summary: ModelSummary

    def reweighted(self, trait: np.ndarray) -> Design:
        """The scored design of another trait, with the same terms but weights of its own."""
        return self.variance.equalise(self.variance.plain.weigh(self.scale(trait, self.step)))

    def rescore(self, trait: np.ndarray) -> np.ndarray:
        """Residual scores of another trait, under this model's terms and weights."""
        weighted = self.scored.weigh(self.scale(trait, self.step))
        scores = residual_scores(self.scored.basis, weighted, self.variance.step, 1)
        scores = with_scored_levels(self.scored.basis, scores, self.scored.whitening)
        return self.variance.within_bins(self.scored, scores)

    @functools.cached_property
    def on_own_scale(self) -> OwnScale:
        plain = self.variance.plain
        residual = project_off(plain.basis, plain.weigh(self.trait))
        design = Design.of(plain.basis, residual, whitening=plain.whitening)
        return OwnScale(design, self.variance.terms)

    @functools.cached_property
    def own_residual(self) -> np.ndarray:
        """The weighted residual of the trait without any scoring."""
        return project_off(self.scored.basis, self.scored.weigh(self.trait))

    @functools.cached_property
    def distortion(self) -> float:
        """The share of the scored residual that is not linear in the trait."""
        own = self.own_residual
        return float(1 - (own @ self.scored.residual) ** 2 / (own @ own * self.scored.total))


def fit_raw(trait: np.ndarray, mean: GrowingBasis, covariance: Covariance | None) -> NormalModel:
    """Only the mean grows."""
    mean.grow_mean(trait)
    design = whitened(mean.basis, trait, covariance)[0]
    summary = ModelSummary(scale=Scale(0).name, mean_terms=mean.names, raw_residuals=True)
    variance = VarianceModel(design, intercept(len(trait)), 0)
    return NormalModel(design, trait, 0, Scale(0), variance, summary)


def fit_normal(
    trait: np.ndarray, ties: Ties, linear: GrowingBasis, covariance: Covariance | None
) -> NormalModel:
    """`trait` is standardised."""
    scale, mean = _chosen(trait, ties, linear)
    scaled = ties.scores if scale == Scale() else scale(trait)
    step = ties.rounding_step(scaled)
    scored, variance, names = _equalised(scaled, step, mean, covariance)
    # Weights can show a curve that the noisier samples hid.
    if (
        covariance is None
        and scored.weight is not None
        and mean.grow_mean(scored.residual * scored.weight)
    ):
        scored, variance, names = _equalised(scaled, step, mean, covariance)
    ratio = 1.0 if scored.weight is None else float(scored.weight.max() / scored.weight.min())
    summary = ModelSummary(
        scale=scale.name,
        mean_terms=mean.names,
        variance_terms=names,
        sd_ratio=ratio,
        tied_samples=ties.samples,
    )
    return NormalModel(scored, trait, ties.rounding_step(trait), scale, variance, summary)


def basis_for_ranks(trait: np.ndarray, linear: GrowingBasis) -> np.ndarray:
    """Terms that fit the chance of exceeding any one value of the trait.

    That chance is an S-curve of the fitted mean, so all of its curves enter where the covariates
    clearly explain the trait.
    """
    mean = _chosen(standardise(trait), Ties(trait), linear)[1]
    mean.take_curves(len(trait) // _SAMPLES_PER_CURVE)
    return mean.basis


def _chosen(trait: np.ndarray, ties: Ties, linear: GrowingBasis) -> tuple[Scale, GrowingBasis]:
    """A curve that the mean still lacks can point to the wrong scale, so it is chosen twice."""
    first = choose_scale(trait, ties, linear.basis)
    mean = _grown(trait, ties, linear, first)
    if first == Scale() or not mean.terms:
        return first, mean
    curves = [linear.candidates.values(term) for term in mean.terms]
    second = choose_scale(trait, ties, orthonormalise(np.vstack([linear.basis, *curves]))[0])
    return second, mean if second == first else _grown(trait, ties, linear, second)


def _grown(trait: np.ndarray, ties: Ties, linear: GrowingBasis, scale: Scale) -> GrowingBasis:
    mean, scaled = linear.copy(), ties.scores if scale == Scale() else scale(trait)
    step = ties.rounding_step(scaled)
    residual = rank_residuals(mean.basis, scaled, step)[0]
    for _ in range(_GROWTH_ROUNDS):
        if not mean.grow_mean(tamed(residual)):
            break
        residual = rank_residuals(mean.basis, scaled, step)[0]
    mean.bend_along(scaled - residual, tamed(residual))
    return mean


def _equalised(
    scaled: np.ndarray, step: float, mean: GrowingBasis, covariance: Covariance | None
) -> tuple[Design, VarianceModel, list[str]]:
    plain = whitened(mean.basis, scaled, covariance, is_local=True)[0]
    residual = rank_residuals(plain.basis, plain.residual, step)[0]
    centred = Design.of(plain.basis, residual - np.median(residual))
    chosen = choose_variance_terms(sizes(centred, step and step / residual.std()), mean)
    variance = VarianceModel(
        plain, chosen.basis, step, mean.modifier.bins() if mean.modifier else None
    )
    return variance.equalise(plain.residual), variance, chosen.names
