"""Where genes are: from a matrix's own columns, a GTF or GFF, a BED, or a table."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sqlr_cli.messages.errors import InputError
from sqlr_cli.readers.chromosomes import LAST_POSITION
from sqlr_cli.readers.foreign import naming_format
from sqlr_cli.readers.samples import index_in
from sqlr_cli.readers.tabular.headers import count_known
from sqlr_cli.readers.tabular.matrix_layout import names_chromosome
from sqlr_cli.readers.tabular.numbers import Locate, as_mask, numeric_share, parse_numbers
from sqlr_cli.readers.tabular.text import HEAD_ROWS, REMARKS, TITLES, Rows, TextFile

_START = re.compile(r"(?i)(chrom|gene|tx)?[ _.]?start([ _.].*)?|pos(ition)?|bp|tss|s1|left|mapinfo")
_END = re.compile(r"(?i)(chrom|gene|tx)?[ _.]?(end|stop)([ _.].*)?|s2|right")
_CONTIG = re.compile(r"(?i)seqnames?|chromosome[/_].*name")
_NAME = re.compile(r"(?i).*(name|symbol)")
_ID = re.compile(r"(?i).*(gene|feature|id)")
_ATTRIBUTES = {
    "ID": r'(?:gene_id[ =]"*|(?:^|;)ID=(?:gene:)?)(?P<text>[^";]+)',
    "NAME": r'(?:gene_name[ =]"*|(?:^|;)Name=)(?P<text>[^";]+)',
}
_VERSION = r"^(ENS\w+)\.\d+$"


@dataclass(frozen=True)
class Places:
    """`table` has ID, NAME, CHR, START and END. Both ends count from 1, and are NaN if unknown."""

    origin: str
    table: pa.Table
    passed_over: Counter[str]

    def of(self, features: pa.Array) -> pa.Table:
        """A row for each, by ID, by Ensembl's ID without its version, or by name."""
        ids, names = (self.table[name].combine_chunks() for name in ("ID", "NAME"))
        plain = map(without_versions, (features, ids))
        rows = np.full(len(features), -1)
        for wanted, known in ((features, ids), tuple(plain), (features, names)):
            rows = np.where(rows < 0, index_in(wanted, known), rows)
        return self.table.take(pa.array(rows, mask=rows < 0))


