"""Random intercepts, at any size: Var(y) is proportional to I + Z Z'.

Z has a column for each level of each factor, scaled by that factor's SD over the noise's. With
L L' = I + Z'Z, which is sparse, I - Z inv(L' + I) inv(L) Z' whitens y.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg

from sqlr_cli.algebra.design import Whitening
from sqlr_cli.algebra.terms import Covariate
from sqlr_cli.kernels.shrinking import shrink
from sqlr_cli.kernels.vectors import aligned_empty
from sqlr_cli.messages.errors import InputError
from sqlr_cli.models.relatives.covariance import (
    LARGE_GROUP,
    Shares,
    likeliest_ratios,
    restricted_deviance,
)

MOST_CROSSED = 2000  # levels that meet, beside those of the factor with the most


class Intercepts:
    def __init__(self, groups: Sequence[Covariate]) -> None:
        # With the most levels first, L stays sparse.
        self._groups = sorted(groups, key=lambda group: -len(group.levels))
        self.parts = len(groups)
        self._sizes = [len(group.levels) for group in self._groups]
        self._members = sparse.vstack([members(g.values) for g in self._groups], format="csr")
        self._counts = self._members @ self._members.T
        linked = csgraph.connected_components(self._counts, directed=False)[1][self._sizes[0] :]
        if np.bincount(linked).max(initial=0) > MOST_CROSSED:
            raise InputError(
                f"--random: more than {MOST_CROSSED:,} levels of the other factors cross those of "
                f"{self._groups[0].name}. Leave one factor out."
            )

    def fitted(
        self, basis: np.ndarray, response: np.ndarray, is_local: bool
    ) -> tuple[Whitening, Shares]:
        rows = np.vstack([basis, response])
        sums, gram = self._members @ rows.T, rows @ rows.T

        def deviance(ratios: np.ndarray) -> float:
            scales, factor = self._factored(ratios)
            scaled = scales[:, None] * sums
            left = gram - scaled.T @ factor.solve(scaled)
            return restricted_deviance(np.log(factor.U.diagonal()).sum(), left, len(response))

        ratios = likeliest_ratios(deviance, len(self._groups))
        shares = ratios / (1 + ratios.sum())
        return self._with(ratios)[0], {g.name: float(x) for g, x in zip(self._groups, shares)}

    def at(self, ratio: float) -> tuple[Whitening, float]:
        return self._with(np.full(self.parts, ratio))

    def _with(self, ratios: np.ndarray) -> tuple[Whitening, float]:
        factor, total = self._factored(ratios)[1], 1 + ratios.sum()
        diagonal = np.sqrt(factor.U.diagonal())
        below = sparse.tril(factor.L, -1, "csc").tocoo()
        starts = np.cumsum([0, *self._sizes[:-1]])[:, None]
        whitening = _Shrinking(
            np.array([group.values for group in self._groups] + starts, np.uint32),
            np.sqrt(ratios),
            diagonal,
            np.array([below.row, below.col], np.uint32),
            below.data * diagonal[below.col],
            total**0.5,
        )
        return whitening, float(2 * np.log(diagonal).sum() - self._members.shape[1] * np.log(total))

    def _factored(self, ratios: np.ndarray) -> tuple[np.ndarray, Any]:
        scales = np.repeat(np.sqrt(np.maximum(ratios, 0)), self._sizes)
        scaling = sparse.diags_array(scales)
        return scales, _in_order(scaling @ self._counts @ scaling + sparse.eye_array(len(scales)))

    def broad_parts(self, values: np.ndarray) -> list[tuple[np.ndarray, int]]:
        parts = []
        for codes in (group.values.astype(int) for group in self._groups):
            is_large = (sizes := np.bincount(codes)) >= LARGE_GROUP
            means = np.bincount(codes, values) / sizes * is_large
            parts.append((means[codes], int(is_large.sum())))
        return parts


def members(codes: np.ndarray, levels: int | None = None) -> sparse.csr_array:
    """[level, sample], with ones."""
    shape = levels or int(codes.max()) + 1, len(codes)
    return sparse.csr_array(
        (np.ones(len(codes)), (codes.astype(int), np.arange(len(codes)))), shape
    )


def _in_order(matrix: sparse.sparray) -> Any:
    """An LU factorisation without pivoting."""
    options = {"SymmetricMode": True, "Equil": False}
    return linalg.splu(sparse.csc_matrix(matrix), "NATURAL", 0, options=options)


@dataclass(frozen=True)
class _Shrinking:
    """Takes a part of its groups' sums from each sample. The fields are those of `shrink`."""

    levels: np.ndarray
    sds: np.ndarray
    diagonal: np.ndarray
    places: np.ndarray
    below: np.ndarray
    scale: float
    least_rows = 8

    @property
    def finest(self) -> np.ndarray:
        return self.levels[0]

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return self._times(rows, 1 / np.array([self.diagonal, self.diagonal + 1]))

    def back(self, rows: np.ndarray) -> np.ndarray:
        return self._times(rows, 1 / np.array([self.diagonal + 1, self.diagonal]))

    def _times(self, rows: np.ndarray, inverses: np.ndarray) -> np.ndarray:
        flat = np.ascontiguousarray(np.atleast_2d(rows), float)
        triangles, out = (inverses, self.places, self.below), aligned_empty(flat.shape, float)
        shrink(
            flat, self.levels, self.sds, *triangles, self.scale, np.empty(len(self.diagonal)), out
        )
        return out.reshape(rows.shape)
