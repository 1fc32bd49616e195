"""What the summary and the run record say about a ranked result."""

import json
from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa

from sqlr_cli.results.columns import SHAPE, label_names, public_table
from sqlr_cli.results.peaks import TOP_HITS, distinct_peaks
from sqlr_cli.results.store import KEY, Ranking
from sqlr_cli.stats.laws import inflation
from sqlr_cli.stats.status import Status

_GENOME_WIDE = 5e-8
_FAMILY_WISE = 0.05
_CANDIDATES = 5000
_REGION = 25_000_000  # bases; every human chromosome is longer
_HIT_COLUMNS = ("RANK", "SIZE", "N", "DF", "P", "MLOG10P", "Q", "P_NONLIN", "BETA_LIN", "P_LIN")


class _Extent:
    """Where the variants lie, until it is plain that they are not one region."""

    def __init__(self) -> None:
        self._chromosomes: set[str] = set()
        self._ends: list[int] = []

    def add(self, chunk: pa.Table) -> None:
        if self.is_one_region or not self._ends:
            self._chromosomes.update(chunk["CHR"].unique().to_pylist())
            self._ends += [int(end(chunk["BP"].to_numpy())) for end in (np.min, np.max)]

    @property
    def is_one_region(self) -> bool:
        return len(self._chromosomes) == 1 and 0 < max(self._ends) - min(self._ends) <= _REGION


class Digest:
    """Sees every chunk of a ranking, in order."""

    def __init__(self, ranking: Ranking, is_genotype: bool) -> None:
        self._ranking = ranking
        self._threshold = _GENOME_WIDE if is_genotype else _FAMILY_WISE / max(ranking.tested, 1)
        self._is_genotype, self._extent = is_genotype, _Extent()
        self._counts: Counter[str] = Counter()
        self._statuses = np.zeros(len(Status), int)
        self._linear_log_p: list[np.ndarray] = []
        self._peaks: pa.Table | None = None
        self._linear_only: pa.Table | None = None

    def add(self, chunk: pa.Table) -> None:
        sqlr, linear = (chunk[n].to_numpy() <= np.log(self._threshold) for n in (KEY, "LOG_P_LIN"))
        for name, found in (("both", sqlr & linear), ("sqlr", sqlr), ("linear", linear)):
            self._counts[name] += int(np.count_nonzero(found))
        if self._is_genotype:
            self._extent.add(chunk)
        log_p = chunk["LOG_P_LIN"].to_numpy()
        self._linear_log_p.append(log_p[~np.isnan(log_p)].astype(np.float32))
        self._statuses += np.bincount(chunk["STATUS"].to_numpy(), minlength=len(Status))
        self._peaks = _extended(self._peaks, chunk.filter(chunk[SHAPE].is_valid()))[:_CANDIDATES]
        only = _extended(self._linear_only, chunk.filter(linear & ~sqlr))
        self._linear_only = only.sort_by("LOG_P_LIN")[:TOP_HITS]

    def describe(self) -> dict[str, Any]:
        assert self._peaks is not None and self._linear_only is not None
        peaks = self._peaks.take(distinct_peaks(self._peaks, np.arange(len(self._peaks))))
        shapes = map(json.loads, peaks[SHAPE].to_pylist())
        both = self._counts["both"]
        tests = {"sqlr": self._ranking.of_all, "nonlinear": self._ranking.of_curves}
        return {
            "tested": self._ranking.tested,
            "untested": {s.name: int(self._statuses[s]) for s in Status if s and self._statuses[s]},
            "lambda": {
                "sqlr": tests["sqlr"].inflation,
                "linear": round(inflation(np.concatenate(self._linear_log_p)), 6),
                "nonlinear": tests["nonlinear"].inflation,
            },
            "p_values": {name: {"all": p.count, "small": p.small} for name, p in tests.items()},
            "one_region": self._extent.is_one_region,
            "significant": {
                "threshold": self._threshold,
                "both": both,
                "sqlr_only": self._counts["sqlr"] - both,
                "linear_only": self._counts["linear"] - both,
            },
            "top_hits": [{**hit, "shape": shape} for hit, shape in zip(_hits(peaks), shapes)],
            "linear_only_hits": _hits(self._linear_only),
        }


def _extended(table: pa.Table | None, more: pa.Table) -> pa.Table:
    return more if table is None else pa.concat_tables([table, more])


def _hits(stored: pa.Table) -> list[dict[str, Any]]:
    table = public_table(stored)
    wanted = [name for name in _HIT_COLUMNS if name in table.column_names]
    rows = table.select([*label_names(stored)[:5], *wanted]).to_pylist()
    return [{name: None if value != value else value for name, value in r.items()} for r in rows]
