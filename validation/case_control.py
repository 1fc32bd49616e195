"""Case/control traits."""

import numpy as np
import statsmodels.api as sm
from scipy import special

from sqlr_cli.simulate.draws import draw_counts
from validation import known
from validation.calibration import seed_of
from validation.cohorts import TESTS, named, scan, tails_of
from validation.findings import Finding, in_parallel, share_finding
from validation.nulls import draw_covariates
from validation.tails import draw_qq

_AT_ONCE = 50  # traits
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


def null_tails(kind, n, share, tests):
    rng, size = np.random.default_rng(seed_of(kind, n, share)), 2000
    covariates = draw_covariates(rng, 2, n)
    maf = np.exp(rng.uniform(np.log(0.003), np.log(0.5), (size, 1)))
    features = (
        {"calls": draw_counts(rng, maf, n)}
        if kind == "genotypes"
        else {"values": rng.gamma(3, size=(size, n))}
    )
    traits = [draw_cases(rng, covariates, share) for _ in range(tests // size)]
    parts = (traits[start : start + _AT_ONCE] for start in range(0, len(traits), _AT_ONCE))
    return tails_of(
        (scan(part, named(covariates), **features) for part in parts), (*TESTS, "P_LIN")
    )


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
        ours = scan(cases, named(covariates), calls=g)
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
    for _ in range(runs // 20):
        covariates, g = draw_covariates(rng, 2, 10_000), rng.binomial(2, 0.3, 10_000)
        cases = [draw_cases(rng, covariates, 0.1, more=np.log(2) * (g - 0.6)) for _ in range(20)]
        hits.extend(scan(cases, named(covariates), calls=g).P_NONLIN < 0.05)
    yield share_finding("share below 0.05", hits, 0.05)


def albino():
    """A fully penetrant recessive, in mouse_hs_bglr."""
    results = known.scan("mouse_hs_bglr", "albino")
    hit = known.row(results, "rs6180537")
    yield Finding("rank of rs6180537", hit.RANK, 1, 1)
    yield Finding("variants that tie with it", np.sum(results.MLOG10P == hit.MLOG10P) - 1, 3, 3)
    yield Finding("-log10 P_NONLIN", -np.log10(hit.P_NONLIN), low=30)


CHECKS = [score_test, straight_effect, albino, calibration]
