"""A scan's forecast. It does the real set-up and tests some blocks, so it meets their refusals."""

import copy
import functools
import tempfile
from pathlib import Path
from typing import cast

from sqlr_cli.association.protocol import UnitBlock
from sqlr_cli.association.set_test import SetBlock
from sqlr_cli.cohort.study import Study
from sqlr_cli.commands.delivery import Stored
from sqlr_cli.commands.fingerprint import scan_fingerprint
from sqlr_cli.commands.forecast import Forecast, delivery_cost, worker_count
from sqlr_cli.commands.recording import Recorder
from sqlr_cli.commands.rehearsal.costs import (
    Costs,
    bytes_in_use,
    cores_for,
    in_a_worker,
    spread,
    timed,
)
from sqlr_cli.commands.rehearsal.kinship import Shortfall, affordable_set_up
from sqlr_cli.commands.rehearsal.sets import rehearse_sets
from sqlr_cli.commands.rehearsal.testing import Testing, rehearse_blocks
from sqlr_cli.commands.shards import shard_blocks
from sqlr_cli.commands.totals import Totals
from sqlr_cli.execution import memory
from sqlr_cli.execution.cluster import connected
from sqlr_cli.options.requests import ScanRequest
from sqlr_cli.plans.scan_plan import BlockReport, ScanPlan
from sqlr_cli.plans.scan_setup import ScanSetup
from sqlr_cli.results.ranking import Ranking
from sqlr_cli.results.store import KEY, read_column


def forecast_scan(
    study: Study, request: ScanRequest, tables: list[range], threads: int
) -> Forecast:
    """Of all that follows the opening of the study."""
    workers, cores = workers_for(study, request, threads)
    (setup, shortfall), seconds = timed(lambda: _set_up(study, request, tables))
    forecast = Forecast(workers, shortfall.set_up_seconds(seconds, cores_for(threads)))
    fits = min(threads, shortfall.traits) * shortfall.fit_bytes
    forecast.add(0, memory.resident_peak() + shortfall.kept_bytes + fits + shortfall.held)
    numbers = shard_blocks([block.size for block in setup.blocks], request.shard)
    if blocks := [setup.blocks[number] for number in numbers]:
        with tempfile.TemporaryDirectory(prefix="sqlr-") as folder:
            plan = setup.plan(Path(folder))
            testing = in_a_worker(functools.partial(_rehearse, study, blocks, plan))
            rows = testing.scale * _stored_rows(plan, testing.reports)
            rankings = [] if request.shard else _rankings(study, request, setup, plan, testing)
            trainings = _trainings(setup, rankings, testing, request)
        held = bytes_in_use() + shortfall.kept_bytes
        costs = _with_models(shortfall.in_full(testing), study, setup, workers)
        copies = workers if request.scheduler else 0  # only forks share with the parent
        forecast.add(costs.elapsed(cores), (1 + copies) * held + costs.held(workers))
        for training in trainings:
            forecast.add(training.elapsed(cores_for(threads)), held + training.held(threads))
        seconds, more = delivery_cost(rows, len(tables), threads)
        forecast.add(seconds, held + more)
    return forecast


def workers_for(study: Study, request: ScanRequest, threads: int) -> tuple[int, int]:
    """Their number, and the cores that they have."""
    if address := request.scheduler:
        with connected(address) as client:
            workers = sum(client.nthreads().values()) or 1
        return workers, workers
    workers = worker_count(study, request, threads)
    return workers, cores_for(workers)


def _set_up(study: Study, request: ScanRequest, tables: list[range]) -> tuple[ScanSetup, Shortfall]:
    setup, shortfall = affordable_set_up(study, request, tables)
    if request.is_in_parts:
        scan_fingerprint(request, study, setup.cohorts)
    if request.loco_predictions and study.catalogue.exact:
        for fitter in (fitter for group in setup.groups for fitter in group.fitters.values()):
            for name in sorted(
                study.catalogue.chromosomes
            ):  # the sample may miss one that it lacks
                fitter.context(name)
    return setup, shortfall


def _rehearse(study: Study, blocks: list[UnitBlock], plan: ScanPlan) -> Testing:
    if study.sets is not None:
        return rehearse_sets(cast(list[SetBlock], blocks), plan, len(study.source.samples))
    return rehearse_blocks(study, blocks, plan)


def _with_models(testing: Testing, study: Study, setup: ScanSetup, workers: int) -> Costs:
    """Each worker fits the model of each chromosome that it meets, if those have their own."""
    costs, group = testing.costs, setup.groups[0]
    fits = workers * (study.genome.autosomes if group.by_chromosome else 1)
    share = min(1, fits / len(costs.seconds))
    return Costs(costs.seconds + share * testing.start_seconds, costs.memory)


def _rankings(
    study: Study, request: ScanRequest, setup: ScanSetup, plan: ScanPlan, testing: Testing
) -> list[Ranking]:
    """Each table's sample. Where that has no test, whole blocks follow until one has, or none."""
    recorder, rankings = Recorder("scan", request, study), []

    def stored(reports: list[BlockReport], outlet: int) -> Stored:
        return Totals(map(copy.copy, reports), setup, plan.folder).stored(
            outlet, recorder, study, None
        )

    tried = Totals(map(copy.copy, testing.reports), setup, plan.folder)
    for outlet in range(len(setup.outlets)):
        found, reports = tried.stored(outlet, recorder, study, None), []
        for number in spread(len(setup.blocks)):
            if found.runs and Ranking(found.runs, found.remainders).tested:
                break
            reports.append(plan((number, setup.blocks[number])))
            found = stored(reports, outlet)
        rankings.append(found.ranking())
    return rankings


def _trainings(
    setup: ScanSetup, rankings: list[Ranking], testing: Testing, request: ScanRequest
) -> list[Costs]:
    if not request.train:
        return []
    from sqlr_cli.commands.rehearsal.training import (
        rehearse_training,  # compiles a kernel of its own
    )

    rehearse = functools.partial(rehearse_training, setup, scale=testing.scale, request=request)
    return [in_a_worker(functools.partial(rehearse, *each)) for each in enumerate(rankings)]


def _stored_rows(plan: ScanPlan, reports: list[BlockReport]) -> int:
    """Of the first table."""
    return sum(len(read_column(plan.folder / n, KEY)) for report in reports for n in report.runs[0])
