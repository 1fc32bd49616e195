"""BGEN, through the bgen library."""

import dataclasses
import functools
import itertools
import os
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from sqlr_cli.messages.errors import InputError, import_extra
from sqlr_cli.readers.excerpts import Excerpt
from sqlr_cli.readers.genotypes import dosages
from sqlr_cli.readers.genotypes.libraries import OPEN_FILES, blaming, identity
from sqlr_cli.readers.genotypes.variants import (
    ALLELE,
    VARIANT,
    by_allele,
    catalogue_variants,
    numbered,
    slices,
    variant_labels,
    with_ploidy,
)
from sqlr_cli.readers.opened import require_file
from sqlr_cli.readers.samples import Samples, index_in
from sqlr_cli.readers.selection import Selection
from sqlr_cli.readers.source import Batch, Catalogue, Source
from sqlr_cli.readers.tabular.headers import find_header, is_row_count
from sqlr_cli.readers.tabular.tables import Table, every_column, read_columns
from sqlr_cli.readers.tabular.text import WHITESPACE, TextFile

_LABELS_PER_CHUNK = 1 << 15


def open_bgen(path: str, sample: str | None, ref_first: bool) -> Source:
    """The reference allele is the last one, as PLINK 2 and REGENIE write it, unless `ref_first`."""
    require_file(path)
    if os.path.exists(index := f"{path}.bgi"):  # which the library opens
        require_file(index)
    with blaming(path), _open(path) as reader:
        n = reader.header.nsamples
        ids = reader.samples if reader.header.has_sample_ids else None
    beside = os.path.splitext(path)[0] + ".sample"
    sample = sample or (beside if os.path.exists(beside) else None)
    table = _read_sample_file(sample) if sample else None
    if not n or (table is None and ids is None):
        raise InputError(f"{path} holds no sample IDs. Name its .sample file with --sample.")
    samples = table.samples if table else Samples.of(path, ids)
    if len(samples) != n:
        raise InputError(f"{sample} lists {len(samples):,} samples, but {path} holds {n:,}.")
    if table and ids is not None:
        _check_order(samples, ids, path)

    def catalogue(selection: Selection) -> Catalogue:
        file = _Bgen(os.path.abspath(path), n, ref_first)
        labels = map(by_allele, numbered(_sites(path, ref_first)))
        return catalogue_variants(labels, selection, file.decode, n, 1, file.excerpts)

    return Source(
        "BGEN", (path, sample) if sample else (path,), samples, catalogue, sample_table=table,
        may_join_ids=table is None, seconds_per_value=6e-9,
        passed_over=table.passed_over if table else Counter(),
    )  # fmt: skip


def _open(path: str) -> Any:
    return import_extra("bgen", "bgen", "--bgen").BgenReader(path, delay_parsing=True)


@functools.lru_cache(maxsize=OPEN_FILES)
def _reader(path: str, _: object) -> Any:
    """Finding the variants costs time for each, so a process does it once."""
    return _open(path)


def _read_sample_file(path: str) -> Table:
    file = TextFile(path, WHITESPACE)
    header = find_header(file.head, None, None, is_oxford=True)
    if not header.types:
        raise InputError(
            f"{path} is not a .sample file: its second line must give each column's type, as "
            "0, D, C, P or B, starting with 0."
        )
    names = ["SEX" if name.lower() == "sex" else name for name in header.names]
    return read_columns(file, dataclasses.replace(header, names=names), every_column)


def _check_order(listed: Samples, own: list[str], path: str) -> None:
    """A .sample may rename the file's samples, but not give one the place of another."""
    ids = listed.ids.to_pylist()
    families = ["0"] * len(ids) if listed.families is None else listed.families.to_pylist()
    joined = ([f"{f}{mark}{i}" for f, i in zip(families, ids)] for mark in "_ ")
    if own in (spellings := [ids, families, *joined]):
        return
    for spelling in spellings:
        places = index_in(pa.array(own), pa.array(spelling))
        moved = (places >= 0) & np.not_equal(own, spelling)
        # Some writers number the samples, and such numbers may be IDs by chance.
        if moved.any() and not (places.min() < 0 and is_row_count(pa.array(own))):
            at = int(np.argmax(moved))
            raise InputError(
                f"{listed.origin} contradicts the IDs in {path}: '{own[at]}' is sample {at + 1:,} "
                f"there, and {places[at] + 1:,} here. A .sample must keep the file's order; give "
                "a sorted or edited table to --pheno."
            )


