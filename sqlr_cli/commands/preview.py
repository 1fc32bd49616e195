"""`--dry-run`: what a command would read, and what it would cost."""

from collections.abc import Iterator

from sqlr_cli.cohort.study import Study
from sqlr_cli.commands.forecast import Forecast
from sqlr_cli.commands.recording import Recorder
from sqlr_cli.commands.rehearsal.costs import clock, start_up_seconds
from sqlr_cli.commands.rehearsal.scan import forecast_scan
from sqlr_cli.commands.rehearsal.screen import forecast_screen
from sqlr_cli.commands.targets import open_with_targets
from sqlr_cli.execution.resources import allotted_cpus, limited_to
from sqlr_cli.messages.wording import listing
from sqlr_cli.options.requests import QtlRequest, ScanRequest, ScreenRequest
from sqlr_cli.results.record import RunRecord
from sqlr_cli.results.summary import Line, aligned, cohort_lines, lost_text

_TRAITS_SHOWN = 20


def preview(request: ScanRequest | ScreenRequest) -> str:
    study, forecast = rehearse(request)
    records = list(
        map(
            Recorder("qtl" * bool(study.matrix), request, study).start,
            study.cohorts[:_TRAITS_SHOWN],
        )
    )
    catalogue, more = study.catalogue, len(study.cohorts) - len(records)
    count = "about " * (not catalogue.exact) + f"{catalogue.size:,}"
    return aligned([
        *_files(records[0]),
        *(line for record in records for line in cohort_lines(record)),
        *[("Traits", f"{more:,} more")] * bool(more),
        ("Features", count + lost_text(dict(+catalogue.lost))),
        *[("Genes", f"{forecast.genes:,}")] * bool(forecast.genes),
        ("Forecast", _cost(forecast)),
    ])  # fmt: skip


def rehearse(request: ScanRequest | ScreenRequest) -> tuple[Study, Forecast]:
    threads, begun = request.threads or allotted_cpus(), clock() - start_up_seconds()
    with limited_to(threads), open_with_targets(request) as (study, targets):
        opening = clock() - begun
        if isinstance(request, QtlRequest):
            from sqlr_cli.commands.rehearsal.qtl import forecast_qtl  # compiles kernels of its own

            forecast = forecast_qtl(study, request, threads)
        elif isinstance(request, ScanRequest):
            forecast = forecast_scan(study, request, targets.tables, threads)
        else:
            forecast = forecast_screen(study, request, threads)
        targets.claims.spare_inputs()  # the set-up has read more of them
    forecast.add(opening, 0)
    return study, forecast


def _files(record: RunRecord) -> Iterator[Line]:
    inputs = record.inputs
    yield "Format", f"{inputs.format}: {listing([file.path for file in inputs.files])}"
    for table in inputs.tables:
        ids = f", IDs in {table.id_column}" * bool(table.id_column)
        yield "Table", f"{table.path}: {table.rows:,} rows, {table.format}{ids}"


def _cost(forecast: Forecast) -> str:
    steps = f" for {forecast.steps:,} step(s)" * bool(forecast.steps)
    cost = f"{_duration(forecast.seconds)} and {forecast.memory_mb:,.0f} MB of memory{steps}"
    return f"about {cost}, with {forecast.workers} worker(s)"


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
