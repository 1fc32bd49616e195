"""One sieve against one basis, for many responses."""

import functools

import numpy as np

from sqlr_cli.algebra.basis import frame_of, project_off
from sqlr_cli.algebra.design import Design, Fit, Whitening

_LIKELY = 1.3  # standard errors
_DF_EACH = 0.6  # of the samples that bear on a column; the noisiest count the most
_FEW = 0.3  # of the samples


class Frame:
    """`units` are what each of the sieve's columns adds, as unit vectors or zeros.

    Correlated samples leave a `df_share` of the residual's df for judging them.
    """

    def __init__(
        self,
        basis: np.ndarray,
        columns: np.ndarray,
        lines: int,
        whitening: Whitening | None = None,
        df_share: float = 1.0,
    ) -> None:
        self.design, self.lines = Design.fitted(basis, columns[0], whitening), lines
        self.units = frame_of(self.design.basis, weighed := self.design.weigh(columns))
        self.triangle, self._df_share = self.units @ weighed.T, df_share

    def adjusted(self, rows: np.ndarray) -> np.ndarray:
        return project_off(self.design.basis, self.design.weigh(rows))

    def fit(self, residuals: np.ndarray) -> Fit:
        """Of rows that are orthogonal to the basis."""
        components, (m, n) = self.units @ residuals.T, residuals.shape
        pivots = np.repeat(self.triangle.diagonal()[:, None], m, axis=1)
        left = np.maximum(np.einsum("ij,ij->i", residuals, residuals) - np.sum(components**2, 0), 0)
        spent = np.count_nonzero(self.triangle.diagonal())
        nu = np.full(m, spent + (n - self.design.rank - spent) * self._df_share)
        return Fit(np.vstack([pivots, components, left * self._df_share, nu, np.ones(m)]))

    @functools.cached_property
    def _free(self) -> np.ndarray:
        return np.maximum(1 - self.design.leverage - np.sum(self.units**2, axis=0), 1e-6)

    def spread_factors(self, residuals: np.ndarray) -> np.ndarray:
        """[column, row]: the variance of the samples that bear on a column, over that of all.

        It is at least 1, and is 1 where many bear on it and chance explains the excess.
        """
        squares, n = project_off(self.units, residuals), self.units.shape[1]
        weights = np.vstack([self.units**2, np.full(n, 1 / n)]) / self._free
        sums = weights @ np.square(squares, out=squares).T
        ratios = sums[:-1] / np.maximum(sums[-1], 1e-300)
        chance = np.sqrt(2 * np.maximum(1 / self._bearing - 1 / n, 1e-9))
        return np.where(ratios > 1 + _LIKELY * chance * ~self.rests_on_few, ratios, 1.0)

    @functools.cached_property
    def _bearing(self) -> np.ndarray:
        return 1 / np.maximum(np.sum(self.units**4, axis=1, keepdims=True), 1e-12)

    @property
    def rests_on_few(self) -> np.ndarray:
        """[column, 1]."""
        return self._bearing < _FEW * self.units.shape[1]

    def as_welch(self, fit: Fit, factors: np.ndarray) -> np.ndarray:
        """The components, where the excess of variance is known only from the samples that bear."""
        components = fit.components / np.sqrt(factors)
        sd = np.sqrt(np.maximum(fit.residual_ss, 1e-300) / np.maximum(fit.nu - fit.size, 1))
        df = _DF_EACH * self._bearing / np.clip(factors - 1, 1e-9, 1)
        # Wallace's normal deviate of a t statistic.
        return np.sign(components) * sd * np.sqrt(df * np.log1p((components / sd) ** 2 / df))

    def directions(self, fit: Fit, columns: slice) -> np.ndarray:
        """The unit vector in which each row's scores on these columns point."""
        scores = fit.components[columns].T
        return (
            scores
            @ self.units[columns]
            / np.maximum(np.linalg.norm(scores, axis=1), 1e-300)[:, None]
        )
