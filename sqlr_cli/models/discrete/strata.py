"""Small strata, such as matched pairs, in which the number of cases is taken as given.

An intercept for each would be fitted to a few samples. For pairs that doubles every log odds ratio
and halves its variance.
"""

from collections.abc import Sequence

import numpy as np
from scipy import special

from sqlr_cli.algebra.terms import Covariate

_SMALL = 32  # samples
_NEGLIGIBLE = 0.01  # small levels for each sample
_LEAST_STRATA = 5
_MAX_LOGIT = 16.0


class Strata:
    """`codes` numbers the strata, and is -1 for a sample in none."""

    def __init__(self, codes: np.ndarray, cases: np.ndarray) -> None:
        self.codes, self._cases = codes, cases
        samples = np.flatnonzero(codes >= 0)
        self._samples = samples[np.argsort(codes[samples], kind="stable")]
        _, starts, self._stratum, sizes = np.unique(codes[self._samples], True, True, True)
        self._place = np.arange(len(samples)) - starts[self._stratum]
        self._starts, self._sizes = starts, sizes
        self._counts = self._sums(cases).astype(int)

    def __len__(self) -> int:
        return len(self._sizes)

    def _sums(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values[..., self._samples], self._starts, axis=-1)

    def centred(self, rows: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """Less each stratum's weighted mean."""
        centred = rows.copy()
        centred[..., self._samples] -= (self._sums(rows * weight) / self._sums(weight))[
            ..., self._stratum
        ]
        return centred

    def indicators(self, weight: np.ndarray) -> np.ndarray:
        """Weighted, and of length 1."""
        rows = np.zeros((len(self), len(weight)))
        lengths = np.sqrt(self._sums(weight**2))[self._stratum]
        rows[self._stratum, self._samples] = weight[self._samples] / lengths
        return rows

    def inflation(self, variances: np.ndarray) -> np.ndarray:
        """The factor that makes up for what centring takes from a variance: 2 in a pair."""
        shares = self._sums(variances**2) / self._sums(variances) ** 2
        factors = np.ones(len(variances))
        factors[self._samples] = 1 / np.maximum(1 - shares, 0.5)[self._stratum]
        return factors

    def conditioned(self, logits: np.ndarray) -> tuple[np.ndarray, float]:
        """Each sample's logit given its stratum's cases, and the log likelihood of those strata."""
        typical = special.logit((self._counts + 0.5) / (self._sizes + 1))
        own = self.centred(logits, np.ones(len(logits)))[self._samples] + typical[self._stratum]
        own = np.clip(own, -_MAX_LOGIT, _MAX_LOGIT)
        chances = np.zeros((self._sizes.max(), len(self)))
        chances[self._place, self._stratum] = special.expit(own)
        # before[i] is the law of the cases ahead of place i; wanted[i] the chance that the places
        # from i on make up the rest.
        before = _running_laws(chances, np.zeros(len(self), int), 1)
        wanted = _running_laws(chances[::-1], self._counts, -1)[::-1]
        whole = np.maximum(wanted[0, :, 0], 1e-300)
        risk = chances * np.sum(before[:-1, :, :-1] * wanted[1:, :, 1:], axis=2) / whole
        given = logits.copy()
        given[self._samples] = special.logit(
            np.clip(risk[self._place, self._stratum], 1e-9, 1 - 1e-9)
        )
        signed = np.where(self._cases[self._samples], own, -own)
        return given, float(special.log_expit(signed).sum() - np.log(whole).sum())


def _running_laws(chances: np.ndarray, start: np.ndarray, way: int) -> np.ndarray:
    """[place, stratum, count], of a count that each case moves one `way` from its `start`."""
    places, strata = chances.shape
    laws = np.zeros((places + 1, strata, places + 2))
    laws[0, np.arange(strata), start] = 1
    for place, chance in enumerate(chances[:, :, None]):
        moved = np.roll(laws[place], way, axis=1)
        moved[:, -1] = 0
        laws[place + 1] = (1 - chance) * laws[place] + chance * moved
    return laws


def small_strata(covariates: Sequence[Covariate], cases: np.ndarray) -> tuple[str, Strata] | None:
    """The factor that has the most small levels, if they are enough to matter."""
    most, found = max(_LEAST_STRATA, _NEGLIGIBLE * len(cases)), None
    for factor in (covariate for covariate in covariates if covariate.levels):
        codes = factor.values.astype(int)
        is_small = np.bincount(codes) <= _SMALL
        if is_small.sum() >= most:
            most, found = (
                int(is_small.sum()) + 1,
                (factor.name, np.where(is_small[codes], codes, -1)),
            )
    return found and (found[0], Strata(found[1], cases))
