"""A rough forecast of a scan's time and memory, from rates measured by `make bench`."""

from dataclasses import dataclass

from sqlr_cli.jobs.study import Study
from sqlr_cli.readers.variants import batch_size

_START_SECONDS = 0.7
_START_MB = 200
_SECONDS_PER_ROW = 3e-6  # to test, store, rank and print
_SECONDS_PER_PACKED_CELL = 1e-11  # for one genotype and one column of the null model
_SECONDS_PER_DENSE_VALUE = 4e-8
_POOL_PAYS_FROM = 0.15  # seconds of work
_BYTES_PER_ROW = 60


@dataclass(frozen=True)
class Forecast:
    workers: int
    seconds: float
    memory_mb: float


def forecast(study: Study, threads: int) -> Forecast:
    features, n = study.catalogue.size, len(study.source.samples)
    columns = sum(2 * cohort.columns + 4 for cohort in study.cohorts)
    per_value = study.source.seconds_per_value + columns * _SECONDS_PER_PACKED_CELL
    if study.source.is_matrix:
        per_value += _SECONDS_PER_DENSE_VALUE * len(study.cohorts)
    work = features * (n * per_value + _SECONDS_PER_ROW * len(study.cohorts))
    workers = min(threads, len(study.catalogue.blocks)) if work > _POOL_PAYS_FROM else 1
    held = 8 * features * n if study.source.is_matrix else workers * batch_size(n) * n
    memory = held + _BYTES_PER_ROW * features + 40 * n * columns
    return Forecast(workers, _START_SECONDS + work / workers, _START_MB + memory / 2**20)
