"""A scan's forecast. It does the real set-up and tests some blocks, so it meets their refusals."""

import functools
import tempfile
from pathlib import Path
from typing import Any

from sqlr_cli.execution import memory
from sqlr_cli.execution.cluster import connected
from sqlr_cli.jobs.delivery import ranking_of
from sqlr_cli.jobs.fingerprint import scan_fingerprint
from sqlr_cli.jobs.forecast import Forecast, delivery_cost, worker_count
from sqlr_cli.jobs.rehearsal.costs import Costs, bytes_in_use, cores_for, in_a_worker, spread, timed
from sqlr_cli.jobs.rehearsal.kinship import Shortfall, affordable_set_up
from sqlr_cli.jobs.rehearsal.sets import rehearse_sets
from sqlr_cli.jobs.rehearsal.testing import Testing, rehearse_blocks
from sqlr_cli.jobs.scan_plan import BlockReport, ScanPlan
from sqlr_cli.jobs.scan_setup import ScanSetup, check_traits
from sqlr_cli.jobs.shards import shard_blocks
from sqlr_cli.jobs.study import Study
from sqlr_cli.options import ScanRequest
from sqlr_cli.results.store import Ranking


def forecast_scan(study: Study, request: ScanRequest, threads: int) -> Forecast:
    """Of all that follows the opening of the study."""
    check_traits(study, request)
    workers, cores = _workers(study, request, threads)
    (setup, shortfall), seconds = timed(lambda: _set_up(study, request))
    forecast = Forecast(workers, shortfall.set_up_seconds(seconds, cores_for(threads)))
    fits = min(threads, shortfall.traits) * shortfall.fit_bytes
    forecast.add(0, memory.resident_peak() + shortfall.kept_bytes + fits)
    numbers = shard_blocks([block.size for block in setup.blocks], request.running.shard)
    if blocks := [setup.blocks[number] for number in numbers]:
        with tempfile.TemporaryDirectory(prefix="sqlr-") as folder:
            plan = ScanPlan(setup.testers, Path(folder))
            testing = in_a_worker(functools.partial(_rehearse, study, blocks, plan))
            rankings = [] if request.running.shard else _rankings(study, setup, plan, testing)
            trainings = _trainings(setup, rankings, testing, request)
        held = bytes_in_use() + shortfall.kept_bytes
        costs = _with_models(shortfall.in_full(testing), study, setup, workers)
        copies = workers if request.running.scheduler else 0  # only forks share with the parent
        forecast.add(costs.elapsed(cores), (1 + copies) * held + costs.held(workers))
        for training in trainings:
            forecast.add(training.elapsed(cores_for(threads)), held + training.held(threads))
        seconds, more = delivery_cost(_rows(study, blocks, testing), len(setup.testers), threads)
        forecast.add(seconds, held + more)
    return forecast


def _workers(study: Study, request: ScanRequest, threads: int) -> tuple[int, int]:
    """Their number, and the cores that they have."""
    if address := request.running.scheduler:
        with connected(address) as client:
            workers = sum(client.nthreads().values()) or 1
        return workers, workers
    workers = worker_count(study, request, threads)
    return workers, cores_for(workers)


def _set_up(study: Study, request: ScanRequest) -> tuple[ScanSetup, Shortfall]:
    setup, shortfall = affordable_set_up(study, request)
    if request.running.is_in_parts:
        scan_fingerprint(request, study, setup.cohorts)
    if request.method.loco_predictions and study.catalogue.exact:
        for tester in setup.testers:  # the sample may miss a chromosome that the file lacks
            for name in sorted(study.catalogue.chromosomes):
                tester.models.context(name)
    return setup, shortfall


def _rehearse(study: Study, blocks: list[Any], plan: ScanPlan) -> Testing:
    if study.sets is not None:
        return rehearse_sets(blocks, plan, len(study.source.samples))
    return rehearse_blocks(study, blocks, plan)


def _with_models(testing: Testing, study: Study, setup: ScanSetup, workers: int) -> Costs:
    """Each worker fits the model of each chromosome that it meets, if those have their own."""
    costs, relatives = testing.costs, setup.testers[0].models.relatives
    fits = workers * (study.genome.autosomes if relatives.by_chromosome else 1)
    share = min(1, fits / len(costs.seconds))
    return Costs(costs.seconds + share * testing.start_seconds, costs.memory)


def _runs(plan: ScanPlan, reports: list[BlockReport], trait: int) -> list[Path]:
    return [plan.folder / name for report in reports for name in report.runs[trait]]


def _rankings(study: Study, setup: ScanSetup, plan: ScanPlan, testing: Testing) -> list[Ranking]:
    """Each trait's sample. Where that has no test, whole blocks follow until one has, or none."""
    rankings = []
    for trait, cohort in enumerate(setup.cohorts):
        reports = testing.reports
        if not _has_a_test(_runs(plan, reports, trait)):
            reports = _until_a_test(plan, setup.blocks, trait)
        lost = sum((r.lost + r.tallies[trait].lost for r in reports), study.catalogue.lost)
        record = {"features": {"lost": dict(+lost)}, "trait": {"name": cohort.trait.name}}
        rankings.append(ranking_of(_runs(plan, reports, trait), record))
    return rankings


def _has_a_test(runs: list[Path]) -> bool:
    return bool(runs) and Ranking(runs).tested > 0


def _until_a_test(plan: ScanPlan, blocks: list[Any], trait: int) -> list[BlockReport]:
    reports = []
    for number in spread(len(blocks)):
        reports.append(plan((number, blocks[number])))
        if _has_a_test(_runs(plan, reports[-1:], trait)):
            break
    return reports


def _trainings(
    setup: ScanSetup, rankings: list[Ranking], testing: Testing, request: ScanRequest
) -> list[Costs]:
    if not request.training.train:
        return []
    from sqlr_cli.jobs.rehearsal.training import rehearse_training  # compiles a kernel of its own

    rehearse = functools.partial(rehearse_training, blocks=setup.blocks, scale=testing.scale)
    return [
        in_a_worker(functools.partial(rehearse, tester, sample=ranking, request=request))
        for tester, ranking in zip(setup.testers, rankings)
    ]


def _rows(study: Study, blocks: list[Any], testing: Testing) -> float:
    """Of one trait's result, before any --pfilter."""
    if study.sets is not None:
        return sum(block.size for block in blocks)
    return testing.scale * sum(report.tallies[0].by_model.total() for report in testing.reports)
