"""Random genotypes, and the shapes that an effect can take."""

from collections.abc import Callable

import numpy as np

_RESOLUTION = 2**16

Shape = Callable[[np.ndarray], np.ndarray]

GENOTYPE_SHAPES: dict[str, Shape] = {
    "additive": lambda g: g,
    "recessive": lambda g: g == 2,
    "overdominant": lambda g: g == 1,
}
CURVE_SHAPES: dict[str, Shape] = {
    "straight": lambda z: z,
    "u_shaped": lambda z: z**2,
    "wave": lambda z: np.sin(2.5 * z),
}


def draw_counts(
    rng: np.random.Generator, frequency: np.ndarray, samples: int, missing: float = 0.0
) -> np.ndarray:
    """Allele counts [variant, sample] in Hardy-Weinberg proportions; 3 is a missing call.

    `frequency` has a row for each variant, and one column or a column for each sample.
    """
    draws = rng.integers(_RESOLUTION, size=(len(frequency), samples), dtype=np.uint16)

    def past(share: np.ndarray | float) -> np.ndarray:
        limit = np.minimum(np.rint(share * _RESOLUTION), _RESOLUTION - 1).astype(np.uint16)
        return (draws >= limit).view(np.int8)

    called = 1 - missing
    counts = past(called * (1 - frequency) ** 2) + past(called * (1 - frequency**2))
    return counts + past(called) if missing else counts


def draw_table1(rng: np.random.Generator, samples: int) -> tuple[np.ndarray, np.ndarray]:
    """The six features and the trait of the SQLR paper's Table 1. The sixth has no effect."""
    x = rng.uniform(-1, 1, (6, samples))
    return x, table1_mean(x) + rng.normal(size=samples)


def table1_mean(x: np.ndarray) -> np.ndarray:
    return 8 + x[0] * x[1] + np.exp(x[2] * x[3]) + 0.1 * x[4]


def effect(shape: Shape, values: np.ndarray) -> np.ndarray:
    """A shape of the values, with mean 0 and variance 1."""
    shaped = np.asarray(shape(values), float)
    return (shaped - shaped.mean()) / (shaped.std() or 1)
