"""The outcomes of `sqlr qtl`: a matrix's rows, grouped into genes, with their places."""

import logging
import os
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sqlr_cli.algebra.filtering import passing_rows
from sqlr_cli.messages.errors import InputError
from sqlr_cli.messages.wording import describe_losses, listing
from sqlr_cli.options.methods import Windows
from sqlr_cli.readers.chromosomes import Genome
from sqlr_cli.readers.lookup import Lookup
from sqlr_cli.readers.samples import index_in
from sqlr_cli.readers.selection import Selection
from sqlr_cli.readers.source import ROW, Source
from sqlr_cli.readers.tabular.numbers import as_mask
from sqlr_cli.readers.tabular.places import places_among, read_groups, read_places, without_versions
from sqlr_cli.readers.tabular.tables import read_names

log = logging.getLogger("sqlr")

MAX_GROUP = 1000  # rows of one gene


@dataclass(frozen=True)
class Genes:
    """`table` has FEATURE, CHR, START and END, and `rows` each gene's numbers in the `lookup`.

    Without positions, CHR is empty. `lost` counts the matrix's rows.
    """

    table: pa.Table
    rows: list[np.ndarray]
    lookup: Lookup
    lost: Counter[str]


def find_genes(
    matrix: Source, options: Windows, selection: Selection, passed_over: dict[str, Counter[str]]
) -> Genes:
    wanted = None if options.features is None else read_names(options.features)
    catalogue = matrix.catalogue(Selection(selection.genome))
    labels = pa.concat_tables(block.labels(Counter()) for block in catalogue.blocks)
    names = labels["FEATURE"].combine_chunks()
    genes = names if options.groups is None else _groups(options.groups, labels, passed_over)
    places = _places(labels, genes, matrix.samples.origin, options, passed_over)
    rules = [("in no group", as_mask(pc.is_valid(genes)))]
    if wanted is not None:
        listed = without_versions(pa.array(wanted, pa.string()))
        found = (index_in(without_versions(own), listed) >= 0 for own in (names, genes))
        rules += [("--features", np.logical_or(*found))]
    rules += [("no position", _is_placed(places))]
    if selection.chromosomes and not options.trans:
        rules += [("--chr", _is_on(places, selection))]
    if not len(kept := passing_rows(len(names), rules, lost := Counter[str]())):
        raise InputError(
            f"No row of {matrix.samples.origin} is left. Lost: {describe_losses(lost)}. "
            f"Its rows are named like '{names[0]}'."
        )
    owners = index_in(genes, genes)[kept] if options.groups else kept
    table, rows = _joined(genes, places, kept, owners, selection.genome)
    return Genes(table, rows, Lookup(catalogue), +lost)


def _groups(given: str, labels: pa.Table, passed_over: dict[str, Counter[str]]) -> pa.Array:
    """From a column of the matrix, such as QTLtools' gid, or else from a file."""
    names = labels["FEATURE"].combine_chunks()
    if given not in labels.column_names:
        if not os.path.exists(given):
            columns = listing([name for name in labels.column_names[1:] if name != ROW]) or "none"
            raise InputError(f"--groups {given} is no file. The matrix's columns are: {columns}.")
        genes, passed_over[given] = read_groups(given, names)
        return genes
    genes = labels[given].combine_chunks()
    return pc.if_else(pc.is_in(genes, pa.array(["", ".", "NA"])), names, genes)


def _places(
    labels: pa.Table,
    genes: pa.Array,
    origin: str,
    options: Windows,
    passed_over: dict[str, Counter[str]],
) -> pa.Table:
    """Of each row. A file of positions may name the rows or their genes."""
    if options.positions is not None:
        names = labels["FEATURE"].combine_chunks()
        places = read_places(options.positions, "--positions", pa.concat_arrays([names, genes]))
        passed_over[places.origin] = places.passed_over
        found = places.of(pc.if_else(_is_placed(places.of(names)), names, genes))
        if not _is_placed(found).any():
            raise InputError(
                f"{places.origin} places no row of {origin}. It has names like "
                f"'{places.table['ID'][0]}', and the rows are named like '{names[0]}'."
            )
        return found
    try:
        if (own := places_among(labels, origin)) is not None:
            return own
    except InputError as error:
        raise InputError(f"{error} Or give the genes' places with --positions.") from error
    if not options.trans:
        raise InputError(
            f"{origin} has no columns chr, start and end beside its genes' names. Give their "
            "places with --positions."
        )
    log.warning(f"{origin} has no positions, so no window is left out: some pairs may be cis.")
    nowhere = np.zeros(len(labels))
    return pa.table({"CHR": pa.repeat("", len(labels)), "START": nowhere, "END": nowhere})


def _is_placed(places: pa.Table) -> np.ndarray:
    return ~np.isnan(places["START"].to_numpy() + places["END"].to_numpy())


def _is_on(places: pa.Table, selection: Selection) -> np.ndarray:
    names, codes = selection.genome.canonical_column(pc.fill_null(places["CHR"], ""))
    return np.isin(names, [region.chromosome for region in selection.chromosomes])[codes]


def _joined(
    genes: pa.Array, places: pa.Table, kept: np.ndarray, owners: np.ndarray, genome: Genome
) -> tuple[pa.Table, list[np.ndarray]]:
    """A gene reaches from its rows' least start to their greatest end."""
    order = np.argsort(owners, kind="stable")
    kept, firsts = kept[order], np.unique(owners[order], return_index=True)[1]
    rows, places = np.split(kept, firsts[1:]), places.take(kept)
    chromosomes, names = np.take(*genome.canonical_column(places["CHR"])), genes.take(kept[firsts])
    sizes = np.diff(firsts, append=len(kept))
    for row in np.flatnonzero(chromosomes != np.repeat(chromosomes[firsts], sizes)):
        raise InputError(f"--groups: the rows of '{genes[kept[row]]}' are on several chromosomes.")
    if sizes.max() > MAX_GROUP:
        raise InputError(
            f"--groups: '{names[sizes.argmax()]}' has {sizes.max():,} rows; the limit is "
            f"{MAX_GROUP:,}."
        )
    starts, ends = (places[name].to_numpy().astype(np.int64) for name in ("START", "END"))
    return pa.table({
        "FEATURE": names,
        "CHR": pa.array(chromosomes[firsts].tolist(), pa.string()),
        "START": np.minimum.reduceat(starts, firsts),
        "END": np.maximum.reduceat(ends, firsts),
    }), rows  # fmt: skip
