"""Steps 3 and 4 of the null model: weights that equalise the variance, and residual scores."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from sqlr_cli.stats.basis import intercept, orthonormalise, project_off
from sqlr_cli.stats.design import Design
from sqlr_cli.stats.growth import Growth, plenty
from sqlr_cli.stats.scores import normal_scores

_SCORING_ROUNDS = 3
_VARIANCE_ROUNDS = 20
_LENIENT_SAMPLES = 30
_FLAT = 0.2  # the remaining trend of the variance, in standard errors
_MAX_LOG_VARIANCE = np.log(400)  # relative to the median sample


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


def residual_scores(basis: np.ndarray, values: np.ndarray, rounds: int) -> np.ndarray:
    residual = project_off(basis, values)
    for _ in range(rounds):
        residual = project_off(basis, normal_scores(residual))
    return residual


def _squared_studentised(basis: np.ndarray, residual: np.ndarray) -> np.ndarray:
    """Scaled to mean 1. A sample that the model fits exactly says nothing, and takes the mean."""
    free = 1 - np.einsum("ij,ij->j", basis, basis)
    informative = free > 1e-6
    squares = residual**2 / np.maximum(free, 1e-6)
    return np.where(informative, squares / squares[informative].mean(), 1.0)


def choose_variance_terms(basis: np.ndarray, residual: np.ndarray, mean: Growth) -> Growth:
    response = normal_scores(np.sqrt(_squared_studentised(basis, residual)))
    variance = Growth(intercept(len(residual)), mean.candidates, allowed=mean.allowed)
    plain, room = mean.candidates.covariates, plenty(len(residual), len(basis) - len(mean.terms))
    # In a small sample even a fourfold variance is hard to tell, yet it inflates the test. So the
    # covariates themselves go first, on terms that tighten as the sample grows.
    lenient = min(0.2, _LENIENT_SAMPLES / len(residual) / max(plain, 1))
    variance.grow(response, lambda *_: room * lenient, among_first=plain)
    variance.grow(response, lambda _, count: room * 0.2 / count)
    return variance
