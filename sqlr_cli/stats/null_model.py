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
from sqlr_cli.stats.basis import orthonormalise, project_off, standardise
from sqlr_cli.stats.design import Design
from sqlr_cli.stats.growth import Growth, Threshold, mean_threshold
from sqlr_cli.stats.kinship import Kinship
from sqlr_cli.stats.scores import normal_scores
from sqlr_cli.stats.ties import Ties
from sqlr_cli.stats.variance import VarianceModel, choose_variance_terms, residual_scores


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
    chosen = choose_variance_terms(plain.basis, plain.residual, mean)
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


def _names(growth: Growth) -> list[str]:
    return [term.name for term in growth.terms]
