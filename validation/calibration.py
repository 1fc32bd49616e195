"""P and P_NONLIN under their nulls."""

import zlib

import numpy as np

from validation.findings import in_parallel
from validation.nulls import NULLS, STRAIGHT, null_scans, straight_scans
from validation.tails import LAMBDA_SLACK, Tail, draw_qq

COLUMNS = {"P": "LOG_P", "P_NONLIN": "LOG_P_NONLIN"}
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


def null_tails(name, kind, n, tests, part=0):
    tails = {column: Tail() for column in COLUMNS}
    for statistics in null_scans(NULLS[name], kind, n, tests, seed_of(name, kind, n, part)):
        for column, key in COLUMNS.items():
            tails[column].add(statistics[key])
    return tails


def straight_tail(name, n, tests):
    scans = straight_scans(STRAIGHT[name], n, tests, seed_of(name, n))
    return Tail().add(np.concatenate([statistics["LOG_P_NONLIN"] for statistics in scans]))


def findings(label, tail):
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


def genome_wide():
    """A normal trait at 5e-8."""
    jobs = [("normal", "genotypes", 500, 200_000_000, part) for part in (1, 2)]
    first, second = in_parallel(null_tails, jobs)
    for column, tail in first.items():
        tail.counts += second[column].counts
        yield tail.rate_finding(f"normal, genotypes, n = 500, {column}", 5e-8, 1.5)
    draw_qq("genome-wide", {"normal trait, n = 500": first})


CHECKS = [no_effect, straight_effect, genome_wide]
