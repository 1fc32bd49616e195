"""Weights that equalise the variance of a null model's residual scores."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sqlr_cli.algebra.basis import intercept, orthonormalise, project_off
from sqlr_cli.algebra.design import Design
from sqlr_cli.algebra.growth import GrowingBasis, plenty
from sqlr_cli.algebra.scores import normal_scores
from sqlr_cli.models.continuous.residuals import residual_scores, with_scored_levels

_SCORING_ROUNDS = 3
_VARIANCE_ROUNDS = 20
_LENIENT_SAMPLES, _LARGE = 30, 5000
_FLAT = 0.2  # the remaining trend of the variance, in standard errors
_MAX_LOG_VARIANCE = np.log(400)  # relative to the median sample


@dataclass(frozen=True)
class VarianceModel:
    """The design without weights, and the basis along which the log variance may change.

    `step` is the trait's rounding step, on the design's scale. Any `bins` of the samples are
    scored apart at last, so that the scores have the same law in each.
    """

    plain: Design
    terms: np.ndarray
    step: float
    bins: np.ndarray | None = None

    def equalise(self, scaled: np.ndarray) -> Design:
        """Weigh and score in turns, until the scores' variance is flat along the terms."""

        def fit(weight: np.ndarray | None) -> Design:
            basis, values = self.plain.basis, scaled
            if weight is not None:
                basis, values = orthonormalise(basis * weight)[0], scaled * weight
            scores = residual_scores(basis, values, self.step, _SCORING_ROUNDS)
            scores = with_scored_levels(basis, scores, self.plain.whitening)
            return Design.of(basis, scores, weight, self.plain.whitening)

        design = flatten(fit, self.terms)
        design.residual[:] = self.within_bins(design, design.residual)
        return design

    def within_bins(self, design: Design, scores: np.ndarray) -> np.ndarray:
        if self.bins is None:
            return scores
        apart = np.empty(scores.shape)
        for members in (np.flatnonzero(self.bins == own) for own in range(self.bins.max() + 1)):
            apart[..., members] = normal_scores(scores[..., members], self.step)
        return with_scored_levels(design.basis, project_off(design.basis, apart), design.whitening)


def flatten(fit: Callable[[np.ndarray | None], Design], terms: np.ndarray) -> Design:
    """The fit under inverse SDs that leave its variance flat along the terms."""
    design, log_variance = fit(None), np.zeros(terms.shape[1])
    for _ in range(_VARIANCE_ROUNDS if len(terms) > 1 else 0):
        # Fisher scoring for a log-linear variance; a squared normal has variance 2.
        trend = terms @ (squared_studentised(design) - 1)
        if np.linalg.norm(trend) < _FLAT * np.sqrt(2):
            break
        log_variance += np.clip(trend @ terms, -1, 1)
        log_variance -= np.median(log_variance)
        log_variance = np.clip(log_variance, -_MAX_LOG_VARIANCE, _MAX_LOG_VARIANCE)
        design = fit(np.exp(-log_variance / 2))
    return design


def squared_studentised(design: Design) -> np.ndarray:
    """Scaled to mean 1. A sample that the model fits exactly says nothing, and takes the mean."""
    free = 1 - design.leverage
    informative = free > 1e-6
    squares = design.residual**2 / np.maximum(free, 1e-6)
    mean = squares[informative].sum() / max(informative.sum(), 1)
    return np.where(informative, squares / max(mean, 1e-300), 1.0)


def sizes(design: Design, step: float = 0.0) -> np.ndarray:
    """The normal scores of the residuals' sizes."""
    return normal_scores(np.sqrt(squared_studentised(design)), step)


def choose_variance_terms(response: np.ndarray, mean: GrowingBasis) -> GrowingBasis:
    """`response` grows with the size of each residual."""
    variance = GrowingBasis(intercept(len(response)), mean.candidates, allowed=mean.allowed)
    plain, room = mean.candidates.covariates, plenty(len(response), mean.linear_rank)
    # In a small sample even a fourfold variance is hard to tell, yet it inflates the test. So the
    # covariates themselves go first, on terms that tighten as the sample grows.
    lenient = room * min(0.2, _LENIENT_SAMPLES / len(response) / max(plain, 1))
    # In a large one, a barely significant term is too slight to matter, and doubles the work.
    room *= min(1.0, _LARGE / len(response)) ** 2
    if mean.index is not None:
        variance.grow_from(mean.index, response, lambda _, count: room * 0.05 / count)
    variance.grow(response, lambda *_: lenient, among_first=plain)
    variance.grow(response, lambda _, count: room * 0.2 / count)
    return variance
