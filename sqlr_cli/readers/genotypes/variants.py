"""Variant labels, and their division into blocks, for formats with random access."""

import functools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sqlr_cli.readers.excerpts import Excerpt, spread_rows
from sqlr_cli.readers.selection import Selection
from sqlr_cli.readers.source import PLOIDY, ROW, Batch, Catalogue
from sqlr_cli.readers.tabular.numbers import as_mask

VARIANT = "_VARIANT"  # the record's index in its file
ALLELE = "_ALLELE"  # which of the record's alleles is counted, where the reference is 0

_LABELS = pa.schema({
    "CHR": pa.string(), "BP": pa.int64(), "SNP": pa.string(), "A1": pa.string(), "A2": pa.string()
})  # fmt: skip
_BATCH_GENOTYPES = 1 << 26
_MIN_BLOCKS = 16
_MIN_BLOCK_SIZE = 256
_MOST_LISTED = 1000  # characters of a site's ALT, beyond which A2 does not repeat them in each row
_ANY_OTHER = "<*>"

Decode = Callable[[pa.Table], Iterator[Batch]]  # picklable; reads the variants of some labels


def batch_size(samples: int) -> int:
    """Enough variants to repay the kernel's tables, and few enough to bound memory."""
    return int(np.clip(_BATCH_GENOTYPES // samples // 512 * 512, 512, 8192))


def variant_labels(*columns: Sequence[object] | pa.Array) -> pa.Table:
    """A table of chromosome, position, name, counted allele and other allele."""
    arrays = [pa.array(column, field.type) for column, field in zip(columns, _LABELS)]
    return pa.Table.from_arrays(arrays, schema=_LABELS)


def by_allele(sites: pa.Table) -> pa.Table:
    """A row for each alternative allele of numbered sites, whose A1 lists them with commas."""
    labels = sites.append_column(ALLELE, pa.array(np.ones(len(sites), np.int64)))
    several = as_mask(pc.match_substring(sites["A1"], ","))
    if not several.any():
        return labels
    rows = []
    for site in labels.filter(several).to_pylist():
        alleles = [site["A2"], *site["A1"].split(",")]
        is_short = len(site["A1"]) <= _MOST_LISTED
        for k in range(1, len(alleles)):
            others = alleles[:k] + alleles[k + 1 :] if is_short else [alleles[0], _ANY_OTHER]
            rows.append(site | {"A1": alleles[k], "A2": ",".join(others), ALLELE: k})
    labels = pa.concat_tables([labels.filter(~several), pa.Table.from_pylist(rows, labels.schema)])
    return labels.take(np.argsort(labels[VARIANT].to_numpy(), kind="stable"))


@dataclass(frozen=True)
class VariantBlock:
    """Its labels are kept compressed, since the blocks of a large file all wait in memory."""

    decode: Decode
    size: int
    packed_labels: pa.Buffer

    @classmethod
    def of(cls, decode: Decode, labels: pa.Table) -> VariantBlock:
        if ROW not in labels.column_names:
            labels = labels.append_column(ROW, pa.array(np.arange(len(labels))))
        sink = pa.BufferOutputStream()
        options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
        with pa.ipc.new_stream(sink, labels.schema, options=options) as writer:
            writer.write_table(labels.combine_chunks())
        return cls(decode, len(labels), pa.py_buffer(sink.getvalue().to_pybytes()))

    def labels(self, lost: Counter[str]) -> pa.Table:
        options = pa.ipc.IpcReadOptions(use_threads=False)
        return pa.ipc.open_stream(self.packed_labels, options=options).read_all()

    def pick(self, rows: np.ndarray) -> VariantBlock:
        return VariantBlock.of(self.decode, self.labels(Counter()).take(rows))

    def read(self, lost: Counter[str]) -> Iterator[Batch]:
        return self.decode(self.labels(lost))


def catalogue_variants(
    chunks: Iterable[pa.Table],
    selection: Selection,
    decode: Decode,
    samples: int,
    batches_per_block: int = 4,
    excerpt: Callable[[pa.Table], Iterator[Excerpt]] | None = None,
) -> Catalogue:
    """Divide the selected variants into blocks of equal size, smaller ones for a small file.

    `excerpt` is for a format that says more than `decode` gives.
    """
    catalogue = Catalogue()
    size = batch_size(samples) * batches_per_block
    waiting = None
    spread: list[pa.Table] = []
    for labels in chunks:
        spread.append(spread_over_contigs(labels, samples))
        rows = selection.rows(labels, catalogue.lost)
        labels = labels if len(rows) == len(labels) else labels.take(rows)
        catalogue.chromosomes.update(selection.genome.canonical_column(labels["CHR"])[0].tolist())
        waiting = labels if waiting is None else pa.concat_tables([waiting, labels])
        if catalogue.blocks or len(waiting) >= _MIN_BLOCKS * size:
            full = len(waiting) // size * size
            catalogue.blocks += [VariantBlock.of(decode, x) for x in slices(waiting[:full], size)]
            waiting = waiting[full:]
    if waiting is not None:
        chosen = spread_over_contigs(pa.concat_tables(spread), samples)
        read = excerpt or functools.partial(excerpts_by, decode)
        catalogue.excerpts.append(functools.partial(read, chosen))
        if not catalogue.blocks:
            size = max(_MIN_BLOCK_SIZE, -(-len(waiting) // _MIN_BLOCKS))
        catalogue.blocks += [VariantBlock.of(decode, x) for x in slices(waiting, size)]
    return catalogue


def with_ploidy(labels: pa.Table, ploidy: np.ndarray) -> pa.Table:
    """`ploidy` is [variant, sample]."""
    return labels.append_column(PLOIDY, [ploidy.max(axis=1, initial=2).astype(np.int16)])


def spread_over_contigs(labels: pa.Table, samples: int) -> pa.Table:
    return labels.take(spread_rows(labels["CHR"], labels[VARIANT].to_numpy(), samples))


def excerpts_by(decode: Decode, labels: pa.Table) -> Iterator[Excerpt]:
    return (Excerpt.of(batch.labels, batch.array) for batch in decode(labels))


def slices(labels: pa.Table, size: int) -> Iterator[pa.Table]:
    return (labels.slice(start, size) for start in range(0, len(labels), size))


def numbered(chunks: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Give each record of a file its index."""
    start = 0
    for labels in chunks:
        yield labels.append_column(VARIANT, pa.array(np.arange(start, start + len(labels))))
        start += len(labels)


def consecutive_runs(indices: np.ndarray) -> Iterator[tuple[int, int]]:
    """The slices within which the indices rise by one."""
    bounds = [0, *(np.flatnonzero(np.diff(indices) != 1) + 1).tolist(), len(indices)]
    return zip(bounds, bounds[1:])
