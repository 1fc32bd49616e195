"""The linear mixed model: Var(y) is proportional to h K + (1 - h) I, for a kinship K."""

import numpy as np

from sqlr_cli.algebra.basis import with_means
from sqlr_cli.messages.errors import InputError

_MAX_HERITABILITY = 0.999  # K may be singular
_NEGATIVE_SHARE = 0.05  # of the trace; pairwise estimates are often slightly indefinite


class Kinship:
    """K, centred and scaled to a mean variance of 1, as its eigenvalues and eigenvectors."""

    def __init__(self, matrix: np.ndarray) -> None:
        matrix = matrix - matrix.mean(axis=0)
        matrix -= matrix.mean(axis=1, keepdims=True)
        values, self._vectors = np.linalg.eigh(matrix)
        if not values.sum() > 0 or -values[values < 0].sum() > _NEGATIVE_SHARE * values.sum():
            raise InputError(
                "The kinship is no covariance matrix: it has large negative eigenvalues. "
                "Make one with plink2 --make-rel square, or with GEMMA."
            )
        self._values = np.maximum(values / values.mean(), 0)

    def heritability(self, basis: np.ndarray, response: np.ndarray) -> float:
        """The REML estimate of h."""
        from scipy import optimize  # slow to import, and needed only here

        rotated = np.vstack([basis, response]) @ self._vectors
        nu = len(response) - len(basis)

        def deviance(h: float) -> float:
            variances = h * self._values + 1 - h
            pivots = np.linalg.cholesky((rotated / variances) @ rotated.T).diagonal()
            return np.log(variances).sum() + 2 * (
                np.log(pivots[:-1]).sum() + nu * np.log(pivots[-1])
            )

        grid = np.linspace(0, _MAX_HERITABILITY, 21)  # there may be several local minima
        try:
            best = int(np.argmin([deviance(h) for h in grid]))
        except np.linalg.LinAlgError:  # the basis spans the response
            return 0.0
        bounds = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
        return float(optimize.minimize_scalar(deviance, bounds=bounds, options={"xatol": 1e-8}).x)

    def whitening(self, heritability: float, symmetric: bool) -> np.ndarray:
        """An inverse root of the covariance.

        Normal scores need the symmetric one, or they would depend on the order of samples.
        """
        variances = heritability * self._values + 1 - heritability
        if not symmetric:
            return self._vectors / np.sqrt(variances)
        half = self._vectors * variances**-0.25
        return half @ half.T


def relationship_sum(dosages: np.ndarray) -> np.ndarray:
    """The sum over variants of z z', for centred dosages z. A missing one takes the mean."""
    centred = with_means(dosages)
    centred -= centred.mean(axis=1, keepdims=True)
    return centred.T @ centred
