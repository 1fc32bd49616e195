"""BGEN, through the bgen library."""

import dataclasses
import functools
import itertools
import os
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from sqlr_cli.errors import InputError, import_extra
from sqlr_cli.readers import dosages
from sqlr_cli.readers.headers import Header
from sqlr_cli.readers.libraries import OPEN_FILES, blaming, identity
from sqlr_cli.readers.opened import require_file
from sqlr_cli.readers.samples import Samples
from sqlr_cli.readers.selection import Selection
from sqlr_cli.readers.source import Batch, Catalogue, Source
from sqlr_cli.readers.tables import Table, read_columns
from sqlr_cli.readers.text import WHITESPACE, TextFile
from sqlr_cli.readers.variants import (
    ALLELE,
    VARIANT,
    by_allele,
    catalogue_variants,
    numbered,
    slices,
    variant_labels,
)

_LABELS_PER_CHUNK = 1 << 15


def open_bgen(path: str, sample: str | None, ref_first: bool) -> Source:
    """The reference allele is the last one, as PLINK 2 and REGENIE write it, unless `ref_first`."""
    require_file(path)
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

    def catalogue(selection: Selection) -> Catalogue:
        decode = functools.partial(_decode, os.path.abspath(path), n, ref_first)
        labels = map(by_allele, numbered(_sites(path, ref_first)))
        return catalogue_variants(labels, selection, decode, n, 1)

    return Source(
        "BGEN", (path, sample) if sample else (path,), samples, catalogue, sample_table=table,
        may_join_ids=table is None, seconds_per_value=6e-9,
    )  # fmt: skip


def _open(path: str) -> Any:
    return import_extra("bgen", "bgen", "--bgen").BgenReader(path, delay_parsing=True)


@functools.lru_cache(maxsize=OPEN_FILES)
def _reader(path: str, _: object) -> Any:
    """Finding the variants costs time for each, so a process does it once."""
    return _open(path)


def _read_sample_file(path: str) -> Table:
    file = TextFile(path, WHITESPACE)
    names = ["SEX" if name.lower() == "sex" else name for name in file.head.row(0)]
    if len(file.head) < 3 or file.head.row(1)[0] != "0":
        raise InputError(f"{path} is not a .sample file: its second line must start with 0.")
    has_fid = names[1:2] == ["ID_2"]
    header = Header(names, len(names), 2, iid=int(has_fid), fid=0 if has_fid else None)
    table = read_columns(file, header, lambda names: names, "PHENO")
    return dataclasses.replace(table, names=[name for name in table.names if name != "missing"])


def _reference_first(alleles: list[Any], ref_first: bool) -> list[Any]:
    return alleles if ref_first else alleles[-1:] + alleles[:-1]


def _sites(path: str, ref_first: bool) -> Iterator[pa.Table]:
    with blaming(path), _open(path) as reader:
        stream = ((v.chrom, v.pos, v.rsid or v.varid or ".", v.alleles) for v in reader)
        while sites := list(itertools.islice(stream, _LABELS_PER_CHUNK)):
            *places, listed = zip(*sites)
            alleles = [_reference_first(given, ref_first) for given in listed]
            alternatives = [",".join(ordered[1:]) or "." for ordered in alleles]
            yield variant_labels(*places, alternatives, [ordered[0] for ordered in alleles])


def _decode(path: str, samples: int, ref_first: bool, labels: pa.Table) -> Iterator[Batch]:
    def read(part: pa.Table) -> np.ndarray:
        values = np.empty((len(part), samples), np.float32)
        wanted = zip(*(part[name].to_pylist() for name in (VARIANT, ALLELE, "BP")))
        for row, (index, allele, position) in enumerate(wanted):
            variant = reader[index]
            if variant.pos != position:
                raise InputError(f"{path}.bgi is the index of another file. Rebuild or remove it.")
            order = _reference_first(list(range(len(variant.alleles))), ref_first)
            _fill_dosages(variant, order[allele], values[row])
        return values

    with blaming(path):
        reader = _reader(path, identity(path))
        parts = slices(labels, dosages.decoded_size(samples))
        yield from dosages.as_batches(((part, read(part)) for part in parts), samples)


def _fill_dosages(variant: Any, allele: int, values: np.ndarray) -> None:
    """The expected count of an allele. A haploid call counts twice, as males do on X."""
    alleles, ploidy = len(variant.alleles), variant.ploidy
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
