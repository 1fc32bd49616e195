"""`--threshold auto`: the least p-value that the features give each of some null traits."""

import functools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from sqlr_cli.algebra.basis import project_off, with_means
from sqlr_cli.algebra.design import Design
from sqlr_cli.algebra.frequencies import Thresholds
from sqlr_cli.algebra.levels import Levels
from sqlr_cli.algebra.null_draws import DRAWS, NullDraws, drawn_residuals, log_p_of_shares
from sqlr_cli.algebra.scores import normal_scores
from sqlr_cli.algebra.sieves import CONTINUOUS_SIEVE
from sqlr_cli.algebra.variant_frames import VariantFrames, no_maxima, piece_size
from sqlr_cli.algebra.view import SampleView
from sqlr_cli.association.adjustments.base import MAIN
from sqlr_cli.association.fitters import Fitter
from sqlr_cli.association.observed import observe
from sqlr_cli.association.protocol import Ledger, Tested
from sqlr_cli.readers.source import Batch, Encoding

_LEAST_DRAWS, _PRODUCTS = 1000, 4e10
_NO_RANK = 1e-8
_AT_ONCE = 128
_SIEVE = CONTINUOUS_SIEVE.imputing()


def affordable_draws(values: int, is_genotype: bool) -> int:
    columns = 1 if is_genotype else _SIEVE.levels.ends[-1]
    return int(np.clip(_PRODUCTS / values / columns, _LEAST_DRAWS, DRAWS))


@dataclass
class FamilyDraws:
    """A test that gives no rows. It serves `traits` that have the same samples as the `fitter`."""

    fitter: Fitter
    traits: Sequence[int]
    thresholds: Thresholds
    count: int
    seed: int
    columns: Sequence[str] = ()

    @functools.cached_property
    def _view(self) -> SampleView:
        return self.fitter.view(self.fitter.context(MAIN))

    @functools.cached_property
    def _design(self) -> Design:
        context = self.fitter.context(MAIN)
        return self.fitter.shared(context, MAIN).design(context.cohort)

    @property
    def _order(self) -> np.ndarray:
        return self.fitter.cohort.people.id_order

    def run(self, units: Batch, ledgers: Sequence[Ledger]) -> Iterator[Tested]:
        values = observe(units, self._view, self.thresholds, Counter()).values
        is_genotype = units.encoding is not Encoding.VALUES
        size = piece_size(len(self._view)) if is_genotype else _AT_ONCE
        parts = (self._view.dense(values[at : at + size]) for at in range(0, len(values), size))
        for least in (self._of_variants if is_genotype else self._of_values)(parts):
            for trait in self.traits:
                ledgers[trait].lower(least)
        yield from ()

    @functools.cached_property
    def _draws(self) -> NullDraws:
        return NullDraws(self._design, self._order, self.count, self.seed)

    def _of_variants(self, parts: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
        maxima = no_maxima(1, tiles := self._draws.tiles)
        for dosages in parts:
            segments = np.zeros(len(dosages), np.int64)
            VariantFrames(dosages, self._design).raise_maxima(tiles, segments, maxima)
        yield self._draws.laws(maxima[0], 1).sqlr.drawn

    @functools.cached_property
    def _drawn(self) -> np.ndarray:
        """Null traits as unit vectors, or the frames of a predictor in a random order."""
        rng, trait = np.random.default_rng(self.seed), self.fitter.cohort.trait
        if not trait.is_predictor:
            residuals = drawn_residuals(self._design, self._order, self.count, rng)
            return _frames(self._design, residuals[:, None])[:, 0]
        columns, by_id = trait.sieve().columns[:, self._order], np.argsort(self._order)
        orders = (rng.permutation(len(by_id))[by_id] for _ in range(self.count))
        return np.concatenate([_frames(self._design, columns[None, :, own]) for own in orders])

    def _of_values(self, parts: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
        design, trait = self._design, self.fitter.cohort.trait
        nu = len(design.residual) - design.rank
        for values in (part[~np.isinf(part).any(axis=1)] for part in parts):
            if not len(values):
                continue
            if trait.is_predictor:
                scores = _frames(design, normal_scores(with_means(values))[:, None])[:, 0]
                shares = _shares(self._drawn, scores).max(axis=2).T
                yield log_p_of_shares(shares, self._drawn[0].any(axis=1), trait.sieve().levels, nu)
            else:
                frames = _frames(design, design.weigh(_SIEVE.columns(values).values))
                yield from _least_by_rank(frames, self._drawn, _SIEVE.levels, nu)


def _least_by_rank(
    frames: np.ndarray, residuals: np.ndarray, levels: Levels, nu: int
) -> Iterator[np.ndarray]:
    """Features with few values have fewer columns, and so another law."""
    patterns, kinds = np.unique(frames.any(axis=2), axis=0, return_inverse=True)
    for kind, kept in enumerate(patterns):
        shares = _shares(frames[kinds.ravel() == kind], residuals).max(axis=0)
        yield log_p_of_shares(shares, kept, levels, nu)


def _shares(frames: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """[frame, up to this column, residual]."""
    shares = (frames.reshape(-1, frames.shape[2]) @ residuals.T).reshape(*frames.shape[:2], -1) ** 2
    for column in range(1, frames.shape[1]):
        shares[:, column] += shares[:, column - 1]
    return shares


def _frames(design: Design, sieves: np.ndarray) -> np.ndarray:
    """The unit vector that each column adds to the basis and to those before it, or zero."""
    sizes, frames = np.sum(sieves**2, axis=2), project_off(design.basis, sieves)
    for column in range(frames.shape[1]):
        own, earlier = frames[:, column, None], frames[:, :column]
        own -= own @ earlier.swapaxes(1, 2) @ earlier
        left = np.sum(own[:, 0] ** 2, axis=1)
        own /= np.sqrt(np.where(left > _NO_RANK * sizes[:, column], left, np.inf))[:, None, None]
    return frames.astype(np.float32)
