"""Forward selection: grow a model by its best candidate term while that term is significant."""

import copy
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from sqlr_cli.algebra.basis import new_directions, orthonormalise, project_off
from sqlr_cli.algebra.laws import log_share_tail
from sqlr_cli.algebra.modifier import Modifier
from sqlr_cli.algebra.ripples import clearest
from sqlr_cli.algebra.scores import with_exact_ties
from sqlr_cli.algebra.terms import Candidates, Covariate, Term, linear_basis

_MIN_NEW_SHARE = 1e-4  # below this, float32 cannot tell what a column adds to the model
_MAX_ADDED_DF = 200
_SAMPLES_PER_COLUMN = 15
_CLEAR_EXCESS = 5.0  # in about 3.5 SDs of the chi-square that a mean gets by chance
_STRONG_ODDS = 0.25  # of the variance explained to that left
_UNTESTED = 3
_FAINT = 0.05  # a p-value
_MANY_CURVES = 4

Threshold = Callable[[int, int], float]  # of the terms added so far and the number of candidates


class GrowingBasis:
    """A basis that grows. `terms` are the candidates that it has taken, and `names` all it took.

    With `weight`, the basis and the response are weighted, and so are the candidates. `allowed`
    marks the candidates that may be taken; `cross` is their product with the basis, if known.
    `index` holds the curves of a mean's fitted values, once it has been bent along them.
    """

    def __init__(
        self,
        basis: np.ndarray,
        candidates: Candidates,
        weight: np.ndarray | None = None,
        allowed: np.ndarray | bool = True,
        cross: np.ndarray | None = None,
    ) -> None:
        self.basis, self.candidates, self.allowed = basis, candidates, allowed
        self.terms: list[Term] = []
        self.names: list[str] = []
        self.index: Candidates | None = None
        self.modifier: Modifier | None = None
        self._straight = basis[:0]
        self.linear_rank, self.information = basis.shape
        self._weight = 1.0 if weight is None else weight
        self._norms = candidates.norms if weight is None else candidates.weighted_norms(weight)
        self._left = self._norms.copy()
        self._cross: list[np.ndarray] = []
        self._account_for(candidates.cross(basis * self._weight) if cross is None else cross)
        nu = basis.shape[1] - len(basis)
        self.room = min(nu // 4, _MAX_ADDED_DF)
        self._max_term_df = max(1, nu // 10)
        self._count = int(np.count_nonzero(self._gains(np.zeros(len(self._norms)))[1]))

    @classmethod
    def of(cls, covariates: Sequence[Covariate], n: int) -> GrowingBasis:
        """Starting from the linear model."""
        grown = cls(linear_basis(covariates, n)[0], Candidates(covariates, n))
        if any(covariate.is_straight for covariate in covariates):
            others = linear_basis([c for c in covariates if not c.is_straight], n)[0]
            grown._straight = new_directions(others, grown.basis)[0]
        if modifier := Modifier.among(covariates):
            grown.modifier = modifier
            grown.take(f"curve({modifier.covariate.name})", modifier.factors)
        return grown

    def copy(self) -> GrowingBasis:
        other = copy.copy(self)
        other.terms, other._cross, other._left = [*self.terms], [*self._cross], self._left.copy()
        other.names = [*self.names]
        return other

    def grow(
        self, response: np.ndarray, threshold: Threshold, among_first: int | None = None
    ) -> None:
        growing = self._count > 0
        while growing:
            growing = self._add_best(response, threshold(len(self.terms), self._count), among_first)

    def grow_mean(self, residual: np.ndarray) -> bool:
        """Lenient while df are plentiful; noise terms would cost a small study its power."""
        n, rank, before = self.information, self.linear_rank, len(self.basis)

        def threshold(added: int, count: int) -> float:
            return 0.01 if added < (n - rank) // 200 else min(0.01, 0.1 * plenty(n, rank) / count)

        self.grow(residual, threshold)
        self._follow_ripples(residual)
        if self.modifier:
            self.grow_by_modifier(residual, with_products=True)
        return len(self.basis) > before

    def grow_by_modifier(self, response: np.ndarray, with_products: bool) -> None:
        """On faint evidence, since every product with the modifier would share what is left."""
        allowed, room = self.allowed, plenty(self.information, self.linear_rank)
        self.allowed = allowed & self.candidates.of_modifier(with_products)
        self.grow(response, lambda *_: _FAINT * room)
        self.allowed = allowed

    def _follow_ripples(self, residual: np.ndarray) -> None:
        """A covariate that needs several curves may have a jump, or more, too slight to detect."""
        curves, every = Counter(term.covariates for term in self.terms), self.candidates.ripples
        for index, ripples in every.items():
            if curves[(index,)] > 1 and self.room > 0:
                if found := ripples.step(self.basis, project_off(self.basis, residual)):
                    self.take(*found)
                if curves[(index,)] >= _MANY_CURVES and (
                    found := ripples.finest(self.information, self.room)
                ):
                    self.take(*found)
        while found := clearest([*every.values()], project_off(self.basis, residual), self.room):
            if not self.take(*found):
                break

    def bend_along(
        self, fitted: np.ndarray, residual: np.ndarray, weight: np.ndarray | None = None
    ) -> bool:
        """Grow by curves of the fitted mean, which mend a wrong scale or link.

        Where the covariates explain much, every feature that follows them shares those curves, and
        a bend too slight to detect would reach them all. So the first few then enter untested.
        """
        n, before = len(fitted), len(self.basis)
        fitted = project_off(self._straight, fitted) if len(self._straight) else fitted
        squares = np.ones(n) if weight is None else weight**2
        spread = squares @ (fitted - np.average(fitted, weights=squares)) ** 2
        excess = spread / (residual @ residual / (n - before)) - before
        if excess < _CLEAR_EXCESS * np.sqrt(before + 1):
            return False
        self.index = Candidates([Covariate("fitted mean", with_exact_ties(fitted))], n, 0)
        room = plenty(self.information, self.linear_rank)
        if excess > _STRONG_ODDS * n:
            self.take_curves(int(_UNTESTED * room + 1))
        self.grow_from(self.index, residual, lambda *_: 0.01 * room, weight)
        return len(self.basis) > before

    def take_curves(self, count: int) -> None:
        """The first curves of the fitted mean, untested."""
        if self.index is not None:
            for term in self.index.first_curves[: max(min(count, self.room), 0)]:
                self.take(term.name, self.index.values(term))

    def grow_from(
        self,
        candidates: Candidates,
        response: np.ndarray,
        threshold: Threshold,
        weight: np.ndarray | None = None,
    ) -> None:
        """Grow by other candidates than its own."""
        basis = self.basis if weight is None else orthonormalise(self.basis * weight)[0]
        other = GrowingBasis(basis, candidates, weight)
        other.room = self.room
        other.grow(response, threshold)
        for term in other.terms:
            self.take(term.name, candidates.values(term))

    def take(self, name: str, columns: np.ndarray) -> bool:
        added, _ = new_directions(self.basis, columns * self._weight)
        if len(added):
            self.names.append(name)
            self.basis = np.vstack([self.basis, added])
            self.room -= len(added)
            self._account_for(self.candidates.cross(added * self._weight))
        return bool(len(added))

    def take_straight(self, name: str, columns: np.ndarray) -> None:
        """As no part of the fitted mean along which it bends."""
        before = len(self.basis)
        self.take(name, columns)
        self._straight = self.basis[before:]

    def shares_of(self, units: np.ndarray) -> np.ndarray:
        """For each term, the share of what it would add that lies along these unit vectors."""
        gains = (self._gains(scores.astype(float)) for scores in self.candidates.cross(units))
        return sum((gain * (dfs > 0) for gain, dfs in gains), np.zeros(len(self.candidates.terms)))

    def _account_for(self, cross: np.ndarray) -> None:
        self._cross.append(cross)
        self._left -= np.einsum("ij,ij->j", cross, cross)

    def _add_best(self, response: np.ndarray, threshold: float, among_first: int | None) -> bool:
        residual = project_off(self.basis, response)
        total, nu = residual @ residual, len(response) - len(self.basis)
        if total <= 1e-12 * (response @ response):
            return False
        scores = self.candidates.cross((residual * self._weight)[None])[0].astype(float)
        gains, dfs = (values[:among_first] for values in self._gains(scores))
        usable = (dfs > 0) & (dfs <= min(self._max_term_df, self.room))
        # Of the terms with one df, only the best needs a p-value.
        best_single = np.argmax(np.where(dfs == 1, gains, -1))
        rivals = np.flatnonzero(usable & ((dfs > 1) | (np.arange(len(dfs)) == best_single)))
        log_p = _log_p(gains[rivals], total, dfs[rivals], nu)
        if log_p.min(initial=0) >= np.log(threshold):
            return False
        term = self.candidates.terms[rivals[np.argmin(log_p)]]
        if taken := self.take(term.name, self.candidates.values(term)):
            self.terms.append(term)
        return taken

    def _gains(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The sum of squares that each term would explain, and its df."""
        first = self.candidates.first_columns
        left = self._left[first]
        dfs = (left > _MIN_NEW_SHARE * np.maximum(self._norms[first], 1e-30)).astype(int)
        gains = scores[first] ** 2 / np.where(dfs, left, np.inf)
        for index in self.candidates.groups:
            columns = self.candidates.terms[index].columns
            columns = columns[self._norms[columns] > 1e-30]
            lengths = np.sqrt(self._norms[columns])
            shared = np.vstack([cross[:, columns] for cross in self._cross]) / lengths
            shares, axes = np.linalg.eigh(np.eye(len(columns)) - shared.T @ shared)
            new = shares > _MIN_NEW_SHARE
            gains[index] = np.sum((scores[columns] / lengths @ axes[:, new]) ** 2 / shares[new])
            dfs[index] = np.count_nonzero(new)
        return gains, dfs * self.allowed


def plenty(n: int, rank: int) -> float:
    """Below 1 when the covariates have used up much of the sample, and a false term costs more."""
    return min(1.0, n / rank / _SAMPLES_PER_COLUMN) ** 2


def _log_p(gains: np.ndarray, total: float, dfs: np.ndarray, nu: int) -> np.ndarray:
    return log_share_tail(gains / np.maximum(total - gains, 1e-9 * total), dfs, nu)
