"""A gene's best variants, found from their rough depths and confirmed by exact tests."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sqlr_cli.algebra.genotype_sieve import Statistics
from sqlr_cli.algebra.scores import score_of_doubled_rank
from sqlr_cli.association.fitters import TraitModel
from sqlr_cli.association.qtl.gene_models import in_parts, test_pairs
from sqlr_cli.association.qtl.rough import Residuals, depth_of
from sqlr_cli.association.scanner import Scanner
from sqlr_cli.results.store import sort_key

Dosages = Callable[[np.ndarray], np.ndarray]  # of some of the window's variants
_LONGEST_TAIL = 0.8  # in z, beyond that of normal scores
_CARRIERS = np.array([1, 2, 4, 8, 16])


@dataclass(frozen=True)
class Lead:
    """`variant` is its place in the window."""

    variant: int
    log_p: float
    statistics: Statistics


@dataclass(frozen=True)
class Search:
    """For the least of a `column` of a model's tests, among variants of these rough `depths`."""

    model: TraitModel
    column: str
    depths: np.ndarray
    residuals: Residuals

    def candidates(self, best: float) -> np.ndarray:
        return (self.depths >= 0) & (self.depths >= self.residuals.within_reach(best)[0])


def find_leads(searches: list[Search], dosages: Dosages) -> list[Lead | None]:
    """Searches of one model share their tests."""
    tested: dict[int, _Tested] = {}
    for search in searches:
        own = tested.setdefault(id(search.model), _Tested(search, dosages))
        own.wanted |= search.candidates(search.depths.max())
    return [tested[id(search.model)].best(search) for search in searches]


class _Tested:
    def __init__(self, search: Search, dosages: Dosages) -> None:
        self._model, self._dosages, self._statistics = search.model, dosages, Statistics()
        self.wanted, self._done = np.zeros((2, len(search.depths)), bool)

    def best(self, search: Search) -> Lead | None:
        """An exact test may demote the roughly best, and bring others within reach."""
        while True:
            self._test_wanted()
            log_p = sort_key(self._column(search.column))
            rest = np.where(self._done, -1, search.depths)
            reach = max(depth_of(np.fmin.reduce(log_p)), rest.max())
            self.wanted |= search.candidates(reach)
            if not (self.wanted & ~self._done).any():
                break
        if np.isnan(log_p).all():
            return None
        row = int(np.nanargmin(log_p))
        return Lead(row, log_p[row], {name: x[[row]] for name, x in self._statistics.items()})

    def _column(self, name: str) -> np.ndarray:
        if name not in self._statistics:
            self._statistics[name] = np.full(len(self._done), np.nan)
        return self._statistics[name]

    def _test_wanted(self) -> None:
        for rows in in_parts(np.flatnonzero(self.wanted & ~self._done), self._model.view.width):
            for name, values in test_pairs(self._model, self._dosages(rows)).items():
                self._column(name)[rows] = values
        self._done |= self.wanted


def is_nearly_normal(model: TraitModel) -> bool:
    """Whether the F-test's residual lets a few carriers go no further than the null draws do."""
    assert model.scanner is not None
    design = model.scanner.model.linear.design
    if model.summary.is_ordered or model.summary.sd_ratio > 2:
        return False
    residual = design.residual if design.whitening is None else model.cohort.adjusted[1]
    ordered, counts = np.sort(residual) / residual.std(), _CARRIERS[len(residual) >= 4 * _CARRIERS]
    ends = np.maximum(np.cumsum(-ordered), np.cumsum(ordered[::-1]))
    excess = ends + np.cumsum(score_of_doubled_rank(len(residual))[::2])
    return bool((excess[counts - 1] < _LONGEST_TAIL * np.sqrt(counts)).all())


def with_line_alone(model: TraitModel) -> TraitModel:
    assert model.scanner is not None
    scanner = Scanner(model.scanner.model, model.view, True, model.scanner.by_columns)
    return dataclasses.replace(model, scanner=scanner, diploid=None)
