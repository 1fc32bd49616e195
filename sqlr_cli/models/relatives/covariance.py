"""What a null model asks of the samples' correlation, and the REML that every kind uses."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from sqlr_cli.algebra.design import Design, Whitening

KINSHIP = ""  # among the names of the variance's parts
LARGE_GROUP = 32  # samples

_LARGEST_RATIO = 1e6  # of a part's variance to the noise's

Shares = dict[str, float]  # of the variance, by part


class Covariance(Protocol):
    @property
    def parts(self) -> int:
        """The variances that `fitted` estimates beside the noise's."""

    def at(self, ratio: float) -> tuple[Whitening, float]:
        """A local whitening for this ratio of each to the noise's, and its log determinant."""

    def fitted(
        self, basis: np.ndarray, response: np.ndarray, is_local: bool
    ) -> tuple[Whitening, Shares]:
        """The whitening keeps a mean variance of 1. A local one leaves each sample in its place."""

    def broad_parts(self, values: np.ndarray) -> list[tuple[np.ndarray, int]]:
        """The projections on what large groups of samples share, each with its df."""


def whitened(
    basis: np.ndarray, response: np.ndarray, covariance: Covariance | None, is_local: bool = False
) -> tuple[Design, Shares]:
    """Least squares, generalised where the samples are correlated."""
    whitening, shares = covariance.fitted(basis, response, is_local) if covariance else (None, {})
    return Design.fitted(basis, response, whitening), shares


def restricted_deviance(log_determinant: float, gram: np.ndarray, samples: int) -> float:
    """`gram` has the products of the basis and then the response, under the inverse covariance."""
    pivots = np.linalg.cholesky(gram).diagonal()
    nu = samples - len(gram) + 1
    return float(log_determinant + 2 * (np.log(pivots[:-1]).sum() + nu * np.log(pivots[-1])))


def likeliest_ratios(deviance: Callable[[np.ndarray], float], count: int) -> np.ndarray:
    """Of several parts' variances to the noise's. Zeros if the basis spans the response."""
    from scipy import optimize  # slow to import, and seldom needed

    try:
        found = optimize.minimize(
            lambda logs: deviance(np.expm1(logs)), np.full(count, 0.3), method="SLSQP",
            bounds=[(0, np.log(_LARGEST_RATIO))] * count, options={"ftol": 1e-7, "eps": 1e-6},
        )  # fmt: skip
    except np.linalg.LinAlgError:
        return np.zeros(count)
    return np.expm1(np.maximum(found.x, 0))
