"""The SQLR paper's own experiments: Table 1, and the trained network's chi-square p-value."""

import numpy as np
from scipy import special

from sqlr_cli.jobs.training import recipe_for
from sqlr_cli.options import Training
from sqlr_cli.simulate.draws import draw_table1, table1_mean
from sqlr_cli.stats.basis import standardise
from sqlr_cli.stats.joint import JointModels
from sqlr_cli.stats.network import AloneTest, GivenOthersTest, trained_statistics
from sqlr_cli.stats.terms import Covariate
from validation.findings import Finding, in_parallel, share_finding
from validation.nulls import everyone

ALPHA = 0.05
# Shen, Jiang, Sakhanenko and Lu, Table 1: the share of runs with p < 0.05 for X1 to X6.
PUBLISHED = {
    100: (0.072, 0.058, 0.052, 0.064, 0.074, 0.054),
    500: (0.072, 0.088, 0.062, 0.072, 0.202, 0.058),
    1000: (0.080, 0.152, 0.104, 0.132, 0.406, 0.046),
    3000: (0.326, 0.504, 0.308, 0.486, 0.904, 0.042),
    5000: (0.818, 0.932, 0.812, 0.920, 0.978, 0.060),
}
TRAINED_RUNS = {5000: 1, 3000: 2, 1000: 6, 500: 12, 400: 4, 100: 40}  # a fit takes up to 20 s


def default_tests(x, y, features=range(6)):
    """P and P_LIN of features, each given the others."""
    named = [Covariate(f"X{i}", row) for i, row in enumerate(x)]
    models, view = JointModels(y, [], named, False), everyone(len(y))
    tests = [models.scanner(i, view, False).test_values(x[[i]]) for i in features]
    return np.exp([[test["LOG_P"][0], test["LOG_P_LIN"][0]] for test in tests])


def default_rates(n, runs):
    rng = np.random.default_rng(n)
    return np.mean([default_tests(*draw_table1(rng, n)) < ALPHA for _ in range(runs)], axis=0)


def trained_rates(n, runs):
    rng, recipe, p = np.random.default_rng(n), recipe_for(Training(), given_others=True), []
    for x, y in (draw_table1(rng, n) for _ in range(runs)):
        tests = (GivenOthersTest(x[i], np.delete(x, i, axis=0), recipe, rng) for i in range(6))
        p.append([trained_statistics(test, standardise(y), 0, rng)[1] for test in tests])
    return np.mean(np.array(p) < ALPHA, axis=0)


def table1(runs=600):
    """The share of runs with p < 0.05, for the default test; the others stand beside it."""
    defaults = list(in_parallel(default_rates, [(n, runs) for n in TRAINED_RUNS]))
    trained = in_parallel(trained_rates, TRAINED_RUNS.items())
    for n, default, network in zip(TRAINED_RUNS, defaults, trained):
        for i, (ours, f_test) in enumerate(default):
            paper = f"paper {PUBLISHED[n][i]:.2f}, " if n in PUBLISHED else ""
            beside = (
                f"{paper}trained {network[i]:.2f} ({TRAINED_RUNS[n]} runs), F-test {f_test:.2f}"
            )
            bounds = {"low": 0.95} if i < 4 and n == 400 else {}
            bounds = {4: {"low": f_test - 0.05}, 5: {"high": ALPHA + 3 * 0.22 / runs**0.5}}.get(
                i, bounds
            )
            yield Finding(f"n = {n:,}, X{i + 1}", ours, **bounds, beside=beside)


def correlated_null_hits(n, runs):
    rng, hits = np.random.default_rng(n), []
    for _ in range(runs):
        latent = np.sqrt(0.7) * rng.normal(size=n) + np.sqrt(0.3) * rng.normal(size=(6, n))
        x = 2 * special.ndtr(latent) - 1
        y = table1_mean(x) + standardise(rng.lognormal(size=n))
        hits.append(default_tests(x, y, [5])[0, 0] < ALPHA)
    return hits


def correlated_features(runs=2000):
    """X6 when the features are correlated at 0.7 and the noise is log-normal."""
    sizes = (100, 400, 1000, 5000)
    for n, hits in zip(sizes, in_parallel(correlated_null_hits, [(n, runs) for n in sizes])):
        yield share_finding(f"n = {n:,}, X6", hits, ALPHA)


def null_p_values(feature, runs, permutations):
    rng, recipe, p = np.random.default_rng(3), recipe_for(Training(), given_others=False), []
    for _ in range(runs):
        x = rng.normal(size=464) if feature == "normal" else rng.binomial(2, 0.3, 464) * 1.0
        noise = standardise(rng.normal(size=464))
        p.append(trained_statistics(AloneTest(x, recipe), noise, permutations, rng)[1:])
    return np.array(p)


def trained_network():
    """The share of null features with p < 0.05, at n = 464."""
    jobs = [("normal", 2000, 0), ("genotype", 2000, 0), ("genotype", 200, 39), ("normal", 100, 39)]
    for (feature, runs, permutations), p in zip(jobs, in_parallel(null_p_values, jobs)):
        if permutations:
            yield share_finding(f"P_PERM, {feature} feature", p[:, 1] <= ALPHA, ALPHA)
        else:
            share = np.mean(p[:, 0] < ALPHA)
            yield Finding(f"P_CHISQ1, {feature} feature", share, beside=f"{runs:,} runs")


CHECKS = [table1, correlated_features, trained_network]
