"""A rough forecast of a scan's time and memory, from rates measured by `make bench`."""

from dataclasses import dataclass

from sqlr_cli.jobs.study import Study
from sqlr_cli.options import ScanRequest, ScreenRequest
from sqlr_cli.readers.variants import batch_size

_START_SECONDS = 0.7
_START_MB = 200
_SECONDS_PER_ROW = 3e-6  # to test, store, rank and print
_SECONDS_PER_PACKED_CELL = 1e-11  # for one genotype and one column of the null model
_SECONDS_PER_DENSE_VALUE = 4e-8
_SECONDS_PER_PRODUCT = 2e-11  # in a large matrix product
_POOL_PAYS_FROM = 0.15  # seconds of work
_BYTES_PER_ROW = 60


@dataclass(frozen=True)
class Forecast:
    workers: int
    seconds: float
    memory_mb: float


def forecast(study: Study, request: ScanRequest | ScreenRequest, threads: int) -> Forecast:
    """For a screen, the time is that of one step."""
    features, n = study.catalogue.size, len(study.source.samples)
    columns = sum(2 * cohort.columns + 4 for cohort in study.cohorts)
    per_value = study.source.seconds_per_value + _testing_cost(study, request, columns)
    work = features * (n * per_value + _SECONDS_PER_ROW * len(study.cohorts))
    workers = threads if work > _POOL_PAYS_FROM else 1
    held = 8 * features * n if study.source.is_matrix else workers * batch_size(n) * n
    memory = held + _BYTES_PER_ROW * features + 40 * n * columns
    if isinstance(request, ScanRequest) and request.method.kinship:
        memory += 8 * n * n * (4 + 6 * workers)
    return Forecast(workers, _START_SECONDS + work / workers, _START_MB + memory / 2**20)


def worker_count(study: Study, request: ScanRequest | ScreenRequest, threads: int) -> int:
    return forecast(study, request, threads).workers


def _testing_cost(study: Study, request: ScanRequest | ScreenRequest, columns: int) -> float:
    """Seconds for one sample of one feature."""
    traits, n = len(study.cohorts), len(study.source.samples)
    if isinstance(request, ScreenRequest):
        return (
            _SECONDS_PER_DENSE_VALUE + request.screening.bootstraps * columns * _SECONDS_PER_PRODUCT
        )
    method = request.method
    if method.given_others:
        return traits * (4e-3 / n + study.catalogue.size * _SECONDS_PER_DENSE_VALUE * 4)
    if method.kinship:
        per_feature = 8 + 22 * 8 * n / study.catalogue.size * (method.kinship == "loco")
        return traits * per_feature * n * _SECONDS_PER_PRODUCT * 2
    is_dense = study.source.is_matrix or method.sets is not None
    return traits * _SECONDS_PER_DENSE_VALUE * is_dense + columns * _SECONDS_PER_PACKED_CELL
