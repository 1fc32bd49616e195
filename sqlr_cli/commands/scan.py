"""`sqlr scan`: fit the null models, test every block, and deliver the ranked results."""

import contextlib
import dataclasses
import functools
import logging
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass

import numpy as np

from sqlr_cli.cohort.study import Study
from sqlr_cli.commands.delivery import Delivered, Delivery, Stored
from sqlr_cli.commands.fingerprint import resume_fingerprint, scan_fingerprint
from sqlr_cli.commands.forecast import worker_count
from sqlr_cli.commands.recording import Recorder
from sqlr_cli.commands.shards import deliver_shard, shard_blocks
from sqlr_cli.commands.targets import open_with_targets
from sqlr_cli.commands.totals import Totals
from sqlr_cli.execution.cluster import connected
from sqlr_cli.execution.resources import allotted_cpus, limited_to
from sqlr_cli.execution.threads import map_in_order, thread_count
from sqlr_cli.execution.workers import Workers
from sqlr_cli.options.requests import ScanRequest
from sqlr_cli.plans.scan_plan import BlockReport
from sqlr_cli.plans.scan_setup import ScanSetup, set_up
from sqlr_cli.readers.opened import from_unchanged_files
from sqlr_cli.results import files
from sqlr_cli.results.ranking import Ranking
from sqlr_cli.results.record import Stopwatch

log = logging.getLogger("sqlr")

_SHORT_RESULT = 1 << 19


@dataclass(frozen=True)
class Scanned:
    """A scan whose blocks have been tested. `identity` is its fingerprint, if it is in parts."""

    study: Study
    setup: ScanSetup
    outs: list[str | None]
    identity: str
    workers: Workers
    space: files.Workspace
    stored: Callable[[int], Stored]  # of each outlet


@contextlib.contextmanager
def scanned(
    command: str, request: ScanRequest, set_up: Callable[[Study, list[range]], ScanSetup]
) -> Iterator[Scanned]:
    """What is staged in its workspace is published at the end."""
    threads = request.threads or allotted_cpus()
    with contextlib.ExitStack() as stack:
        stack.enter_context(limited_to(threads))
        study, targets = stack.enter_context(open_with_targets(request))
        outs = targets.outs
        client = stack.enter_context(connected(request.scheduler)) if request.scheduler else None
        space = stack.enter_context(files.workspace(outs[0], targets.claims, request.resume))
        setup = set_up(study, targets.tables)
        targets.claims.spare_inputs()  # the set-up has read more of them
        identity = scan_fingerprint(request, study, setup.cohorts) if request.is_in_parts else ""
        if request.resume:
            space.continue_if(
                resume_fingerprint(f"{identity} {len(setup.outlets)}", request, study)
            )
        workers = Workers(threads, request.quiet, client, space.folder)
        scanning = dataclasses.replace(workers, count=worker_count(study, request, threads))
        with contextlib.closing(_test_blocks(setup, request, scanning)) as reports:
            totals = Totals(reports, setup, space.folder)
        recorder = Recorder(command, request, study)
        stored = functools.partial(
            totals.stored, recorder=recorder, study=study, shard=request.shard
        )
        yield Scanned(study, setup, outs, identity, workers, space, stored)


def run_scan(request: ScanRequest, in_memory: bool = False) -> list[Delivered]:
    """With `in_memory`, the caller gets the rows too."""
    stopwatch = Stopwatch()
    with scanned("scan", request, lambda study, tables: set_up(study, request, tables)) as scan:
        is_short = scan.study.catalogue.size < _SHORT_RESULT and not request.train
        if not request.train:  # their labels make room for the ranking
            scan.setup.blocks.clear()
            scan.study.catalogue.blocks.clear()

        def deliver(index: int) -> Delivered:
            stored = scan.stored(index)
            delivery = Delivery(scan.outs[index], request.pfilter, in_memory, scan.space, stopwatch)
            if request.shard:
                return deliver_shard(stored, scan.identity, delivery)
            ranking = stored.ranking()
            trained = _train(scan.setup, index, ranking, request, scan.workers)
            return delivery.ranked(stored, ranking, trained)

        # A short result has too few chunks to keep the threads busy. Training has its own workers.
        each = map_in_order if is_short and len(scan.outs) >= thread_count() else map
        return list(each(deliver, range(len(scan.outs))))


def _train(
    setup: ScanSetup, outlet: int, ranking: Ranking, request: ScanRequest, workers: Workers
) -> dict[str, np.ndarray]:
    if not request.train:
        return {}
    from sqlr_cli.plans.training import train_best  # compiles a kernel of its own

    return train_best(setup, outlet, ranking, request, workers)


def _test_blocks(
    setup: ScanSetup, request: ScanRequest, workers: Workers
) -> Generator[BlockReport]:
    folder = workers.folder
    numbers = shard_blocks([block.size for block in setup.blocks], request.shard)
    done = set()
    for report in filter(None, (BlockReport.saved(folder, n) for n in numbers if request.resume)):
        done.add(report.number)
        yield report
    if done:
        log.info(f"Resuming: {len(done):,} of {len(numbers):,} blocks are done.")
    tasks = [(number, setup.blocks[number]) for number in numbers if number not in done]
    unit = "sets" if request.sets else "genes" if setup.genes else "features"
    sizes = [block.size for _, block in tasks]
    with workers.holding(setup.plan(folder), len(tasks)) as run:
        for report in from_unchanged_files(run(tasks, unit, sizes)):
            if request.resume:  # not sooner, or it could keep rows of a file that came later
                report.save(folder)
            yield report
