"""Delimited text and workbooks as rows of text cells. Rows may differ in length.

Arrow's string kernels split the text, and the csv module where a quote protects something.
pyarrow.csv takes neither ragged rows nor runs of spaces, and is slower on a matrix: for 600,000
cells it needs 22, 53 and 419 ms at 500, 5,000 and 50,000 columns, where the kernels need 12.
"""

import contextlib
import csv
import io
import itertools
import logging
import os
import re
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sqlr_cli.execution.threads import map_in_order
from sqlr_cli.messages.errors import InputError, import_extra
from sqlr_cli.readers.opened import require_file

log = logging.getLogger("sqlr")


WHITESPACE = " "
REMARKS, TITLES = "lines of remarks", "lines above a header"
HEAD_ROWS = 300  # a header, and any title above it, must lie within these
_CHUNK_CHARACTERS = 1 << 22
_MIN_FIRST_LINES = 20
_MAX_QUOTED_LINES = 100
_CODECS = {".gz": "gzip", ".bgz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
_OPEN = 'a field opens with a quote (") that never closes. Remove or close it.'
_DELIMITER_NAMES = {"\t": "tabs", ",": "commas", ";": "semicolons", WHITESPACE: "spaces"}


@dataclass(frozen=True)
class Rows:
    """Rows of a file: row i is `widths[i]` of the `cells` from `starts[i]`, on line `lines[i]`."""

    path: str
    cells: pa.Array
    starts: np.ndarray
    widths: np.ndarray
    lines: np.ndarray

    @classmethod
    def of(cls, path: str, rows: pa.ListArray, lines: np.ndarray) -> Rows:
        offsets = rows.offsets.to_numpy().astype(np.int64)
        return cls(path, rows.values, offsets[:-1], np.diff(offsets), lines)

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: slice | np.ndarray) -> Rows:
        return Rows(self.path, self.cells, self.starts[rows], self.widths[rows], self.lines[rows])

    def row(self, index: int | np.integer) -> list[str]:
        cells = self.cells.slice(self.starts[index], self.widths[index])
        return pc.utf8_trim_whitespace(cells).to_pylist()

    def column(self, index: int) -> pa.Array:
        return pc.utf8_trim_whitespace(self.cells.take(self.starts + index))

    def block(self, columns: np.ndarray) -> pa.Array:
        """These columns' cells, row after row, untrimmed."""
        return self.cells.take((self.starts[:, None] + columns).ravel())

    def without_remarks(self, known: pa.Array | None = None) -> Rows:
        """Drop the lines that hold a single remark, such as the end mark of a GEO table."""
        first = self.column(0)
        remark = pc.match_substring_regex(first, "^[#!]").to_numpy(zero_copy_only=False)
        if known is not None and remark.any():
            remark = remark & ~pc.is_in(first, known).to_numpy(zero_copy_only=False)
        for row in np.flatnonzero(remark):
            remark[row] = not any(self.row(row)[1:])
        return self[~remark]

    def require_width(self, width: int, allow_extra: bool = False) -> None:
        """Every row must have `width` fields; empty ones may follow."""
        for row in np.flatnonzero(self.widths < width if allow_extra else self.widths != width):
            if self.widths[row] < width or any(self.row(row)[width:]):
                raise InputError(
                    f"{self.path}, line {self.lines[row]}: expected {width} fields, found "
                    f"{self.widths[row]}. Give every row the same fields, with NA for a gap."
                )


