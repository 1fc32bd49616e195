"""Sorted runs of results at full precision.

A run is an Arrow file in rank order. After it come notes in JSON, their length, and a CRC-32 of
all that.
"""

import contextlib
import itertools
import json
import struct
import uuid
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import msgspec
import numpy as np
import pyarrow as pa

_END = struct.Struct("<QI8s")
_MARK = b"SQLR-RUN"
KEY = "LOG_P"  # natural log; NaN for a feature that was not tested
_BATCH_ROWS = 2048  # of every record batch but the last, so that a range of rows can be read alone
_WRITE_BYTES = 1 << 20  # Arrow hands over a column of a batch at a time


def sort_key(log_p: np.ndarray) -> np.ndarray:
    """Rounded to 36 bits, so that copies of a feature tie whatever BLAS did to their last bits."""
    fraction, exponent = np.frexp(log_p)
    return np.ldexp(np.rint(fraction * 2.0**36), exponent - 36)


@contextlib.contextmanager
def write_atomically(path: Path) -> Iterator[IO[bytes]]:
    """The file appears whole or not at all, even when two workers write it at once."""
    partial = path.with_suffix(f".{uuid.uuid4().hex}.partial")
    with open(partial, "wb", _WRITE_BYTES) as file:
        yield file
    partial.replace(path)


def write_run(path: Path, table: pa.Table, input_order: np.ndarray) -> None:
    order = np.argsort(input_order, kind="stable")
    order = order[np.argsort(table[KEY].to_numpy()[order], kind="stable")]
    with write_atomically(path) as file:
        write_sorted(file, iter([table.take(order).combine_chunks()]), {})


class _Summing:
    """Passes bytes on to a file, and keeps their checksum."""

    closed = False

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self.checksum = file, 0

    def write(self, data: Any) -> int:
        self.checksum = zlib.crc32(data, self.checksum)
        return self._file.write(data)


def write_sorted(file: IO[bytes], chunks: Iterator[pa.Table], notes: dict[str, Any]) -> None:
    """Every chunk but the last must be a whole number of batches."""
    sink, first = _Summing(file), next(chunks, pa.table({}))
    with pa.ipc.new_file(pa.PythonFile(sink, "w"), first.schema) as writer:
        for chunk in itertools.chain([first], chunks):
            writer.write_table(chunk, _BATCH_ROWS)
    sink.write(text := json.dumps(notes).encode())
    file.write(_END.pack(len(text), sink.checksum, _MARK))


def is_intact(path: Path) -> bool:
    try:
        with open(path, "rb") as file:
            left = file.seek(-_END.size, 2)
            _, expected, mark = _END.unpack(file.read())
            checksum = file.seek(0)
            while mark == _MARK and (piece := file.read(min(left, 1 << 20))):
                checksum, left = zlib.crc32(piece, checksum), left - len(piece)
    except OSError:
        return False
    return (checksum, mark) == (expected, _MARK)


def _notes_place(file: pa.NativeFile) -> tuple[int, int]:
    """The length of the notes, and where they start."""
    end = file.size() - _END.size
    length = _END.unpack(file.read_at(_END.size, end))[0]
    return length, end - length


def read_notes(path: Path) -> dict[str, Any]:
    with pa.OSFile(str(path)) as file:
        return json.loads(file.read_at(*_notes_place(file)))


def read_rows(path: Path, start: int, count: int) -> pa.Table:
    with pa.OSFile(str(path)) as file:
        options = pa.ipc.IpcReadOptions(use_threads=False)
        reader = pa.ipc.open_file(file, _notes_place(file)[1], options=options)
        numbers = range(start // _BATCH_ROWS, -(-(start + count) // _BATCH_ROWS))
        rows = pa.Table.from_batches(map(reader.get_batch, numbers))
    return rows.slice(start % _BATCH_ROWS, count)


def read_whole(path: Path) -> pa.Table:
    with pa.OSFile(str(path)) as file:
        return pa.ipc.open_file(file, _notes_place(file)[1]).read_all()


def read_column(path: Path, name: str) -> np.ndarray:
    with pa.OSFile(str(path)) as file:
        end = _notes_place(file)[1]
        index = pa.ipc.open_file(file, end).schema.get_field_index(name)
        options = pa.ipc.IpcReadOptions(use_threads=False, included_fields=[index])
        return pa.ipc.open_file(file, end, options=options).read_all()[name].to_numpy()


def as_notes(value: object) -> Any:
    """Typed values, arrays included, as JSON can hold them."""
    return msgspec.to_builtins(value, enc_hook=np.ndarray.tolist)


def from_notes[T](notes: Any, kind: type[T]) -> T:
    return msgspec.convert(notes, kind, dec_hook=lambda _, values: np.array(values))
