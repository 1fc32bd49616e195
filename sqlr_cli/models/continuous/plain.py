"""A short cut to the model of a trait that shows no sign of needing more than normal scores."""

import numpy as np
from scipy import special

from sqlr_cli.algebra.basis import intercept, project_off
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
    n, candidates, rows = len(scores), linear.candidates, [scores**2, scores, fitted, fitted**2]
    centred = project_off(linear.basis[:1], np.array(rows))
    units = centred / np.sqrt(np.einsum("ij,ij->i", centred, centred) + 1e-300)[:, None]
    of_sizes = candidates.cross(units[:1])[0] ** 2 / np.maximum(candidates.centred_norms, 1e-3)
    of_covariates = of_sizes[: candidates.terms[candidates.covariates - 1].columns[-1] + 1]
    shares = of_covariates, of_sizes, linear.shares_of(units[1:2]), (units[:2] @ units[2:].T) ** 2
    limits = special.chdtri(1, [_BY_CHANCE / own.size for own in shares]) / (n - len(linear.basis))
    return any(own.max() > limit for own, limit in zip(shares, limits))
