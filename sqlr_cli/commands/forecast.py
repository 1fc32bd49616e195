"""A run's cost in time and memory, and the rates that are known without a rehearsal."""

from dataclasses import dataclass

from sqlr_cli.cohort.study import Study
from sqlr_cli.execution.memory import MB
from sqlr_cli.execution.resources import allotted_cpus
from sqlr_cli.execution.threads import MAX_THREADS
from sqlr_cli.options.requests import ScanRequest, ScreenRequest
from sqlr_cli.results.ranking import chunk_rows

_SECONDS_PER_ROW = 3e-6  # to test, store, rank and print
_SECONDS_PER_PACKED_CELL = 1e-11  # for one genotype and one column of the null model
_SECONDS_PER_DENSE_VALUE = 4e-8
_SECONDS_PER_PRODUCT = 2e-11  # in a large matrix product
_POOL_PAYS_FROM = 0.15  # seconds of work

_SECONDS_TO_DELIVER, _SECONDS_TO_DELIVER_A_ROW = 0.02, 2e-6
_BYTES_PER_RANKED_ROW = 45
_BYTES_PER_PRINTED_ROW = 550


@dataclass
class Forecast:
    """The memory is that of all processes together. `steps` are those of a screen."""

    workers: int
    seconds: float = 0.0
    memory_mb: float = 0.0
    steps: int = 0
    genes: int = 0

    def add(self, seconds: float, held_bytes: float) -> None:
        """One more stage, which starts when the others have ended."""
        self.seconds += seconds
        self.memory_mb = max(self.memory_mb, held_bytes / MB)


def delivery_cost(rows: float, traits: int, threads: int) -> tuple[float, float]:
    """The seconds and the bytes to rank and print each trait's rows."""
    printers = min(threads, MAX_THREADS)
    seconds = traits * (_SECONDS_TO_DELIVER + rows * _SECONDS_TO_DELIVER_A_ROW)
    in_flight = min(rows * min(traits, printers), (printers + 1) * chunk_rows(int(rows)))
    held = _BYTES_PER_RANKED_ROW * rows + _BYTES_PER_PRINTED_ROW * in_flight
    return seconds / min(printers, allotted_cpus()), held


def worker_count(study: Study, request: ScanRequest | ScreenRequest, threads: int) -> int:
    """One, if the work would not repay the start of a pool."""
    if study.matrix is not None:
        return threads
    features, n = study.catalogue.size, len(study.source.samples)
    columns = sum(2 * cohort.columns + 4 for cohort in study.cohorts)
    per_value = study.source.seconds_per_value + _testing_cost(study, request, columns)
    work = features * (n * per_value + _SECONDS_PER_ROW * len(study.cohorts))
    return threads if work > _POOL_PAYS_FROM else 1


def _testing_cost(study: Study, request: ScanRequest | ScreenRequest, columns: int) -> float:
    """Seconds for one sample of one feature."""
    traits, n = len(study.cohorts), len(study.source.samples)
    if isinstance(request, ScreenRequest):
        return _SECONDS_PER_DENSE_VALUE + request.bootstraps * columns * _SECONDS_PER_PRODUCT
    if request.given_others:
        return traits * (4e-3 / n + study.catalogue.size * _SECONDS_PER_DENSE_VALUE * 4)
    if request.kinship or request.model:
        per_feature = 8 + 22 * 8 * n / study.catalogue.size * (request.kinship in ("loco", None))
        return traits * per_feature * n * _SECONDS_PER_PRODUCT * 2
    is_dense = not study.source.is_genotype or request.sets is not None or bool(request.random)
    return traits * _SECONDS_PER_DENSE_VALUE * is_dense + columns * _SECONDS_PER_PACKED_CELL
