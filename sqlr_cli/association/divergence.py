"""Cumulative divergence (CD), its wild bootstrap, and its law for one feature.

For the residual e of a feature, CD = mean_j (sum_i 1(y_i < y_j) e_i / n)^2 / mean_i e_i^2.
With the samples in the trait's order that is e'Ae / e'e, and A costs two cumulative sums.
"""

import numpy as np
from scipy import interpolate, special

from sqlr_cli.algebra.basis import project_off, standardise, with_means
from sqlr_cli.kernels.divergence import DRAWS, raise_maxima
from sqlr_cli.kernels.vectors import aligned_zeros

_NO_RANK = 1e-8  # a feature with a smaller share of its variance left is spanned
_EIGENVALUES = 60


class Divergence:
    """CD for one trait, given the rows of an orthonormal `basis` in the trait's order."""

    def __init__(self, sorted_trait: np.ndarray, basis: np.ndarray) -> None:
        n = len(sorted_trait)
        _, starts, counts = np.unique(sorted_trait, return_index=True, return_counts=True)
        self._weights = np.zeros(n)
        self._weights[starts[1:] - 1] = counts[1:] / n**2
        self._eigenvalues, axes = np.linalg.eigh(self._times_a(basis) @ basis.T)
        self._basis = axes.T @ basis

    def _times_a(self, rows: np.ndarray) -> np.ndarray:
        return np.cumsum((np.cumsum(rows, axis=1) * self._weights)[:, ::-1], axis=1)[:, ::-1]

    def residuals(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Of length 1, for the features that have any; marks those, and the constant ones."""
        lines = standardise(
            values.astype(float) if np.isfinite(values).all() else with_means(values)
        )
        residuals = project_off(self._basis, lines)
        squares = np.einsum("ij,ij->i", residuals, residuals)
        kept = squares > _NO_RANK * values.shape[1]
        return residuals[kept] / np.sqrt(squares[kept])[:, None], kept, np.ptp(lines, axis=1) == 0

    def of(self, residuals: np.ndarray) -> np.ndarray:
        return np.cumsum(residuals, axis=1) ** 2 @ self._weights

    def raise_maxima(self, residuals: np.ndarray, keys: np.ndarray, maxima: np.ndarray) -> None:
        """Raise each bootstrap draw's maximum CD. A sample's signs follow from its key."""
        residuals = residuals.astype(np.float32)
        both = np.vstack([self._basis, self._times_a(self._basis)]).T.astype(np.float32, order="C")
        weights, eigenvalues = (x.astype(np.float32) for x in (self._weights, self._eigenvalues))
        totals = aligned_zeros((DRAWS,), np.float32)
        for round_, part in enumerate(maxima.reshape(-1, DRAWS)):
            signs = random_signs(keys, round_)
            cross = residuals @ (both[:, :, None] * signs[:, None]).reshape(len(keys), -1)
            raise_maxima(residuals, weights, signs, cross, eigenvalues, totals, part)

    def log_p(self, divergences: np.ndarray) -> np.ndarray:
        """The tail of CD for a feature that is normal and independent of the trait."""
        values, counts = self._spectrum()
        if values[0] - values[-1] < 1e-9 * values[0]:
            return np.zeros(len(divergences))
        # Spaced finely near both ends of CD's range.
        grid = special.expit(np.linspace(-14, 14, 500))
        cutoffs = values[-1] + grid * (values[0] - values[-1])
        log_p = [_log_positive_chance(values - cutoff, counts) for cutoff in cutoffs]
        curve = interpolate.PchipInterpolator(special.logit(grid), np.minimum.accumulate(log_p))
        share = np.clip((divergences - values[-1]) / (values[0] - values[-1]), grid[0], grid[-1])
        return np.minimum(curve(special.logit(share)), 0)

    def _spectrum(self) -> tuple[np.ndarray, np.ndarray]:
        """A's leading eigenvalues off the basis, then the mean of the rest, with their counts."""
        n, nu = len(self._weights), len(self._weights) - len(self._basis)
        size = min(2 * _EIGENVALUES, nu)
        # Cosines are the eigenvectors when there are no ties and no covariates.
        space = np.cos(np.pi * np.arange(1, size + 1)[:, None] * (np.arange(n) + 0.5) / n)
        for _ in range(3):
            space = np.linalg.qr(np.vstack([self._basis, space]).T)[0].T[len(self._basis) :]
            space, before = project_off(self._basis, self._times_a(space)), space
        leading = np.maximum(
            np.linalg.eigvalsh(space @ before.T)[::-1][: min(_EIGENVALUES, nu - 1)], 0
        )
        trace = self._weights @ np.arange(1, n + 1) - self._eigenvalues.sum()
        rest = max(trace - leading.sum(), 0) / (nu - len(leading))
        return np.r_[leading, rest], np.r_[np.ones(len(leading)), nu - len(leading)]


def random_signs(keys: np.ndarray, round_: int) -> np.ndarray:
    """[sample, draw], from the bits of SplitMix64's output for each key."""
    bits = keys + np.uint64((round_ + 1) * 0x9E3779B97F4A7C15 % 2**64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        bits = (bits ^ bits >> np.uint64(shift)) * np.uint64(factor)
    signs = aligned_zeros((len(keys), DRAWS), np.float32)
    signs[:] = 1 - 2 * np.unpackbits(bits.astype("<u8").view(np.uint8)).view(np.int8).reshape(
        signs.shape
    )
    return signs


def _log_positive_chance(weights: np.ndarray, counts: np.ndarray) -> float:
    """log P(sum of weights x chi-square(counts) > 0), by inversion on a line through the saddle."""
    poles = 1 / (2 * weights[0])
    candidates = poles * special.expit(np.linspace(-12, 12, 200))

    def log_integrand(s: np.ndarray) -> np.ndarray:
        return -np.log(1 - 2 * s[:, None] * weights) @ counts / 2 - np.log(s)

    saddle = candidates[np.argmin(log_integrand(candidates))]
    spread = (counts @ (2 * (weights / (1 - 2 * saddle * weights)) ** 2) + saddle**-2) ** -0.5
    steps = np.arange(0.01, 9, 0.02)
    heights = log_integrand(saddle + 1j * spread * np.sinh(steps))
    top = heights[0].real
    area = np.sum(np.exp(heights - top).real * np.cosh(steps)) * 0.02 * spread / np.pi
    return float(min(top + np.log(max(area, 1e-300)), 0))
