"""P and P_NONLIN under their nulls."""

import zlib

import numpy as np

from validation.cohorts import named, scan, tails_of
from validation.findings import in_parallel
from validation.nulls import (
    NULLS,
    STRAIGHT,
    draw_covariates,
    draw_features,
    null_scans,
    straight_scans,
)
from validation.tails import LAMBDA_SLACK, draw_qq, rate_finding

SIZES = [
    ("genotypes", 70, 4_000_000),
    ("genotypes", 500, 4_000_000),
    ("genotypes", 5_000, 2_000_000),
    ("genotypes", 50_000, 1_000_000),
    ("values", 70, 2_000_000),
    ("values", 500, 1_000_000),
]
# A limit of the method, which docs/validation.md explains. Its tails keep the usual targets.
KNOWN_LIMITS = {"unequal, heavy tails, genotypes, n = 70, P_NONLIN": 0.06}


def seed_of(*labels):
    return zlib.crc32(repr(labels).encode())


def null_tails(name, kind, n, tests):
    return tails_of(null_scans(NULLS[name], kind, n, tests, seed_of(name, kind, n, 0)))


def straight_tail(name, n, tests):
    return tails_of(straight_scans(STRAIGHT[name], n, tests, seed_of(name, n)))["P_NONLIN"]


def findings(label, tail):
    if "zeros" in label:  # a discrete trait's median p-value says nothing of its tail
        yield tail.rate_finding(label, 0.05, 1.1)
    else:
        yield tail.lambda_finding(label, KNOWN_LIMITS.get(label, LAMBDA_SLACK))
    yield tail.rate_finding(label, 1e-3, 1.3)
    if tail.size >= 500_000:
        yield tail.rate_finding(label, 1e-5, 1.5)


def no_effect():
    """Features with no effect, in each situation that breaks a plain test."""
    jobs = [(name, *size) for name in NULLS for size in SIZES]
    panels = {name: {} for name in NULLS}
    for (name, kind, n, _), tails in zip(jobs, in_parallel(null_tails, jobs)):
        for column, tail in tails.items():
            panels[name][f"{column}, {kind}, n = {n:,}"] = tail
            yield from findings(f"{name}, {kind}, n = {n:,}, {column}", tail)
    draw_qq("no-effect", panels)


def straight_effect():
    """P_NONLIN when the effect is strong and straight."""
    jobs = [(name, n, tests) for name in STRAIGHT for n, tests in ((70, 10_000), (500, 10_000))]
    jobs += [(name, 5_000, 1_000) for name in STRAIGHT]
    panels = {name: {} for name in STRAIGHT}
    for (name, n, _), tail in zip(jobs, in_parallel(straight_tail, jobs)):
        panels[name][f"n = {n:,}"] = tail
        yield from findings(f"{name}, n = {n:,}", tail)
    draw_qq("straight-effect", panels)


def far_hits(seed, traits=1000, variants=200_000, n=500):
    rng, null = np.random.default_rng(seed), NULLS["normal"]
    covariates = draw_covariates(rng, null.covariates, n)
    calls = draw_features(rng, null, covariates, "genotypes", variants)
    outcomes = [null.trait(rng, covariates) for _ in range(traits)]
    results = scan(outcomes, named(covariates), **calls, pfilter=5e-8)
    return len(results), sum(record["features"]["tested"] for record in results.attrs["records"])


def genome_wide():
    """A normal trait at 5e-8."""
    hits, tests = np.sum(list(in_parallel(far_hits, [(1,), (2,)])), axis=0)
    yield rate_finding("normal, genotypes, n = 500, P", hits, tests, 5e-8, 1.5)


CHECKS = [no_effect, straight_effect, genome_wide]
