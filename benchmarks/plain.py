"""Plain versions of two algorithms, as yardsticks: python -m benchmarks.plain NAME COUNT."""

import math
import sys

import numpy as np


def train(x, y, units, steps):
    a, w, b = np.zeros(units + 1), np.linspace(-4, 4, units), np.linspace(-4, 0, units)
    hidden, gradient = np.empty(units), np.empty((3, units + 1))
    for k in range(1, steps + 1):
        gradient[:] = 0
        for i in range(len(x)):
            error = a[units] - y[i]
            for j in range(units):
                hidden[j] = 1 / (1 + math.exp(-b[j] - w[j] * x[i]))
                error += a[j] * hidden[j]
            gradient[0, units] += error
            for j in range(units):
                inner = error * a[j] * hidden[j] * (1 - hidden[j])
                gradient[0, j] += error * hidden[j]
                gradient[1, j] += inner
                gradient[2, j] += inner * x[i]
        step = 2 * 0.8 / math.log(math.e + k) / len(x)
        a -= step * gradient[0]
        b -= step * gradient[1, :units]
        w -= step * gradient[2, :units]
    return a


def training(genes):
    """A compiled loop over samples and units, at n = 464."""
    import numba

    compiled, rng = numba.njit(fastmath=True)(train), np.random.default_rng(0)
    for _ in range(genes):
        compiled(rng.uniform(-1, 1, 464), rng.normal(size=464), 21, 30_000)


def screening(draws):
    """One step of 20,000 features x 500 samples: a cumulative sum for each draw."""
    rng = np.random.default_rng(0)
    residuals = rng.normal(size=(20_000, 500))
    for _ in range(draws):
        signed = residuals * rng.choice([-1.0, 1.0], 500)
        signed -= signed.mean(axis=1, keepdims=True)
        np.max(np.sum(np.cumsum(signed, axis=1) ** 2, axis=1) / np.sum(signed**2, axis=1))


if __name__ == "__main__":
    {"training": training, "screening": screening}[sys.argv[1]](int(sys.argv[2]))
