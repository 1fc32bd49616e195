"""The scale on which a trait is its covariates' effects plus noise.

On any other scale the residuals' centre, spread and skew follow the fitted mean, and so does every
feature that follows the covariates. The scales depend on neither the trait's units nor its origin.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from sqlr_cli.algebra.basis import orthonormalise, standardise
from sqlr_cli.algebra.scores import normal_scores
from sqlr_cli.models.continuous.residuals import rank_residuals
from sqlr_cli.models.ties import Ties

_BENDS = (0.3, 1, 3, 10, 100, 1000)
_DOUBTFUL = 0.01  # the p-value below which normal scores have rivals
_CLEARLY = 4.0  # the fall in chi-square for which a simpler scale gives way
_MOST_SAMPLES = 8000  # on which the rivals are compared


@dataclass(frozen=True)
class Scale:
    """Normal scores if `bend` is None, and the trait's own scale if it is 0.

    Otherwise log(1 + |bend| u), where u is the distance from the least value (from the greatest,
    for a negative bend) in median distances. The trait's logarithm is one of these.
    """

    bend: float | None = None

    @property
    def name(self) -> str:
        return (
            "normal scores"
            if self.bend is None
            else "a log scale"
            if self.bend
            else "its own scale"
        )

    def __call__(self, traits: np.ndarray, step: float = 0.0) -> np.ndarray:
        """With an SD of about 1. `step` is what the traits were rounded to, if that matters."""
        if self.bend is None:
            return normal_scores(traits, step)
        if not self.bend:
            return standardise(traits)
        return standardise(np.sign(self.bend) * np.log1p(self._distances(traits)))

    def _distances(self, traits: np.ndarray) -> np.ndarray:
        assert self.bend
        distances = np.sign(self.bend) * traits
        distances -= distances.min(axis=-1, keepdims=True)
        unit = np.maximum(np.median(distances, axis=-1, keepdims=True), 1e-12)
        return abs(self.bend) * distances / unit

    def log_slopes(self, trait: np.ndarray, scaled: np.ndarray) -> float:
        """The sum of the log slopes from a trait to its `scaled` values, for a likelihood."""
        if not self.bend:
            return float(len(trait) * np.log(np.ptp(scaled) / np.ptp(trait)))
        logs = np.log1p(distances := self._distances(trait))
        stretch = distances.max() / np.ptp(trait) * np.ptp(scaled) / logs.max()
        return float(len(trait) * np.log(stretch) - logs.sum())


def choose_scale(trait: np.ndarray, ties: Ties, basis: np.ndarray) -> Scale:
    """Normal scores, unless their residuals depend on the fitted mean and another's do less."""
    if len(basis) == 1:
        return Scale()
    statistic, df, fitted = _dependence(basis, ties.scores, ties.rounding_step(ties.scores))
    if not df or special.chdtrc(df, statistic) > _DOUBTFUL:
        return Scale()
    rows = np.argsort(fitted, kind="stable")[:: -(-len(trait) // _MOST_SAMPLES)]
    basis = orthonormalise(basis[:, rows])[0]

    def cost(bend: float | None) -> float:
        scaled = ties.scores if bend is None else Scale(bend)(trait)
        penalty = _CLEARLY * ((bend is not None) + bool(bend))
        return _dependence(basis, scaled[rows], ties.rounding_step(scaled))[0] + penalty

    costs = {bend: cost(bend) for bend in (None, 0.0)}
    if min(costs.values()) > 2 * _CLEARLY + df:
        costs |= {side * bend: cost(side * bend) for side in (1, -1) for bend in _BENDS}
        for factor in (1.8, 1.3):
            if best := min(costs, key=costs.__getitem__):
                costs |= {bend: cost(bend) for bend in (best * factor, best / factor)}
    return Scale(min(costs, key=costs.__getitem__))


def _dependence(
    basis: np.ndarray, scaled: np.ndarray, step: float
) -> tuple[float, int, np.ndarray]:
    """A chi-square for the residuals' dependence on the fitted mean, its df, and that mean."""
    residual, scores = rank_residuals(basis, scaled, step)
    fitted = scaled - residual
    moments, trends = (_polynomials(values) for values in (scores, normal_scores(fitted)))
    cross = moments @ trends.T
    return len(scaled) * float(np.sum(cross**2)), max(cross.size - 1, 0), fitted


def _polynomials(values: np.ndarray) -> np.ndarray:
    squares = values * values
    return orthonormalise(np.array([np.ones(len(values)), values, squares, squares * values]))[0][
        1:
    ]
