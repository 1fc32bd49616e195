"""The paper's trained network: its loss, its start, and its statistic."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import chebyshev
from scipy import special

from sqlr_cli.kernels.training import train
from sqlr_cli.kernels.vectors import LANES, aligned_zeros
from sqlr_cli.messages.wording import SMALLEST_P

_NODES_PER_M = 3.2  # interpolates the steepest unit that M allows to about 1e-5
_START_SLOPE = 4.0
_AWAKE_UNITS = 12
ENOUGH_REACHED = 10
_FULL_FIT_SLOWER = 300  # the paper's ratio of step sizes


@dataclass(frozen=True)
class Recipe:
    """Step k is step_size / log(e + k). Without `units`, there are floor(sqrt n)."""

    steps: int
    step_size: float
    units: int | None
    bound_v: float
    bound_m: float

    def units_for(self, n: int) -> int:
        return self.units or math.isqrt(n)

    def schedule(self) -> np.ndarray:
        return self.step_size / np.log(np.e + np.arange(1, self.steps + 1))


def to_unit_range(values: np.ndarray) -> np.ndarray:
    low, high = values.min(axis=-1, keepdims=True), values.max(axis=-1, keepdims=True)
    return (2 * (values - low) - (high - low)) / np.where(high > low, high - low, 1)


class Loss:
    """The mean squared error, as a quadratic form in the network's values at some points.

    For one input those are its distinct values, if few, or else Chebyshev nodes from which the
    samples' values are interpolated. So a step's cost does not grow with the sample.
    """

    def __init__(self, inputs: np.ndarray, bound_m: float) -> None:
        n = inputs.shape[1]
        nodes = 8 * math.ceil(_NODES_PER_M * max(bound_m, 5) / 8)
        self.points, self._group, self._interpolation = inputs, np.arange(n), None
        if len(inputs) == 1:
            distinct, self._group = np.unique(inputs[0], return_inverse=True)
            self.points = distinct[None]
        self.gram = np.bincount(self._group)[None] / n
        if len(inputs) == 1 and self.points.shape[1] > nodes:
            self.points = chebyshev.chebpts1(nodes)[None]
            at_samples, at_nodes = (
                chebyshev.chebvander(x[0], nodes - 1) for x in (inputs, self.points)
            )
            self._interpolation = at_samples @ np.linalg.inv(at_nodes)
            self.gram = self._interpolation.T @ self._interpolation / n

    def minimise(
        self, response: np.ndarray, start: np.ndarray, steps: np.ndarray, recipe: Recipe
    ) -> tuple[float, np.ndarray]:
        """The least mean squared error of any feasible iterate, and that iterate."""
        if self._interpolation is None:
            target = np.bincount(self._group, response) / len(response)
        else:
            target = response @ self._interpolation / len(response)
        units = (len(start) - 1) // (len(self.points) + 2)
        points, gram, target = map(_in_vectors, (self.points, self.gram, target))
        work, best = aligned_zeros((units + 2, len(target)), float), start.copy()
        bounds = recipe.bound_v, recipe.bound_m
        loss = train(points, gram, target, steps, *bounds, start.copy(), best, work)
        return loss + float(np.mean(response**2)), best


def _in_vectors(values: np.ndarray) -> np.ndarray:
    """Padded with points that have no weight in the loss."""
    points = values.shape[-1]
    padded = aligned_zeros((*values.shape[:-1], points + -points % LANES), float)
    padded[..., :points] = values
    return padded


def spread_start(units: int, bound_m: float) -> np.ndarray:
    """Zero output weights, and units that turn on outwards from evenly spaced points.

    Any shape is then within reach at once. The paper's step sizes diverge when many units are on
    together, so all but the first few turn on only near or beyond the ends of the range.
    """
    index = np.arange(units)
    slope = min(_START_SLOPE, 0.4 * bound_m)
    awake = min(units, _AWAKE_UNITS)
    bias = np.where(index < awake, -slope * (index // 2) / math.ceil(awake / 2), -0.6 * bound_m)
    slopes = np.where(index < awake, slope, 0.3 * bound_m) * (-1) ** index
    return np.r_[np.zeros(units + 1), np.column_stack([bias, slopes]).ravel()]


def random_start(rng: np.random.Generator, units: int, inputs: int, bound_m: float) -> np.ndarray:
    """Hidden weights of random direction at a share of their bound, and normal output weights."""
    hidden = rng.normal(size=(units, inputs + 1))
    hidden *= 0.6 * bound_m / np.abs(hidden).sum(axis=1, keepdims=True)
    return np.r_[0, rng.normal(size=units), hidden.ravel()]


class AloneTest:
    """One feature against the mean."""

    def __init__(self, values: np.ndarray, recipe: Recipe) -> None:
        self._recipe, self._steps = recipe, recipe.schedule()
        self._loss = Loss(to_unit_range(values)[None], recipe.bound_m)
        self._start = spread_start(recipe.units_for(len(values)), recipe.bound_m)

    def run(self, response: np.ndarray) -> tuple[float, np.ndarray]:
        """LR for a response with mean 0, and the null model's fitted values."""
        full, _ = self._loss.minimise(response, self._start, self._steps, self._recipe)
        return _likelihood_ratio(len(response), np.mean(response**2), full), np.zeros(len(response))


class GivenOthersTest:
    """A network of the other features, then the same with this one added at zero weight."""

    def __init__(
        self, values: np.ndarray, others: np.ndarray, recipe: Recipe, rng: np.random.Generator
    ) -> None:
        self._recipe, self._steps = recipe, recipe.schedule()
        self._inputs = to_unit_range(np.vstack([others, values]))
        self._units = recipe.units_for(len(values))
        self._start = random_start(rng, self._units, len(others), recipe.bound_m)
        output = self._start[: self._units + 1]
        output *= min(1, recipe.bound_v / 2 / np.abs(output).sum())
        self._null, self._full = (
            Loss(x, recipe.bound_m) for x in (self._inputs[:-1], self._inputs)
        )

    def run(self, response: np.ndarray) -> tuple[float, np.ndarray]:
        null, weights = self._null.minimise(response, self._start, self._steps, self._recipe)
        output, hidden = (
            weights[: self._units + 1],
            weights[self._units + 1 :].reshape(self._units, -1),
        )
        start = np.r_[output, np.column_stack([hidden, np.zeros(self._units)]).ravel()]
        full, _ = self._full.minimise(response, start, self._steps / _FULL_FIT_SLOWER, self._recipe)
        active = special.expit(hidden[:, :1] + hidden[:, 1:] @ self._inputs[:-1])
        return _likelihood_ratio(len(response), null, full), output[0] + output[1:] @ active


def _likelihood_ratio(n: int, null: float, full: float) -> float:
    return float(max(n * (null - full) / null, 0))


def trained_statistics(
    test: AloneTest | GivenOthersTest,
    response: np.ndarray,
    permutations: int,
    rng: np.random.Generator,
) -> tuple[float, float, float]:
    """LR, its chi-square(1) p-value, and its p-value among permutations of the null residuals.

    The permutations stop at the tenth that reaches LR, which keeps the p-value valid (Besag and
    Clifford's sequential test).
    """
    observed, fitted = test.run(response)
    chi_square = max(float(special.chdtrc(1, observed)), SMALLEST_P)
    reached = 0
    for done in range(1, permutations + 1):
        permuted = fitted + rng.permutation(response - fitted)
        reached += test.run(permuted)[0] >= observed * (1 - 1e-9)
        if reached == ENOUGH_REACHED:
            return observed, chi_square, reached / done
    return observed, chi_square, (reached + 1) / (permutations + 1) if permutations else np.nan
