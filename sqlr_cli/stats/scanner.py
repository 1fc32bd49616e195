"""SQLR and the F-test for a batch of features, against one null model."""

import functools
from collections.abc import Iterator

import numpy as np

from sqlr_cli.calls import unpack
from sqlr_cli.stats import curvature
from sqlr_cli.stats.design import Fit, fit_columns
from sqlr_cli.stats.levels import GENOTYPE, LINE, Levels, best_level, f_test
from sqlr_cli.stats.null_model import NullModel
from sqlr_cli.stats.packed_sieve import CallLayout, Counts, PackedSieve
from sqlr_cli.stats.sieves import CONTINUOUS_SIEVE, DOSAGE_SIEVE, Sieve
from sqlr_cli.stats.status import Status

Statistics = dict[str, np.ndarray]

_FIXED_POINT_LIMIT = 0.01  # a fit that leaves a smaller share of a column is redone in float64
_DENSE_CELLS = 1 << 19  # sieve values built at once, so that they stay in cache
_MIN_DENSE_FEATURES = 8


class Scanner:
    """Holds what does not depend on the feature.

    `samples` are the model's samples as positions among the `width` samples of a file.
    """

    def __init__(
        self, model: NullModel, samples: np.ndarray, width: int, line_only: bool = False
    ) -> None:
        self.model, self.samples, self._width = model, samples, width
        self._line_only = line_only

    @functools.cached_property
    def layout(self) -> CallLayout:
        return CallLayout(self.samples, self._width)

    @functools.cached_property
    def packed_sieve(self) -> PackedSieve:
        return PackedSieve([self.model.linear, self.model.scored], self.layout)

    def among_used(self, values: np.ndarray) -> np.ndarray:
        """Dense values of the model's samples."""
        return values if values.shape[1] == len(self.samples) else values.take(self.samples, axis=1)

    def test_calls(self, calls: np.ndarray, counts: Counts) -> Statistics:
        linear, scored = self.packed_sieve.fit(calls, counts)
        constant = np.maximum(counts.het, counts.n - counts.het - counts.minor_hom) == counts.n
        unit = np.where(constant, 0.0, np.where(counts.a1_is_major, -1.0, 1.0))
        results = self._tests(linear, scored, scored, GENOTYPE, counts.n, unit)
        redo = np.minimum(linear.smallest_share, scored.smallest_share) < _FIXED_POINT_LIMIT
        redo = (redo | curvature.has_strong_line(self.model, scored)) & ~constant
        for rows in self._dense_parts(np.flatnonzero(redo), DOSAGE_SIEVE):
            for name, column in self.test_dosages(self.among_used(unpack(calls[rows]))).items():
                results[name][rows] = column
        return results

    def test_dosages(self, dosages: np.ndarray) -> Statistics:
        return self._test_dense(dosages, DOSAGE_SIEVE)

    def test_values(self, values: np.ndarray) -> Statistics:
        infinite = np.isinf(values).any(axis=1)
        if infinite.any():
            values = np.where(infinite[:, None] & ~np.isnan(values), 0.0, values)
        results = self._test_dense(values, CONTINUOUS_SIEVE)
        results["STATUS"][infinite] = Status.not_finite
        return results

    def _dense_parts(self, rows: np.ndarray, sieve: Sieve) -> Iterator[np.ndarray]:
        cells = len(self.samples) * sieve.levels.ends[-1]
        size = max(_MIN_DENSE_FEATURES, _DENSE_CELLS // cells)
        return (rows[start : start + size] for start in range(0, len(rows), size))

    def _test_dense(self, values: np.ndarray, sieve: Sieve) -> Statistics:
        parts = self._dense_parts(np.arange(len(values)), sieve)
        fitted = zip(*(self._fit_dense(values[rows[0] : rows[-1] + 1], sieve) for rows in parts))
        linear, scored, curved, n, unit = (np.concatenate(part, axis=-1) for part in fitted)
        return self._tests(Fit(linear), Fit(scored), Fit(curved), sieve.levels, n, unit)

    def _fit_dense(self, values: np.ndarray, sieve: Sieve) -> tuple[np.ndarray, ...]:
        columns = sieve.columns(values)
        lines = columns.values[:, : sieve.linear_size]
        linear = fit_columns(self.model.linear, lines, columns.missing)
        scored = fit_columns(self.model.scored, columns.values, columns.missing)
        curved = curvature.fit_for_curves(self.model, sieve, values, columns, scored)
        return linear.table, scored.table, curved.table, columns.n, columns.unit

    def _tests(
        self, linear: Fit, scored: Fit, curved: Fit, levels: Levels, n: np.ndarray, unit: np.ndarray
    ) -> Statistics:
        """Every statistic. `unit` is the feature's change for one unit of the line."""
        levels = LINE if self._line_only else levels
        best = best_level(scored, levels)
        slope, se, f, log_p_linear = f_test(linear)
        status = np.select(
            [n < 3, unit == 0, scored.nu < 2, scored.pivots[0] == 0, np.isnan(slope + best.log_p)],
            [Status.too_few_samples, Status.constant, Status.too_few_samples, Status.collinear,
             Status.constant_trait],
        )  # fmt: skip
        tested = np.where(status == Status.ok, 1.0, np.nan)
        scale = self.model.trait_sd / np.where(unit == 0, np.nan, unit)
        results = {
            "N": n,
            "LR": n * best.share * tested,
            "DF": best.df * tested,
            "LOG_P": best.log_p * tested,
            "LOG_P_NONLIN": curvature.log_p_curved(curved, levels) * tested,
            "BETA_LIN": slope * scale,
            "SE_LIN": se * np.abs(scale),
            "F_LIN": np.where(unit == 0, np.nan, f),
            "LOG_P_LIN": np.where(unit == 0, np.nan, log_p_linear),
            "STATUS": status.astype(np.int8),
        }
        if linear.size == 2:
            curved_too = (linear.pivots[1] > 0) & (levels is not LINE)
            departure = linear.components[1] / np.where(curved_too, linear.pivots[1], np.nan)
            results["BETA_DOM"] = departure * self.model.trait_sd * tested
        return results
