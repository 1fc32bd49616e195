"""The check that finds the next fault: null studies drawn at random, through `sqlr_cli.scan`."""

import numpy as np

from validation.cohorts import TESTS, tails_of
from validation.findings import Finding, in_parallel
from validation.situations import Situation
from validation.tails import Tail, draw_qq

_TESTS = (*TESTS, "P_INT")
_TRAITS = 6
_FEATURES = 1500


def run(seed, number):
    rng = np.random.default_rng([seed, number])
    situation = Situation.draw(rng)
    results = situation.scan(rng, _TRAITS, _FEATURES)
    return situation, tails_of([results.reindex(columns=_TESTS)], _TESTS)


def random_situations(count=300, seed=1):
    """Covariates, link, noise, ties, variance, structure, features, question and n, at random."""
    runs = list(in_parallel(run, [(seed, number) for number in range(count)]))
    pooled = {test: Tail() for test in _TESTS}
    for test, tail in pooled.items():
        tail.counts = sum(tails[test].counts for _, tails in runs)
        yield from (tail.rate_finding(f"pooled, {test}", alpha, 1.3) for alpha in (1e-2, 1e-3))
        yield tail.rate_finding(f"pooled, {test}", 1e-5, np.inf)
        yield tail.least_finding(f"pooled, {test}")
        own = [
            (tails[test].rate_finding(test, 0.01, 3), s) for s, tails in runs if tails[test].size
        ]
        worst, situation = max(own, key=lambda pair: pair[0].value / pair[0].high)
        yield Finding(
            f"worst situation, {worst.name}", worst.value, high=worst.high, beside=str(situation)
        )
    draw_qq("sweep", {f"{count} situations": pooled})


CHECKS = [random_situations]
