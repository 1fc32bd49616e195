"""What the summary and the run record say about one trait's rows."""

import json

import numpy as np
import pyarrow as pa

from sqlr_cli.algebra.law_of_best import LawOfBest
from sqlr_cli.algebra.status import Status
from sqlr_cli.results import record as records
from sqlr_cli.results.columns import SHAPE, label_names, public_table
from sqlr_cli.results.discoveries import PValues
from sqlr_cli.results.peaks import TOP_HITS, distinct_peaks
from sqlr_cli.results.privacy import shareable_hit, without_telling_slopes
from sqlr_cli.results.record import Row, ScanRecord, TestedRecord
from sqlr_cli.results.remainder import TESTS, Remainder
from sqlr_cli.results.thresholds import rule_of

_CANDIDATES = 5000
_HIT_COLUMNS = (
    "RANK",
    "SIZE",
    "N",
    "DF",
    "P",
    "MLOG10P",
    "Q",
    "P_NONLIN",
    "BETA_LIN",
    "P_LIN",
    "PEAK",
)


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
        self._linear_only: pa.Table | None = None

    def add(self, rows: pa.Table) -> None:
        log_p = {test: rows[column].to_numpy() for test, column in TESTS.items()}
        for test, values in log_p.items():
            self._log_p[test].append(values.astype(np.float32))
        sqlr, linear = (log_p[test] <= np.log(self._threshold) for test in ("sqlr", "linear"))
        self._found += np.count_nonzero([sqlr & linear, sqlr & ~linear, linear & ~sqlr], axis=1)
        self._statuses += np.bincount(rows["STATUS"].to_numpy(), minlength=len(Status))
        if rows[SHAPE].null_count < len(rows):
            self._peaks = _extended(self._peaks, rows.filter(rows[SHAPE].is_valid()))[:_CANDIDATES]
        if (linear & ~sqlr).any():
            only = _extended(self._linear_only, rows.filter(linear & ~sqlr))
            self._linear_only = only.sort_by("LOG_P_LIN")[:TOP_HITS]

    def finished(self) -> ScanRecord:
        lambdas, counts = {}, {}
        for test, dropped in self._remainder.tests.items():
            p_values = PValues(np.sort(np.concatenate(self._log_p.pop(test))), dropped)
            lambdas[test] = p_values.inflation
            counts[test] = records.PValueCounts(p_values.count, p_values.small)
        untested = {s.name: int(self._statuses[s]) for s in Status if s and self._statuses[s]}
        return records.extended(
            self._record,
            ScanRecord,
            features=records.FeatureCounts(
                self._record.features.lost, counts["sqlr"].all, untested
            ),
            lambdas=records.Lambdas(**lambdas),
            p_values=counts,
            significant=records.Significant(self._threshold, *self._found.tolist()),
            top_hits=self._top_hits(),
            linear_only_hits=[] if self._linear_only is None else _hits(self._linear_only),
        )

    def _top_hits(self) -> list[Row]:
        if self._peaks is None:
            return []
        peaks = self._peaks.take(distinct_peaks(self._peaks, np.arange(len(self._peaks))))
        return with_shapes(_hits(peaks), peaks)


def with_shapes(hits: list[Row], stored: pa.Table) -> list[Row]:
    shapes = (json.loads(shape or "null") for shape in stored[SHAPE].to_pylist())
    return [shareable_hit(hit | {"shape": shape}) for hit, shape in zip(hits, shapes)]


def as_rows(table: pa.Table) -> list[Row]:
    return [{name: x if x == x else None for name, x in row.items()} for row in table.to_pylist()]


def _extended(table: pa.Table | None, more: pa.Table) -> pa.Table:
    return more if table is None else pa.concat_tables([table, more])


def _hits(stored: pa.Table) -> list[Row]:
    table = public_table(without_telling_slopes(stored))
    wanted = [name for name in _HIT_COLUMNS if name in table.column_names]
    return as_rows(table.select([*label_names(stored)[:5], *wanted]))
