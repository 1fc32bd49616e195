"""`--train`: one short network stands for them all."""

import dataclasses
from typing import Any

import numpy as np

from sqlr_cli.execution import memory
from sqlr_cli.execution.workers import Workers
from sqlr_cli.jobs.rehearsal.costs import Costs, timed
from sqlr_cli.jobs.training import recipe_for, train_best
from sqlr_cli.options import ScanRequest
from sqlr_cli.results.store import KEY, Ranking
from sqlr_cli.stats.network import ENOUGH_REACHED

_TRIAL_SECONDS = 0.1
_FIRST_STEPS = 30


def rehearse_training(
    tester: Any, blocks: list[Any], sample: Ranking, scale: float, request: ScanRequest
) -> Costs:
    """`sample` ranks the features that were tried, of which the scan has `scale` times as many."""
    options, tested = request.training, max(1, round(sample.tested * scale))
    count = tested if options.train == "all" else min(int(options.train or 0), tested)
    steps = recipe_for(options, request.method.given_others).steps

    def seconds_for(steps: int) -> float:
        short = dataclasses.replace(options, train=1, permutations=0, train_steps=steps)
        return timed(lambda: train_best(tester, blocks, sample, short, Workers(1, True)))[1]

    preparing, tried = min(seconds_for(1), seconds_for(1)), min(_FIRST_STEPS, steps)
    while (seconds := seconds_for(tried) - preparing) < _TRIAL_SECONDS and tried < steps:
        tried = min(8 * tried, steps)
    networks = 1 + _permutations(sample, count, tested, options.permutations)
    # Most of the preparing is to find and read a block, which many features share.
    each = max(seconds, 0) * steps / tried * networks + preparing / 4
    return Costs(each, np.full(count, memory.private_peak()))


def _permutations(sample: Ranking, count: int, tested: int, most: int) -> np.ndarray:
    """For each rank. They stop early, and the sooner, the larger the feature's p-value."""
    shares = (np.arange(count) + 0.5) / tested
    seen = np.exp(sample.in_rank_order(KEY, sample.tested))[(shares * sample.tested).astype(int)]
    return np.minimum(most, ENOUGH_REACHED / np.clip(np.minimum(shares, seen), 1e-300, 1))
