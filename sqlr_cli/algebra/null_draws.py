"""The null law of the best p-value among variants in LD.

A null model's residual is normal scores in a random order, whatever the trait was. So one set of
drawn residuals serves every trait, and each variant is tested against them once.
"""

from typing import NamedTuple

import numpy as np

from sqlr_cli.algebra import levels
from sqlr_cli.algebra.basis import project_off
from sqlr_cli.algebra.design import Design, Fit
from sqlr_cli.algebra.law_of_best import LawOfBest
from sqlr_cli.algebra.scores import score_of_doubled_rank
from sqlr_cli.algebra.variant_frames import BOTH, CURVE, LINE, LONE_LINE, in_tiles, score_rows

DRAWS, _LEAST_DRAWS, _MOST_CELLS = 10_000, 1_000, 1e8
_AT_ONCE = 256
_STEPS, _LARGEST = 1024, 8  # in a standard error; in standard errors


def usual_draws(samples: int) -> int:
    return int(np.clip(_MOST_CELLS / samples, _LEAST_DRAWS, DRAWS))


class Laws(NamedTuple):
    """In a share of the draws, the best variant is one that `bends`, and so has a P_NONLIN."""

    sqlr: LawOfBest
    linear: LawOfBest
    nonlinear: LawOfBest
    bends: float


class NullDraws:
    """Residuals of a design, `in_tiles`. `order` is one of the samples that no file affects."""

    def __init__(self, design: Design, order: np.ndarray, count: int, seed: int) -> None:
        self._count, self._nu = count, len(order) - design.rank
        rng, sizes = np.random.default_rng(seed), np.diff([*range(0, count, _AT_ONCE), count])
        self.tiles = np.concatenate(
            [
                in_tiles(score_rows(design, drawn_residuals(design, order, size, rng)))
                for size in sizes
            ]
        )
        self._tables = _log_p_tables(self._nu)

    def laws(self, maxima: np.ndarray, tests: int) -> Laws:
        """From the maxima [kind, draw] of the variants' shares."""
        steps = np.sqrt(maxima[:, : self._count] * np.float32(self._nu * _STEPS**2))
        steps = np.minimum(steps, _STEPS * _LARGEST - 1).astype(np.intp)
        line, both, curve, lone = (self._tables[kind][steps[kind]] for kind in range(len(steps)))
        linear = np.minimum(lone, self._tables[LONE_LINE][steps[LINE]])
        best = np.minimum(np.minimum(line, both), lone)
        sqlr, of_line, of_curve = (LawOfBest(drawn, tests) for drawn in (best, linear, curve))
        return Laws(sqlr, of_line, of_curve, max(float(np.mean(best < lone)), 1 / tests))


def drawn_residuals(
    design: Design, order: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    noise, scores = np.empty((2, count, len(order)))
    noise[:, order] = rng.standard_normal(noise.shape, np.float32)
    ranked = np.argsort(project_off(design.basis, noise), axis=1)
    np.put_along_axis(scores, ranked, score_of_doubled_rank(len(order))[::2], axis=1)
    return project_off(design.basis, scores)


def _log_p_tables(nu: int) -> dict[int, np.ndarray]:
    """For each kind of maximum, the log p at each step of its score."""
    shares = ((np.arange(_STEPS * _LARGEST) + 0.5) / _STEPS) ** 2 / nu
    tables = {
        LINE: log_p_of_shares(np.array([shares, shares]), np.ones(2), levels.GENOTYPE, nu),
        BOTH: log_p_of_shares(np.array([0 * shares, shares]), np.ones(2), levels.GENOTYPE, nu),
        CURVE: log_p_of_shares(shares[None], np.ones(1), levels.LINE, nu - 1),
        LONE_LINE: log_p_of_shares(shares[None], np.ones(1), levels.LINE, nu),
    }
    return {kind: table.astype(np.float32) for kind, table in tables.items()}


def log_p_of_shares(
    shares: np.ndarray, kept: np.ndarray, nested: levels.Levels, nu: int
) -> np.ndarray:
    """`shares` [column, draw] are explained up to each column, of which those `kept` add rank."""
    shares, ones = np.minimum(shares, 1 - 1e-9, dtype=float), np.ones(shares.shape[1])
    components = np.sqrt(np.maximum(np.diff(shares, axis=0, prepend=0), 0))
    fit = Fit(np.vstack([np.outer(kept, ones), components, 1 - shares[-1], nu * ones, ones]))
    return np.nan_to_num(levels.best_level(fit, nested).log_p)
