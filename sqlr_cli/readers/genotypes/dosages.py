"""Decoded genotypes as batches, so that hard calls from any format reach the packed kernel."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from sqlr_cli.kernels.calls import pack
from sqlr_cli.kernels.packing import find_hard_calls
from sqlr_cli.readers.genotypes.variants import batch_size
from sqlr_cli.readers.source import Batch, Encoding

_DECODED_CELLS = 1 << 22  # decoded at once, so that they are used while still in cache


def decoded_size(samples: int) -> int:
    return int(np.clip(_DECODED_CELLS // samples, 8, 2048))


def as_batches(pieces: Iterable[tuple[pa.Table, np.ndarray]], samples: int) -> Iterator[Batch]:
    """Sort small pieces into hard calls and dosages, and join them into full batches.

    A piece is float32 dosages, or int8 counts in which any value but 0, 1 and 2 is missing.
    """
    limits = {
        Encoding.CALLS: batch_size(samples),
        Encoding.DOSAGES: decoded_size(samples) // 2,
    }
    waiting: dict[Encoding, list[Batch]] = {encoding: [] for encoding in limits}
    for labels, values in pieces:
        for batch in _by_encoding(labels, values):
            waiting[batch.encoding].append(batch)
        if any(sum(map(len, waiting[encoding])) >= limit for encoding, limit in limits.items()):
            yield from map(_join, filter(None, waiting.values()))
            waiting = {encoding: [] for encoding in limits}
    yield from map(_join, filter(None, waiting.values()))


def _by_encoding(labels: pa.Table, values: np.ndarray) -> list[Batch]:
    if values.dtype == np.int8:
        return [Batch(labels, pack(values), Encoding.CALLS)]
    counts, is_hard = np.empty(values.shape, np.int8), np.empty(len(values), bool)
    find_hard_calls(values, counts, is_hard)
    parts = []
    if not is_hard.all():
        parts.append(Batch(labels, values, Encoding.DOSAGES).take(np.flatnonzero(~is_hard)))
    if is_hard.any():
        parts.append(Batch(labels, pack(counts), Encoding.CALLS).take(np.flatnonzero(is_hard)))
    return parts


def _join(batches: list[Batch]) -> Batch:
    if len(batches) == 1:
        return batches[0]
    labels = pa.concat_tables(batch.labels for batch in batches).combine_chunks()
    return Batch(labels, np.concatenate([batch.values for batch in batches]), batches[0].encoding)
