"""A region's independent signals, by stepwise conditioning, and their credible sets."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from sqlr_cli.algebra.genotype_sieve import Statistics
from sqlr_cli.association.fitters import TraitModel
from sqlr_cli.results.store import sort_key
from sqlr_cli.signals.conditioning import Conditioner, Evidence, test_variant, with_curves
from sqlr_cli.signals.region import Region

MOST_SIGNALS = 20
_COVERAGE = 0.95
_CONFIRMED = 6  # of the roughly best, where the model has tails of its own
_WITHIN_REACH = 0.8  # of the threshold's log
_HINT = np.log(2e-3)
_SWEEPS = 3
_LEAST_PRIOR = 20.0  # the chi-square that a true effect is expected to have


@dataclass(frozen=True)
class Credible:
    """The variants, the likeliest first, with the chance that each is the causal one."""

    variants: np.ndarray
    chances: np.ndarray


class Search:
    """Signals are variants of the region, among those `allowed`. Each counts with its curve."""

    def __init__(self, conditioner: Conditioner, region: Region, allowed: np.ndarray) -> None:
        self.conditioner, self.region, self._allowed = conditioner, region, allowed
        self._rough = functools.lru_cache(64)(self._roughly)
        self._model = functools.lru_cache(4)(self._fitted)
        self._test = functools.cache(self._tested)

    def columns(self, signals: Sequence[int]) -> np.ndarray:
        return with_curves(self.region.dosages(signals))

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

    def _ranked(self, given: Sequence[int]) -> np.ndarray:
        log_p = sort_key(self.rough(given).log_p) * self._allowed
        log_p[[*given]] = 0
        return np.lexsort((self.region.numbers, log_p))[: np.count_nonzero(log_p)]

    def best(self, given: Sequence[int], also: Sequence[int] = ()) -> int | None:
        """`also` are variants that may be better than their rough tests say."""
        ranked = self._ranked(given).tolist()
        if self.conditioner.is_exact or not ranked:
            return next(iter(ranked), None)
        return min([*ranked[:_CONFIRMED], *also], key=lambda variant: self.log_p(variant, given))

    def stepwise(self, signals: list[int], bound: float) -> list[int]:
        """From these on, while the best of the rest has a log p within the `bound`."""
        for _ in range(2 * MOST_SIGNALS):
            more = self._added(signals, bound) or self._split(signals, bound)
            if len(signals) == MOST_SIGNALS or not more or {*more} == {*signals}:
                break
            signals = more
        return sorted(signals, key=lambda variant: self.rough().log_p[variant])

    def _next(self, signals: Sequence[int], bound: float) -> list[int]:
        """The roughly best of the rest, if it is within the `bound`."""
        best = self._ranked(signals)[:1]
        return [*best[self.rough(signals).log_p[best] <= bound].tolist()]

    def _added(self, signals: list[int], bound: float) -> list[int] | None:
        new = self.best(signals) if self._next(signals, _WITHIN_REACH * bound) else None
        is_signal = new is not None and self.log_p(new, signals) <= bound
        return self._refined([*signals, new], bound) if is_signal and new is not None else None

    def _split(self, signals: list[int], bound: float) -> list[int] | None:
        """Two variants can hide each other, or behind one tag. So weak ones are tried as well."""
        trial = signals
        for added in (1, 2):
            if not (new := self._next(trial, _HINT if added == 1 else _WITHIN_REACH * bound / 2)):
                break
            trial = self._settled([*trial, *new])
            if self._evidence(trial) - self._evidence(signals) <= added * _WITHIN_REACH * bound:
                return self._refined(trial, bound)
        return None

    def _settled(self, trial: list[int]) -> list[int]:
        """Each is the roughly best given the others. A round that changes none costs nothing."""
        for _ in range(_SWEEPS * len(trial)):
            trial = trial[1:] + (self._next(trial[1:], 0) or trial[:1])
        return trial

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

    def credible(self, signal: int, others: Sequence[int]) -> Credible:
        """Half of the prior goes to a line, and half to any means of the three genotypes."""
        evidence = self.rough(others)
        log_p = np.where(self._allowed, evidence.log_p, 0)
        factors = _log_bayes_factors(evidence, signal)
        if not self.conditioner.is_exact:  # a rare variant's rough test is too strong
            ranked = self._ranked(others)[:_CONFIRMED].tolist()
            shares = np.array(
                [self.log_p(v, others) / min(log_p[v], -1e-9) for v in [signal, *ranked]]
            )
            factors[ranked] *= np.minimum(shares[1:] / max(shares[0], 1e-9), 1)
            factors *= min(shares[0], 1)
        factors[(log_p == 0) & (np.arange(len(log_p)) != signal)] = -np.inf
        order = np.lexsort((self.region.numbers, -np.round(factors, 4)))
        chances = special.softmax(factors)[order]
        last = chances[min(np.searchsorted(np.cumsum(chances), _COVERAGE), len(chances) - 1)]
        # Copies of a variant stay together.
        kept = (chances >= last * (1 - 1e-3)) | (order == signal)
        return Credible(order[kept], chances[kept])


def _log_bayes_factors(evidence: Evidence, lead: int) -> np.ndarray:
    """Under Zellner's g-prior, of about the size of the lead's effect."""
    fit = evidence.fit
    explained = np.cumsum(fit.components**2, axis=0)
    shares = explained / np.maximum(explained[-1] + fit.residual_ss, 1e-300)
    df = np.cumsum(fit.pivots > 0, axis=0, dtype=float)
    prior = max(fit.nu[lead] * shares[-1, lead] / max(1 - shares[-1, lead], 1e-6), _LEAST_PRIOR)
    spread = prior / np.maximum(df, 1)
    levels = -df / 2 * np.log1p(spread) - fit.nu / 2 * np.log1p(-shares * spread / (1 + spread))
    return np.logaddexp(*levels) - np.log(2)