class TextFile:
    """A file that is read once, from start to end, so a pipe serves too.

    `head` holds its first rows. Without a `delimiter`, it is taken from them and quotes count.
    `passed_over` counts, by cause, what its reader has made no use of.
    """

    def __init__(self, path: str | os.PathLike[str], delimiter: str | None = None) -> None:
        self.path = os.fspath(path)
        self.allows_extra = False  # fields beyond the header's, as PLINK 2 does in a .psam
        self.passed_over = Counter[str]()
        self._counting = threading.Lock()
        self._quotes = delimiter is None
        if self.path.lower().endswith((".xlsx", ".xlsm")):
            self.delimiter = ""
            self._chunks: Iterator[tuple[str, int]] = iter([])
            self.head, sheets = _read_workbook(self.path)
            self.pass_over("further sheets of a workbook", sheets - 1)
        else:
            self._chunks = _read_chunks(self.path, self._quotes)
            text, line = next(self._chunks, ("", 1))
            if stated := re.match(r'"?sep=(.)"?\n', text):  # Excel's hint
                delimiter, text, line = stated[1], text[stated.end() :], line + 1
            self.delimiter = delimiter or _find_delimiter(text)
            self.head = self._split(text, line)
        if not len(self.head):
            raise InputError(f"{self.path} is empty.")

    @property
    def description(self) -> str:
        name = _DELIMITER_NAMES.get(self.delimiter, repr(self.delimiter))
        return f"separated by {name}" if self.delimiter else "first sheet of a workbook"

    def pass_over(self, cause: str, count: int) -> None:
        with self._counting:
            self.passed_over[cause] += int(count)

    def records(self, rows: Rows, width: int, known: pa.Array | None = None) -> Rows:
        """The rows that are no remarks, which must have `width` fields."""
        kept = rows.without_remarks(known)
        self.pass_over(REMARKS, len(rows) - len(kept))
        kept.require_width(width, self.allows_extra)
        if self.allows_extra:
            self.pass_over("fields beyond a header's", np.sum(kept.widths - width))
        return kept

    def map[R](
        self, function: Callable[[Rows], R], skip: int = 0, above: Sequence[int] = ()
    ) -> Iterator[R]:
        """Apply `function` to the rows `above` and those from `skip` on, a chunk at a time."""
        first = self.head[np.r_[np.array(above, int), skip : len(self.head)]]

        def apply(chunk: tuple[str, int] | None) -> R:
            return function(first if chunk is None else self._split(*chunk))

        return map_in_order(apply, itertools.chain([None], self._chunks))

    def _split(self, text: str, first_line: int) -> Rows:
        quotes = text.count('"') if self._quotes and '"' in text else 0
        lines = pc.split_pattern(pa.array([text]), "\n").values
        blank = self.delimiter + " \t\x1a" + '"' * bool(quotes)
        filled = pc.binary_length(pc.ascii_trim(lines, blank)).to_numpy() > 0
        if self.delimiter == WHITESPACE:
            cells = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(lines))
        else:
            cells = pc.split_pattern(lines, self.delimiter)
        if quotes:
            # R quotes every name. Where that is all, this is 3 to 8 times faster than csv.
            if 2 * _count_enclosed(cells.values) != quotes:
                return _split_quoted(self.path, text, first_line, self.delimiter)
            cells = pa.ListArray.from_arrays(cells.offsets, pc.ascii_trim(cells.values, '"'))
        return Rows.of(self.path, cells, np.arange(len(lines)) + first_line)[filled]


def _count_enclosed(cells: pa.Array) -> int:
    opened = cells.filter(pc.starts_with(cells, '"'))
    return pc.and_(pc.ends_with(opened, '"'), pc.not_equal(opened, '"')).true_count


@contextlib.contextmanager
def opened_text(path: str) -> Iterator[TextIO]:
    require_file(path)
    try:
        with open(path, "rb") as raw:
            stream = pa.input_stream(raw, _CODECS.get(os.path.splitext(path)[1].lower()))
            # A stray byte in another encoding stays distinct, and harms no other column.
            yield io.TextIOWrapper(stream, "utf-8-sig", errors="backslashreplace")
    except (OSError, pa.ArrowException) as error:
        reason = getattr(error, "strerror", None) or f"it is damaged or cut short ({error})"
        raise InputError(f"{path} cannot be read: {reason}.") from error


def _read_chunks(path: str, quotes: bool) -> Iterator[tuple[str, int]]:
    """Whole lines of text, and the number of the first."""
    line = 1
    with opened_text(path) as file:
        while text := file.read(_CHUNK_CHARACTERS):
            if "\0" in text:
                raise InputError(
                    f"{path} is not UTF-8 text: it is UTF-16, binary, or compressed without "
                    "the ending .gz, .bz2 or .zst. Save it as UTF-8 text, or rename it."
                )
            text += "".join(itertools.islice(file, _MIN_FIRST_LINES if line == 1 else 1))
            text += _rest_of_quoted_cell(file) if quotes and _in_quotes(text) else ""
            yield text, line
            line += text.count("\n")


