"""The null law of the best p-value among variants in LD.

A null model's residual is normal scores in a random order, whatever the trait was. So one set of
drawn residuals serves every trait, and each variant is tested against them once.
"""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from sqlr_cli.algebra.basis import project_off
from sqlr_cli.algebra.design import Design, Fit
from sqlr_cli.algebra.levels import GENOTYPE, best_level, log_p_curved
from sqlr_cli.algebra.scores import score_of_doubled_rank
from sqlr_cli.algebra.variant_frames import BOTH, CURVE, LINE, LONE_LINE, in_tiles, score_rows

DRAWS, _LEAST_DRAWS, _MOST_CELLS = 10_000, 1_000, 1e8
_AT_ONCE = 256
_STEPS, _LARGEST = 1024, 8  # in a standard error; in standard errors
_ROW_DRAWS = 2000


def usual_draws(samples: int) -> int:
    return int(np.clip(_MOST_CELLS / samples, _LEAST_DRAWS, DRAWS))


@dataclass(frozen=True)
class LawOfBest:
    """`drawn` is each draw's least log p among so many `tests`.

    Below their median, the effective number of tests is taken to grow as a power of -log p, as it
    does for the maximum of a Gaussian process.
    """

    drawn: np.ndarray
    tests: int

    def log_p(self, best: float, copies: float = 1.0) -> float:
        """The chance of so small a log p, in this many independent `copies` of the tests."""
        if np.isnan(best):
            return np.nan
        bonferroni = _log_hazard(np.array(best)) + np.log(self.tests)
        hazard = np.clip(self._log_hazard(best), bonferroni - np.log(self.tests), bonferroni)
        hazard += np.log(copies)
        return float(hazard if hazard < -30 else np.log(-np.expm1(-np.exp(hazard))))

    def _log_hazard(self, best: float) -> float:
        """log(-log(1 - P))."""
        smallest, count = self._ordered[: len(self.drawn) // 2], len(self.drawn)
        if best >= smallest[-1]:
            return _order_hazards(count)[np.searchsorted(self._ordered[:-1], best)]
        tests = _order_hazards(count)[: len(smallest)] - _log_hazard(smallest)
        depths = np.log(smallest / smallest[-1])
        power = (tests.mean() - tests[-1]) / max(depths.mean(), 1e-9)
        # Rare variants drop out of the tail, but beyond the draws no more are counted on to.
        depth = min(np.log(best / smallest[-1]), np.inf if power > 0 else depths[0])
        return float(_log_hazard(np.array(best)) + tests[-1] + power * depth)

    @functools.cached_property
    def _ordered(self) -> np.ndarray:
        return np.minimum(np.sort(self.drawn), -1e-9).astype(float)


def _log_hazard(log_p: np.ndarray) -> np.ndarray:
    return np.log(-np.log1p(-np.exp(np.clip(log_p, -30, -1e-12)))) + np.minimum(log_p + 30, 0)


@functools.lru_cache(maxsize=2)
def _order_hazards(count: int) -> np.ndarray:
    """Nearly the mean log of each order statistic of so many exponential values."""
    ranks = np.arange(1, count + 1)
    return _log_hazard(special.digamma(ranks) - special.digamma(count + 1))


class Laws(NamedTuple):
    sqlr: LawOfBest
    linear: LawOfBest
    nonlinear: LawOfBest


class NullDraws:
    """Residuals of a design, `in_tiles`. `order` is one of the samples that no file affects."""

    def __init__(self, design: Design, order: np.ndarray, count: int, seed: int) -> None:
        self._count, self._nu = count, len(order) - design.rank
        rng, sizes = np.random.default_rng(seed), np.diff([*range(0, count, _AT_ONCE), count])
        self.tiles = np.concatenate([in_tiles(_drawn(design, order, size, rng)) for size in sizes])
        self._tables = _log_p_tables(self._nu)

    def laws(self, maxima: np.ndarray, tests: int) -> Laws:
        """From the maxima [kind, draw] of the variants' shares."""
        steps = np.sqrt(maxima[:, : self._count] * np.float32(self._nu * _STEPS**2))
        steps = np.minimum(steps, _STEPS * _LARGEST - 1).astype(np.intp)
        line, both, curve, lone = (self._tables[kind][steps[kind]] for kind in range(len(steps)))
        linear = np.minimum(lone, self._tables[LONE_LINE][steps[LINE]])
        best = np.minimum(np.minimum(line, both), lone)
        return Laws(*(LawOfBest(drawn, tests) for drawn in (best, linear, curve)))


def _drawn(design: Design, order: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    noise, scores = np.empty((2, count, len(order)))
    noise[:, order] = rng.standard_normal(noise.shape, np.float32)
    ranked = np.argsort(project_off(design.basis, noise), axis=1)
    np.put_along_axis(scores, ranked, score_of_doubled_rank(len(order))[::2], axis=1)
    return score_rows(design, project_off(design.basis, scores))


def _log_p_tables(nu: int) -> dict[int, np.ndarray]:
    """For each kind of maximum, the log p at each step of its score."""
    shares = np.minimum(((np.arange(_STEPS * _LARGEST) + 0.5) / _STEPS) ** 2 / nu, 1 - 1e-9)
    zero, one, root = 0 * shares, np.ones(len(shares)), np.sqrt(shares)

    def fit(bends: np.ndarray, line: np.ndarray, curve: np.ndarray) -> Fit:
        return Fit(np.array([one, bends, line, curve, 1 - shares, nu * one, one]))

    tables = {
        LINE: best_level(fit(one, root, zero), GENOTYPE).log_p,
        BOTH: best_level(fit(one, zero, root), GENOTYPE).log_p,
        CURVE: log_p_curved(fit(one, zero, root), GENOTYPE),
        LONE_LINE: best_level(fit(zero, root, zero), GENOTYPE).log_p,
    }
    return {kind: np.nan_to_num(table).astype(np.float32) for kind, table in tables.items()}


def independent_copies(scores: np.ndarray, log_p: float) -> float:
    """How many independent traits these correlated ones are worth, at so small a p-value.

    Each draw makes one trait pass it, and counts the others that pass too (Owen, Maximov and
    Chertkov's estimator of a union).
    """
    if len(scores) == 1 or np.isnan(log_p):
        return 1.0
    units = scores / np.linalg.norm(scores, axis=1, keepdims=True)
    values, axes = np.linalg.eigh(correlation := units @ units.T)
    rng, forced = np.random.default_rng(0), np.arange(_ROW_DRAWS) * len(units) // _ROW_DRAWS
    free = rng.standard_normal((_ROW_DRAWS, len(units))) * np.sqrt(np.abs(values)) @ axes.T
    bound, *beyond = -special.ndtri_exp(log_p - np.log(2) - np.r_[0, rng.exponential(1, len(free))])
    shifts = beyond - free[np.arange(len(free)), forced]
    passing = np.sum(np.abs(free + shifts[:, None] * correlation[forced]) >= bound, axis=1)
    return float(len(units) * np.mean(1 / np.maximum(passing, 1)))