def without_versions(names: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(names, _VERSION, r"\1")


def places_among(labels: pa.Table, origin: str) -> pa.Table | None:
    """Those that a matrix's annotation columns give, if they do."""
    if not (found := _named_columns(labels.column_names[1:])):
        return None
    chromosome, start, end = (labels.column_names[1 + column] for column in found)
    names, *cells = (labels[n].combine_chunks() for n in ("FEATURE", chromosome, start, end))
    return _table(names, names, *cells, locate=lambda row: f"{origin}, the place of {names[row]}")


def _named_columns(header: Sequence[str]) -> tuple[int, int, int] | None:
    """Those of the chromosome, the start and the end, which may be the start's."""

    def is_contig(name: str) -> bool:
        return names_chromosome(name) or bool(_CONTIG.fullmatch(name))

    chromosome, start, end = (
        next((i for i, name in enumerate(header) if is_named(name)), None)
        for is_named in (is_contig, _START.fullmatch, _END.fullmatch)
    )
    if chromosome is None or start is None:
        return None
    return chromosome, start, start if end is None else end


def read_places(path: str, option: str, known: pa.Array) -> Places:
    """`known` are names that it should hold, which tell the column of names."""
    with naming_format(
        None if (is_gtf := re.search(r"(?i)\.g[tf]f3?(\.\w+)?$", path)) else path, option
    ):
        file = TextFile(path, "\t" if is_gtf else None)
        table = _extents(_read_gtf(file) if is_gtf else _read_table(file, known)).drop_null()
    # Of a gene on several contigs the first counts, and an alternative one has the longer name.
    table = table.take(np.argsort(pc.utf8_length(table["CHR"]).to_numpy(), kind="stable"))
    if not len(table):
        raise InputError(f"{path} lists no gene. Check {option}.")
    return Places(path, table, file.passed_over)


def _table(
    ids: pa.Array, names: pa.Array, *cells: pa.Array, locate: Locate, is_bed: bool = True
) -> pa.Table:
    """A BED's start counts from 0."""
    for column in (own.cast(pa.string()) for own in cells[1:]):
        for row in np.flatnonzero(as_mask(pc.match_substring_regex(column, r"^\d{1,3}\.\d{3}$"))):
            raise InputError(f"{locate(int(row))}: write '{column[row]}' with no separator.")
    start, end = (parse_numbers(column, locate) for column in cells[1:])
    for row in np.flatnonzero((np.fmin(start, end) < 0) | (np.fmax(start, end) > LAST_POSITION)):
        raise InputError(f"{locate(int(row))}: a position must be from 0 to {LAST_POSITION:,}.")
    start, end = np.minimum(start, end), np.maximum(start, end)
    start = np.minimum(start + is_bed, end)
    return pa.table({"ID": ids, "NAME": names, "CHR": cells[0], "START": start, "END": end})


def _line_of(rows: Rows) -> Locate:
    return lambda row: f"{rows.path}, line {rows.lines[row]}"


class _Layout(NamedTuple):
    """`columns` hold the ID, name, chromosome, start and end, from the `first` row on."""

    first: int
    columns: tuple[int, ...]
    is_bed: bool


def _by_header(file: TextFile, top: list[list[str]], known: pa.Array) -> _Layout | None:
    for first, header in enumerate(top[:-1], 1):
        if not (places := _named_columns(header)):
            continue
        is_bed = header[0].startswith("#") or bool(re.search(r"(?i)\.bed\b", file.path))
        shift = int(len(top[first]) == len(header) + 1)  # R leaves its row names without a heading
        header, places = (
            [""] * shift + header,
            (places[0] + shift, places[1] + shift, places[2] + shift),
        )
        if not (others := [i for i in range(len(header)) if i not in places]):
            raise InputError(f"{file.path} has no column of names.")
        body = file.head[first:][file.head.widths[first:] >= len(header)]
        ids = max(
            others,
            key=lambda i: (count_known(body.column(i), known), bool(_ID.fullmatch(header[i]))),
        )
        names = next((i for i in others if _NAME.fullmatch(header[i])), ids)
        return _Layout(first, (ids, names, *places), is_bed)
    return None


def _by_shape(file: TextFile, top: list[list[str]], known: pa.Array) -> _Layout:
    """A BED, or the name, the chromosome and one or two positions."""
    first = next((i for i, row in enumerate(top) if numeric_share(row[2:3]) == 1), None)
    if first is None:
        raise InputError(
            f"{file.path} has no positions in its third column. Give a BED (CHR START END NAME), "
            "a table with columns chr, start and end, or a .gtf or .gff."
        )
    body = file.head[first:][file.head.widths[first:] > 3]
    has_end = numeric_share(top[first][3:4]) == 1
    has_bed_shape = len(body) and numeric_share(top[first][1:2]) == 1
    if has_bed_shape and (
        not has_end or count_known(body.column(3), known) > count_known(body.column(0), known)
    ):
        return _Layout(first, (3, 3, 0, 1, 2), True)
    return _Layout(first, (0, 0, 1, 2, 3 if has_end else 2), False)


def _read_table(file: TextFile, known: pa.Array) -> pa.Table:
    top = [file.head.row(i) for i in range(min(len(file.head), HEAD_ROWS))]
    first, columns, is_bed = _by_header(file, top, known) or _by_shape(file, top, known)
    file.pass_over(TITLES, max(first - 1, 0))

    def read(rows: Rows) -> pa.Table:
        file.pass_over(REMARKS, len(rows) - len(rows := rows.without_remarks()))
        rows.require_width(max(columns) + 1, allow_extra=True)
        return _table(*map(rows.column, columns), locate=_line_of(rows), is_bed=is_bed)

    return pa.concat_tables(file.map(read, first))


def _read_gtf(file: TextFile) -> pa.Table:
    """Its genes or, where it has no line for one, the extent of what has that gene_id."""

    def read(rows: Rows) -> pa.Table:
        rows = rows[(rows.widths > 1) & ~as_mask(pc.starts_with(rows.column(0), "#"))]
        rows.require_width(9, allow_extra=True)
        is_gene = as_mask(pc.ends_with(rows.column(2), "gene"))
        rows = rows[is_gene | as_mask(pc.match_substring(rows.column(8), "gene_id"))]
        ids, names = (
            pc.struct_field(pc.extract_regex(rows.column(8), pattern), "text")
            for pattern in _ATTRIBUTES.values()
        )
        cells = map(rows.column, (0, 3, 4))
        ids, names = pc.coalesce(ids, names), pc.coalesce(names, ids)
        return _extents(_table(ids, names, *cells, locate=_line_of(rows), is_bed=False))

    return pa.concat_tables(file.map(read))


def _extents(table: pa.Table) -> pa.Table:
    wanted = [("NAME", "first"), ("START", "min"), ("END", "max")]
    joined = table.group_by(["ID", "CHR"], use_threads=False).aggregate(wanted)
    names = ["ID", "NAME_first", "CHR", "START_min", "END_max"]
    return joined.select(names).rename_columns(table.column_names)


def read_groups(path: str, features: pa.Array) -> tuple[pa.Array, Counter[str]]:
    """Each feature's gene, or null, from lines of FEATURE GENE; and what was passed over."""
    with naming_format(path, "--groups"):
        file = TextFile(path)
        skip = next(
            (i for i in range(len(file.head)) if count_known(file.head.row(i), features)), 0
        )
        file.pass_over(TITLES, max(skip - 1, 0))

        def read(rows: Rows) -> pa.Table:
            rows = file.records(rows, 2)
            return pa.table({"FEATURE": rows.column(0), "GENE": rows.column(1)})

        table = pa.concat_tables(file.map(read, skip)).group_by(["FEATURE", "GENE"]).aggregate([])
    listed = table["FEATURE"].combine_chunks()
    for row in np.flatnonzero(index_in(listed, listed) != np.arange(len(listed))):
        raise InputError(f"{path} puts '{listed[row]}' into two genes. Keep one line for it.")
    if (rows := index_in(features, listed)).max() < 0:
        raise InputError(
            f"{path} names no row of --expr, such as '{features[0]}', in its first column. "
            "Give FEATURE GENE on each line."
        )
    return table["GENE"].combine_chunks().take(pa.array(rows, mask=rows < 0)), file.passed_over
