"""`sqlr scan`: fit the null models, test every block, and deliver the ranked results."""

import contextlib
import dataclasses
import logging
from collections import Counter
from typing import Any

import numpy as np

from sqlr_cli.execution.cluster import connected
from sqlr_cli.execution.resources import allotted_cpus, limited_to
from sqlr_cli.execution.workers import Workers
from sqlr_cli.jobs.delivery import Result, deliver_ranked, ranking_of
from sqlr_cli.jobs.fingerprint import resume_fingerprint, scan_fingerprint
from sqlr_cli.jobs.forecast import worker_count
from sqlr_cli.jobs.models import MAIN
from sqlr_cli.jobs.recording import start_record
from sqlr_cli.jobs.scan_plan import BlockReport, ScanPlan
from sqlr_cli.jobs.scan_setup import ScanSetup, check_traits, set_up
from sqlr_cli.jobs.shards import deliver_shard, shard_blocks
from sqlr_cli.jobs.study import Study
from sqlr_cli.jobs.targets import open_with_targets
from sqlr_cli.options import ScanRequest, Training
from sqlr_cli.readers.opened import from_unchanged_files
from sqlr_cli.results import files
from sqlr_cli.results.record import Stopwatch
from sqlr_cli.results.store import Ranking
from sqlr_cli.threads import map_in_order, thread_count

log = logging.getLogger("sqlr")

_SHORT_RESULT = 1 << 19


def run_scan(request: ScanRequest) -> list[Result]:
    stopwatch, running = Stopwatch(), request.running
    threads = running.threads or allotted_cpus()
    with contextlib.ExitStack() as stack:
        stack.enter_context(limited_to(threads))
        study, targets = stack.enter_context(open_with_targets(request))
        outs = targets.outs
        check_traits(study, request)
        client = stack.enter_context(connected(running.scheduler)) if running.scheduler else None
        space = stack.enter_context(files.workspace(outs[0], targets.claims, running.resume))
        setup = set_up(study, request)
        targets.claims.spare_inputs()  # the set-up has read more of them
        identity = scan_fingerprint(request, study, setup.cohorts) if running.is_in_parts else ""
        if running.resume:
            space.continue_if(resume_fingerprint(identity, request, study))
        workers = Workers(threads, running.quiet, client, space.folder)
        scanning = dataclasses.replace(workers, count=worker_count(study, request, threads))
        reports = _test_blocks(setup, request, scanning)
        if not request.training.train:
            setup.blocks.clear()  # their labels make room for the ranking

        def deliver(trait: int) -> Result:
            record = _record(request, study, setup, trait, reports)
            runs = [space.folder / name for report in reports for name in report.runs[trait]]
            output = dataclasses.replace(request.output, out=outs[trait])
            if running.shard:
                return deliver_shard(runs, record, identity, output, space, stopwatch)
            ranking = ranking_of(runs, record)
            trained = _train(setup, trait, ranking, request.training, workers)
            return deliver_ranked(ranking, record, output, space, stopwatch, trained)

        # A short result has too few chunks to keep the threads busy. Training has its own workers.
        is_short = study.catalogue.size < _SHORT_RESULT and not request.training.train
        each = map_in_order if is_short and len(outs) >= thread_count() else map
        return list(each(deliver, range(len(outs))))


def _train(
    setup: ScanSetup, trait: int, ranking: Ranking, options: Training, workers: Workers
) -> dict[str, np.ndarray]:
    if not options.train:
        return {}
    from sqlr_cli.jobs.training import train_best  # compiles a kernel of its own

    return train_best(setup.testers[trait], setup.blocks, ranking, options, workers)


def _test_blocks(setup: ScanSetup, request: ScanRequest, workers: Workers) -> list[BlockReport]:
    folder = workers.folder
    numbers = shard_blocks([block.size for block in setup.blocks], request.running.shard)
    saved = (BlockReport.saved(folder, number) for number in numbers if request.running.resume)
    reports = {report.number: report for report in saved if report}
    if reports:
        log.info(f"Resuming: {len(reports):,} of {len(numbers):,} blocks are done.")
    tasks = [(number, setup.blocks[number]) for number in numbers if number not in reports]
    unit, sizes = "sets" if request.method.sets else "features", [block.size for _, block in tasks]
    with workers.holding(ScanPlan(setup.testers, folder), len(tasks)) as run:
        for report in from_unchanged_files(run(tasks, unit, sizes)):
            report.save(folder)  # not sooner, or --resume could keep rows of a file that came later
            reports[report.number] = report
    return [reports[number] for number in numbers]


def _record(
    request: ScanRequest, study: Study, setup: ScanSetup, trait: int, reports: list[BlockReport]
) -> dict[str, Any]:
    """The run record, but for what the ranking will add."""
    record = start_record("scan", request, study, setup.cohorts[trait])
    if request.method.sets is not None:
        record["inputs"]["kind"] = "sets"
    # Every shard knows the catalogue's losses, and only the first reports them.
    lost = study.catalogue.lost if request.running.shard_index == 1 else Counter[str]()
    tallies = [report.tallies[trait] for report in reports]
    lost = sum((report.lost + own.lost for report, own in zip(reports, tallies)), lost)
    by_model = sum((own.by_model for own in tallies), Counter[str]())
    models = {name: model for own in tallies for name, model in own.models.items() if name != MAIN}
    return record | {
        "null_model": setup.testers[trait].models.fitted().description,
        "chromosome_models": {n: {"features": by_model[n], **model} for n, model in models.items()},
        "features": {"lost": dict(+lost)},
    }
