"""`--dry-run`: what a command would read, and what it would cost."""

import dataclasses
from typing import Any

from sqlr_cli.execution.resources import allotted_cpus, limited_to
from sqlr_cli.jobs.recording import start_record
from sqlr_cli.jobs.rehearsal.costs import clock, start_up_seconds
from sqlr_cli.jobs.rehearsal.scan import forecast_scan
from sqlr_cli.jobs.rehearsal.screen import forecast_screen
from sqlr_cli.jobs.targets import open_with_targets
from sqlr_cli.options import ScanRequest, ScreenRequest


def preview(request: ScanRequest | ScreenRequest) -> list[dict[str, Any]]:
    """For each trait, the start of its run record, and a forecast."""
    threads, begun = request.running.threads or allotted_cpus(), clock() - start_up_seconds()
    with limited_to(threads), open_with_targets(request) as (study, targets):
        opening = clock() - begun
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
