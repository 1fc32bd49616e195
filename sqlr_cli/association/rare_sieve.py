"""One test for a set of rare variants, at the cost of their carriers.

It looks at the weighted burden, at the variants apart, and at the people with two hits. These are
not nested, so their p-values are joined by the Cauchy combination.
"""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np
from scipy import sparse, special
from scipy.sparse import csgraph

from sqlr_cli.algebra.carriers import starts_of
from sqlr_cli.algebra.design import Design, Fit, Missing, fit_products
from sqlr_cli.algebra.genotype_sieve import Statistics
from sqlr_cli.algebra.laws import cauchy_combined, deviate_of, log_p_of
from sqlr_cli.algebra.levels import Levels, deviates
from sqlr_cli.algebra.sieves import Columns
from sqlr_cli.algebra.status import Status
from sqlr_cli.kernels.quadratic import quadratic_deviate
from sqlr_cli.models.continuous.curvature import CLEAR_LINE
from sqlr_cli.models.null_model import NullModel

_WEIGHTS = (0.2, 0.3, 0.3, 0.2)  # the burden; that with the variants apart; those; two hits
_BURDEN_SHARE = 0.1  # in the second: SKAT-O's rho
_WEIGHT_POWER = 24  # of 1 - MAF: the Beta(1, 25) density over its height at 0
_LEAST_EVENTS = 0.3  # variants that expect fewer among their carriers are joined
_IN_PHASE = 0.6  # the share of the rarer one's carriers that have the other variant too
_CLEAR_PART, _MOST_CLEAR = 15.0, 5  # a chi-square
_WORTH_A_CHECK = 1.96


class RareSets:
    """What no trait affects. `copies` is [variant, sample], and `members` are rows of it."""

    def __init__(self, copies: sparse.csr_array, members: Sequence[np.ndarray]) -> None:
        self.copies, self._alleles = copies, copies.sum(axis=1)
        self._members = [rows[self._alleles[rows] > 0] for rows in members]
        self._weights = (1 - self._alleles / (2 * copies.shape[1])) ** _WEIGHT_POWER
        self.burdens = self._summed(self._members, self._weights)
        self.carriers, self.biallelic = self._hits()

    def __len__(self) -> int:
        return len(self._members)

    def _summed(self, groups: Sequence[np.ndarray], weights: np.ndarray) -> sparse.csr_array:
        return _selecting(groups, weights) @ self.copies

    def _hits(self) -> tuple[np.ndarray, sparse.csr_array]:
        """Each set's count of carriers, and its marks of those with two hits."""
        calls = self.copies.rint()
        calls.eliminate_zeros()
        hits = (sets := _selecting(self._members, np.ones(calls.shape[0]))) @ calls
        twice = (hits > 1.5).tocsr()
        people = np.split(twice.indices, twice.indptr[1:-1])
        owners, own = sets.tocoo().row, calls[sets.indices]
        shared = np.diff(own.multiply(twice[owners]).tocsr().indptr)
        may_be_linked = shared >= np.maximum(_IN_PHASE * np.diff(own.indptr), 2)
        for index in np.unique(owners[may_be_linked]).tolist():
            people[index] = _not_in_phase(calls[self._members[index]], people[index])
        return np.diff(hits.indptr), _selecting(people, np.ones(calls.shape[1]))

    def parts(self, samples_per_event: float) -> tuple[sparse.csr_array, np.ndarray]:
        """Each set's weighted variants, with the very rare ones as one; and where they start."""
        is_joined, groups = self._alleles < _LEAST_EVENTS * samples_per_event, list[np.ndarray]()
        sizes = []
        for rows in self._members:
            own = [
                *rows[~is_joined[rows], None],
                *[rows[is_joined[rows]]] * int(is_joined[rows].any()),
            ]
            groups += own
            sizes.append(len(own))
        return self._summed(groups, self._weights), starts_of(np.array(sizes))


