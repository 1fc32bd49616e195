"""One page for a table of many traits: each one's lambdas and loci, and loci by traits."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.ticker import LogFormatter

from sqlr_cli.messages.errors import InputError
from sqlr_cli.messages.wording import feature_name, listing
from sqlr_cli.pages.charts import LOG_P, PALE, WIDE, Chart
from sqlr_cli.pages.markup import Html, tag
from sqlr_cli.pages.reading import SavedTable
from sqlr_cli.pages.sheet import Sheet, the_run
from sqlr_cli.pages.tables import shown_row, table
from sqlr_cli.pages.text import label
from sqlr_cli.readers.samples import index_in
from sqlr_cli.readers.source import VARIANT_LABELS
from sqlr_cli.results.advice import high_lambda
from sqlr_cli.results.peaks import locus_numbers
from sqlr_cli.results.record import ScanRecord
from sqlr_cli.results.summary import shared_lines

_MOST_LISTED, _MOST_DRAWN, _MOST_TRAITS_DRAWN = 500, 40, 25
_LABELS = {"genotypes": VARIANT_LABELS, "sets": ("SET",), "matrix": ("FEATURE",)}


def overview_sections(saved: SavedTable, sheet: Sheet, show: Sequence[str]) -> Iterator[Html]:
    records = [record for record in saved.records if isinstance(record, ScanRecord)]
    if show or not records:
        raise InputError(
            f"{saved.path} holds {len(saved.records):,} traits, and shapes are drawn for one. "
            "Run with {trait} in --out."
        )
    labels, levels = _LABELS[records[0].inputs.kind], [r.significant.threshold for r in records]
    hits = saved.passing("P", levels, [*labels, "MLOG10P"]).sort_by([("MLOG10P", "descending")])
    leads, heights = _loci(hits, hits.select(labels), [r.trait.name for r in records])
    unit = "loci" if len(labels) > 1 else "features"
    found = np.count_nonzero(heights.any(axis=0))
    headline = f"Significant {unit}: {len(leads):,}, for {found:,} of {len(records):,} traits."
    yield tag("p", headline, class_="lead")
    yield from _alerts(records)
    yield from (the_run(shared_lines(records)), tag("h2", "Traits"))
    yield table(list(map(_trait_row, records, np.count_nonzero(heights, axis=0).tolist())))
    if len(leads):
        names, rows = np.array([r.trait.name for r in records]), leads[:_MOST_LISTED].to_pylist()
        yield tag("h2", f"{unit.capitalize()} by traits")
        yield sheet.figure(_grid(list(map(feature_name, rows)), names, heights))
        traits = (names[np.argsort(-own)[: np.count_nonzero(own)]].tolist() for own in heights)
        yield table([shown_row(r) | {"_traits": listing(t, 6)} for r, t in zip(rows, traits)])
    if len(leads) > _MOST_LISTED:
        yield tag("p", f"These are the best {_MOST_LISTED}.", class_="note")


def _loci(hits: pa.Table, labels: pa.Table, traits: list[str]) -> tuple[pa.Table, np.ndarray]:
    """Each locus's best row, the best first; and the best -log10 P [locus, trait], or 0."""
    _, firsts, loci = np.unique(locus_numbers(labels), return_index=True, return_inverse=True)
    heights, order = np.zeros((len(firsts), len(traits)), np.float32), np.argsort(firsts)
    cells = loci, index_in(hits["TRAIT"], pa.array(traits))
    np.maximum.at(heights, cells, hits["MLOG10P"].to_numpy().astype(np.float32))
    return hits.take(firsts[order]), heights[order]


def _alerts(records: Sequence[ScanRecord]) -> Iterator[Html]:
    high: dict[str, list[str]] = {}
    for record in records:
        if given := high_lambda(record):
            high.setdefault(given.reason, []).append(record.trait.name)
    for reason, names in high.items():
        yield tag("p", f"Lambda is high for {listing(names, 6)}. {reason}", class_="alert")
    if "pfilter" in (arguments := records[0].arguments):
        yield tag("p", f"Loci are of the rows with P ≤ {arguments['pfilter']}.", class_="note")


def _trait_row(record: ScanRecord, loci: int) -> dict[str, object]:
    return {
        "_name": record.trait.name,
        "N": record.samples.used,
        "_cases": record.samples.cases or record.samples.events,
        "_lambda": record.lambdas.sqlr,
        "_lambda_linear": record.lambdas.linear,
        "_lambda_bend": record.lambdas.nonlinear,
        "_threshold": record.significant.threshold,
        "_hits": record.significant.by_sqlr,
        "_loci": loci,
    }


def _grid(loci: list[str], traits: np.ndarray, heights: np.ndarray) -> Chart:
    counts = np.count_nonzero(heights := heights[:_MOST_DRAWN], axis=0)
    shown = np.argsort(-counts, kind="stable")[: min(_MOST_TRAITS_DRAWN, np.count_nonzero(counts))]
    cells = np.ma.masked_equal(heights[:, shown], 0)

    def draw(axes: Axes) -> None:
        scale = LogNorm(cells.min() / 1.5, cells.max() * 1.1)
        mesh = axes.pcolormesh(cells, cmap="viridis_r", norm=scale, edgecolors=PALE, linewidth=0.5)
        axes.set_xticks(np.arange(len(shown)) + 0.5, [label(x, 18) for x in traits[shown]])
        axes.set_yticks(np.arange(len(cells)) + 0.5, [label(x, 18) for x in loci[: len(cells)]])
        axes.tick_params("x", rotation=90)
        axes.invert_yaxis()
        numbers = LogFormatter(minor_thresholds=(2, 0.5))
        bar = axes.figure.colorbar(mesh, ax=axes, label=f"SQLR {LOG_P}", format=numbers)
        bar.ax.yaxis.set_minor_formatter(numbers)

    caption = (
        f"The best {len(cells)}, and the traits that have most of them. A cell is filled where the "
        "trait passes its threshold. Two traits in one locus need not share a causal variant."
    )
    size = WIDE[0], 2 + 0.19 * len(cells)
    return Chart("loci-by-traits", "Hits by traits", caption, size, draw)
