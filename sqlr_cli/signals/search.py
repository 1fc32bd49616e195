"""A region's independent signals, by stepwise conditioning."""

import functools
import weakref
from collections.abc import Sequence

import numpy as np

from sqlr_cli.algebra.genotype_sieve import Statistics
from sqlr_cli.association.fitters import TraitModel
from sqlr_cli.results.store import sort_key
from sqlr_cli.signals.conditioning import Conditioner, Evidence, test_variant
from sqlr_cli.signals.pairs import Lines
from sqlr_cli.signals.region import Region

MOST_SIGNALS = 20
_CONFIRMED = 6  # of the roughly best, where the model has tails of its own
_WITHIN_REACH = 0.8  # of the threshold's log
_MOST_PAIRED, _MOST_CELLS, _MOST_REARRANGED = 600, 2_000_000, 6
_CLEARLY = 0.5  # in log p
_SWEEPS = 3


class Search:
    """Signals are variants of the region, among those `allowed`. Each counts with its curve."""

    def __init__(self, conditioner: Conditioner, region: Region, allowed: np.ndarray) -> None:
        self.conditioner, self.region, self._allowed = conditioner, region, allowed
        own = weakref.proxy(self)  # in a cycle, each locus's models would wait for the collector
        self._rough = functools.lru_cache(64)(functools.partial(Search._roughly, own))
        self._model = functools.lru_cache(4)(functools.partial(Search._fitted, own))
        self._test = functools.cache(functools.partial(Search._tested, own))

    def columns(self, signals: Sequence[int]) -> np.ndarray:
        return self.conditioner.columns(self.region.dosages(signals))

    def _roughly(self, given: frozenset[int]) -> Evidence:
        return self.conditioner.rough(self.region, self.columns(sorted(given)))

    def _fitted(self, given: frozenset[int]) -> TraitModel:
        return self.conditioner.given(self.columns(sorted(given)))

    def _tested(self, variant: int, given: frozenset[int]) -> Statistics:
        return test_variant(self._model(given), self.region.batch(variant))

    def rough(self, given: Sequence[int] = ()) -> Evidence:
        return self._rough(frozenset(given))

    def model(self, given: Sequence[int]) -> TraitModel:
        return self._model(frozenset(given))

    def test(self, variant: int, given: Sequence[int] = ()) -> Statistics:
        return self._test(variant, frozenset(given))

    def log_p(self, variant: int, given: Sequence[int] = ()) -> float:
        return float(np.nan_to_num(self.test(variant, given)["LOG_P"][0]))

    def ranked(self, given: Sequence[int]) -> np.ndarray:
        log_p = sort_key(self.rough(given).log_p) * self._allowed
        log_p[[*given]] = 0
        return np.lexsort((self.region.numbers, log_p))[: np.count_nonzero(log_p)]

    def contenders(self, given: Sequence[int]) -> list[int]:
        return [*self.ranked(given)[:_CONFIRMED].tolist()]

    def best(self, given: Sequence[int], also: Sequence[int] = ()) -> int | None:
        """`also` are variants that may be better than their rough tests say."""
        ranked = self.contenders(given)
        if self.conditioner.is_exact or not ranked:
            return next(iter(ranked), None)
        return min([*ranked, *also], key=lambda variant: self.log_p(variant, given))

    def stepwise(self, signals: list[int], bound: float) -> list[int]:
        """From these on, while the best of the rest has a log p within the `bound`."""
        for _ in range(2 * MOST_SIGNALS):
            more = self._added(signals, bound)
            if not more and len(signals) <= _MOST_REARRANGED:
                more = self._rearranged(signals, bound)
            if len(signals) == MOST_SIGNALS or not more or {*more} == {*signals}:
                break
            signals = more
        return sorted(signals, key=lambda variant: self.rough().log_p[variant])

    def _added(self, signals: list[int], bound: float) -> list[int] | None:
        rough = self.rough(signals).log_p[self.ranked(signals)[:1]]
        new = self.best(signals) if (rough <= _WITHIN_REACH * bound).any() else None
        is_signal = new is not None and self.log_p(new, signals) <= bound
        return self._refined([*signals, new], bound) if is_signal and new is not None else None

    def to_pair(self, log_p: np.ndarray, also: Sequence[int]) -> np.ndarray:
        """The rising numbers of these variants, and of as many of the best as can be paired."""
        log_p, most = log_p * self._allowed, _MOST_CELLS // len(self.conditioner.cohort)
        best = np.argsort(log_p)[: min(most, _MOST_PAIRED, np.count_nonzero(log_p))]
        return np.union1d(best, also)

    def _rearranged(self, signals: list[int], bound: float) -> list[int] | None:
        """Among the variants with the most evidence, alone or given the signals."""
        variants = self.to_pair(np.minimum(self.rough().log_p, self.rough(signals).log_p), signals)
        lines = Lines(self.conditioner.design, self.region.dosages(variants.tolist()))
        start = np.searchsorted(variants, signals).tolist()
        trial = variants[lines.rearranged(start, -bound)].tolist()
        if {*trial} == {*signals}:
            return None
        needed = _WITHIN_REACH * bound * (len(trial) - len(signals)) - _CLEARLY
        is_better = self._evidence(trial) - self._evidence(signals) <= needed
        return self._refined(trial, bound) if is_better else None

    def _evidence(self, signals: Sequence[int]) -> float:
        return sum(self.rough(signals[:i]).log_p[signal] for i, signal in enumerate(signals))

    def _refined(self, signals: list[int], bound: float) -> list[int]:
        """The first lead may only have tagged two later ones, so each is chosen again."""
        for _ in range(_SWEEPS):
            before = signals
            for signal in before:
                others = [other for other in signals if other != signal]
                best = self.best(others, [signal]) if others else signal
                stays = best is not None and (not others or self.log_p(best, others) <= bound)
                signals = [*others, best] if stays and best is not None else others
            if {*signals} == {*before}:
                break
        return signals
