"""Replacing one feature's scores by the normal deviates of their saddlepoint tails.

A frame holds the weighted unit vectors along which the scores are measured. The corrected scores
of a level have squares that add up to its corrected statistic.
"""

from collections.abc import Sequence

import numpy as np

from sqlr_cli.algebra.design import Fit
from sqlr_cli.algebra.levels import Levels
from sqlr_cli.models.discrete.score_laws import Laws

TAIL_FROM = 5.0  # the least squared score that is corrected
_TOLERATED_ERROR = 0.02  # as a share of log p


def is_far(squares: np.ndarray, events: np.ndarray, least: float = TAIL_FROM) -> np.ndarray:
    """Whether the normal tail errs, by the first terms of its Edgeworth series."""
    error = squares**2 / 24 + squares**3 / 72
    return (squares > least) & (error > _TOLERATED_ERROR * squares / 2 * events)


def has_far_level(fit: Fit, events: np.ndarray) -> np.ndarray:
    """Whether a score is far, or a sum of them is beyond what its further df allow."""
    squares = fit.components**2
    excess = np.cumsum(squares - 2 * (fit.pivots > 0), axis=0) + 2
    return (is_far(np.maximum(squares, excess), events) & (fit.pivots > 0)).any(axis=0)


def _corrected_squares(laws: Laws, frame: np.ndarray, scores: np.ndarray) -> np.ndarray:
    far = (scores**2 > TAIL_FROM) & frame.any(axis=1)
    squares = scores**2
    squares[far] = laws.corrected(frame[far], scores[far])[0] ** 2
    return squares


def _with_totals(scores: np.ndarray, ends: Sequence[int], totals: np.ndarray) -> np.ndarray:
    """Scores in the same directions, whose squares reach these totals at the levels' ends."""
    scaled, reached = np.zeros(len(scores)), 0.0
    for start, end, total in zip([0, *ends], ends, totals):
        if length := np.linalg.norm(scores[start:end]):
            scaled[start:end] = scores[start:end] / length * np.sqrt(max(total - reached, 0))
            reached = max(total, reached)
    return scaled


def by_level(laws: Laws, frame: np.ndarray, scores: np.ndarray, ends: Sequence[int]) -> np.ndarray:
    """Each level is corrected along the direction in which its scores point."""
    within = scores * (np.arange(len(scores)) < np.array(ends)[:, None])
    lengths = np.linalg.norm(within, axis=1)
    directions = within / np.maximum(lengths, 1e-300)[:, None] @ frame
    return _with_totals(
        scores * frame.any(axis=1), ends, _corrected_squares(laws, directions, lengths)
    )


def curves(laws: Laws, frame: np.ndarray, scores: np.ndarray, levels: Levels) -> np.ndarray:
    """The same for the levels above the line."""
    lines = levels.lines
    if lines == len(scores):
        return scores
    above = by_level(laws, frame[lines:], scores[lines:], levels.curved().ends)
    return np.r_[np.zeros(lines), above]


def by_genotype(
    laws: Laws, frame: np.ndarray, scores: np.ndarray, homozygous: np.ndarray
) -> np.ndarray:
    """Homozygotes and other carriers are different people, so their scores are corrected apart."""
    line = total = _corrected_squares(laws, frame[:1], scores[:1])[0]
    if frame[1].any():
        cos, sin = frame @ homozygous
        rotation = np.array([[cos, sin], [-sin, cos]]) / max(np.hypot(cos, sin), 1e-300)
        total = _corrected_squares(laws, rotation @ frame, rotation @ scores).sum()
    return _with_totals(scores * frame.any(axis=1), (1, 2), np.array([line, total]))
