"""What the summary and the run record say about one trait's rows."""

import json

import numpy as np
import pyarrow as pa

from sqlr_cli.algebra.law_of_best import LawOfBest
from sqlr_cli.algebra.status import Status
from sqlr_cli.results import record as records
from sqlr_cli.results.columns import SHAPE, label_names, public_table
from sqlr_cli.results.discoveries import PValues
from sqlr_cli.results.peaks import TOP_BENDS, distinct_peaks
from sqlr_cli.results.privacy import shareable_hit, without_telling_slopes
from sqlr_cli.results.record import Row, ScanRecord, TestedRecord
from sqlr_cli.results.remainder import TESTS, Remainder
from sqlr_cli.results.thresholds import bend_rule, rule_of

_CANDIDATES = 5000
_HIT_COLUMNS = (
    "RANK", "SIZE", "N", "DF", "P", "MLOG10P", "Q", "P_NONLIN", "BETA_LIN", "SE_LIN", "EAF",
    "N_CASES", "COHORTS", "P_HET", "P_LIN", "PEAK", "N_EVENTS", "P_INT", "P_BURDEN", "BETA_BURDEN",
    "SE_BURDEN", "P_APART", "P_BIALLELIC", "N_CARRIERS", "N_BIALLELIC",
)  # fmt: skip


class Digest:
    """Sees the trait's stored rows in rank order. They include all that are significant."""

    def __init__(self, record: TestedRecord, tested: int, remainder: Remainder) -> None:
        self._record, self._remainder = record, remainder
        self.law = None if remainder.drawn is None else LawOfBest(remainder.drawn, max(tested, 1))
        self._threshold = rule_of(record).threshold(tested, self.law)
        self._found = np.zeros(3, int)
        self._statuses = remainder.statuses.copy()
        self._log_p: dict[str, list[np.ndarray]] = {test: [np.empty(0, "f4")] for test in TESTS}
        self._peaks: pa.Table | None = None
        self._significant: pa.Table | None = None
        self._linear_only: pa.Table | None = None
        self._bends: pa.Table | None = None
        self._curved = 0
        self._interacting: int | None = None

    def add(self, rows: pa.Table) -> None:
        log_p = {
            test: rows[column].to_numpy()
            for test, column in TESTS.items()
            if column in rows.column_names
        }
        for test, values in log_p.items():
            self._log_p[test].append(values.astype(np.float32))
        sqlr, linear = (log_p[test] <= np.log(self._threshold) for test in ("sqlr", "linear"))
        self._found += np.count_nonzero([sqlr & linear, sqlr & ~linear, linear & ~sqlr], axis=1)
        self._statuses += np.bincount(rows["STATUS"].to_numpy(), minlength=len(Status))
        if rows[SHAPE].null_count < len(rows):
            self._peaks = _extended(self._peaks, rows.filter(rows[SHAPE].is_valid()))[:_CANDIDATES]
        self._add_bends(rows)
        if "interaction" in log_p:
            passing = np.count_nonzero(log_p["interaction"] <= np.log(self._threshold))
            self._interacting = (self._interacting or 0) + int(passing)
        if sqlr.any() and label_names(rows)[0] == "CHR":
            self._significant = _extended(
                self._significant, rows.select(["CHR", "BP"]).filter(sqlr)
            )
        if (linear & ~sqlr).any():
            only = _extended(self._linear_only, rows.filter(linear & ~sqlr))
            self._linear_only = only.sort_by("LOG_P_LIN")[:_CANDIDATES]

    def _add_bends(self, rows: pa.Table) -> None:
        column, bound = bend_rule(self._record, self._threshold)
        is_bent = rows[f"LOG_{column}"].to_numpy() <= np.log(bound)
        self._curved += int(np.count_nonzero(is_bent))
        if (is_bent := is_bent & rows[SHAPE].is_valid().to_numpy()).any():
            bends = _extended(self._bends, rows.filter(is_bent))
            self._bends = bends.sort_by("LOG_P_NONLIN")[:_CANDIDATES]

    def finished(self) -> ScanRecord:
        lambdas, counts = {}, {}
        for test, dropped in self._remainder.tests.items():
            p_values = PValues(np.sort(np.concatenate(self._log_p.pop(test))), dropped)
            if test == "interaction" and not p_values.count:
                continue
            lambdas[test] = p_values.inflation
            counts[test] = records.PValueCounts(p_values.count, p_values.small)
        untested = {s.name: int(self._statuses[s]) for s in Status if s and self._statuses[s]}
        peaks, linear_only = self._leads(self._peaks), self._leads(self._linear_only)
        bends = (bends := self._leads(self._bends)) and bends[:TOP_BENDS]
        return records.extended(
            self._record,
            ScanRecord,
            features=records.FeatureCounts(
                self._record.features.lost, counts["sqlr"].all, untested
            ),
            lambdas=records.Lambdas(**lambdas),
            p_values=counts,
            significant=records.Significant(self._threshold, *self._found.tolist()),
            top_hits=[] if peaks is None else with_shapes(_hits(peaks), peaks),
            linear_only_hits=[] if linear_only is None else _hits(linear_only),
            curved=self._curved if counts["nonlinear"].all else None,
            curved_hits=with_shapes(_hits(bends), bends) if bends else [],
            interacting=self._interacting,
        )

    def _leads(self, rows: pa.Table | None) -> pa.Table | None:
        return rows and rows.take(distinct_peaks(rows, np.arange(len(rows)), self._significant))


def with_shapes(hits: list[Row], stored: pa.Table) -> list[Row]:
    shapes = (json.loads(shape or "null") for shape in stored[SHAPE].to_pylist())
    return [shareable_hit(hit | {"shape": shape}) for hit, shape in zip(hits, shapes)]


def as_rows(table: pa.Table) -> list[Row]:
    """JSON has no NaN and no infinity."""
    rows = table.to_pylist()
    return [
        {k: None if x != x or x in (np.inf, -np.inf) else x for k, x in r.items()} for r in rows
    ]


def _extended(table: pa.Table | None, more: pa.Table) -> pa.Table:
    return more if table is None else pa.concat_tables([table, more])


def _hits(stored: pa.Table) -> list[Row]:
    table = public_table(without_telling_slopes(stored))
    wanted = [name for name in _HIT_COLUMNS if name in table.column_names]
    return as_rows(table.select([*label_names(stored)[:5], *wanted]))
