"""Residuals that no outlier can bend, and their normal scores."""

import numpy as np

from sqlr_cli.algebra.basis import project_off
from sqlr_cli.algebra.design import Whitening
from sqlr_cli.algebra.scores import normal_scores

_MOST_STEPS = 25
_SETTLED = 0.05  # the chi-square, for each df, that the scores may keep along the basis
_LEAST_LEVELS = 20
_WILD = 5.0  # in SDs, as the quartiles give them


def rank_residuals(
    basis: np.ndarray, values: np.ndarray, step: float = 0.0
) -> tuple[np.ndarray, np.ndarray]:
    """The residuals whose normal scores are orthogonal to the basis, and those scores.

    They minimise Jaeckel's dispersion, scores'residuals, which is convex. Least squares would let
    one wild value tilt the fit, and with it the ranks of all the others.
    """
    residual = project_off(basis, np.atleast_2d(values))
    scores = normal_scores(residual, step)
    for row in np.flatnonzero(~_is_settled(scores @ basis.T)):
        residual[row], scores[row] = _descend(basis, residual[row], scores[row], step)
    return residual.reshape(values.shape), scores.reshape(values.shape)


def _is_settled(slope: np.ndarray) -> np.ndarray:
    return np.sum(slope**2, axis=-1) < _SETTLED * (slope.shape[-1] + 2)


def _descend(
    basis: np.ndarray, residual: np.ndarray, scores: np.ndarray, step: float
) -> tuple[np.ndarray, np.ndarray]:
    """Steepest descent, in which each step's outcome sets the length of the next."""
    slope, length = basis @ scores, robust_sd(residual)
    for _ in range(_MOST_STEPS):
        moved = residual - length * (slope @ basis)
        moved_scores = normal_scores(moved, step)
        moved_slope = basis @ moved_scores
        left = moved_slope @ slope / (slope @ slope)
        if left > -0.9:  # it has not overshot by as far as it had to go
            residual, scores, slope = moved, moved_scores, moved_slope
        if _is_settled(slope):
            break
        length /= max(1 - left, 0.3)
    return residual, scores


def residual_scores(basis: np.ndarray, values: np.ndarray, step: float, rounds: int) -> np.ndarray:
    """Nearly normal, and orthogonal to the basis."""
    scores = project_off(basis, rank_residuals(basis, values, step)[1])
    # Ranking a rounded trait's scores again would undo their smoothing.
    for _ in range(0 if step else rounds - 1):
        scores = project_off(basis, normal_scores(scores))
    return scores


def with_scored_levels(
    basis: np.ndarray, scores: np.ndarray, whitening: Whitening | None
) -> np.ndarray:
    """A feature that is the same in all of a person's rows sees their sum: score that too."""
    codes = whitening.finest if whitening else None
    if codes is None or len(roots := np.sqrt(np.bincount(codes))) < _LEAST_LEVELS:
        return scores
    sums, of_basis = (
        np.array([np.bincount(codes, row) for row in np.atleast_2d(rows)]) / roots
        for rows in (scores, basis)
    )
    # Scoring the rows has moved variance into the sums or out of them; they get their df's share.
    between = max(len(roots) - np.sum(of_basis**2), 1)
    within = max(len(codes) - len(basis) - between, 1)
    left = np.sum(np.atleast_2d(scores) ** 2, axis=1) - np.sum(sums**2, axis=1)
    even = normal_scores(sums)
    sizes = np.sqrt(np.maximum(left, 0) * between / within / np.sum(even**2, axis=1))
    changes = (even * sizes[:, None] - sums) / roots
    return project_off(basis, scores + changes[:, codes].reshape(scores.shape))


def tamed(residual: np.ndarray) -> np.ndarray:
    """With wild values drawn in, so that they cannot hide a trend among the rest."""
    centre, reach = np.median(residual), _WILD * robust_sd(residual)
    return np.clip(residual, centre - reach, centre + reach)


def robust_sd(values: np.ndarray) -> float:
    quarter = len(values) // 4
    low, high = np.partition(values, [quarter, -quarter - 1])[[quarter, -quarter - 1]]
    return float((high - low) / 1.349 or values.std())
