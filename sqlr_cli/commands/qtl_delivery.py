"""From the sorted runs of `sqlr qtl` to its table and its record."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from sqlr_cli.commands.delivery import Delivered, Delivery, Stored
from sqlr_cli.messages.errors import InputError
from sqlr_cli.messages.wording import describe_losses
from sqlr_cli.results import tsv
from sqlr_cli.results.digest import with_shapes
from sqlr_cli.results.genes import all_of, gene_table, hits_of, no_pairs, pair_table
from sqlr_cli.results.peaks import TOP_HITS
from sqlr_cli.results.ranking import Ranking
from sqlr_cli.results.record import (
    GeneCounts,
    Lambdas,
    QtlRecord,
    Row,
    Significant,
    TestedRecord,
    as_json,
    extended,
)
from sqlr_cli.results.remainder import Remainder

_FDR = 0.05
_CURVED_HITS, _MOST_HITS = 10, 25_000


def deliver_qtl(stored: Stored, delivery: Delivery) -> Delivered:
    record = stored.records[0]
    if not (genes := record.genes or GeneCounts()).pairs:
        causes = describe_losses({**genes.untested, **record.features.lost})
        raise InputError(
            f"No pair of a gene and a variant could be tested: {causes or 'none vary'}."
        )
    deliver = _trans if "trans" in record.arguments else _cis
    finished, table = deliver(stored, record, genes, delivery)
    records = delivery.stopwatch.stamped([finished])
    delivery.space.stage_record(delivery.out, lambda: as_json(records))
    return Delivered(records, table if delivery.in_memory else None)


def _cis(
    stored: Stored, record: TestedRecord, genes: GeneCounts, delivery: Delivery
) -> tuple[QtlRecord, pa.Table]:
    ranking = Ranking(stored.runs, [])
    ranked = ranking.rows(range(len(ranking)))
    table = gene_table(ranked, "groups" in record.arguments)
    tsv.write_tables(delivery.space, delivery.out, iter([table]))
    sqlr, linear, curved = (table[name].to_numpy() <= _FDR for name in ("Q", "Q_LIN", "Q_NONLIN"))
    found = np.count_nonzero([sqlr & linear, sqlr & ~linear, linear & ~sqlr], axis=1).tolist()
    by_curve = np.argsort(table["P_GENE_NONLIN"].to_numpy(), kind="stable")
    top = np.union1d(
        np.arange(min(ranking.tested, TOP_HITS)), by_curve[curved[by_curve]][:_CURVED_HITS]
    )
    others = np.setdiff1d(np.arange(min(ranking.tested, _MOST_HITS)), top)
    return extended(
        record,
        QtlRecord,
        rows=len(table),
        ranked_rows=ranking.tested,
        lambdas=Lambdas(*(all_of(ranked, name).inflation for name in ("LOG_P", "LOG_P_LIN"))),
        significant=Significant(_FDR, *found),
        curved=int(np.count_nonzero(curved)),
        top_hits=with_shapes(hits_of(table, top), ranked.take(top)),
        other_hits=with_shapes(hits_of(table, others), ranked.take(others)),
    ), table


def _trans(
    stored: Stored, record: TestedRecord, genes: GeneCounts, delivery: Delivery
) -> tuple[QtlRecord, pa.Table]:
    kept: list[pa.Table] = []
    hits: list[Row] = []
    rows = found = 0

    def tables() -> Iterator[pa.Table]:
        nonlocal rows, found
        for table in _ranked_pairs(stored, genes.pairs):
            hits.extend(() if rows else _best_of_each_gene(table))
            rows += len(table)
            found += int(np.count_nonzero(table["Q"].to_numpy() <= _FDR))
            kept.append(table if delivery.in_memory else table.schema.empty_table())
            yield table

    tsv.write_tables(delivery.space, delivery.out, tables())
    significant = Significant(_FDR, 0, found, 0)
    finished = extended(
        record, QtlRecord, rows=rows, ranked_rows=rows, significant=significant, top_hits=hits
    )
    return finished, pa.concat_tables(kept)


def _ranked_pairs(stored: Stored, tested: int) -> Iterator[pa.Table]:
    """The pairs that were dropped count as if their p-values were 1, which can only raise Q."""
    if not stored.runs:
        yield pair_table(no_pairs().append_column("LOG_Q", [np.empty(0)]))
        return
    dropped = Remainder()
    dropped.tests["sqlr"].add_ones(tested - len(Ranking(stored.runs, [])))
    ranking = Ranking(stored.runs, [dropped])
    yield from (pair_table(ranking.rows(ranks)) for ranks in ranking.chunks())


def _best_of_each_gene(table: pa.Table) -> list[Row]:
    firsts = np.unique(table["FEATURE"].to_numpy(), return_index=True)[1]
    return hits_of(table, np.sort(firsts)[:TOP_HITS].astype(np.int64))
