"""The SQLR paper's own experiments: Table 1, and the trained network's chi-square p-value."""

import numpy as np
from scipy import special

from sqlr_cli.algebra.basis import standardise
from sqlr_cli.simulate.draws import draw_table1, table1_mean
from validation.cohorts import scan, tails_of
from validation.findings import Finding, in_parallel, share_finding
from validation.sets import TRAITS

_TRAITS = 10  # for each draw of the features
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


def rates(results, columns):
    """[feature, column]"""
    return (results[columns] < ALPHA).groupby(results.FEATURE).mean().to_numpy()


def default_rates(n, runs):
    rng, found = np.random.default_rng(n), []
    for x, _ in (draw_table1(rng, n) for _ in range(runs // _TRAITS)):
        traits = table1_mean(x) + rng.normal(size=(_TRAITS, n))
        found.append(rates(scan(traits, values=x, given_others=True), ["P", "P_LIN"]))
    return np.mean(found, axis=0)


def trained_rates(n, runs):
    rng = np.random.default_rng(n)
    draws = (draw_table1(rng, n) for _ in range(runs))
    scans = (scan(y, values=x, given_others=True, train="all") for x, y in draws)
    return np.mean([rates(results, ["P_CHISQ1"])[:, 0] for results in scans], axis=0)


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
    for _ in range(runs // _TRAITS):
        latent = np.sqrt(0.7) * rng.normal(size=n) + np.sqrt(0.3) * rng.normal(size=(6, n))
        x = 2 * special.ndtr(latent) - 1
        traits = table1_mean(x) + standardise(rng.lognormal(size=(_TRAITS, n)))
        hits.extend(scan(traits, values=x, given_others=True).query("FEATURE == 'v5'").P < ALPHA)
    return hits


def correlated_features(runs=2000):
    """X6 when the features are correlated at 0.7 and the noise is log-normal."""
    sizes = (100, 400, 1000, 5000)
    for n, hits in zip(sizes, in_parallel(correlated_null_hits, [(n, runs) for n in sizes])):
        yield share_finding(f"n = {n:,}, X6", hits, ALPHA)


def discrete_null_p(trait, n, runs):
    """X1 acts on the trait, and the other five, correlated at 0.5, do not."""
    rng, found = np.random.default_rng(n), []
    for _ in range(runs // _TRAITS):
        x = np.sqrt(0.5) * (rng.normal(size=n) + rng.normal(size=(6, n)))
        traits = TRAITS[trait](0.4 * x[0] + 0.92 * rng.normal(size=(_TRAITS, n)))
        found.append(scan(traits, values=x, given_others=True).query("FEATURE != 'v0'"))
    return tails_of(found)


def discrete_traits(runs=800):
    """Null features given the others, for case/control and tied traits."""
    jobs = [(trait, 500, runs) for trait in list(TRAITS)[1:]]
    for (trait, _, _), tails in zip(jobs, in_parallel(discrete_null_p, jobs)):
        for column, tail in tails.items():
            yield from (tail.rate_finding(f"{trait}, {column}", a, 1.3) for a in (0.05, 0.01))


def null_p_values(feature, runs, permutations):
    rng, shape = np.random.default_rng(3), (runs // _TRAITS, 464)
    x = rng.normal(size=shape) if feature == "normal" else rng.binomial(2, 0.3, shape)
    traits = rng.normal(size=(_TRAITS, 464))
    results = scan(traits, values=x, train="all", permutations=permutations)
    return results["P_PERM" if permutations else "P_CHISQ1"].to_numpy()


def trained_network():
    """The share of null features with p < 0.05, at n = 464."""
    jobs = [("normal", 2000, 0), ("genotype", 2000, 0), ("genotype", 200, 39), ("normal", 100, 39)]
    for (feature, runs, permutations), p in zip(jobs, in_parallel(null_p_values, jobs)):
        if permutations:
            yield share_finding(f"P_PERM, {feature} feature", p <= ALPHA, ALPHA)
        else:
            share = np.mean(p < ALPHA)
            yield Finding(f"P_CHISQ1, {feature} feature", share, beside=f"{runs:,} runs")


CHECKS = [table1, correlated_features, discrete_traits, trained_network]
