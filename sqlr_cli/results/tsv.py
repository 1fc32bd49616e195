"""Tables as tab-separated text, or as Parquet."""

import gzip
import itertools
from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sqlr_cli.execution.threads import map_in_order
from sqlr_cli.kernels.digits import MAX_LENGTH, SPARE_BYTES, write_floats
from sqlr_cli.results import files

type Text = "bytes | pa.Buffer"

_GZIP_LEVEL = 3
_ROWS_AT_ONCE = 1 << 16
# A spreadsheet runs what starts like this, unless it is a number, or signs alone: an allele, a
# strand or a placeholder.
_FORMULA = r"^\s*[=@+\-]"
_HARMLESS = r"^([+\-]+|[+\-](\d+\.?\d*|\.\d+)([eE][+\-]?\d+)?)$"
_NEEDS_CARE = np.isin(np.arange(256), list(b'\t\n\r"=@+-'))


def encoder(out: str) -> Callable[[pa.Table, bool], Text]:
    """Turns a chunk of rows into the bytes of `out`; the first chunk brings the header."""

    def encode(table: pa.Table, is_first: bool) -> Text:
        text = lines(table)
        text = header_line(table.column_names) + text if is_first else text
        # Chunks that are compressed apart, on several threads, still make one gzip file.
        return gzip.compress(text, _GZIP_LEVEL, mtime=0) if out.endswith(".gz") and text else text

    return encode


def write_table(space: files.Workspace, out: str | None, table: pa.Table) -> None:
    starts = range(0, max(len(table), 1), _ROWS_AT_ONCE)
    _write_text(space, out, (table[at : at + _ROWS_AT_ONCE] for at in starts))


def write_tables(space: files.Workspace, out: str | None, tables: Iterator[pa.Table]) -> None:
    """At least one, with the same columns, as text or Parquet."""
    if out is None or files.is_stream(out) or not out.lower().endswith(".parquet"):
        return _write_text(space, out, tables)
    from pyarrow import parquet

    first = next(tables)
    with parquet.ParquetWriter(space.stage(out), first.schema) as writer:
        for table in itertools.chain([first], tables):
            writer.write_table(table)


def _write_text(space: files.Workspace, out: str | None, tables: Iterator[pa.Table]) -> None:
    encode = encoder(out) if out else lambda *_: b""
    chunks = map_in_order(lambda item: encode(item[1], item[0] == 0), enumerate(tables))
    files.write_chunks(space, out, chunks)


def header_line(names: list[str]) -> bytes:
    return "\t".join(_as_cells(pa.array(names)).to_pylist()).encode() + b"\n"


def lines(table: pa.Table) -> pa.Buffer:
    """The rows, with NA for what is missing."""
    *cells, last = (_as_text(column.combine_chunks()) for column in table.columns)
    options = pc.JoinOptions(null_handling="replace", null_replacement="NA")
    last = pc.binary_join_element_wise(last, "", "\n", options=options)
    return _characters(pc.binary_join_element_wise(*cells, last, "\t", options=options))


def _as_text(column: pa.Array) -> pa.Array:
    if pa.types.is_floating(column.type):
        return _float_text(column.to_numpy(zero_copy_only=False))
    texts = column.cast(pa.string())
    return texts if pa.types.is_integer(column.type) else _as_cells(texts)


def _float_text(values: np.ndarray) -> pa.Array:
    text = np.empty(MAX_LENGTH * len(values) + SPARE_BYTES, np.uint8)
    offsets = np.empty(len(values) + 1, np.int32)
    write_floats(np.ascontiguousarray(values, float), text, offsets)
    return pa.StringArray.from_buffers(len(values), pa.py_buffer(offsets), pa.py_buffer(text))


def _as_cells(texts: pa.Array) -> pa.Array:
    """Users' text, made to stay one cell of plain text."""
    texts = pc.if_else(pc.equal(texts, ""), None, texts) if _has_empty(texts) else texts
    if not _NEEDS_CARE[np.frombuffer(_characters(texts), np.uint8)].any():
        return texts
    texts = pc.replace_substring_regex(texts, r"[\t\r\n]+", " ")
    if pc.any(is_formula := pc.match_substring_regex(texts, _FORMULA)).as_py():
        is_formula = pc.and_not(is_formula, pc.match_substring_regex(texts, _HARMLESS))
        texts = pc.if_else(is_formula, pc.binary_join_element_wise("'", texts, ""), texts)
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(texts, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring(texts, '"'), quoted, texts)


def _has_empty(texts: pa.Array) -> bool:
    return pc.min(pc.binary_length(texts)).as_py() == 0


def _characters(texts: pa.Array) -> pa.Buffer:
    _, offsets, data = texts.buffers()
    if not len(texts) or data is None:
        return pa.py_buffer(b"")
    bounds = np.frombuffer(offsets, np.int32)[[texts.offset, texts.offset + len(texts)]]
    return data[bounds[0] : bounds[1]]