def _selecting(groups: Sequence[np.ndarray], weights: np.ndarray) -> sparse.csr_array:
    """A row for each group, with the weights of its members."""
    members = np.concatenate([np.empty(0, int), *groups])
    starts = starts_of(np.array([len(group) for group in groups], int))
    return sparse.csr_array((weights[members], members, starts), (len(groups), len(weights)))


def _not_in_phase(calls: sparse.csr_array, people: np.ndarray) -> np.ndarray:
    """Those who still have two hits, when variants that travel together count as one."""
    own = calls[:, people]
    has = (own > 0).astype(float)
    both, carriers = (has @ has.T).tocoo(), np.diff(calls.indptr)
    least = np.maximum(_IN_PHASE * np.minimum(carriers[both.row], carriers[both.col]), 2)
    both.data = 1.0 * ((both.data >= least) & (both.row != both.col))
    both.eliminate_zeros()
    if not both.nnz:
        return people
    count, haplotypes = csgraph.connected_components(both, directed=False)
    hits, entries = np.zeros((count, len(people))), own.tocoo()
    np.maximum.at(hits, (haplotypes[entries.row], entries.col), entries.data)
    return people[hits.sum(axis=0) > 1.5]


class _Frame:
    """Sparse columns against one design."""

    def __init__(self, design: Design) -> None:
        self._design = design
        self._rows = np.ascontiguousarray(design.unweigh(design.vectors).T)

    def fits(self, columns: sparse.csr_array) -> Fit:
        """Of each alone."""
        alone = np.arange(columns.shape[0] + 1)
        if self._design.whitening is None:
            squares = self._weighted(columns).power(2).sum(axis=1)
        else:
            squares = np.array([gram[0, 0] for gram in self._grams(columns, alone)])
        cross, missing = (columns @ self._rows)[:, None], Missing.nowhere(len(squares))
        return fit_products(self._design, cross, squares[:, None, None], missing)

    def covariances(self, columns: sparse.csr_array, starts: np.ndarray) -> Iterator[np.ndarray]:
        """Of the scores, within each run of columns."""
        spanned = np.split(columns @ self._rows[:, :-1], starts[1:-1])
        return (gram - own @ own.T for gram, own in zip(self._grams(columns, starts), spanned))

    def _weighted(self, columns: sparse.csr_array) -> sparse.csr_array:
        weight = self._design.weight
        return columns if weight is None else (columns * weight).tocsr()

    def _grams(self, columns: sparse.csr_array, starts: np.ndarray) -> Iterator[np.ndarray]:
        runs = itertools.pairwise(starts.tolist())
        if self._design.whitening is not None:
            dense = (self._design.weigh(columns[first:stop].toarray()) for first, stop in runs)
            return (rows @ rows.T for rows in dense)
        # With a copy of each carrier for each run, one sparse product has all the blocks.
        weighted, runs_of = self._weighted(columns), np.repeat(starts[:-1], np.diff(starts))
        keys = np.repeat(runs_of, np.diff(weighted.indptr)) * columns.shape[1] + weighted.indices
        apart = sparse.csr_array(
            (weighted.data, np.unique(keys, return_inverse=True)[1], weighted.indptr)
        )
        blocks = apart @ apart.T
        return (blocks[first:stop, first:stop].toarray() for first, stop in runs)


