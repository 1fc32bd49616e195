"""`--dry-run`: what a command would read, and what it would cost."""

import dataclasses
from typing import Any

from sqlr_cli.execution.resources import allotted_cpus, limited_to
from sqlr_cli.jobs.forecast import forecast
from sqlr_cli.jobs.recording import start_record
from sqlr_cli.jobs.scan_setup import check_traits
from sqlr_cli.jobs.targets import open_with_targets
from sqlr_cli.options import ScanRequest, ScreenRequest


def preview(request: ScanRequest | ScreenRequest) -> list[dict[str, Any]]:
    """For each trait, the start of its run record, and a forecast."""
    threads = request.running.threads or allotted_cpus()
    with limited_to(threads), open_with_targets(request) as (study, _):
        if isinstance(request, ScanRequest):
            check_traits(study, request)
    catalogue = study.catalogue
    features = {"selected": catalogue.size, "exact": catalogue.exact, "lost": dict(+catalogue.lost)}
    shared = {
        "features": features,
        "forecast": dataclasses.asdict(forecast(study, request, threads)),
    }
    return [start_record("", request, study, c) | shared for c in study.cohorts]
