"""`--train`: one short network stands for them all."""

import dataclasses

import numpy as np

from sqlr_cli.association.network import ENOUGH_REACHED
from sqlr_cli.commands.rehearsal.costs import Costs, timed
from sqlr_cli.execution import memory
from sqlr_cli.execution.workers import Workers
from sqlr_cli.options.requests import ScanRequest
from sqlr_cli.plans.scan_setup import ScanSetup
from sqlr_cli.plans.training import train_best
from sqlr_cli.results.ranking import Ranking
from sqlr_cli.results.store import KEY

_TRIAL_SECONDS = 0.1
_FIRST_STEPS = 30


def rehearse_training(
    setup: ScanSetup, outlet: int, sample: Ranking, scale: float, request: ScanRequest
) -> Costs:
    """`sample` ranks the features that were tried, of which the scan has `scale` times as many."""
    tested = max(1, round(sample.tested * scale))
    count = tested if request.train == "all" else min(int(request.train or 0), tested)
    steps = request.train_steps

    def seconds_for(steps: int) -> float:
        short = dataclasses.replace(request, train=1, permutations=0, train_steps=steps)
        return timed(lambda: train_best(setup, outlet, sample, short, Workers(1, True)))[1]

    preparing, tried = min(seconds_for(1), seconds_for(1)), min(_FIRST_STEPS, steps)
    while (seconds := seconds_for(tried) - preparing) < _TRIAL_SECONDS and tried < steps:
        tried = min(8 * tried, steps)
    networks = 1 + _permutations(sample, count, tested, request.permutations)
    # Most of the preparing is to find and read a block, which many features share.
    each = max(seconds, 0) * steps / tried * networks + preparing / 4
    return Costs(each, np.full(count, memory.private_peak()))


def _permutations(sample: Ranking, count: int, tested: int, most: int) -> np.ndarray:
    """For each rank. They stop early, and the sooner, the larger the feature's p-value."""
    shares = (np.arange(count) + 0.5) / tested
    seen = np.exp(sample.in_rank_order(KEY, sample.stored_tests))[
        (shares * sample.stored_tests).astype(int)
    ]
    return np.minimum(most, ENOUGH_REACHED / np.clip(np.minimum(shares, seen), 1e-300, 1))
