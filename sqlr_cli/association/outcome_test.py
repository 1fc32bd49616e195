"""`--predictor`: each feature is the outcome, and the sieve is the predictor's."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from sqlr_cli.algebra.basis import project_off, standardise
from sqlr_cli.algebra.frequencies import Thresholds
from sqlr_cli.algebra.genotype_sieve import Statistics
from sqlr_cli.algebra.levels import best_level, log_p_curved
from sqlr_cli.algebra.sieves import Columns
from sqlr_cli.algebra.status import Status
from sqlr_cli.association.adjustments.base import MAIN
from sqlr_cli.association.curves import Shape, describe_levels, describe_shape
from sqlr_cli.association.fitters import Fitter
from sqlr_cli.association.observed import observe
from sqlr_cli.association.protocol import OF_EVERY_TEST, Ledger, Tested
from sqlr_cli.association.trait_group import TraitGroup
from sqlr_cli.cohort.cohort import Cohort
from sqlr_cli.models.null_model import Quantity
from sqlr_cli.models.outcomes.quick import DEVIATES, IN_DOUBT, QuickModels, Setting
from sqlr_cli.readers.source import Batch
from sqlr_cli.results.columns import SCORES
from sqlr_cli.results.peaks import worth_a_shape
from sqlr_cli.results.store import KEY, sort_key

_CELLS_AT_ONCE = 1 << 17  # so that they stay in cache
_NUMBERS = (*OF_EVERY_TEST[:-1], "BETA_LIN", "SE_LIN", "AMPLITUDE", "PEAK", *SCORES)


class _Samples:
    """The models of the features that the same samples have."""

    def __init__(self, fitter: Fitter, cohort: Cohort, grown: np.ndarray | None = None) -> None:
        """Without `grown`, which is as in `Setting`, these are all the samples."""
        self.cohort, self._sieve = cohort, cohort.trait.sieve()
        rows = np.empty((0, len(cohort))) if grown is None else grown
        setting = Setting(self._sieve, cohort.covariates, fitter.raw_residuals, rows)
        self.setting = setting.with_confounders() if grown is None else setting
        self._covariance = fitter.adjustment.covariance(cohort, MAIN)
        correlation, on_grid = None, grown is None
        if self._covariance:
            from sqlr_cli.models.outcomes.correlation import Correlation  # slow to import

            lines = self._sieve.lines
            correlation = Correlation(self._covariance, self.setting.sqlr_basis, lines, on_grid)
        self._quick = QuickModels(self.setting, correlation)

    def test(self, values: np.ndarray) -> tuple[np.ndarray, Statistics]:
        """Each row's status, and the statistics of those that vary beyond the covariates."""
        y, spans = standardise(values), np.ptp(values, axis=1)
        left = 1 - np.sum((y @ self.setting.sqlr_basis.T) ** 2, axis=1) / values.shape[1]
        status = np.select([spans == 0, left < 1e-10], [Status.constant, Status.collinear])
        if not (varies := status == Status.ok).all():
            values, y, spans = values[varies], y[varies], spans[varies]
        return status, self._statistics(values, y, spans / np.ptp(y, axis=1)) if len(y) else {}

    def _statistics(self, values: np.ndarray, y: np.ndarray, sd: np.ndarray) -> Statistics:
        linear, found = self._quick.linear(y, sd), self._quick.sqlr(values)
        scores, quick = found.pop(DEVIATES), np.minimum(found["LOG_P"], -1e-9)
        for row in np.flatnonzero(found.pop(IN_DOUBT)).tolist():
            for name, log_p in zip(("LOG_P", "LOG_P_NONLIN"), self._in_full(values[row])):
                found[name][row] = np.maximum(found[name][row], log_p)
        if self._sieve.levels.lines == 1:  # what the full model takes from P, it takes from these
            found |= dict(zip(SCORES, scores * np.sqrt(np.abs(found["LOG_P"] / quick))))
        slopes, error, period = linear.pop("SLOPES"), linear.pop("SE"), self.cohort.trait.period
        if period is not None:
            peak = np.arctan2(slopes[1], slopes[0]) / (2 * np.pi) % 1 * period
            return found | linear | {"AMPLITUDE": np.hypot(*slopes), "PEAK": peak}
        unit = self._sieve.unit
        return found | linear | {"BETA_LIN": slopes[0] / unit, "SE_LIN": error / abs(unit)}

    def _in_full(self, values: np.ndarray) -> tuple[float, float]:
        """The logs of P and P_NONLIN under the model that a trait would get."""
        setting, levels = self.setting, self._sieve.levels
        model = Quantity(values, covariance=self._covariance).fit(setting.basis, setting.start)
        scored, curved = model.sqlr.from_columns(Columns.whole(self._sieve.columns[None]), levels)
        return best_level(scored, levels).log_p[0], log_p_curved(curved, levels)[0]


