"""`--sets` with `--predictor`: does a member, or what they have in common, follow it?"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from sqlr_cli.algebra.basis import project_off, standardise, with_means
from sqlr_cli.algebra.laws import cauchy_combined
from sqlr_cli.algebra.status import Status
from sqlr_cli.association.adjustments.base import MAIN
from sqlr_cli.association.observed import observe
from sqlr_cli.association.outcome_test import OutcomeTest
from sqlr_cli.association.protocol import OF_EVERY_TEST, Ledger, Tested
from sqlr_cli.association.set_test import SetBatch
from sqlr_cli.association.trait_group import TraitGroup
from sqlr_cli.readers.source import ROW
from sqlr_cli.results.store import KEY, sort_key

_COMBINED = ("LOG_P", "LOG_P_NONLIN", "LOG_P_LIN")


@dataclass(frozen=True)
class OutcomeSetTest:
    """Half of the error rate goes to the members, and half to their first principal component."""

    single: OutcomeTest
    columns: Sequence[str] = ("SIZE", *OF_EVERY_TEST)

    @property
    def group(self) -> TraitGroup:
        return self.single.group

    def run(self, units: SetBatch, ledgers: Sequence[Ledger]) -> Iterator[Tested]:
        view, lost = self.group.view(MAIN), Counter[str]()
        batches = [observe(b, view, self.single.thresholds, lost).batch for b in units.features]
        ledgers[0].lose(lost)
        basis = self.single.everyone(MAIN).setting.sqlr_basis
        rows = np.concatenate([np.empty(0, int), *(b.labels[ROW].to_numpy() for b in batches)])
        values = np.concatenate([basis[:0], *(view.dense(batch.values) for batch in batches)])
        names = np.concatenate([np.empty(0, str), *map(self.group.names, batches)])
        own = self.single.statistics(values, names)
        present = [np.flatnonzero(np.isin(rows, members)) for members in units.members]
        tested = [members[own["STATUS"][members] == Status.ok] for members in present]
        shared = np.array([self.group.common_name(names[members].tolist()) for members in tested])
        common = self.single.statistics(
            np.array([_in_common(values[m], basis) for m in tested]), shared
        )
        found = {
            name: np.array([_combined(own[name][m], p) for m, p in zip(tested, common[name])])
            for name in _COMBINED
        }
        sizes = np.array(list(map(len, present)))
        status = np.select([sizes == 0, np.isnan(found[KEY])], [Status.empty, Status.constant])
        found |= {
            "SIZE": sizes,
            "N": np.where(sizes, len(view), np.nan),
            "STATUS": status.astype("i1"),
        }
        best = np.flatnonzero(found[KEY] <= self.single.shape_below).tolist()
        yield Tested(
            0, units.labels, found | {KEY: sort_key(found[KEY])}, dict.fromkeys(best, "null")
        )


def _in_common(values: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """It is found without a look at the predictor. A sample that has no member lacks it."""
    if len(values) < 2:
        return np.zeros(basis.shape[1])
    first = np.linalg.svd(standardise(project_off(basis, standardise(with_means(values)))), False)[
        2
    ][0]
    return np.where(np.isnan(values).all(axis=0), np.nan, first)


def _combined(members: np.ndarray, common: float) -> float:
    """Logs of p-values."""
    if not len(members := members[~np.isnan(members)]):
        return np.nan
    weights = np.r_[np.ones(len(members)), len(members)]
    return float(cauchy_combined(np.r_[members, common][:, None], weights)[0])
