"""A short cut to the model of a trait that shows no sign of needing more than normal scores."""

import numpy as np
from scipy import special

from sqlr_cli.algebra.basis import intercept, project_off, standardise
from sqlr_cli.algebra.design import Design
from sqlr_cli.algebra.growth import GrowingBasis
from sqlr_cli.algebra.scores import normal_scores
from sqlr_cli.models.continuous.normal import NormalModel
from sqlr_cli.models.continuous.scales import Scale
from sqlr_cli.models.continuous.variance import VarianceModel
from sqlr_cli.models.description import ModelSummary
from sqlr_cli.models.ties import Ties

_BY_CHANCE = 0.03  # for each of the four kinds of sign


def fit_if_plain(trait: np.ndarray, ties: Ties, linear: GrowingBasis) -> NormalModel | None:
    """None if it is rounded, or its mean or spread follows a term or the fitted mean."""
    if ties.rounding_step(trait):
        return None
    basis, residual = linear.basis, project_off(linear.basis, ties.scores)
    scores = project_off(basis, normal_scores(residual))
    if len(basis) > 1 and _shows_a_sign(scores, ties.scores - residual, linear):
        return None
    design, summary = Design.of(basis, scores), ModelSummary(scale=Scale().name)
    variance = VarianceModel(design, intercept(len(trait)), 0)
    return NormalModel(design, trait, 0, Scale(), variance, summary)


def _shows_a_sign(scores: np.ndarray, fitted: np.ndarray, linear: GrowingBasis) -> bool:
    n, candidates = len(scores), linear.candidates
    sizes, bend, *of_mean = standardise(np.array([scores**2, scores, fitted, fitted**2]))
    of_sizes = candidates.cross(sizes[None])[0] ** 2 / np.maximum(candidates.centred_norms, 1e-3)
    covariates = np.concatenate([t.columns for t in candidates.terms[: candidates.covariates]])
    kinds = (
        of_sizes[covariates],
        of_sizes,
        linear.shares_of(bend[None] / np.sqrt(n)) * (n - len(linear.basis)),
        (np.array([sizes, bend]) @ np.transpose(of_mean)) ** 2 / n,
    )
    return any(x.max() > special.chdtri(1, _BY_CHANCE / x.size) for x in kinds)
