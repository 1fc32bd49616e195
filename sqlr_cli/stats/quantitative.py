"""The fits of a quantitative trait: the F-test on the trait as given, and SQLR on its scores."""

import numpy as np

from sqlr_cli.stats import curvature
from sqlr_cli.stats.design import Fit, fit_columns
from sqlr_cli.stats.levels import f_test
from sqlr_cli.stats.null_model import NullModel
from sqlr_cli.stats.scanner import Fits, Scanner, Statistics, heterozygote_departure
from sqlr_cli.stats.sieves import Columns, Sieve
from sqlr_cli.stats.view import SampleView


class QuantitativeScanner(Scanner):
    def __init__(self, model: NullModel, view: SampleView, line_only: bool = False) -> None:
        super().__init__([model.linear, model.scored], view, line_only)
        self.model = model

    def _from_sums(
        self, fits: list[Fit], n: np.ndarray, unit: np.ndarray
    ) -> tuple[Fits, np.ndarray]:
        linear, scored = fits
        redo = curvature.has_strong_line(self.model, scored)
        return Fits(self._f_test(linear), scored, scored, n, unit), redo

    def _from_columns(self, values: np.ndarray, sieve: Sieve, columns: Columns) -> Fits:
        lines = columns.values[:, : sieve.linear_size]
        linear = fit_columns(self.model.linear, lines, columns.missing)
        scored = fit_columns(self.model.scored, columns.values, columns.missing)
        curved = curvature.fit_for_curves(self.model, sieve, values, columns, scored)
        return Fits(self._f_test(linear), scored, curved, columns.n, columns.unit)

    def _f_test(self, fit: Fit) -> Statistics:
        (slope, se, f, log_p), sd = f_test(fit), self.model.trait_sd
        line = {"BETA_LIN": sd * slope, "SE_LIN": sd * se, "F_LIN": f, "LOG_P_LIN": log_p}
        return line | heterozygote_departure(fit, sd)
