"""Situations in which no feature has an effect, or only a straight one.

Each is a way in which a test that assumes normal errors of equal variance goes wrong.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from sqlr_cli.algebra.basis import standardise
from sqlr_cli.simulate.draws import draw_counts
from validation.cohorts import named, scan

_TRAITS_AT_ONCE = 25


@dataclass(frozen=True)
class Null:
    """`trait` draws from (rng, covariates); `drift` of the covariates moves every feature.

    Covariate 0 is a standardised age and covariate 1 a group, 0 or 1.
    """

    trait: Callable[[np.random.Generator, np.ndarray], np.ndarray]
    drift: Callable[[np.ndarray], np.ndarray] = lambda c: np.zeros(1)
    covariates: int = 2
    missing: float = 0.0


def _noise(rng, c):
    return rng.normal(size=c.shape[1])


def _normal(rng, c):
    return 0.3 * c[0] + 0.5 * c[1] + _noise(rng, c)


def _zeros(rng, c):
    latent = _normal(rng, c)
    return np.maximum(latent - np.quantile(latent, 0.8), 0)


def _follows_age(c):
    return 0.5 * c[0]


def _follows_group(c):
    return 1.5 * (c[1] - 0.5)


NULLS = {
    "normal": Null(_normal),
    "missing values": Null(_normal, _follows_age, missing=0.05),
    "log-normal": Null(lambda rng, c: np.exp(_normal(rng, c))),
    "heavy tails": Null(lambda rng, c: 0.3 * c[0] + rng.standard_t(3, c.shape[1])),
    "80% zeros": Null(_zeros, _follows_age),
    "curved in age": Null(lambda rng, c: 0.6 * c[0] ** 2 + _normal(rng, c), _follows_age),
    "unequal variance": Null(lambda rng, c: (1 + c[1]) * _noise(rng, c), _follows_group),
    "unequal, heavy tails": Null(
        lambda rng, c: (1 + c[1]) * rng.standard_t(3, c.shape[1]), _follows_group
    ),
    "40 covariates": Null(_normal, covariates=40),
}


def draw_covariates(rng, count, n):
    covariates = rng.normal(size=(count, n))
    covariates[0] = standardise(rng.uniform(size=n))
    covariates[1] = rng.permutation(n) % 2
    return covariates


def draw_features(rng, null, covariates, kind, count):
    """Calls with MAF from 1%, evenly on the log scale, or continuous values."""
    n, drift = covariates.shape[1], null.drift(covariates)
    if kind == "genotypes":
        maf = np.exp(rng.uniform(np.log(0.01), np.log(0.5), (count, 1)))
        frequency = special.expit((special.logit(maf) + drift).astype(np.float32))
        return {"calls": draw_counts(rng, frequency, n, null.missing)}
    values = 2 * drift + rng.normal(size=(count, n))
    values[::2] = np.exp(values[::2] / 2)
    return {"values": np.where(rng.random((count, n)) < null.missing, np.nan, values)}


def null_scans(null, kind, n, tests, seed):
    """Yield the results of about `tests` null features.

    Many traits share a panel of features, since drawing a panel costs more than scanning it.
    """
    rng = np.random.default_rng(seed)
    size = min(
        max(tests // (400 if n < 5000 else 120), 500),
        16_000,
        400_000_000 // n if kind == "genotypes" else 2000,
    )
    for done in range(0, tests // size, _TRAITS_AT_ONCE):
        covariates = draw_covariates(rng, null.covariates, n)
        count = min(_TRAITS_AT_ONCE, tests // size - done)
        traits = [null.trait(rng, covariates) for _ in range(count)]
        yield scan(traits, named(covariates), **draw_features(rng, null, covariates, kind, size))


def _skewed(rng, n):
    return standardise(rng.lognormal(size=n))


def _straight(draw_x, noise, share=0.3, wild=None):
    def draw(rng, n):
        x = draw_x(rng, n).astype(float)
        slope = np.sqrt(share / (1 - share)) / (x.std() or 1)
        if wild == "real":
            x[0] = 30
        traits = [slope * x + noise(rng, n) for _ in range(_TRAITS_AT_ONCE)]
        if wild == "mistyped":
            x[0] = 30
        return x, np.array(traits)

    return draw


def _gaussian(rng, n):
    return rng.normal(size=n)


STRAIGHT = {
    "normal noise": _straight(_gaussian, _gaussian),
    "skewed noise": _straight(_gaussian, _skewed),
    "skewed noise, weak line": _straight(_gaussian, _skewed, share=0.01),
    "skewed feature": _straight(lambda rng, n: rng.lognormal(size=n), _gaussian),
    "genotype, skewed noise": _straight(lambda rng, n: rng.binomial(2, 0.2, n), _skewed),
    "a wild value on the line": _straight(_gaussian, _gaussian, wild="real"),
    "a wild value off the line": _straight(_gaussian, _gaussian, wild="mistyped"),
}


def straight_scans(draw, n, tests, seed):
    """Yield the results of features whose effect is straight, each with several traits."""
    rng = np.random.default_rng(seed)
    for _ in range(tests // _TRAITS_AT_ONCE):
        x, traits = draw(rng, n)
        covariates = draw_covariates(rng, 2, n)
        yield scan(traits + 0.3 * covariates[1], named(covariates), values=x)
