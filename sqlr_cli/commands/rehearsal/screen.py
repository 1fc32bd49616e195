"""A screen's forecast: a sample of its first step, times the steps that a rough screen takes."""

import dataclasses
import functools
import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from sqlr_cli.cohort.cohort import Cohort
from sqlr_cli.cohort.study import Study
from sqlr_cli.commands.forecast import Forecast, worker_count
from sqlr_cli.commands.rehearsal.costs import (
    BUDGET_SECONDS,
    Costs,
    bytes_in_use,
    cores_for,
    in_a_worker,
)
from sqlr_cli.commands.rehearsal.sample import Sample
from sqlr_cli.commands.screen import forward_steps, plan_screen
from sqlr_cli.execution import memory
from sqlr_cli.execution.workers import Workers
from sqlr_cli.kernels.divergence import DRAWS
from sqlr_cli.options.requests import ScreenRequest
from sqlr_cli.plans.screen_plan import StepReport

_VALUES_PER_PIECE = 1 << 21
_COUNTING_SECONDS = 5.0


def forecast_screen(study: Study, request: ScreenRequest, threads: int) -> Forecast:
    """Of all that follows the opening of the study."""
    forecast = Forecast(workers := worker_count(study, request, threads))
    forecast.add(0, memory.resident_peak())
    for cohort in study.cohorts:
        costs = in_a_worker(functools.partial(_first_step, study, cohort, request))
        seconds, budget = costs.elapsed(cores_for(workers)), _COUNTING_SECONDS / len(study.cohorts)
        is_countable = seconds * DRAWS / request.bootstraps < budget / 2
        steps = _count_steps(study, cohort, request, workers, budget) if is_countable else 1
        forecast.add(steps * seconds, bytes_in_use() + costs.held(workers))
        forecast.steps += steps
    return forecast


def _first_step(study: Study, cohort: Cohort, request: ScreenRequest) -> Costs:
    plan, blocks = plan_screen(study, cohort, request), study.catalogue.blocks
    piece = max(1, _VALUES_PER_PIECE // len(cohort))
    sample = Sample(study, blocks, BUDGET_SECONDS / len(study.cohorts), piece)

    def run(tasks: Sequence[Any], *_: object) -> Iterator[StepReport]:
        """If the sample has no candidate, whole blocks follow until one has, or none."""
        tried: Iterator[Any] = ((at, part, *tasks[at][2:]) for at, part in sample.parts())
        reports = list(map(plan, tried))
        if any(report.best for report in reports):
            yield from reports
            return
        for report in map(plan, tasks):
            is_last = report.best is not None
            yield report
            if is_last:
                return

    next(forward_steps(study, cohort, plan, request, run))
    return Costs(sample.task_seconds, np.full(len(blocks), memory.private_peak()))


def _count_steps(
    study: Study, cohort: Cohort, request: ScreenRequest, workers: int, budget: float
) -> int:
    """With few draws a step is cheap, and the screen stops at about the same place."""
    alpha = max(request.alpha, 1 / DRAWS)
    rough = dataclasses.replace(request, bootstraps=DRAWS - 1, alpha=alpha, marginal=None)
    plan = plan_screen(study, cohort, rough)
    steps, deadline = 0, time.perf_counter() + budget
    with Workers(workers, quiet=True).holding(plan, len(study.catalogue.blocks)) as run:
        for _ in forward_steps(study, cohort, plan, rough, run):
            steps += 1
            if time.perf_counter() > deadline:
                break
    return steps
