"""One step of a screen as tasks: each finds a block's best feature, and its bootstrap maxima."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from sqlr_cli.algebra.frequencies import Thresholds
from sqlr_cli.algebra.status import Status
from sqlr_cli.algebra.view import SampleView
from sqlr_cli.association.divergence import Divergence
from sqlr_cli.association.observed import observe
from sqlr_cli.kernels.divergence import DRAWS
from sqlr_cli.readers.source import ROW, Batch, Block
from sqlr_cli.results.store import sort_key

_CELLS_AT_ONCE = 1 << 18
_MIN_FEATURES_AT_ONCE = 128


@dataclass(frozen=True)
class Candidate:
    """`rank` is least for the largest CD, and then for the first in the input."""

    rank: tuple[float, int, int]
    feature: Batch

    @property
    def divergence(self) -> float:
        return -self.rank[0]


@dataclass
class StepReport:
    """`marginal` has each feature's labels, CD and status, when they were asked for."""

    number: int
    maxima: np.ndarray
    best: Candidate | None = None
    statuses: Counter[str] = field(default_factory=Counter)
    lost: Counter[str] = field(default_factory=Counter)
    marginal: list[pa.Table] = field(default_factory=list)


@dataclass(frozen=True)
class ScreenPlan:
    """`order` sorts the view's samples by the trait; `keys`, in that order, seed their signs."""

    view: SampleView
    order: np.ndarray
    keys: np.ndarray
    thresholds: Thresholds
    bootstraps: int

    def __call__(self, task: tuple[int, Block, Divergence, bool]) -> StepReport:
        number, block, divergence, wants_marginal = task
        report = StepReport(number, np.zeros(-(-self.bootstraps // DRAWS) * DRAWS, np.float32))
        size = max(_MIN_FEATURES_AT_ONCE, _CELLS_AT_ONCE // len(self.view))
        for batch in block.read(report.lost):
            batch = observe(batch, self.view, self.thresholds, report.lost).batch
            for start in range(0, len(batch), size):
                rows = np.arange(start, min(start + size, len(batch)))
                self._add(batch.take(rows), divergence, report, wants_marginal)
        report.maxima = report.maxima[: self.bootstraps]
        return report

    def sorted_values(self, batch: Batch) -> np.ndarray:
        return self.view.dense(batch.values).take(self.order, axis=1)

    def _add(
        self, batch: Batch, divergence: Divergence, report: StepReport, marginal: bool
    ) -> None:
        values = self.sorted_values(batch)
        infinite = np.isinf(values).any(axis=1)
        values[infinite] = 0
        residuals, kept, constant = divergence.residuals(values)
        reasons = [Status.not_finite, Status.constant, Status.collinear]
        statuses = np.select([infinite, constant, ~kept], reasons)
        report.statuses.update(Status(status).name for status in statuses.tolist())
        found = np.full(len(batch), np.nan)
        if kept.any():
            found[kept] = sort_key(divergence.of(residuals))
            divergence.raise_maxima(residuals, self.keys, report.maxima)
            row = int(np.nanargmax(found))
            rank = -float(found[row]), report.number, batch.labels[ROW][row].as_py()
            if report.best is None or rank < report.best.rank:
                report.best = Candidate(rank, batch.take(np.array([row])))
        if marginal:
            observed = np.count_nonzero(values == values, axis=1)
            table = batch.labels.append_column("_N", [observed]).append_column("_CD", [found])
            report.marginal.append(table.append_column("_STATUS", [statuses]))
