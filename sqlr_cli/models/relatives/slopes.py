"""Where people, or families, differ in their slopes on the column of `--interaction`.

Disease progression does that, and so does a polygenic background that differs by sex. No model of
intercepts knows it, so the products' scores vary more than it says. Their real covariance follows
from the residuals' sums by person, and from the features' correlation between people.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sqlr_cli.algebra.basis import project_off
from sqlr_cli.algebra.design import Design, Fit
from sqlr_cli.algebra.modifier import Pairs

if TYPE_CHECKING:
    from scipy.sparse import sparray

_PROBES = 16
_CLEAR = 1.5  # in standard errors


class Relatives(NamedTuple):
    """Each row's number among the people, and the correlation of their allele counts."""

    people: np.ndarray
    correlation: np.ndarray | sparray


@dataclass(frozen=True)
class RandomSlopes:
    """`covariance` is of a line's scores with each factor, given the factors before it."""

    covariance: np.ndarray

    @classmethod
    def of_people(
        cls, design: Design, factors: np.ndarray, people: np.ndarray
    ) -> RandomSlopes | None:
        """For unrelated people, if they clearly differ."""
        from scipy import sparse  # slow to import, and seldom needed

        count = people.max() + 1
        covariance = _covariance(design, factors, Relatives(people, sparse.eye_array(count)))
        excess = np.linalg.eigvalsh(covariance := covariance / covariance[0, 0])[-1] - 1
        return cls(covariance) if excess > _CLEAR * np.sqrt(8 * len(factors) / count) else None

    @classmethod
    def of_relatives(
        cls, design: Design, factors: np.ndarray, relatives: Relatives, allowed_for: float
    ) -> RandomSlopes:
        """The model has already `allowed_for` so much more variance of the products."""
        covariance = _covariance(design, factors, relatives)
        sds = np.sqrt([covariance[0, 0], *[allowed_for] * (len(factors) - 1)])
        return cls(covariance / np.outer(sds, sds))

    @property
    def widening(self) -> float:
        """Of the first product's standard error."""
        return float(np.sqrt(max(self.covariance[1, 1], 1)))

    def standardised(self, fit: Fit, pairs: Pairs, beside_main: bool) -> Fit:
        """A test `beside_main` effects may not lean on their scores, which need not be null."""
        fit = Fit(fit.table.copy())
        for kind in (0, 1):
            own = [(i, f) for i, (k, f) in enumerate(pairs) if k == kind and f >= beside_main]
            rows, factors = map(list, zip(*own))
            fit.components[rows] = self._whitened(factors, fit.components[rows])
        return fit.keeping(fit.pivots > 0)

    def _whitened(self, factors: Sequence[int], scores: np.ndarray) -> np.ndarray:
        values, axes = np.linalg.eigh(self.covariance[np.ix_(factors, factors)])
        return axes / np.sqrt(np.maximum(values, 1)) @ axes.T @ scores


def _covariance(design: Design, factors: np.ndarray, relatives: Relatives) -> np.ndarray:
    """Over what the design expects, which random signs tell."""
    people, correlation = relatives
    count, expected = correlation.shape[0], 1e-9 * np.eye(len(factors))
    for signs in np.random.default_rng(0).choice([-1.0, 1.0], (_PROBES, count)):
        first, second = (
            project_off(design.basis, design.weigh(x[people] * factors))
            for x in (signs, correlation @ signs)
        )
        expected += (first @ second.T + second @ first.T) / 2
    expected *= design.total / (len(people) - design.rank) / _PROBES
    parts = design.unweigh(design.residual[None]) * factors
    sums = np.array([np.bincount(people, part, count) for part in parts])
    scores = np.linalg.solve(np.linalg.cholesky(expected), sums)
    return scores @ (correlation @ scores.T)
