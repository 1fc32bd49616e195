"""The dense mixed model: Var(y) is proportional to h K + (1 - h) I, for a kinship K."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sqlr_cli.algebra.basis import standardise, with_means
from sqlr_cli.algebra.design import Whitening
from sqlr_cli.algebra.modifier import Modifier
from sqlr_cli.algebra.terms import Covariate
from sqlr_cli.messages.errors import InputError
from sqlr_cli.models.relatives.covariance import (
    KINSHIP,
    LARGE_GROUP,
    Shares,
    likeliest_ratios,
    restricted_deviance,
)

_SLOPES = "heritable slopes"
_MAX_HERITABILITY = 0.999  # K may be singular
_NEGATIVE_SHARE = 0.05  # of the trace; pairwise estimates are often slightly indefinite


@dataclass(frozen=True)
class OtherParts:
    """Of the variance: random intercepts, and genetic effects that change with a `modifier`."""

    groups: Sequence[Covariate] = ()
    modifier: Modifier | None = None

    @property
    def names(self) -> list[str]:
        return [*(group.name for group in self.groups), *[_SLOPES] * bool(self.modifier)]

    def mixed(self, matrix: np.ndarray, weights: Shares) -> np.ndarray:
        """With a kinship, which it overwrites."""
        matrix *= weights[KINSHIP] + (weights[_SLOPES] * self._alike if self.modifier else 0)
        for group in self.groups:
            np.add(matrix, weights[group.name], matrix, where=group.values[:, None] == group.values)
        return matrix

    @functools.cached_property
    def _alike(self) -> np.ndarray:
        assert self.modifier is not None
        factors = standardise(self.modifier.straight)
        return factors.T @ factors / len(factors)


class Kinship:
    """K, centred and scaled to a mean variance of 1, as its eigenvalues and eigenvectors.

    With `others`, K is the sum of the kinship and of those, in the given `mix`.
    """

    parts = 1

    def __init__(
        self, matrix: np.ndarray, others: OtherParts | None = None, mix: Shares | None = None
    ) -> None:
        self._mix, groups = mix or {KINSHIP: 1.0}, (others := others or OtherParts()).groups
        self._finest = (
            max(groups, key=lambda g: len(g.levels)).values.astype(int) if groups else None
        )
        self._values, self._vectors = np.linalg.eigh(others.mixed(_centred(matrix), self._mix))
        if -self._values[self._values < 0].sum() > _NEGATIVE_SHARE * self._values.sum():
            raise _no_covariance()
        self._values = np.maximum(self._values, 0)

    def fitted(
        self, basis: np.ndarray, response: np.ndarray, is_local: bool
    ) -> tuple[Whitening, Shares]:
        h = self._heritability(basis, response)
        shares = {name: h * share for name, share in self._mix.items()}
        if is_local:
            return self.at(h / (1 - h))[0], shares
        return _InverseRoot(self._vectors, (h * self._values + 1 - h) ** -0.5), shares

    def at(self, ratio: float) -> tuple[Whitening, float]:
        variances = (ratio * self._values + 1) / (ratio + 1)
        half = self._vectors * variances**-0.25
        return _InverseRoot(half @ half.T, 1.0, self._finest), float(np.log(variances).sum())

    def broad_parts(self, values: np.ndarray) -> list[tuple[np.ndarray, int]]:
        vectors = self._vectors[:, self._values > LARGE_GROUP / 2]  # as so many siblings have
        return [(vectors @ (values @ vectors), vectors.shape[1])]

    def _heritability(self, basis: np.ndarray, response: np.ndarray) -> float:
        from scipy import optimize  # slow to import, and seldom needed

        rotated = np.vstack([basis, response]) @ self._vectors

        def deviance(h: float) -> float:
            variances = h * self._values + 1 - h
            gram = (rotated / variances) @ rotated.T
            return restricted_deviance(np.log(variances).sum(), gram, len(response))

        grid = np.linspace(0, _MAX_HERITABILITY, 21)  # there may be several local minima
        try:
            best = int(np.argmin([deviance(h) for h in grid]))
        except np.linalg.LinAlgError:  # the basis spans the response
            return 0.0
        bounds = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
        return float(optimize.minimize_scalar(deviance, bounds=bounds, options={"xatol": 1e-8}).x)


@dataclass(frozen=True)
class _InverseRoot:
    """Of the covariance: the symmetric one, or the eigenvectors, which traits share, scaled."""

    matrix: np.ndarray
    scales: np.ndarray | float
    finest: np.ndarray | None = None
    least_rows = 512

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return rows @ self.matrix * self.scales

    def back(self, rows: np.ndarray) -> np.ndarray:
        return rows * self.scales @ self.matrix.T


def likeliest_mix(
    matrix: np.ndarray, others: OtherParts, basis: np.ndarray, response: np.ndarray
) -> Shares:
    """How the kinship and the other parts divide their variance, by REML."""
    from scipy import linalg

    matrix, names = _centred(matrix), [KINSHIP, *others.names]
    columns, n = np.vstack([basis, response]).T, len(response)

    def deviance(ratios: np.ndarray) -> float:
        covariance = others.mixed(matrix.copy(), dict(zip(names, ratios)))
        covariance[np.diag_indices(n)] += 1
        root, failed = linalg.lapack.dpotrf(covariance.T, lower=True, overwrite_a=True, clean=False)
        if failed:  # a kinship may be slightly indefinite
            return 1e3 * n * ratios[0]
        solved = linalg.solve_triangular(root, columns, lower=True, check_finite=False)
        return restricted_deviance(2 * np.log(root.diagonal()).sum(), solved.T @ solved, n)

    ratios = likeliest_ratios(deviance, len(names)) + 1e-9
    return dict(zip(names, (ratios / ratios.sum()).tolist()))


def _centred(matrix: np.ndarray) -> np.ndarray:
    matrix = matrix - matrix.mean(axis=0)
    matrix -= matrix.mean(axis=1, keepdims=True)
    if not (variance := matrix.diagonal().mean()) > 0:
        raise _no_covariance()
    matrix /= variance
    return matrix


def _no_covariance() -> InputError:
    return InputError(
        "The kinship is no covariance matrix: it has large negative eigenvalues. "
        "Make one with plink2 --make-rel square, or with GEMMA."
    )


def relationship_sum(dosages: np.ndarray) -> np.ndarray:
    """The sum over variants of z z', for centred dosages z. A missing one takes the mean."""
    centred = with_means(dosages)
    centred -= centred.mean(axis=1, keepdims=True)
    return centred.T @ centred