def _reference_first(alleles: list[Any], ref_first: bool) -> list[Any]:
    return alleles if ref_first else alleles[-1:] + alleles[:-1]


def _sites(path: str, ref_first: bool) -> Iterator[pa.Table]:
    with blaming(path), _open(path) as reader:
        stream = ((v.chrom, v.pos, v.rsid or v.varid or ".", v.alleles) for v in reader)
        for sites in itertools.batched(stream, _LABELS_PER_CHUNK):
            *places, listed = zip(*sites)
            alleles = [_reference_first(given, ref_first) for given in listed]
            alternatives = [",".join(ordered[1:]) or "." for ordered in alleles]
            yield variant_labels(*places, alternatives, [ordered[0] for ordered in alleles])


@dataclasses.dataclass(frozen=True)
class _Bgen:
    path: str
    samples: int
    ref_first: bool

    def decode(self, labels: pa.Table) -> Iterator[Batch]:
        pieces = ((with_ploidy(x, ploidy), values) for x, values, ploidy in self._pieces(labels))
        return dosages.as_batches(pieces, self.samples)

    def excerpts(self, labels: pa.Table) -> Iterator[Excerpt]:
        return itertools.starmap(Excerpt.of, self._pieces(labels))

    def _pieces(self, labels: pa.Table) -> Iterator[tuple[pa.Table, np.ndarray, np.ndarray]]:
        with blaming(self.path):
            reader = _reader(self.path, identity(self.path))
            for part in slices(labels, dosages.decoded_size(self.samples)):
                yield part, *self._read(reader, part)

    def _read(self, reader: Any, labels: pa.Table) -> tuple[np.ndarray, np.ndarray]:
        values = np.empty((len(labels), self.samples), np.float32)
        ploidy = np.empty(values.shape, np.uint8)
        is_old = reader.header.layout == 1
        wanted = zip(*(labels[name].to_pylist() for name in (VARIANT, ALLELE, "BP")))
        for row, (index, allele, position) in enumerate(wanted):
            variant = reader[index]
            if variant.pos != position:
                raise InputError(
                    f"{self.path}.bgi is the index of another file. Rebuild or remove it."
                )
            order = _reference_first(list(range(len(variant.alleles))), self.ref_first)
            ploidy[row] = variant.ploidy
            if is_old:
                _fill_rescaled(variant.probabilities, order[allele], values[row])
            else:
                _fill_dosages(variant, order[allele], ploidy[row], values[row])
        return values, ploidy


def _fill_rescaled(probabilities: np.ndarray, allele: int, values: np.ndarray) -> None:
    """BGEN 1.1 stores all three, and they may sum to less than 1. Three zeros are missing."""
    first, het, second = probabilities.T
    total = first + het + second
    values[:] = (het + 2 * (second if allele else first)) / np.where(total > 0, total, np.nan)


def _fill_dosages(variant: Any, allele: int, ploidy: np.ndarray, values: np.ndarray) -> None:
    """Twice an allele's expected share of the copies, so a haploid call counts twice."""
    alleles = len(variant.alleles)
    if alleles == 2 and not variant.is_phased and ploidy.tobytes() == b"\2" * len(ploidy):
        if allele:
            values[:] = variant.alt_dosage
        else:
            np.subtract(2, variant.alt_dosage, out=values)
        return
    probabilities = variant.probabilities
    values[:] = np.nan
    for copies in filter(None, np.unique(ploidy).tolist()):
        if variant.is_phased:
            counts = [int(k == allele) for k in range(alleles)] * copies
        else:  # genotypes are stored in colex order
            genotypes = itertools.combinations_with_replacement(range(alleles), copies)
            counts = [g.count(allele) for g in sorted(genotypes, key=lambda g: g[::-1])]
        rows = ploidy == copies
        values[rows] = probabilities[rows, : len(counts)] @ np.array(counts) * 2 / copies
