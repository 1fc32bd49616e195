"""The linear test of a quantitative trait, on the trait as given."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sqlr_cli.algebra.design import Design, Fit, fit_columns
from sqlr_cli.algebra.genotype_sieve import Statistics, Summed
from sqlr_cli.algebra.levels import joint_f_test, residual_variance
from sqlr_cli.algebra.sieves import Columns


@dataclass(frozen=True)
class FTest:
    """The design's residual is in the trait's SDs."""

    design: Design
    trait_sd: float
    plain: Sequence[np.ndarray] = ()

    def from_sums(self, summed: Summed, lister: object) -> tuple[Statistics, np.ndarray]:
        return self._statistics(summed.fits[0]), np.zeros(len(summed.unit), bool)

    def from_columns(self, columns: Columns) -> Statistics:
        return self._statistics(fit_columns(self.design, columns.linear, columns.missing))

    def fit_lines(self, lines: Columns) -> Fit:
        return fit_columns(self.design, lines.values, lines.missing)

    def from_carriers(self, columns: object, fit: Fit) -> Statistics:
        return self._statistics(fit)

    def second_slope(self, fit: Fit, columns: Columns | None) -> tuple[np.ndarray, np.ndarray]:
        statistics = self._statistics(fit)
        return statistics["BETA_DOM"], statistics["SE_DOM"]

    def _statistics(self, fit: Fit) -> Statistics:
        f, log_p = joint_f_test(fit, 1)
        statistics = {"F_LIN": f, "LOG_P_LIN": log_p}
        for column, name in enumerate(("LIN", "DOM")[: fit.size]):
            is_fitted = (fit.pivots[column] > 0) & ~np.isnan(f)
            unit = self.trait_sd / np.where(is_fitted, fit.pivots[column], np.nan)
            statistics[f"BETA_{name}"] = unit * fit.components[column]
            statistics[f"SE_{name}"] = unit * np.sqrt(residual_variance(fit, column + 1))
        return statistics
