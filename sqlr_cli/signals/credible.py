"""A signal's credible set. Half of the prior is on a line, and half on any means of genotypes.

A lead may also be the tag of two other variants. Each such pair counts for the stronger of its two.
And the closest other signal may be any variant too.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from sqlr_cli.algebra.basis import standardise, with_means
from sqlr_cli.algebra.design import Fit
from sqlr_cli.signals.conditioning import extended
from sqlr_cli.signals.pairs import Lines
from sqlr_cli.signals.region import dense_fit
from sqlr_cli.signals.search import Search

_COVERAGE = 0.95
_LEAST_PRIOR = 20.0  # the chi-square that a true effect is expected to have
_MOST_RIVALS, _PROXIES = 200, 4
_RIVAL_SHARE, _RIVAL_GAP = 0.7, 10.0  # of the best log Bayes factor, and below that


@dataclass(frozen=True)
class Credible:
    """The variants, the likeliest first, with the chance that each is the causal one."""

    variants: np.ndarray
    chances: np.ndarray


def credible_set(search: Search, signal: int, others: Sequence[int]) -> Credible:
    factors = _log_bayes_factors(search, signal, others)
    order = np.lexsort((search.region.numbers, -np.round(factors, 4)))
    chances = special.softmax(factors)[order]
    last = chances[min(np.searchsorted(np.cumsum(chances), _COVERAGE), len(chances) - 1)]
    # Copies of a variant stay together.
    kept = (chances >= last * (1 - 1e-3)) | (order == signal)
    return Credible(order[kept], chances[kept])


def _log_bayes_factors(search: Search, signal: int, others: Sequence[int]) -> np.ndarray:
    evidence, factors = search.rough(others), np.full(len(search.region), -np.inf)
    prior, tested = _prior(evidence.fit, signal), np.union1d(search.ranked(others), [signal])
    factors[tested] = _under_g_prior(evidence.fit, prior)[tested]
    rivals = np.argsort(-factors)[:_MOST_RIVALS]
    rivals = rivals[factors[rivals] > _RIVAL_SHARE * factors.max() - _RIVAL_GAP]
    design = extended(search.conditioner.design, search.columns(others))
    if search.region.has_gaps[rivals].any():
        # Among close proxies, the luck of who is missing would decide.
        filled = _filled(search.region.dosages(rivals.tolist()))
        fit = dense_fit(design, filled, search.conditioner.cohort.modifier)
        factors[rivals] = _under_g_prior(fit, prior)
    if search.region.has_dosages:
        factors[rivals] = _as_if_typed(factors[rivals], search.region.dosages(rivals.tolist()))
    paired = search.to_pair(evidence.log_p, [signal])
    if search.conditioner.is_exact and not search.region.has_gaps[paired].any():
        lines = Lines(design, search.region.dosages(paired.tolist()))
        shares = lines.in_place_of(int(np.searchsorted(paired, signal)))
        pairs = special.logsumexp(_factors(shares, 2, evidence.fit.nu[signal], prior), axis=1)
        factors[paired] = np.logaddexp(factors[paired], pairs - np.log(2 * len(tested)))
    if others:
        line = _factors(_shares(evidence.fit)[0, signal], 1, evidence.fit.nu[signal], prior)
        variants, ratios = _if_another_moves(search, signal, others)
        factors[variants] = np.logaddexp(factors[variants], line + ratios - np.log(2))
    if not search.conditioner.is_exact:  # a rare variant's rough test is too strong
        best = [signal, *search.contenders(others)]
        kept = [search.log_p(v, others) / min(evidence.log_p[v], -1e-9) for v in best]
        factors[best[1:]] *= np.clip(np.divide(kept[1:], max(kept[0], 1e-9)), 1e-9, 1)
        factors *= np.clip(kept[0], 1e-9, 1)
    return factors


def _if_another_moves(
    search: Search, signal: int, others: Sequence[int]
) -> tuple[np.ndarray, np.ndarray]:
    """Two signals in LD can both be wrong, though each is sure beside the other."""
    region = search.region
    scores = standardise(with_means(region.dosages([signal, *others])))
    closest = others[int(np.abs(scores[1:] @ scores[0]).argmax())]
    rest = [other for other in others if other != closest]
    variants = search.to_pair(search.rough(rest).log_p, [signal, closest])
    variants = np.union1d(variants[~region.has_gaps[variants]], [signal, closest])
    design = extended(search.conditioner.design, search.columns(rest))
    lines = Lines(design, region.dosages(variants.tolist()))
    return variants, lines.with_another(*np.searchsorted(variants, [signal, closest]))


def _as_if_typed(factors: np.ndarray, dosages: np.ndarray) -> np.ndarray:
    """A variant that is imputed worse than the best has lost evidence, and may be as good.

    A dosage's distance from a call gives the least variance that its genotype can have.
    """
    doubt = np.nanmean(dosages % 1 * (1 - dosages % 1), axis=1)
    quality = 1 / (1 + doubt / np.maximum(np.nanvar(dosages, axis=1), 1e-12))
    return np.minimum(factors * np.maximum(quality[factors.argmax()] / quality, 1), factors.max())


def _filled(dosages: np.ndarray) -> np.ndarray:
    """A gap takes the call of the closest proxy that has one, shifted to this variant's mean."""
    scores, means = standardise(with_means(dosages)), np.nanmean(dosages, axis=1)
    linkage, filled = np.nan_to_num(scores @ scores.T) / scores.shape[1], dosages.copy()
    for variant, row in enumerate(filled):
        for proxy in np.argsort(-np.abs(linkage[variant]))[: _PROXIES + 1]:
            gaps, link = np.flatnonzero(np.isnan(row)), linkage[variant, proxy]
            guess = means[variant] + link * (dosages[proxy, gaps] - means[proxy])
            row[gaps] = np.clip(np.rint(guess), 0, 2)
    return filled


def _shares(fit: Fit) -> np.ndarray:
    explained = np.cumsum(fit.components**2, axis=0)
    return explained / np.maximum(explained[-1] + fit.residual_ss, 1e-300)


def _prior(fit: Fit, lead: int) -> float:
    """About the size of the lead's effect."""
    share = _shares(fit)[-1, lead]
    return float(max(fit.nu[lead] * share / max(1 - share, 1e-6), _LEAST_PRIOR))


def _under_g_prior(fit: Fit, prior: float) -> np.ndarray:
    df = np.cumsum(fit.pivots > 0, axis=0, dtype=float)
    return special.logsumexp(_factors(_shares(fit), df, fit.nu, prior), axis=0) - np.log(fit.size)


def _factors(shares: np.ndarray, df: ArrayLike, nu: np.ndarray, prior: float) -> np.ndarray:
    spread = prior / np.maximum(df, 1)
    return -(nu * np.log1p(-shares * spread / (1 + spread)) + df * np.log1p(spread)) / 2
