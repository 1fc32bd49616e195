"""The forecast of `sqlr qtl`. Small blocks tell what a gene, a variant and a pair each cost."""

import dataclasses
import functools
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np

from sqlr_cli.association.qtl.gene_models import HELD_BYTES
from sqlr_cli.association.qtl.units import GeneBlock
from sqlr_cli.cohort.study import Study
from sqlr_cli.commands.fingerprint import scan_fingerprint
from sqlr_cli.commands.forecast import Forecast, delivery_cost
from sqlr_cli.commands.rehearsal.costs import Costs, bytes_in_use, in_a_worker, timed
from sqlr_cli.commands.rehearsal.scan import workers_for
from sqlr_cli.commands.shards import shard_blocks
from sqlr_cli.execution import memory
from sqlr_cli.options.requests import QtlRequest
from sqlr_cli.plans.qtl_setup import set_up_qtl
from sqlr_cli.plans.scan_plan import ScanPlan
from sqlr_cli.readers.source import Batch, HeldBlock

_VARIANTS, _BYTES = 8000, 1 << 22  # either ends a trial
_CIS_GENES, _TRANS_GENES, _FEW_VARIANTS = 16, 256, 64
_BYTES_FOR_A_CIS_GENE, _BYTES_FOR_A_CIS_PAIR = 400_000, 12  # the first are the draws' maxima


class _Rates(NamedTuple):
    """Seconds, but for the bytes of a worker and of a variant that it holds."""

    start: float
    gene: float
    variant: float
    pair: float
    worker_bytes: float
    variant_bytes: float


def forecast_qtl(study: Study, request: QtlRequest, threads: int) -> Forecast:
    workers, cores = workers_for(study, request, threads)
    setup, seconds = timed(lambda: set_up_qtl(study, request))
    if request.is_in_parts:
        scan_fingerprint(request, study, setup.cohorts)
    numbers = shard_blocks([block.size for block in setup.blocks], request.shard)
    blocks = [cast(GeneBlock, setup.blocks[number]) for number in numbers]
    genes, variants = np.array([(b.size, b.variants.size) for b in blocks]).reshape(-1, 2).T
    forecast = Forecast(workers, genes=sum(b.size for b in blocks if b.counts_genes))
    forecast.add(seconds, memory.resident_peak())
    if not variants.any():
        return forecast
    with tempfile.TemporaryDirectory(prefix="sqlr-") as folder:
        trial = setup.plan(Path(folder)), blocks[np.argmax(genes * variants)], request
        rates = in_a_worker(functools.partial(_measure, *trial))
    pairs = np.array([block.pairs for block in blocks], float)
    work = rates.gene * genes * (variants > 0) + rates.variant * variants + rates.pair * pairs
    cohort = setup.cohorts[0]
    held = np.minimum(8 * genes * len(cohort) * (3 * cohort.columns + 8), HELD_BYTES)
    if not request.trans:
        held = held + 2 * rates.variant_bytes * variants
        held += _BYTES_FOR_A_CIS_GENE * genes + _BYTES_FOR_A_CIS_PAIR * pairs
    costs, copies = Costs(work, rates.worker_bytes + held), workers * bool(request.scheduler)
    forecast.add(
        rates.start + costs.elapsed(cores), (1 + copies) * bytes_in_use() + costs.held(workers)
    )
    kept = pairs.sum() * (request.pfilter or 1) * bool(request.trans or request.pairs)
    forecast.add(delivery_cost(kept + forecast.genes, 1, threads)[0], 0)
    return forecast


def _measure(plan: ScanPlan, block: GeneBlock, request: QtlRequest) -> _Rates:
    batches, reading = timed(lambda: _first_variants(block))
    variants, most = sum(map(len, batches)), _TRANS_GENES if request.trans else _CIS_GENES
    few = [batches[0].take(np.arange(min(_FEW_VARIANTS, len(batches[0]))))]
    genes = min(most, len(block.rows))

    def run(count: int, held: list[Batch]) -> float:
        return timed(lambda: plan((0, _trial(block, count, held, request))))[1]

    first, least, by_genes = run(1, few), run(1, few), run(genes, few)
    by_variants, by_both = run(1, batches), run(genes, batches)
    rows = sum(map(len, block.rows[1:genes])) or 1
    return _Rates(
        start=max(first - least, 0),
        gene=max(by_genes - least, least * (genes == 1)) / rows,
        variant=max(reading + by_variants - least, 0) / variants,
        pair=max(by_both - by_genes - by_variants + least, 0) / rows / variants,
        worker_bytes=memory.private_peak(),
        variant_bytes=sum(batch.array.nbytes for batch in batches) / variants,
    )


def _first_variants(block: GeneBlock) -> list[Batch]:
    batches: list[Batch] = []
    for batch in block.variants.read(Counter()):
        batches.append(batch)
        if sum(map(len, batches)) > _VARIANTS or sum(b.array.nbytes for b in batches) > _BYTES:
            break
    return batches


def _trial(block: GeneBlock, genes: int, batches: list[Batch], request: QtlRequest) -> GeneBlock:
    """Its genes are paired with all its variants."""
    labels = block.labels[:genes]
    ends = (-(2**50), -(2**50)) if request.trans else (-(2**50), 2**60)
    for name, end in zip(("START", "END"), ends):
        labels = labels.set_column(labels.column_names.index(name), name, [np.full(genes, end)])
    variants = HeldBlock(tuple(batches))
    return dataclasses.replace(block, labels=labels, rows=block.rows[:genes], variants=variants)
