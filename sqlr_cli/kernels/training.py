"""The paper's network and its constrained subgradient method.

f(x) = a_0 + sum_j a_j sigmoid(b_j + w_j'x), with sum |a| <= V and |b_j| + sum |w_j| <= M.
`output` holds a, and row j of `hidden` holds b_j and w_j.
"""

from typing import Any

import numpy as np
from numba import types

from sqlr_cli.kernels.jit import helper, kernel, reads, writes
from sqlr_cli.kernels.vectors import LANES, clip, load, scalar, store, sum_lanes, zeros_like


@helper
def _root_of_exp(z: Any) -> Any:
    """exp(-z / 32), good to 1e-11 in the sigmoid: the library's exp does not vectorise."""
    u = clip(z, 30.0) * (-1 / 32)
    square = u * u
    high = (1 / 24 + u * (1 / 120)) + square * (1 / 720 + u * (1 / 5040) + square * (1 / 40320))
    return (1.0 + u) + square * (1 / 2 + u * (1 / 6)) + square * square * high


@helper
def _forward(
    inputs: np.ndarray,
    output: np.ndarray,
    hidden: np.ndarray,
    active: np.ndarray,
    fitted: np.ndarray,
) -> None:
    """In short loops, whose turns the processor can overlap."""
    d, points = inputs.shape
    for p in range(0, points, LANES):
        first = load(inputs, p)
        for j in range(len(hidden)):
            z = scalar(hidden, j * (d + 1)) + scalar(hidden, j * (d + 1) + 1) * first
            store(active, j * points + p, z)
        for i in range(1, d):
            value = load(inputs, i * points + p)
            for j in range(len(hidden)):
                z = load(active, j * points + p) + scalar(hidden, j * (d + 1) + i + 1) * value
                store(active, j * points + p, z)
    for at in range(0, active.size, LANES):
        store(active, at, _root_of_exp(load(active, at)))
    for at in range(0, active.size, LANES):
        power = load(active, at)
        for _ in range(5):
            power = power * power
        store(active, at, 1.0 / (1.0 + power))
    for p in range(0, points, LANES):
        total = zeros_like(fitted) + output[0]
        for j in range(len(hidden)):
            total = total + scalar(output, j + 1) * load(active, j * points + p)
        store(fitted, p, total)


@helper
def _loss(gram: np.ndarray, target: np.ndarray, fitted: np.ndarray, slope: np.ndarray) -> float:
    """f'Gf - 2 f'h; fills `slope` with its derivative. A G of one row is a diagonal."""
    points, loss = len(fitted), zeros_like(fitted)
    for p in range(0, points, LANES):
        pulled = load(gram, p) * load(fitted, p)
        if len(gram) > 1:
            pulled = zeros_like(fitted)
            for q in range(points):
                pulled = pulled + fitted[q] * load(gram, q * points + p)
        store(slope, p, 2.0 * (pulled - load(target, p)))
        loss = loss + load(fitted, p) * (pulled - 2.0 * load(target, p))
    return sum_lanes(loss)


@helper
def _descend(
    inputs: np.ndarray,
    output: np.ndarray,
    hidden: np.ndarray,
    active: np.ndarray,
    slope: np.ndarray,
    step: float,
) -> None:
    d, points = inputs.shape
    for j in range(len(hidden)):
        along_output = along_bias = along = zeros_like(slope)
        for p in range(0, points, LANES):
            value = load(active, j * points + p)
            part = load(slope, p) * value
            along_output, part = along_output + part, part - part * value
            along_bias, along = along_bias + part, along + part * load(inputs, p)
            store(active, j * points + p, part)
        scale = step * output[j + 1]
        output[j + 1] -= step * sum_lanes(along_output)
        hidden[j, 0] -= scale * sum_lanes(along_bias)
        hidden[j, 1] -= scale * sum_lanes(along)
        for i in range(1, d):
            along = zeros_like(slope)
            for p in range(0, points, LANES):
                along = along + load(active, j * points + p) * load(inputs, i * points + p)
            hidden[j, i + 1] -= scale * sum_lanes(along)
    along = zeros_like(slope)
    for p in range(0, points, LANES):
        along = along + load(slope, p)
    output[0] -= step * sum_lanes(along)


@helper
def _restore_constraint(
    output: np.ndarray, hidden: np.ndarray, bound_v: float, bound_m: float, step: float
) -> bool:
    """Step along the most violated constraint, if any is."""
    worst, unit = -bound_v, -1
    for j in range(len(output)):
        worst += abs(output[j])
    for j in range(len(hidden)):
        excess = abs(hidden[j, 0]) + abs(hidden[j, 1]) - bound_m
        if hidden.shape[1] > 2:
            for i in range(2, hidden.shape[1]):
                excess += abs(hidden[j, i])
        if excess > worst:
            worst, unit = excess, j
    if worst <= 0:
        return False
    if unit < 0:
        for j in range(len(output)):
            output[j] -= step * np.sign(output[j])
    else:
        for i in range(hidden.shape[1]):
            hidden[unit, i] -= step * np.sign(hidden[unit, i])
    return True


@kernel(
    reads("float64", 2), reads("float64", 2), reads("float64"), reads("float64"), types.float64,
    types.float64, writes("float64"), writes("float64"), writes("float64", 2),
)  # fmt: skip
def train(
    inputs: np.ndarray,
    gram: np.ndarray,
    target: np.ndarray,
    steps: np.ndarray,
    bound_v: float,
    bound_m: float,
    weights: np.ndarray,
    best: np.ndarray,
    work: np.ndarray,
) -> float:
    """Take the steps from `weights`, the output's and then the hidden layer's.

    Leaves the best feasible iterate in `best`, and returns its loss. `work` has a row for each
    hidden unit, and two more.
    """
    units = len(work) - 2
    output, hidden = weights[: units + 1], weights[units + 1 :].reshape(units, -1)
    active, fitted, slope = work[:units], work[units], work[units + 1]
    least = np.inf
    for k in range(len(steps) + 1):
        step = steps[k] if k < len(steps) else 0.0  # the last iterate is only scored
        if _restore_constraint(output, hidden, bound_v, bound_m, step):
            continue
        _forward(inputs, output, hidden, active, fitted)
        loss = _loss(gram, target, fitted, slope)
        if loss < least:
            least = loss
            for at in range(len(weights)):
                best[at] = weights[at]
        _descend(inputs, output, hidden, active, slope, step)
    return least
