"""The tails of a genotype's scores at the cost of its carriers.

Where the covariates explain little of a variant, a score is nearly a sum over its carriers alone.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from sqlr_cli.algebra.carriers import Carriers, Lister
from sqlr_cli.algebra.design import Design, Fit
from sqlr_cli.kernels.entries import combine_entries, weighted_moments
from sqlr_cli.models.discrete.score_laws import Laws
from sqlr_cli.models.discrete.score_tails import TAIL_FROM

_LEAST_LEFT = 0.9  # of each column's information, beside the covariates


@dataclass(frozen=True)
class Listed:
    """`gram` has the centred products of the line and the homozygotes: line, both, homozygotes."""

    rows: np.ndarray
    carriers: Carriers
    gram: np.ndarray

    @classmethod
    def of(cls, design: Design, fit: Fit, lister: Lister, wanted: np.ndarray) -> Iterator[Listed]:
        """Some at a time, of the wanted variants that allow it."""
        weights = design.weigh(design.weigh(np.ones(len(design.residual))))
        for rows, carriers in lister(np.flatnonzero(wanted)):
            lists, sums = (carriers.starts, carriers.samples), np.empty((5, len(rows)))
            weighted_moments(*lists, carriers.copies, weights, sums)
            line, both, hom = gram = sums[2:] - sums[[0, 0, 1]] * sums[[0, 1, 1]] / weights.sum()
            whole = np.array([line, 4 * (hom - both**2 / np.maximum(line, 1e-300))])
            pivots = fit.pivots[:, rows]
            is_left = (pivots**2 > _LEAST_LEFT * whole) | (pivots == 0)
            if len(kept := np.flatnonzero(is_left.all(axis=0) & (pivots[0] > 0))):
                yield cls(rows[kept], carriers[kept], gram[:, kept])

    def line(self, laws: Laws, scores: np.ndarray) -> np.ndarray:
        return self._corrected(laws, scores, 1, 0)

    def scored(self, laws: Laws, scores: np.ndarray, has_curve: np.ndarray) -> np.ndarray:
        """Homozygotes and other carriers are different people, and so are corrected apart."""
        line, both, hom = np.maximum(self.gram, 1e-300)
        cos = np.minimum(both / np.sqrt(line) / np.sqrt(hom), 1)
        first, second = scores * has_curve
        sin = -np.sqrt(1 - cos**2)
        homozygous = self._corrected(laws, cos * first + sin * second, 0, 1)
        others = self._corrected(laws, cos * second - sin * first, 1, -both / hom)
        alone = self.line(laws, scores[0])
        beyond = np.sqrt(np.maximum(homozygous**2 + others**2 - alone**2, 0))
        return np.array([alone, np.sign(second) * beyond])

    def curve(self, laws: Laws, scores: np.ndarray) -> np.ndarray:
        return self._corrected(laws, scores, self.gram[1] / self.gram[0], -1)

    def _corrected(
        self, laws: Laws, scores: np.ndarray, line: np.ndarray | int, hom: np.ndarray | int
    ) -> np.ndarray:
        """Scores along so much of the line and of the homozygotes."""
        if not len(far := np.flatnonzero(scores**2 > TAIL_FROM)):
            return scores
        own, deviates = self.carriers[far], scores.copy()
        factors = np.array([np.broadcast_to(x, len(scores))[far] for x in (line, hom)], float)
        combine_entries(own.starts, own.copies, factors, values := np.empty(len(own.copies)))
        columns = sparse.csr_array((values, own.samples, own.starts), (len(far), own.width))
        deviates[far] = laws.of_carriers(columns, scores[far])
        return deviates
