"""Decoded genotypes as batches: from any format, hard calls are packed and rare variants listed."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from sqlr_cli.algebra.carriers import Carriers
from sqlr_cli.kernels.calls import pack
from sqlr_cli.kernels.packing import find_hard_calls
from sqlr_cli.readers.genotypes.variants import batch_size
from sqlr_cli.readers.source import Batch, Encoding

_DECODED_CELLS = 1 << 22  # decoded at once, so that they are used while still in cache
_SAMPLES_PER_DOSAGE = 10  # a variant with fewer dosages than that above 0 is listed
_MOST_LISTED = 8192  # variants in a batch


def decoded_size(samples: int) -> int:
    return int(np.clip(_DECODED_CELLS // samples, 8, 2048))


def as_batches(pieces: Iterable[tuple[pa.Table, np.ndarray]], samples: int) -> Iterator[Batch]:
    """Sort small pieces by their encoding, and join them into full batches.

    A piece is float32 dosages, or int8 counts in which any value but 0, 1 and 2 is missing.
    """
    limits = {
        Encoding.CALLS: batch_size(samples),
        Encoding.DOSAGES: decoded_size(samples) // 2,
        Encoding.CARRIERS: min(batch_size(samples), _MOST_LISTED),
    }
    waiting: dict[Encoding, list[Batch]] = {encoding: [] for encoding in limits}
    for labels, values in pieces:
        for batch in _by_encoding(labels, values):
            waiting[batch.encoding].append(batch)
        if any(sum(map(len, waiting[encoding])) >= limit for encoding, limit in limits.items()):
            yield from map(_join, filter(None, waiting.values()))
            waiting = {encoding: [] for encoding in limits}
    yield from map(_join, filter(None, waiting.values()))


def _by_encoding(labels: pa.Table, values: np.ndarray) -> Iterator[Batch]:
    if values.dtype == np.int8:
        yield Batch(labels, pack(values), Encoding.CALLS)
        return
    counts, is_hard = np.empty(values.shape, np.int8), np.empty(len(values), bool)
    find_hard_calls(values, counts, is_hard)
    if not is_hard.all():
        yield from _of_dosages(Batch(labels, values, Encoding.DOSAGES), ~is_hard)
    if len(rows := np.flatnonzero(is_hard)):
        yield Batch(
            labels.take(rows), pack(counts if is_hard.all() else counts[rows]), Encoding.CALLS
        )


def _of_dosages(batch: Batch, wanted: np.ndarray) -> Iterator[Batch]:
    from sqlr_cli.kernels.entries import count_entries

    dosages, sizes, flips = batch.array, np.empty(len(batch), np.int64), np.empty(len(batch), bool)
    count_entries(dosages, most := dosages.shape[1] // _SAMPLES_PER_DOSAGE, sizes, flips)
    if len(rows := np.flatnonzero(wanted & (sizes > most))):
        yield batch.take(rows)
    if len(rows := np.flatnonzero(wanted & (sizes <= most))):
        listed = Carriers.of_dosages(dosages, rows, flips[rows], int(sizes[rows].sum()))
        yield Batch(batch.labels.take(rows), listed, Encoding.CARRIERS)


def _join(batches: list[Batch]) -> Batch:
    if len(batches) == 1:
        return batches[0]
    labels = pa.concat_tables(batch.labels for batch in batches).combine_chunks()
    listed = [batch.values for batch in batches if isinstance(batch.values, Carriers)]
    values = Carriers.joined(listed) if listed else np.concatenate([b.array for b in batches])
    return Batch(labels, values, batches[0].encoding)
