"""A kinship's cost grows with the cube of the samples, so a large one is tried on some of them."""

import contextlib
import dataclasses
import logging
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sqlr_cli.association.adjustments.whole_genome import is_exact
from sqlr_cli.cohort.cohort import Cohort
from sqlr_cli.cohort.study import Study
from sqlr_cli.commands.rehearsal.costs import Costs, eigen_seconds
from sqlr_cli.commands.rehearsal.regression import TRIED_VARIANTS, further_cost
from sqlr_cli.commands.rehearsal.testing import Testing
from sqlr_cli.messages.errors import InputError
from sqlr_cli.options.methods import LOCO
from sqlr_cli.options.requests import ScanRequest
from sqlr_cli.plans.scan_setup import ScanSetup, set_up

_MOST_SAMPLES = 1000
_DECOMPOSITIONS = 1.5  # what the fit of one model is worth
_MATRICES_KEPT, _MATRICES_IN_A_FIT = 2, 5


@dataclass(frozen=True)
class Shortfall:
    """What a scan costs beyond one of `tried` samples. It has `factor` times as many.

    A whole-genome regression is tried on a few variants instead, and the rest cost `seconds` and
    `held` bytes.
    """

    tried: int = 0
    factor: float = 1.0
    traits: int = 1
    is_loco: bool = False
    seconds: float = 0.0
    held: float = 0.0

    @property
    def kept_bytes(self) -> float:
        return _MATRICES_KEPT * self._matrix_bytes * (1 if self.is_loco else self.traits)

    @property
    def fit_bytes(self) -> float:
        return _MATRICES_IN_A_FIT * self._matrix_bytes

    def set_up_seconds(self, measured: float, threads: int) -> float:
        """A kinship's file was read whole, but one of genotypes was summed for the few alone."""
        growth = self.factor**1.5 if self.is_loco else 1
        return measured * growth + self.seconds + self._fit_seconds / min(threads, self.traits)

    def in_full(self, testing: Testing) -> Testing:
        growth, costs = self.factor**2, testing.costs
        own_models = self.is_loco * (self.kept_bytes / _MATRICES_KEPT + self.fit_bytes)
        return dataclasses.replace(
            testing,
            costs=Costs(costs.seconds * growth, costs.memory + own_models),
            start_seconds=testing.start_seconds * self.factor + self._fit_seconds * self.is_loco,
        )

    @property
    def _matrix_bytes(self) -> float:
        return 8 * self.tried**2 * (self.factor**2 - 1)

    @property
    def _fit_seconds(self) -> float:
        if self.factor == 1:
            return 0.0
        more = eigen_seconds(self.tried * self.factor) - eigen_seconds(self.tried)
        return _DECOMPOSITIONS * self.traits * more


def affordable_set_up(
    study: Study, request: ScanRequest, tables: list[range]
) -> tuple[ScanSetup, Shortfall]:
    samples, kinship = max(map(len, study.cohorts)), request.kinship
    if not kinship or samples <= _MOST_SAMPLES:
        return set_up(study, request, tables), Shortfall()
    if kinship == LOCO and not all(map(is_exact, study.cohorts)):
        thinned = study.background.thinned(TRIED_VARIANTS)
        seconds, held = further_cost(study, thinned)
        with _without_progress():
            setup = set_up(dataclasses.replace(study, background=thinned), request, tables)
        return setup, Shortfall(seconds=seconds, held=held)
    factor = samples / _MOST_SAMPLES
    try:
        cohorts = [_thinned(cohort, factor) for cohort in study.cohorts]
        matched = np.concatenate([cohort.positions for cohort in cohorts])
        assembly = dataclasses.replace(study.assembly, matched=matched)
        setup = set_up(
            dataclasses.replace(study, cohorts=cohorts, assembly=assembly), request, tables
        )
    except InputError:  # it may hold for these samples alone
        return set_up(study, request, tables), Shortfall()
    tried = max(map(len, setup.cohorts))
    return setup, Shortfall(tried, factor, len(setup.tests), kinship == LOCO)


def _thinned(cohort: Cohort, factor: float) -> Cohort:
    is_dropped = np.diff(np.arange(len(cohort) + 1) // factor) == 0
    return cohort.without(is_dropped, "not rehearsed").adjusted_for()


@contextlib.contextmanager
def _without_progress() -> Iterator[None]:
    """That of a trial's fit would pass for the real one's."""
    log = logging.getLogger("sqlr")
    log.addFilter(is_warning := lambda record: record.levelno > logging.INFO)
    try:
        yield
    finally:
        log.removeFilter(is_warning)