def _in_quotes(text: str) -> bool:
    return '"' in text and text.count('"') % 2 == 1


def _rest_of_quoted_cell(file: Iterable[str]) -> str:
    rest = ""
    for line in itertools.islice(file, _MAX_QUOTED_LINES):
        rest += line
        if _in_quotes(line):
            break
    return rest


def _find_delimiter(text: str) -> str:
    """The first of tab, semicolon and comma that most lines hold, or else runs of spaces."""
    top = (line[:20_000] for line in itertools.islice(io.StringIO(text), HEAD_ROWS))
    lines = [re.sub(r'"[^"]*"', "_", line).rstrip("\n") for line in top if line.strip(" \t\n,;")]
    lines = [line for line in lines if not line.startswith(("#", "!"))] or lines
    even_by_spaces = len({len(line.split()) for line in lines}) == 1 and len(lines[0].split()) > 1
    for delimiter in "\t;,":
        counts = Counter(line.count(delimiter) for line in lines)
        if 2 * counts[0] >= len(lines):
            continue
        if delimiter == "\t":  # tabs and spaces may be mixed, as PLINK allows
            mixed = len(counts) > 1 or re.match(r"#?FID +IID", lines[0])
        else:  # decimal commas between spaces
            mixed = delimiter not in lines[0] or re.search(r"\d,\d+ +-?\d+,\d", lines[-1])
        return WHITESPACE if even_by_spaces and mixed else delimiter
    return WHITESPACE


def _split_quoted(path: str, text: str, first_line: int, delimiter: str) -> Rows:
    lines: Iterable[str] = io.StringIO(text)
    if delimiter == WHITESPACE:
        lines = (line.replace("\t", " ").strip() for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        return _from_lists(path, ((first_line + reader.line_num - 1, row) for row in reader))
    except csv.Error as error:
        raise InputError(f"{path}, above line {first_line + reader.line_num}: {_OPEN}") from error


def _from_lists(path: str, numbered: Iterable[tuple[int, Sequence[str]]]) -> Rows:
    lines: list[int] = []
    rows: list[Sequence[str]] = []
    previous = 0
    for line, row in numbered:
        spans_lines, previous = line > previous + 1, line
        # An unclosed quote swallows the rows below it, which must not pass as one long remark.
        if spans_lines and rows and any(_holds_rows(cell, len(rows[-1])) for cell in row):
            raise InputError(f"{path}, line {lines[-1] + 1}: {_OPEN}")
        if any(cell.strip() for cell in row):
            lines.append(line)
            rows.append(row)
    return Rows.of(path, pa.array(rows, pa.list_(pa.string())), np.array(lines, np.int64))


def _holds_rows(cell: str, width: int) -> bool:
    below = cell.split("\n")[1:]
    separators = (max(line.count(mark) for mark in "\t;,") for line in below)
    return below == [""] or any(count >= width - 1 > 0 for count in separators)


def _read_workbook(path: str) -> tuple[Rows, int]:
    """Its first sheet, and the number of sheets."""
    openpyxl = import_extra("openpyxl", "xlsx", f"Reading {path}")
    require_file(path)
    try:
        book = openpyxl.load_workbook(path, read_only=True, data_only=True)
        sheet = book.worksheets[0]
        sheet.reset_dimensions()
        rows = [["" if cell is None else str(cell) for cell in row] for row in sheet.values]
        book.close()
    except Exception as error:  # a damaged workbook raises any kind
        raise InputError(f"{path} is not a readable .xlsx workbook ({error}).") from error
    if len(book.worksheets) > 1:
        log.info(f"Of the sheets in {path}, only the first is read: '{sheet.title}'.")
    width = max(map(len, rows), default=0)
    margin = min((next(i for i, x in enumerate(row) if x) for row in rows if any(row)), default=0)
    padded = ((row + [""] * (width - len(row)))[margin:] for row in rows)
    return _from_lists(path, enumerate(padded, 1)), len(book.worksheets)
