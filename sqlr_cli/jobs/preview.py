"""`--dry-run`: what a command would read, and what it would cost."""

import dataclasses
import time
from typing import Any

from sqlr_cli.execution.resources import allotted_cpus, limited_to
from sqlr_cli.jobs.recording import start_record
from sqlr_cli.jobs.rehearsal.scan import forecast_scan
from sqlr_cli.jobs.rehearsal.screen import forecast_screen
from sqlr_cli.jobs.targets import open_with_targets
from sqlr_cli.options import ScanRequest, ScreenRequest

_START_SECONDS = 0.6  # for Python and the libraries


def preview(request: ScanRequest | ScreenRequest) -> list[dict[str, Any]]:
    """For each trait, the start of its run record, and a forecast."""
    threads, begun = request.running.threads or allotted_cpus(), time.perf_counter()
    with limited_to(threads), open_with_targets(request) as (study, targets):
        opening = _START_SECONDS + time.perf_counter() - begun
        if isinstance(request, ScanRequest):
            forecast = forecast_scan(study, request, threads)
        else:
            forecast = forecast_screen(study, request, threads)
        targets.claims.spare_inputs()  # the set-up has read more of them
    forecast.add(opening, 0)
    catalogue = study.catalogue
    features = {"selected": catalogue.size, "exact": catalogue.exact, "lost": dict(+catalogue.lost)}
    shared = {"features": features, "forecast": dataclasses.asdict(forecast)}
    return [start_record("", request, study, c) | shared for c in study.cohorts]
