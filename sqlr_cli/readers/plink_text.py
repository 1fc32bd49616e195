"""PLINK's sample and variant files: .fam, .psam, .bim and .pvar."""

import os
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sqlr_cli.errors import InputError
from sqlr_cli.readers.headers import Header, find_header
from sqlr_cli.readers.numbers import as_mask, parse_numbers
from sqlr_cli.readers.tables import Table, read_columns
from sqlr_cli.readers.text import WHITESPACE, Rows, TextFile
from sqlr_cli.readers.variants import variant_labels

PEDIGREE_COLUMNS = ("SID", "PAT", "MAT", "SEX")
_PVAR_COLUMNS = ("#CHROM", "POS", "ID", "ALT", "REF")


def fileset(prefix: str, *suffixes: str) -> list[str]:
    """The files of a prefix, which may be given with one of their endings."""
    stem, ending = os.path.splitext(prefix)
    if ending in (".", *suffixes) and not os.path.exists(prefix + suffixes[0]):
        prefix = stem
    return [_plain_or_compressed(prefix + suffix) for suffix in suffixes]


def _plain_or_compressed(path: str) -> str:
    found = (path + ending for ending in ("", ".zst", ".gz") if os.path.exists(path + ending))
    return next(found, path)


def read_sample_file(path: str) -> Table:
    """A .psam by its header, or a .fam, whose columns after the sex are PHENO1, PHENO2, ..."""
    file = TextFile(path, WHITESPACE)
    if file.head.row(0)[0].startswith("#"):
        header = find_header(file.head, None, None)
    else:
        width = max(5, int(np.median(file.head.widths)))
        traits = [f"PHENO{number}" for number in range(1, width - 4)]
        header = Header(["FID", "IID", "PAT", "MAT", "SEX", *traits], width, 0, iid=1, fid=0)
    table = read_columns(file, header, lambda names: names, "PHENO")
    if not len(table.samples):
        raise InputError(f"{path} lists no sample.")
    return table


def read_variant_file(path: str) -> Iterator[pa.Table]:
    """The labels of a .pvar with a header, or of a .bim, a chunk at a time."""
    file = TextFile(path, WHITESPACE)
    first = np.flatnonzero(~as_mask(pc.starts_with(file.head.column(0), "##")))
    if not len(first):
        raise InputError(f"{path} lists no variant.")
    names = file.head.row(first[0])
    if has_header := names[0] == "#CHROM":
        if absent := [name for name in _PVAR_COLUMNS if name not in names]:
            raise InputError(f"{path}: the header lacks the column {absent[0]}.")
        columns = [names.index(name) for name in _PVAR_COLUMNS]
    else:
        columns = [0, 2, 1, 3, 4] if np.median(file.head.widths) == 5 else [0, 3, 1, 4, 5]

    def labels(rows: Rows) -> pa.Table:
        rows.require_width(max(columns) + 1, allow_extra=has_header)
        chromosome, position, *rest = (rows.cells.take(rows.starts + i) for i in columns)
        return variant_labels(chromosome, _positions(position, rows), *rest)

    return file.map(labels, first[0] + has_header)


def _positions(cells: pa.Array, rows: Rows) -> np.ndarray:
    """R writes 100000 as 1e+05, so these are read as floats. A missing one is 0, as in PLINK."""
    numbers = parse_numbers(cells, lambda row: f"{rows.path}, line {rows.lines[row]}, position")
    return np.clip(np.nan_to_num(numbers), -(2**53), 2**53).astype(np.int64)
