"""`sqlr scan`: fit the null models, test every block, and deliver the ranked results."""

import dataclasses
import math
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from sqlr_cli.errors import InputError
from sqlr_cli.execution.pool import workers_for
from sqlr_cli.execution.progress import progress_bar
from sqlr_cli.execution.resources import allotted_cpus, limited_to
from sqlr_cli.jobs.delivery import Result, deliver_ranked
from sqlr_cli.jobs.forecast import forecast
from sqlr_cli.jobs.scan_plan import BlockReport, ScanPlan
from sqlr_cli.jobs.study import Study, input_paths, open_study
from sqlr_cli.jobs.trait_scan import TraitScan, fit_scanners
from sqlr_cli.options import ScanRequest
from sqlr_cli.results import files
from sqlr_cli.results.record import Stopwatch, new_record
from sqlr_cli.stats.frequencies import Thresholds

_TRAIT = "{trait}"
_SHAPES_UNDER_NULL = 100  # features that get a shape by chance, so that the top hits have one


def run_scan(request: ScanRequest) -> list[Result]:
    stopwatch, out = Stopwatch(), request.output.out
    threads = request.running.threads or allotted_cpus()
    with limited_to(threads):
        study, targets = _open(request)
        records = [
            new_record("scan", request, study.describe(), c.describe()) for c in study.cohorts
        ]
        with files.workspace(out and targets[0]) as space:
            plan = ScanPlan(list(_trait_scans(study, request, records)), space.folder)
            reports = _run(plan, study, forecast(study, threads).workers, request.running.quiet)
            results = []
            for trait, (record, target) in enumerate(zip(records, targets)):
                _add_tallies(record, trait, reports, study.catalogue.lost)
                runs = [space.folder / name for report in reports for name in report.runs[trait]]
                output = dataclasses.replace(request.output, out=target)
                results.append(deliver_ranked(runs, record, output, space, stopwatch))
    return results


def preview_scan(request: ScanRequest) -> list[dict[str, Any]]:
    """`--dry-run`: for each trait, the start of its run record, and a forecast."""
    threads = request.running.threads or allotted_cpus()
    with limited_to(threads):
        study, _ = _open(request)
    catalogue = study.catalogue
    features = {"selected": catalogue.size, "exact": catalogue.exact, "lost": dict(+catalogue.lost)}
    shared = {"features": features, "forecast": dataclasses.asdict(forecast(study, threads))}
    return [
        new_record("scan", request, study.describe(), c.describe()) | shared for c in study.cohorts
    ]


def _open(request: ScanRequest) -> tuple[Study, list[str | None]]:
    out = request.output.out
    if out is not None and _TRAIT not in out:
        files.check_target(out)
    study = open_study(request.inputs)
    targets = targets_for(out, [cohort.trait.name for cohort in study.cohorts])
    for target in targets:
        files.check_target(target, input_paths(request, study))
    return study, targets


def targets_for(out: str | None, traits: list[str]) -> list[str | None]:
    if out is None:
        return [None] * len(traits)
    if len(traits) > 1 and _TRAIT not in out:
        raise InputError(f"With several traits, --out must hold {_TRAIT}, as in {_TRAIT}.tsv.")
    names = [re.sub(r"[/\\\x00-\x1f]|^\.", "_", trait) for trait in traits]
    if len(set(names)) < len(names):
        raise InputError("Two traits would get the same file name. Rename one.")
    return [out.replace(_TRAIT, name) for name in names]


def _trait_scans(
    study: Study, request: ScanRequest, records: list[dict[str, Any]]
) -> Iterator[TraitScan]:
    filters = request.inputs.filters
    thresholds = Thresholds(filters.geno, filters.maf, filters.mac, filters.min_info)
    shape_below = math.log(_SHAPES_UNDER_NULL / study.catalogue.size)
    width = len(study.source.samples)
    for cohort, record in zip(study.cohorts, records):
        scanners, models = fit_scanners(cohort, study.catalogue.chromosomes, width, request.method)
        record["null_model"] = models.pop("")
        record["chromosome_models"] = models
        yield TraitScan(scanners, study.genome, thresholds, shape_below)


def _run(plan: ScanPlan, study: Study, workers: int, quiet: bool) -> list[BlockReport]:
    blocks, reports = study.catalogue.blocks, []
    with workers_for(plan, workers) as mapper:
        finished = mapper(enumerate(blocks))
        with progress_bar(study.catalogue.size, "features", quiet) as advance:
            for report in finished:
                reports.append(report)
                advance(blocks[report.number].size)
    return sorted(reports, key=lambda report: report.number)


def _add_tallies(
    record: dict[str, Any], trait: int, reports: list[BlockReport], unlisted: Counter[str]
) -> None:
    lost = sum((r.lost + r.tallies[trait].lost for r in reports), unlisted)
    by_model = sum((r.tallies[trait].by_model for r in reports), Counter[str]())
    record["features"] = {"lost": dict(+lost)}
    record["chromosome_models"] = {
        name: {"features": by_model[name], **model}
        for name, model in record["chromosome_models"].items()
        if by_model[name]
    }
