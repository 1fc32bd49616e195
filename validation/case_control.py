"""Case/control traits."""

import numpy as np
import statsmodels.api as sm
from scipy import special

from sqlr_cli.calls import pack
from sqlr_cli.simulate.draws import draw_counts
from sqlr_cli.stats.fitting import fit_case_control
from sqlr_cli.stats.growth import Growth
from sqlr_cli.stats.terms import Covariate
from validation.calibration import seed_of
from validation.findings import Finding, in_parallel, share_finding
from validation.known import row, scan
from validation.nulls import draw_covariates, everyone, test_features
from validation.tails import Tail, draw_qq

COLUMNS = {"P": "LOG_P", "P_LIN": "LOG_P_LIN", "P_NONLIN": "LOG_P_NONLIN"}
SIZES = [  # kind, samples, share of cases, tests
    ("genotypes", 500, 0.5, 1_000_000),
    ("genotypes", 5000, 0.5, 1_000_000),
    ("genotypes", 5000, 0.1, 1_000_000),
    ("genotypes", 5000, 0.01, 1_000_000),
    ("genotypes", 50_000, 0.01, 200_000),
    ("values", 500, 0.5, 200_000),
    ("values", 500, 0.05, 200_000),
]


def draw_cases(rng, covariates, share, more=0):
    risk = special.expit(
        special.logit(share) + 0.4 * covariates[0] + 0.5 * covariates[1] - 0.3 + more
    )
    return 1.0 * (rng.random(len(risk)) < risk)


def scanner_for(cases, covariates):
    named = [Covariate(f"c{i}", values) for i, values in enumerate(covariates)]
    start = Growth.of(named, len(cases))
    return fit_case_control(cases, start.basis, start, named).scanner(everyone(len(cases)))


def null_tails(kind, n, share, tests):
    rng, size = np.random.default_rng(seed_of(kind, n, share)), 2000
    covariates, tails = draw_covariates(rng, 2, n), {column: Tail() for column in COLUMNS}
    maf = np.exp(rng.uniform(np.log(0.003), np.log(0.5), (size, 1)))
    features = (
        pack(draw_counts(rng, maf, n)) if kind == "genotypes" else rng.gamma(3, size=(size, n))
    )
    for _ in range(tests // size):
        statistics = test_features(
            scanner_for(draw_cases(rng, covariates, share), covariates), features
        )
        for column, tail in tails.items():
            tail.add(statistics[COLUMNS[column]])
    return tails


def findings(label, tail):
    yield Finding(f"{label}: lambda", tail.inflation)
    yield tail.rate_finding(label, 1e-3, 1.3, least=0.5)
    if tail.size >= 300_000:
        yield tail.rate_finding(label, 1e-5, 2)


def calibration():
    """Null features, with MAF from 0.3%, evenly on the log scale."""
    panels = {}
    for (kind, n, share, _), tails in zip(SIZES, in_parallel(null_tails, SIZES)):
        panels[title := f"{kind}, n = {n:,}, {share:.0%} cases"] = tails
        for column, tail in tails.items():
            yield from findings(f"{title}, {column}", tail)
    draw_qq("case-control", panels)


def score_test(variants=40):
    """The one-df test against statsmodels, for null and for real effects."""
    rng, errors = np.random.default_rng(1), []
    for variant in range(variants):
        covariates, g = draw_covariates(rng, 3, 2000), rng.binomial(2, 0.3, 2000)
        cases = draw_cases(rng, covariates, 0.3, more=(0.4 * (variant % 2)) * (g - 0.6))
        ours = test_features(scanner_for(cases, covariates), pack(g[None]))
        design, family = sm.add_constant(covariates.T), sm.families.Binomial()
        statistic = (
            sm.GLM(cases, design, family).fit(tol=1e-12).score_test(exog_extra=g[:, None])[0]
        )
        slope = sm.GLM(cases, np.c_[design, g], family).fit().params[-1]
        errors.append(
            [ours["F_LIN"][0] / np.ravel(statistic)[0] - 1, ours["BETA_LIN"][0] / slope - 1]
        )
    worst = np.abs(errors).max(axis=0)
    yield Finding("F_LIN: relative error from the score statistic", worst[0], high=1e-4)
    yield Finding(
        "BETA_LIN: relative difference from the fitted log odds ratio", worst[1], high=0.05
    )


def straight_effect(runs=600):
    """P_NONLIN when each allele doubles the odds, at n = 10,000 with 10% cases."""
    rng, hits = np.random.default_rng(2), []
    for _ in range(runs):
        covariates, g = draw_covariates(rng, 2, 10_000), rng.binomial(2, 0.3, 10_000)
        cases = draw_cases(rng, covariates, 0.1, more=np.log(2) * (g - 0.6))
        hits.append(test_features(scanner_for(cases, covariates), pack(g[None]))["LOG_P_NONLIN"][0])
    yield share_finding("share below 0.05", np.array(hits) < np.log(0.05), 0.05)


def albino():
    """A fully penetrant recessive, in mouse_hs_bglr."""
    results = scan("mouse_hs_bglr", "albino")
    hit = row(results, "rs6180537")
    yield Finding("rank of rs6180537", hit.RANK, 1, 1)
    yield Finding("variants that tie with it", np.sum(results.MLOG10P == hit.MLOG10P) - 1, 3, 3)
    yield Finding("-log10 P_NONLIN", -np.log10(hit.P_NONLIN), low=30)


CHECKS = [score_test, straight_effect, albino, calibration]
