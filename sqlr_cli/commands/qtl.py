"""`sqlr qtl`: a scan whose blocks are genes."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa

from sqlr_cli.commands.delivery import Delivered, Delivery
from sqlr_cli.commands.qtl_delivery import deliver_qtl
from sqlr_cli.commands.scan import scanned
from sqlr_cli.commands.shards import deliver_shard
from sqlr_cli.options.requests import QtlRequest
from sqlr_cli.plans.qtl_setup import set_up_qtl
from sqlr_cli.results import store, tsv
from sqlr_cli.results.columns import ORIGIN
from sqlr_cli.results.genes import no_pairs, pair_table
from sqlr_cli.results.record import Stopwatch


def run_qtl(request: QtlRequest, in_memory: bool = False) -> Delivered:
    stopwatch = Stopwatch()
    with scanned("qtl", request, lambda study, _: set_up_qtl(study, request)) as scan:
        delivery = Delivery(scan.outs[0], request.pfilter, in_memory, scan.space, stopwatch)
        if request.shard:
            delivered = deliver_shard(scan.stored(0), scan.identity, delivery)
        else:
            delivered = deliver_qtl(scan.stored(0), delivery)
        if request.pairs is not None:
            tsv.write_tables(scan.space, request.pairs, _pairs(scan.stored(1).runs))
        return delivered


def _pairs(runs: Sequence[Path]) -> Iterator[pa.Table]:
    """Gene by gene, and each gene's by position."""
    yield from (pair_table(store.read_whole(run).sort_by(ORIGIN)) for run in runs)
    if not runs:
        yield pair_table(no_pairs())
