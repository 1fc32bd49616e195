"""PLINK's sample and variant files: .fam, .psam, .bim and .pvar."""

import itertools
import os
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from sqlr_cli.messages.errors import InputError
from sqlr_cli.readers.genotypes.variants import variant_labels
from sqlr_cli.readers.tabular.headers import Header
from sqlr_cli.readers.tabular.numbers import parse_numbers
from sqlr_cli.readers.tabular.tables import Table, every_column, read_columns
from sqlr_cli.readers.tabular.text import TITLES, WHITESPACE, Rows, TextFile, opened_text

PEDIGREE_COLUMNS = ("SID", "PAT", "MAT", "SEX")
_PVAR_COLUMNS = ("#CHROM", "POS", "ID", "ALT", "REF")
_OTHER_MAIN_FILES = (".bed", ".pgen", ".ped", ".tped")


def fileset(prefix: str, *suffixes: str) -> list[str]:
    """The files of a prefix, which may be given with one of their endings."""
    stem, ending = os.path.splitext(prefix)
    if ending in (".", *suffixes) and not os.path.exists(prefix + suffixes[0]):
        prefix = stem
    return [_plain_or_compressed(prefix + suffix) for suffix in suffixes]


def _plain_or_compressed(path: str) -> str:
    found = (path + ending for ending in ("", ".zst", ".gz") if os.path.exists(path + ending))
    return next(found, path)


def main_file(prefix: str, suffix: str) -> str:
    """The file that the user meant, to say what it is if it is not of this format."""
    candidates = (prefix + suffix, prefix, *(prefix + other for other in _OTHER_MAIN_FILES))
    return next(filter(os.path.isfile, candidates), prefix)


def header_lines(path: str) -> list[str]:
    """The lines at the top that start with #. The last of them may name the columns."""
    with opened_text(path) as file:
        return list(itertools.takewhile(lambda line: line.startswith("#") or line.isspace(), file))


def read_sample_file(path: str) -> Table:
    """A .psam by its header, or a .fam, whose columns after the sex are PHENO1, PHENO2, ..."""
    file = TextFile(path, WHITESPACE)
    top = (file.head.row(i) for i in range(len(file.head)))
    remarks = list(itertools.takewhile(lambda row: row[0].startswith("#"), top))
    if remarks and (names := [remarks[-1][0][1:], *remarks[-1][1:]])[0].upper() in ("FID", "IID"):
        has_fid, file.allows_extra = names[0].upper() == "FID", True
        header = Header(names, len(names), len(remarks), int(has_fid), 0 if has_fid else None)
    else:
        # A family's ID may start with #, and its line has the other lines' fields.
        width = max(5, int(np.median(file.head.widths)))
        skip = sum(1 for _ in itertools.takewhile(lambda row: len(row) != width, remarks))
        traits = [f"PHENO{number}" for number in range(1, width - 4)]
        header = Header(["FID", "IID", "PAT", "MAT", "SEX", *traits], width, skip, iid=1, fid=0)
        file.pass_over(TITLES, skip - header.titles)
    if header.iid >= header.width:
        raise InputError(f"{path}: the header lacks the column IID.")
    table = read_columns(file, header, every_column)
    if not len(table.samples):
        raise InputError(f"{path} lists no sample.")
    return table


def read_variant_file(path: str) -> Iterator[pa.Table]:
    """The labels of a .pvar with a header, or of a .bim, a chunk at a time."""
    header = header_lines(path)
    names = next((line.split() for line in header if line.startswith("#CHROM")), None)
    if names and (absent := [name for name in _PVAR_COLUMNS if name not in names]):
        raise InputError(f"{path}: the header lacks the column {absent[0]}.")
    file = TextFile(path, WHITESPACE)
    if names:
        columns = [names.index(name) for name in _PVAR_COLUMNS]
    else:
        columns = [0, 2, 1, 3, 4] if np.median(file.head.widths) == 5 else [0, 3, 1, 4, 5]

    def labels(rows: Rows) -> pa.Table:
        rows = rows[rows.lines > len(header)]
        rows.require_width(max(columns) + 1, allow_extra=bool(names))
        chromosome, position, *rest = (rows.cells.take(rows.starts + i) for i in columns)
        return variant_labels(chromosome, _positions(position, rows), *rest)

    return file.map(labels)


def _positions(cells: pa.Array, rows: Rows) -> np.ndarray:
    """R writes 100000 as 1e+05, so these are read as floats. A missing one is 0, as in PLINK."""
    numbers = parse_numbers(cells, lambda row: f"{rows.path}, line {rows.lines[row]}, position")
    return np.clip(np.nan_to_num(numbers), -(2**53), 2**53).astype(np.int64)