@dataclass
class OutcomeTest:
    """Of a group of one predictor. Rows whose log p is below `shape_below` can be top hits."""

    group: TraitGroup
    thresholds: Thresholds
    shape_below: float
    _everyone: dict[str, _Samples] = field(default_factory=dict)

    @property
    def fitter(self) -> Fitter:
        return self.group.fitters[0]

    @property
    def columns(self) -> Sequence[str]:
        trait = self.fitter.cohort.trait
        own = ("AMPLITUDE", "PEAK") if trait.period else () if len(trait.levels) > 2 else SCORES
        return (*OF_EVERY_TEST, "BETA_LIN", "SE_LIN", *own)

    def everyone(self, name: str) -> _Samples:
        if name not in self._everyone:
            self._everyone[name] = _Samples(self.fitter, self.fitter.context(name).cohort)
        return self._everyone[name]

    def run(self, units: Batch, ledgers: Sequence[Ledger]) -> Iterator[Tested]:
        view = self.group.view(MAIN)
        observed = observe(units, view, self.thresholds, lost := Counter[str]())
        ledgers[0].lose(lost)
        if not len(batch := observed.batch):
            return
        values, names = view.dense(observed.values), self.group.names(batch)
        for name, count in Counter(names.tolist()).items():
            ledgers[0].serve(name, self.group.models(name).by_trait[0].summary, count)
        statistics = self.statistics(values, names)
        best = worth_a_shape(batch.labels, statistics, self.shape_below).tolist()
        shapes = {i: json.dumps(self._shape(values[i], int(statistics["DF"][i]))) for i in best}
        yield Tested(0, batch.labels, statistics | {"N": observed.tally.n}, shapes)

    def statistics(self, values: np.ndarray, names: np.ndarray) -> Statistics:
        """`values` are [feature, row of the cohort], and `names` are those of their models."""
        found = {name: np.full(len(values), np.nan) for name in _NUMBERS}
        status = np.where(np.isinf(values).any(axis=1), Status.not_finite, 0).astype(np.int8)
        for rows, present in _alike(values, names, status == Status.ok):
            if (samples := self._among(present, str(names[rows[0]]))) is None:
                status[rows] = Status.too_few_samples
                continue
            for part in np.array_split(rows, -(-len(rows) * len(present) // _CELLS_AT_ONCE)):
                own = np.ascontiguousarray(
                    values[part] if present.all() else values[part][:, present], float
                )
                status[part], statistics = samples.test(own)
                for name, column in statistics.items():
                    found[name][part[status[part] == Status.ok]] = column
        failed = (status == Status.ok) & np.isnan(found[KEY])
        status[failed] = np.where(
            np.isnan(found["F_LIN"]), Status.collinear, Status.too_few_samples
        )[failed]
        return found | {"STATUS": status, KEY: sort_key(found[KEY])}

    def _among(self, present: np.ndarray, name: str) -> _Samples | None:
        everyone = self.everyone(name)
        if present.all():
            return everyone
        cohort, grown = (
            everyone.cohort.without(~present, "missing"),
            everyone.setting.grown[:, present],
        )
        return _Samples(self.fitter, cohort, grown) if cohort.is_testable else None

    def _shape(self, values: np.ndarray, df: int) -> Shape:
        whole = self.fitter.cohort
        cohort, least = whole.without(np.isnan(values), "missing"), whole.least_group
        basis, trait = cohort.basis, cohort.trait
        residual = project_off(basis, values[~np.isnan(values)].astype(float))
        if trait.levels:
            named = np.flatnonzero(np.bincount(whole.trait.values.astype(int)) >= least)
            return describe_levels(basis, residual, trait.values.astype(int), named, least)
        if trait.period:
            return describe_shape(basis, residual, trait.values % trait.period, 5, False, least)
        return describe_shape(basis, residual, trait.values, df, False, least)


def _alike(
    values: np.ndarray, names: np.ndarray, wanted: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The wanted rows that have the same model's name and the same samples; and those samples."""
    present, alike = ~np.isnan(values), dict[tuple[str, bytes], list[int]]()
    for row, key in zip(np.flatnonzero(wanted).tolist(), np.packbits(present[wanted], axis=1)):
        alike.setdefault((names[row], key.tobytes()), []).append(row)
    return ((np.array(rows), present[rows[0]]) for rows in alike.values())
