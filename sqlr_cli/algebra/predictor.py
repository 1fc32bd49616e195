"""The sieve of a predictor: a number, a factor, or a point on a cycle."""

from dataclasses import dataclass

import numpy as np

from sqlr_cli.algebra.levels import Levels
from sqlr_cli.algebra.sieves import CONTINUOUS_SIEVE

_HARMONICS = Levels((2, 4, 8), (0.7, 0.2, 0.1), lines=2)


@dataclass(frozen=True)
class PredictorSieve:
    """`columns` are [column, sample]. A single line changes by 1 for `unit` of the predictor."""

    columns: np.ndarray
    levels: Levels
    unit: float = np.nan

    @classmethod
    def of(cls, values: np.ndarray, is_factor: bool, period: float | None) -> PredictorSieve:
        """A cycle's lines are its first cosine and sine, and a factor's are all its contrasts."""
        if period is not None:
            angles = (
                2 * np.pi * np.outer(np.arange(1, _HARMONICS.ends[-1] // 2 + 1), values / period)
            )
            waves = np.stack([np.cos(angles), np.sin(angles)], axis=1).reshape(-1, len(values))
            return cls(np.round(waves, 12), _HARMONICS)  # or the sine of a half turn would vary
        if is_factor and len(present := np.unique(values)) > 2:
            count = len(present) - 1
            return cls(1.0 * (values == present[1:, None]), Levels((count,), (1.0,), count))
        columns = CONTINUOUS_SIEVE.columns(values[None])
        return cls(columns.values[0], CONTINUOUS_SIEVE.levels, float(columns.unit[0]))

    @property
    def lines(self) -> np.ndarray:
        return self.columns[: self.levels.lines]
