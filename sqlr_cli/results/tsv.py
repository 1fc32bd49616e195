"""Tables as tab-separated text."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sqlr_cli.kernels.digits import MAX_LENGTH, SPARE_BYTES, write_floats

# What a spreadsheet would run as a formula. A lone "-" or "---" is an allele or a placeholder.
_FORMULA = r"^([=@]|[+\-].*[(|!]|[+\-][\w.]+[+\-*/][\w.]+$)"
_NEEDS_CARE = np.isin(np.arange(256), list(b'\t\n\r"=@+-'))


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
    return _as_cells(column) if pa.types.is_string(column.type) else column.cast(pa.string())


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
    texts = pc.replace_substring_regex(texts, _FORMULA, r"'\1")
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
