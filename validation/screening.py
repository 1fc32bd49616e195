"""Cumulative divergence and forward screening."""

import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import sqlr_cli
from sqlr_cli.algebra.basis import intercept
from sqlr_cli.association.divergence import Divergence
from validation.findings import Finding, in_parallel, reference_data, share_finding

ALPHA = 0.01
CORRELATION = 0.5


def by_definition(x, y, given=()):
    design = np.column_stack([np.ones(len(y)), *given])
    e = x - design @ np.linalg.lstsq(design, x, rcond=None)[0]
    return np.mean(((y[None, :] < y[:, None]) @ e / len(y)) ** 2) / np.mean(e**2)


def screen(x, y, **options):
    ids = [f"s{i}" for i in range(len(y))]
    expr = pd.DataFrame(x, [f"x{i}" for i in range(len(x))], ids)
    return sqlr_cli.screen(expr=expr, pheno=pd.Series(y, ids), threads=1, **options)


def selected(x, y, **options):
    return {int(name[1:]) for name in screen(x, y, **options).query("SELECTED == 'yes'").FEATURE}


def marginal(x, y, **options):
    with tempfile.TemporaryDirectory() as folder:
        screen(x, y, marginal=(path := Path(folder) / "marginal.tsv"), max_features=1, **options)
        return pd.read_csv(path, sep="\t")


def definition():
    """The statistic, against its definition and its known values."""
    rng = np.random.default_rng(1)
    x = rng.normal(size=(20, 300))
    y = np.round(x[0] + x[1] + rng.normal(size=300))
    steps = screen(x, y)
    order = [int(name[1:]) for name in steps.FEATURE]
    slow = [by_definition(x[k], y, x[order[:step]]) for step, k in enumerate(order)]
    yield Finding(
        "tied trait: error from the O(n^2) sum", np.abs(steps.CD / slow - 1).max(), high=1e-9
    )
    smooth = y + rng.normal(size=300)
    changed = not screen(x, smooth).equals(screen(x, np.exp(smooth)))
    yield Finding("changes from a monotone transform", changed, high=0)
    pair = rng.multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], 200_000).T
    ratio = screen(pair[:1], pair[1], bootstraps=99).CD[0] / (0.36 / (2 * np.sqrt(3) * np.pi))
    yield Finding("bivariate normal: CD over rho^2 / (2 sqrt(3) pi)", ratio, 0.98, 1.02)
    law = Divergence(np.arange(20_000.0), intercept(20_000))
    null = marginal(rng.normal(size=(20_000, 500)), rng.normal(size=500), bootstraps=99)
    for point, tail in ((0.4614, 0.05), (0.7435, 0.01)):  # of the Cramer-von Mises law
        p = np.exp(law.log_p(np.array([point / 20_000]))[0])
        yield Finding(f"P at n CD = {point}", p, 0.995 * tail, 1.005 * tail)
        slack = 3.3 * np.sqrt(tail / 20_000)
        share = np.mean(500 * null.CD > point)
        yield Finding(f"share of null features past {point}", share, tail - slack, tail + slack)


def features(rng, count, n, correlation):
    shared = np.sqrt(correlation) * rng.normal(size=n)
    return shared + np.sqrt(1 - correlation) * rng.normal(size=(count, n))


def noise_runs(correlation, runs):
    rng = np.random.default_rng(2)
    return [
        bool(selected(features(rng, 500, 200, correlation), rng.normal(size=200), seed=seed))
        for seed in range(runs)
    ]


def pure_noise(runs=1000):
    """The share of runs that select anything, of 500 features at n = 200 and alpha = 0.01."""
    jobs = [(0, runs), (0.8, runs)]
    for (correlation, _), hits in zip(jobs, in_parallel(noise_runs, jobs)):
        yield share_finding(f"features correlated at {correlation}", hits, ALPHA)


LINKS = {
    "Cauchy noise": lambda rng, index: index + rng.standard_cauchy(len(index)),
    "nonlinear link": lambda rng, index: np.exp((index + rng.normal(size=len(index))) / 3),
}
SLOPES = 5 * np.array([1, 1, 1, -3 * CORRELATION])  # the fourth is uncorrelated with the trait


def recovery_runs(link, runs, peer_runs):
    rng, truth, outcomes = np.random.default_rng(3), {0, 1, 2, 3}, []
    for seed in range(runs):
        x = features(rng, 2000, 300, CORRELATION)
        y = LINKS[link](rng, SLOPES @ x[:4])
        ours = selected(x, y, seed=seed)
        strongest = np.argsort(-np.abs(x @ (y - y.mean()) / x.std(axis=1)))[
            : int(300 / np.log(300))
        ]
        lasso = truth <= lasso_support(x, y) if seed < peer_runs else np.nan
        outcomes.append([truth <= ours, bool(ours - truth), truth <= set(strongest), lasso])
    return np.array(outcomes, float)


def lasso_support(x, y):
    from sklearn.linear_model import LassoCV

    with warnings.catch_warnings(action="ignore"):
        return set(
            np.flatnonzero(
                LassoCV(cv=5, alphas=15, eps=0.01, tol=1e-3, max_iter=300).fit(x.T, y).coef_
            )
        )


def recovery(runs=200, peer_runs=30):
    """Four true features among 2,000 that are correlated at 0.5, with n = 300."""
    jobs = [(link, runs, peer_runs) for link in LINKS]
    for link, outcomes in zip(LINKS, in_parallel(recovery_runs, jobs)):
        ours, _, correlation, lasso = np.nanmean(outcomes, axis=0)
        beside = f"52 largest correlations {correlation:.2f}, lasso {lasso:.2f} ({peer_runs} runs)"
        yield Finding(f"{link}: all four are found", ours, low=0.95, beside=beside)
        yield share_finding(f"{link}: a false one is added", outcomes[:, 1], ALPHA)


def run(dataset, trait, **features):
    pheno = reference_data() / dataset / "pheno.tsv"
    return sqlr_cli.screen(**features, pheno=pheno, pheno_name=trait)


def clock_gene():
    """Time of death in brain_ba11."""
    brain = run(
        "brain_ba11", "tod", expr=reference_data() / "brain_ba11/expression.tsv.gz", max_features=1
    )
    yield Finding("time of death: NR1D1 is first", brain.FEATURE[0] == "NR1D1", low=1)
    yield Finding("its n CD", 146 * brain.CD[0], 6.4, 6.6)


def public_data():
    """Riboflavin and mice."""
    folder = reference_data()
    riboflavin = run("riboflavin", "log_riboflavin", expr=folder / "riboflavin/expression.tsv.gz")
    mice = run("mouse_hs1940", "CD8", bfile=folder / "mouse_hs1940/geno", max_features=3)
    for name, steps in (("riboflavin", riboflavin), ("CD8 in mice, of at most 3", mice)):
        chosen = steps[steps.SELECTED == "yes"]
        names = ", ".join(chosen["SNP" if "SNP" in chosen else "FEATURE"])
        yield Finding(f"{name}: selected", len(chosen), low=1, beside=names)


CHECKS = [definition, pure_noise, recovery, clock_gene, public_data]
