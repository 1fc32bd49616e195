"""From findings to the table of `sqlr loci`, and its record."""

import logging
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

import sqlr_cli
from sqlr_cli.commands.delivery import Delivered
from sqlr_cli.options.requests import LociRequest
from sqlr_cli.pages.reading import SavedTable
from sqlr_cli.readers.chromosomes import Genome
from sqlr_cli.readers.source import VARIANT_LABELS
from sqlr_cli.readers.tabular.places import Places
from sqlr_cli.results import files, record, tsv
from sqlr_cli.results.columns import in_stored_order, public_table, stored_table
from sqlr_cli.results.digest import as_rows
from sqlr_cli.results.genes import PAIR_COLUMNS, PAIR_SCHEMA
from sqlr_cli.results.privacy import shareable_hit
from sqlr_cli.results.record import GeneSpan, LociRecord, RegionPlot, Row, RunRecord, Stopwatch
from sqlr_cli.results.signals import signal_columns
from sqlr_cli.signals.findings import Finding, Signal

log = logging.getLogger("sqlr")

_MOST_PLOTS, _MOST_GENES = 200, 60
_IF_PRESENT = ("N_CASES", "N_EVENTS", "LOG_P_INT", "BETA_INT", "SE_INT")
_IN_RECORD = (
    "TRAIT", "FEATURE", "SET", "LOCUS", "SIGNAL", *VARIANT_LABELS, "EAF", "N", "N_CASES", "P",
    "MLOG10P", "P_NONLIN", "BETA_LIN", "SE_LIN", "P_COND", "MLOG10P_COND", "P_NONLIN_COND", "SHAPE",
    "GENE", "N_CREDIBLE", "PIP", "DOMINANCE", "DOMINANCE_LOW", "DOMINANCE_HIGH", "MASK", "P_INT",
)  # fmt: skip


def deliver_loci(
    findings: list[Finding],
    genes: Places | None,
    saved: SavedTable,
    request: LociRequest,
    counts: tuple[int, float, dict[str, int]],
    space: files.Workspace,
    stopwatch: Stopwatch,
) -> Delivered:
    """`counts` are of the hits, with their threshold and what was lost."""
    scanned, traits = saved.records[0], [own.trait.name for own in saved.records]
    findings.sort(
        key=lambda f: (
            traits.index(f.owner.get("TRAIT", traits[0])),
            f.signals[0].statistics["LOG_P"][0],
        )
    )
    atlas = _Genes(genes, Genome(scanned.inputs.autosomes or Genome.autosomes))
    table = _table(findings, atlas, _owners(saved))
    if genes and (unnamed := table["GENE"].null_count):
        log.warning(
            f"{genes.origin} has no gene on the chromosome of {unnamed:,} signal(s). Its "
            f"chromosomes are named like '{genes.table['CHR'][0]}'."
        )
    tsv.write_table(space, request.out, table)
    start = {name: getattr(scanned, name) for name in RunRecord.__struct_fields__}
    start |= {"format_version": record.FORMAT_VERSION, "version": sqlr_cli.__version__}
    start |= {
        "command": "loci",
        "arguments": request.given() | {"results": saved.path},
    }
    finished = LociRecord(
        **start,
        of_command=scanned.command,
        trait_count=len(traits),
        hits=counts[0],
        threshold=counts[1],
        lost=counts[2],
        top_hits=_hits(table, findings),
        plots=[atlas.added(finding) for finding in findings[:_MOST_PLOTS]],
    )
    records = stopwatch.stamped([finished])
    space.stage_record(request.out, lambda: record.as_json(records))
    return Delivered(records, table)


def _owners(saved: SavedTable) -> list[str]:
    first = saved.records[0]
    names = ["TRAIT"] * (len(saved.records) > 1) + ["FEATURE"] * (first.command == "qtl")
    return names + ["SET"] * (first.inputs.kind == "sets") + ["MASK"] * ("masks" in first.arguments)


class _Genes:
    def __init__(self, places: Places | None, genome: Genome) -> None:
        self._genome, self._table = genome, places and places.table
        if self._table:
            self._chromosomes = np.take(*genome.canonical_column(self._table["CHR"]))
            self._starts, self._ends = (self._table[end].to_numpy() for end in ("START", "END"))

    def _on(self, signal: Signal) -> np.ndarray:
        name = self._genome.canonical(signal.labels["CHR"][0].as_py())
        if not self._table:
            return np.empty(0, int)
        return np.flatnonzero((self._chromosomes == name) & ~np.isnan(self._starts + self._ends))

    def nearest(self, signal: Signal) -> dict[str, object]:
        """Of two that hold the variant, the shorter."""
        if not self._table or not len(rows := self._on(signal)):
            return {}
        position, starts, ends = (
            signal.labels["BP"][0].as_py(),
            self._starts[rows],
            self._ends[rows],
        )
        distances = position - np.clip(position, starts, ends)
        best = np.lexsort((ends - starts, np.abs(distances)))[0]
        return {
            "GENE": self._table["NAME"][rows[best]].as_py(),
            "GENE_DISTANCE": int(distances[best]),
        }

    def added(self, finding: Finding) -> RegionPlot:
        plot, lead = finding.plot, finding.signals[0]
        if not self._table or not plot.positions or not len(rows := self._on(lead)):
            return plot
        starts, ends, position = self._starts[rows], self._ends[rows], lead.labels["BP"][0].as_py()
        is_inside = (ends >= min(plot.positions)) & (starts <= max(plot.positions))
        nearest = np.argsort(np.abs(position - np.clip(position, starts, ends))[is_inside])
        genes = self._table.take(rows[is_inside][nearest[:_MOST_GENES]]).to_pylist()
        return replace(
            plot, genes=[GeneSpan(g["NAME"], int(g["START"]), int(g["END"])) for g in genes]
        )


def _table(findings: Sequence[Finding], genes: _Genes, owners: list[str]) -> pa.Table:
    places = [(n, k, f, s) for n, f in enumerate(findings, 1) for k, s in enumerate(f.signals, 1)]
    signals = [signal for *_, signal in places]
    names = in_stored_order(
        {*PAIR_COLUMNS, *(n for s in signals for n in s.statistics if n in _IF_PRESENT)}
    )
    statistics = {
        n: np.array([s.statistics.get(n, [np.nan])[0] for s in signals], float) for n in names
    }
    labels = [PAIR_SCHEMA.empty_table().select(VARIANT_LABELS), *(s.labels for s in signals)]
    statistics["STATUS"] = statistics["STATUS"].astype(np.int8)
    leads = public_table(stored_table(pa.concat_tables(labels), statistics, names, {}))
    return pa.table({
        **{name: pa.array([at[2].owner[name] for at in places], pa.string()) for name in owners},
        "LOCUS": np.array([place[0] for place in places], int),
        "SIGNAL": np.array([place[1] for place in places], int),
        **dict(zip(leads.column_names, leads.columns)),
        **signal_columns([signal.values | genes.nearest(signal) for signal in signals]),
    })  # fmt: skip


def _hits(table: pa.Table, findings: Sequence[Finding]) -> list[Row]:
    rows = as_rows(table.select([name for name in _IN_RECORD if name in table.column_names]))
    shapes = (signal.shape for finding in findings for signal in finding.signals)
    numbered = enumerate(zip(rows, shapes), 1)
    return [shareable_hit(row | {"RANK": rank, "shape": shape}) for rank, (row, shape) in numbered]
