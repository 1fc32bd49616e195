"""Forward selection: grow a model by its best candidate term while that term is significant."""

from collections.abc import Callable

import numpy as np

from sqlr_cli.stats.basis import new_directions, project_off
from sqlr_cli.stats.laws import log_share_tail
from sqlr_cli.stats.terms import Candidates, Term

_MIN_NEW_SHARE = 1e-4  # below this, float32 cannot tell what a column adds to the model
_MAX_ADDED_DF = 200

Threshold = Callable[[int, int], float]  # of the terms added so far and the number of candidates


class Growth:
    """A basis that grows. `terms` are the candidates that it has taken."""

    def __init__(self, basis: np.ndarray, candidates: Candidates) -> None:
        self.basis = basis
        self.terms: list[Term] = []
        self._candidates = candidates
        self._cross = candidates.cross(basis)
        self._first_columns = np.array([term.columns[0] for term in candidates.terms], int)
        self._groups = [i for i, term in enumerate(candidates.terms) if len(term.columns) > 1]
        nu = basis.shape[1] - len(basis)
        self._max_rank = len(basis) + min(nu // 4, _MAX_ADDED_DF)
        self._max_term_df = max(1, nu // 10)
        self._count = int(np.count_nonzero(self._gains(np.zeros(len(candidates.norms)))[1]))

    def grow(
        self, response: np.ndarray, threshold: Threshold, among_first: int | None = None
    ) -> None:
        growing = self._count > 0
        while growing:
            growing = self._add_best(response, threshold(len(self.terms), self._count), among_first)

    def _add_best(self, response: np.ndarray, threshold: float, among_first: int | None) -> bool:
        residual = project_off(self.basis, response)
        total, nu = residual @ residual, len(response) - len(self.basis)
        if total <= 1e-12 * (response @ response):
            return False
        gains, dfs = self._gains(self._candidates.cross(residual[None])[0])
        room = min(self._max_term_df, self._max_rank - len(self.basis))
        log_p = np.where((dfs > 0) & (dfs <= room), _log_p(gains, total, dfs, nu), 0)[:among_first]
        if log_p.min() >= np.log(threshold):
            return False
        term = self._candidates.terms[np.argmin(log_p)]
        added, _ = new_directions(self.basis, self._candidates.values(term))
        if not len(added):
            return False
        self.terms.append(term)
        self.basis = np.vstack([self.basis, added])
        self._cross = np.vstack([self._cross, self._candidates.cross(added)])
        return True

    def _gains(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The sum of squares that each term would explain, and its df."""
        norms = np.maximum(self._candidates.norms, 1e-300)
        first = self._first_columns
        left = (norms - np.einsum("ij,ij->j", self._cross, self._cross))[first]
        dfs = (left > _MIN_NEW_SHARE * np.maximum(norms[first], 1e-30)).astype(int)
        gains = scores[first] ** 2 / np.where(dfs, left, np.inf)
        for index in self._groups:
            columns = self._candidates.terms[index].columns
            columns = columns[norms[columns] > 1e-30]
            lengths = np.sqrt(norms[columns])
            shared = self._cross[:, columns] / lengths
            shares, axes = np.linalg.eigh(np.eye(len(columns)) - shared.T @ shared)
            new = shares > _MIN_NEW_SHARE
            gains[index] = np.sum((scores[columns] / lengths @ axes[:, new]) ** 2 / shares[new])
            dfs[index] = np.count_nonzero(new)
        return gains, dfs


def _log_p(gains: np.ndarray, total: float, dfs: np.ndarray, nu: int) -> np.ndarray:
    return log_share_tail(gains / np.maximum(total - gains, 1e-9 * total), dfs, nu)
