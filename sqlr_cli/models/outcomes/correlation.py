"""Each outcome's own correlation of samples, and what that leaves of the df."""

import functools
from collections.abc import Iterator

import numpy as np
from scipy import interpolate

from sqlr_cli.algebra.basis import orthonormalise, project_off
from sqlr_cli.algebra.design import Design, Whitening
from sqlr_cli.algebra.predictor import PredictorSieve
from sqlr_cli.models.outcomes.frame import Frame
from sqlr_cli.models.relatives.covariance import Covariance

_RATIOS = np.expm1(7.2 * np.linspace(0, 1, 226) ** 1.5)  # of the shared variance to the noise's
_STRIDE = 15  # the deviance is computed at these steps, and interpolated between them
_MOST_PROBES = 512


class Correlation:
    """Variances are estimated by REML with the tested `columns` in the model, as lme4 would.

    With `on_grid`, outcomes of nearly equal ratios share a whitening.
    """

    def __init__(
        self, covariance: Covariance, basis: np.ndarray, columns: np.ndarray, on_grid: bool
    ) -> None:
        self._covariance, self._on_grid = covariance, on_grid and covariance.parts == 1
        self._basis, self.columns = basis, columns
        self._full = orthonormalise(np.vstack([basis, columns]))[0]
        self._whitenings: dict[int, tuple[Whitening, float]] = {}

    def divided(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, Whitening]]:
        """The numbers of the rows that each whitening serves."""
        if not self._on_grid:
            for number, row in enumerate(rows):
                yield np.array([number]), self._covariance.fitted(self._full, row, True)[0]
            return
        every = np.arange(len(_RATIOS))
        deviances = [self._deviances(step, rows) for step in every[::_STRIDE].tolist()]
        steps = np.argmin(interpolate.CubicSpline(every[::_STRIDE], deviances)(every), axis=0)
        for step in np.unique(steps).tolist():
            yield np.flatnonzero(steps == step), self._at(step)[0]

    def _at(self, step: int) -> tuple[Whitening, float]:
        if (found := self._whitenings.get(step)) is None:
            found = self._covariance.at(float(_RATIOS[step]))
            self._whitenings |= {} if step % _STRIDE else {step: found}  # a kinship's are large
        return found

    def _deviances(self, step: int, rows: np.ndarray) -> np.ndarray:
        whitening, log_determinant = self._at(step)
        terms = whitening(self._full)
        left = np.sum(project_off(orthonormalise(terms)[0], whitening(rows)) ** 2, axis=1)
        nu = rows.shape[1] - len(terms)
        return log_determinant + np.linalg.slogdet(terms @ terms.T)[1] + nu * np.log(left + 1e-300)

    @functools.cached_property
    def df_share(self) -> float:
        """Satterthwaite's: a donor's age has the df of the donors, not the samples.

        The variance along a column is read off the regression of all the residual's directions'
        variances on how much of each is shared.
        """
        whitening, n = self._covariance.at(1.0)[0], self._full.shape[1]
        units = Frame(self._basis, self.columns, len(self.columns), whitening).units
        basis = Design.fitted(self._full, self.columns[0], whitening).basis
        rng = np.random.default_rng(0)
        signs = np.eye(n) if n <= _MOST_PROBES else rng.choice([-1.0, 1.0], (_MOST_PROBES, n))
        probes, nu = project_off(basis, signs), n - len(basis)
        images = project_off(basis, whitening(whitening.back(probes)))
        mean, size = np.sum(probes * images) / np.sum(probes**2), np.sum(probes**2)
        spread = np.sum((images - mean * probes) ** 2) / size
        own = np.sum(whitening.back(units[units.any(axis=1)]) ** 2, axis=1)
        furthest = np.max((own - mean) ** 2, initial=0)
        return float(np.clip(1 / (1 + furthest / max(spread, 1e-9)), 1 / max(nu, 1), 1))

    def beside_curves(self, sieve: PredictorSieve) -> Correlation:
        """From the lines', that of as many levels as half of their df allow."""
        df = self.df_share * (self._full.shape[1] - len(self._full)) + sieve.levels.lines
        end = max([sieve.levels.lines, *(end for end in sieve.levels.ends if 2 * end <= df)])
        columns = sieve.columns * (np.arange(len(sieve.columns)) < end)[:, None]
        return Correlation(self._covariance, self._basis, columns, self._on_grid)
