"""Where people differ in their slopes on the column of `--interaction`, as in disease progression.

Random intercepts do not know that, so the products' scores vary more than the model says. Their
real covariance, for a feature that is a person's own, follows from the residuals' sums by person.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sqlr_cli.algebra.design import Design, Fit
from sqlr_cli.algebra.modifier import Pairs

_PROBES = 16
_CLEAR = 1.5  # in standard errors


@dataclass(frozen=True)
class RandomSlopes:
    """`covariance` is of a line's scores with each factor, given the factors before it."""

    covariance: np.ndarray

    @classmethod
    def if_any(cls, design: Design, factors: np.ndarray, people: np.ndarray) -> RandomSlopes | None:
        parts, count = design.unweigh(design.residual[None]) * factors, people.max() + 1
        sums = np.array([np.bincount(people, part) for part in parts])
        expected = 1e-9 * np.eye(len(factors))
        for signs in np.random.default_rng(0).choice([-1.0, 1.0], (_PROBES, count)):
            weighed = design.weigh(signs[people] * factors)
            expected += weighed @ weighed.T
        scores = np.linalg.solve(np.linalg.cholesky(expected), sums)
        covariance = scores @ scores.T / (scores[0] @ scores[0])
        excess = np.linalg.eigvalsh(covariance)[-1] - 1
        return cls(covariance) if excess > _CLEAR * np.sqrt(8 * len(factors) / count) else None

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