class RareScanner:
    """Holds what does not depend on the sets."""

    def __init__(self, model: NullModel) -> None:
        self.model = model
        self._linear, self._scored = _Frame(model.linear.design), _Frame(model.sqlr.design)

    def test(self, sets: RareSets) -> Statistics:
        burden, two_hits = map(self._deviates, (sets.burdens, sets.biallelic))
        parts, starts = sets.parts(self.model.sqlr.samples_per_event)
        scores = self._deviates(parts) if parts.nnz else np.empty(0)
        mixed, apart = self._apart(parts, starts, np.nan_to_num(scores), np.nan_to_num(burden))
        log_p = np.array([log_p_of(burden), mixed, apart, log_p_of(two_hits)])
        log_p[:, np.isnan(burden)] = np.nan
        beyond = self._beyond_lines(sets, burden, two_hits, parts, starts, scores)
        line = self.model.linear.from_carriers(sets.burdens, self._linear.fits(sets.burdens))
        reasons = [(np.diff(starts) == 0, Status.constant), (np.isnan(burden), Status.collinear)]
        return {
            "LOG_P": cauchy_combined(log_p, np.array(_WEIGHTS)),
            "LR": deviate_of(np.fmin.reduce(log_p)) ** 2,
            "DF": np.diff(starts) + ~np.isnan(two_hits) + 0 * burden,
            "LOG_P_BURDEN": log_p[0],
            "LOG_P_APART": log_p[2],
            "LOG_P_BIALLELIC": log_p_of(beyond),
            "Z_LINE": burden,
            "Z_CURVE": beyond,
            "N_CARRIERS": sets.carriers,
            "N_BIALLELIC": np.diff(sets.biallelic.indptr),
            "STATUS": np.select(*zip(*reasons)).astype(np.int8),
            **{name: line[name] for name in ("F_LIN", "LOG_P_LIN")},
            **{f"{name}_BURDEN": line[f"{name}_LIN"] for name in ("BETA", "SE")},
        }

    def _deviates(self, columns: sparse.csr_array) -> np.ndarray:
        return self.model.sqlr.from_carriers(columns, self._scored.fits(columns))

    def _apart(
        self, parts: sparse.csr_array, starts: np.ndarray, scores: np.ndarray, burdens: np.ndarray
    ) -> np.ndarray:
        """The log p of each set's squared scores, with a share of its burden's and without."""
        found = np.full((2, len(burdens)), np.nan)
        for index, both in enumerate(self._scored.covariances(parts, starts) if parts.nnz else ()):
            if not burdens[index]:
                continue
            values, axes = np.linalg.eigh(both)
            along = np.sqrt(values := np.maximum(values, 0)) * axes.sum(axis=0)
            squares = both.diagonal() @ scores[starts[index] : starts[index + 1]] ** 2
            rho, of_burden = _BURDEN_SHARE, burdens[index] ** 2 * (along @ along)
            mixed = np.linalg.eigvalsh(np.diag((1 - rho) * values) + rho * np.outer(along, along))
            found[0, index] = quadratic_deviate(mixed, (1 - rho) * squares + rho * of_burden)
            found[1, index] = quadratic_deviate(values, squares)
        return special.log_ndtr(-found)

    def _beyond_lines(
        self,
        sets: RareSets,
        burden: np.ndarray,
        two_hits: np.ndarray,
        parts: sparse.csr_array,
        starts: np.ndarray,
        scores: np.ndarray,
    ) -> np.ndarray:
        """The deviates of two hits, no larger than beside a clear burden or clear variants."""
        beyond = two_hits + 0 * burden
        for index in np.flatnonzero(np.abs(beyond) > _WORTH_A_CHECK).tolist():
            squares = np.nan_to_num(scores[starts[index] : starts[index + 1]] ** 2)
            best = np.argsort(-squares)[:_MOST_CLEAR]
            clear = starts[index] + best[squares[best] > _CLEAR_PART]
            if len(clear) or burden[index] ** 2 > CLEAR_LINE:
                rows = sparse.vstack([sets.burdens[[index]], parts[clear], sets.biallelic[[index]]])
                given = self._last_given_others(rows.toarray()) * np.sign(beyond[index])
                beyond[index] *= np.clip(given / abs(beyond[index]), 0, 1)
        return beyond

    def _last_given_others(self, columns: np.ndarray) -> float:
        levels = Levels((len(columns) - 1, len(columns)), (0.5, 0.5), len(columns) - 1, True)
        curved = self.model.sqlr.from_columns(Columns.whole(columns[None]), levels)[1]
        return float(deviates(curved)[-1, 0])
