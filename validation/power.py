"""Power on nine shapes of effect, beside the F-test, a spline and mgcv."""

import tempfile
from pathlib import Path

import numpy as np
from scipy import stats

from sqlr_cli.algebra.basis import standardise
from sqlr_cli.simulate.draws import effect
from validation.cohorts import named, scan
from validation.findings import Finding, Skipped, run_r
from validation.nulls import draw_covariates

ALPHA = 1e-4
NONCENTRALITY = 30
SAMPLES = 464
_TRAITS = 10  # for each draw of the feature

# Each is a function of the standardised feature.
SHAPES = {
    "line": lambda z: z,
    "square": lambda z: z**2,
    "absolute value": np.abs,
    "step at the median": lambda z: z > np.median(z),
    "step at the top fifth": lambda z: z > np.quantile(z, 0.8),
    "hinge": lambda z: np.maximum(z, 0),
    "bump": lambda z: np.exp(-2 * z**2),
    "slow wave": lambda z: np.sin(2 * z),
    "fast wave": lambda z: np.sin(3 * z),
}
FEATURES = {
    "normal": lambda rng, n: rng.normal(size=n),
    "uniform": lambda rng, n: rng.uniform(size=n),
    "log-normal": lambda rng, n: rng.lognormal(sigma=0.5, size=n),
}
MGCV = """
d <- matrix(readBin(commandArgs(TRUE)[1], "double", 1e8), as.integer(commandArgs(TRUE)[2]))
for (i in seq(1, ncol(d), 2)) {
  x <- d[, i]; y <- d[, i + 1]
  cat(summary(gam(y ~ s(x), method = "REML"))$s.table[, "p-value"], "")
}
"""


def draw(rng, shape, feature, n, covariates=0):
    """The noncentrality is what remains after the covariates have taken their df."""
    x = FEATURES[feature](rng, n)
    signal = np.sqrt(NONCENTRALITY / (n - covariates)) * effect(SHAPES[shape], standardise(x))
    return x, signal + rng.normal(size=(_TRAITS, n))


def our_p_values(x, traits, covariates=()):
    return scan(traits, named(covariates), values=x)[["P", "P_LIN"]].to_numpy()


def spline_p_value(x, y):
    """The F-test of a natural cubic spline with knots at the ends and the quartiles."""
    knots = np.quantile(x, np.linspace(0, 1, 5))
    cubes = np.maximum(x[:, None] - knots, 0) ** 3
    slopes = (cubes[:, :-1] - cubes[:, -1:]) / (knots[-1] - knots[:-1])
    design = np.column_stack([np.ones(len(x)), x, slopes[:, :-1] - slopes[:, -1:]])
    left = np.linalg.lstsq(design, y, rcond=None)[1][0]
    return stats.f.sf((len(y) * y.var() / left - 1) * (len(y) - 5) / 4, 4, len(y) - 5)


def mgcv_power(pairs):
    with tempfile.TemporaryDirectory() as folder:
        np.array(pairs).tofile(path := Path(folder) / "pairs")
        try:
            printed = run_r("mgcv", MGCV, path, SAMPLES)
        except Skipped:
            return np.nan
    return np.mean(np.array(printed.split(), float) < ALPHA)


def nine_shapes(replicates=300, mgcv_replicates=50):
    """Power at 1e-4, n = 464 and noncentrality 30, over three distributions of the feature."""
    rng, rows = np.random.default_rng(1), []

    def beside(row):
        return "F-test {:.2f}, 4-df spline {:.2f}, mgcv {:.2f}".format(*row[1:])

    for shape in SHAPES:
        draws = [
            draw(rng, shape, f, SAMPLES) for _ in range(replicates // _TRAITS) for f in FEATURES
        ]
        pairs = [(x, traits[i]) for i in range(_TRAITS) for x, traits in draws]
        ours = np.concatenate([our_p_values(*each) for each in draws])
        spline = np.mean([spline_p_value(*pair) < ALPHA for pair in pairs])
        mgcv = mgcv_power(pairs[: 3 * mgcv_replicates]) if mgcv_replicates else np.nan
        rows.append([*np.mean(ours < ALPHA, axis=0), spline, mgcv])
        yield Finding(shape, rows[-1][0], beside=beside(rows[-1]))
    mean = np.mean(rows, axis=0)
    yield Finding("mean", mean[0], low=0.64, beside=beside(mean))


def straight_line(replicates=3000):
    """The power that SQLR gives up to the F-test when the effect is straight."""
    rng = np.random.default_rng(2)
    for n, count in ((SAMPLES, 0), (200, 40)):
        p = []
        for _ in range(replicates // _TRAITS):
            x, y = draw(rng, "line", "normal", n, count)
            covariates = draw_covariates(rng, count, n) if count else np.empty((0, n))
            p.extend(our_p_values(x, y + 0.3 * covariates[:2].sum(axis=0), covariates))
        ours, f_test = np.mean(np.array(p) < ALPHA, axis=0)
        beside = f"SQLR {ours:.3f}, F-test {f_test:.3f}"
        yield Finding(f"n = {n}, {count} covariates: loss", f_test - ours, high=0.04, beside=beside)


CHECKS = [nine_shapes, straight_line]
