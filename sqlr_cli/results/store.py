"""Sorted runs of results at full precision, and their merge into one ranked stream.

A run is an Arrow file in rank order. After it come notes in JSON, their length, and a CRC-32 of
all that. Only the p-values of all the runs are ever in memory together.
"""

import contextlib
import itertools
import json
import struct
import uuid
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa

from sqlr_cli.results.discoveries import PValues
from sqlr_cli.threads import map_in_order

_END = struct.Struct("<QI8s")
_MARK = b"SQLR-RUN"
KEY = "LOG_P"  # natural log; NaN for a feature that was not tested
_OF_CURVES = "LOG_P_NONLIN"
_BATCH_ROWS = 2048  # of every record batch but the last, so that a range of rows can be read alone
_MIN_CHUNK_ROWS = 1 << 16
_MAX_CHUNK_ROWS = 1 << 18
_SLICES_AT_ONCE = 64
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


def _read_rows(path: Path, start: int, count: int) -> pa.Table:
    with pa.OSFile(str(path)) as file:
        options = pa.ipc.IpcReadOptions(use_threads=False)
        reader = pa.ipc.open_file(file, _notes_place(file)[1], options=options)
        numbers = range(start // _BATCH_ROWS, -(-(start + count) // _BATCH_ROWS))
        rows = pa.Table.from_batches(map(reader.get_batch, numbers))
    return rows.slice(start % _BATCH_ROWS, count)


def _read_column(path: Path, name: str) -> np.ndarray:
    with pa.OSFile(str(path)) as file:
        end = _notes_place(file)[1]
        index = pa.ipc.open_file(file, end).schema.get_field_index(name)
        options = pa.ipc.IpcReadOptions(use_threads=False, included_fields=[index])
        return pa.ipc.open_file(file, end, options=options).read_all()[name].to_numpy()


def chunk_rows(rows: int) -> int:
    return min(max(1 << (rows // 64).bit_length(), _MIN_CHUNK_ROWS), _MAX_CHUNK_ROWS)


class Ranking:
    """The rows of runs, which are given in input order, by rising p-value and then that order."""

    def __init__(self, runs: Sequence[Path]) -> None:
        self._runs = runs
        self.of_curves = PValues(np.sort(np.concatenate(self._columns(_OF_CURVES))))
        keys = self._columns(KEY)
        self._starts = np.cumsum([0] + [len(key) for key in keys])
        log_p = np.concatenate(keys)
        del keys
        self._order = np.argsort(log_p, kind="stable")
        self.of_all = PValues(log_p[self._order])
        self.tested = self.of_all.count

    def _columns(self, name: str) -> list[np.ndarray]:
        return list(map_in_order(lambda run: _read_column(run, name), self._runs))

    def __len__(self) -> int:
        return len(self._order)

    def in_rank_order(self, name: str, count: int) -> np.ndarray:
        """A column, for the first ranks."""
        return np.concatenate(self._columns(name))[self._order[:count]]

    def chunks(self) -> Iterator[range]:
        size = chunk_rows(len(self))
        return (range(start, min(start + size, len(self))) for start in range(0, len(self), size))

    def stored_rows(self, ranks: range) -> pa.Table:
        """These ranks, from 0."""
        order = self._order[ranks.start : ranks.stop]
        by_position = np.argsort(order)
        positions = order[by_position]
        bounds = np.searchsorted(positions, self._starts)
        place = np.empty(len(order), np.int64)
        place[by_position] = np.arange(len(order))
        # Each run is sorted, so its share of a range of ranks is one slice.
        slices = (
            _read_rows(run, positions[low] - start, high - low)
            for run, start, low, high in zip(self._runs, self._starts, bounds, bounds[1:])
            if high > low
        )
        # A slice keeps its whole batches alive until it is copied.
        groups = iter(lambda: list(itertools.islice(slices, _SLICES_AT_ONCE)), [])
        copies = [pa.concat_tables(group).combine_chunks() for group in groups]
        return pa.concat_tables(copies).combine_chunks().take(place)

    def rows(self, ranks: range) -> pa.Table:
        """The same, with the columns RANK, LOG_Q and LOG_Q_NONLIN."""
        table = self.stored_rows(ranks)
        rank = np.arange(ranks.start, ranks.stop) + 1
        for name, column in {
            "RANK": pa.array(rank, mask=rank > self.tested),
            "LOG_Q": self.of_all.log_q(table[KEY].to_numpy()),
            "LOG_Q_NONLIN": self.of_curves.log_q(table[_OF_CURVES].to_numpy()),
        }.items():
            table = table.append_column(name, [column])
        return table
