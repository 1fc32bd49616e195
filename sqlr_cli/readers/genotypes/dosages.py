"""Decoded genotypes as batches: from any format, hard calls are packed and rare variants listed."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from sqlr_cli.algebra.carriers import Carriers
from sqlr_cli.kernels.calls import pack
from sqlr_cli.kernels.packing import find_hard_calls
from sqlr_cli.readers.genotypes.variants import batch_size
from sqlr_cli.readers.source import Batch, Encoding

_DECODED_CELLS = 1 << 22  # decoded at once, so that they are used while still in cache
_SAMPLES_PER_CARRIER, _SAMPLES_PER_DOSAGE = 40, 5  # a variant with more is cheaper as an array
_LOOKED_AT = 128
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
    waiting: dict[tuple[Encoding, bool], list[Batch]] = {}
    for labels, values in pieces:
        for batch in _by_encoding(labels, values):
            are_calls = isinstance(batch.values, Carriers) and batch.values.are_calls
            waiting.setdefault((batch.encoding, are_calls), []).append(batch)
        if any(sum(map(len, own)) >= limits[encoding] for (encoding, _), own in waiting.items()):
            yield from map(_join, waiting.values())
            waiting = {}
    yield from map(_join, waiting.values())


def _by_encoding(labels: pa.Table, values: np.ndarray) -> Iterator[Batch]:
    if values.dtype == np.int8:
        yield Batch(labels, pack(values), Encoding.CALLS)
        return
    looked_at = values[:, :: -(-values.shape[1] // _LOOKED_AT)]
    flips, has_none = (np.mean(looked_at == usual, axis=1) > 0.5 for usual in (2, 0))
    is_rare = flips | has_none
    if is_rare.any():
        most = is_rare * (values.shape[1] // _SAMPLES_PER_DOSAGE + 1)
        listed, is_rare = short_lists(labels, Carriers.of_dosages(values, flips, most), is_rare)
        yield from listed
    rest = Batch(labels, values, Encoding.DOSAGES).take(np.flatnonzero(~is_rare))
    counts, is_hard = np.empty(rest.array.shape, np.int8), np.empty(len(rest), bool)
    find_hard_calls(rest.array, counts, is_hard)
    if len(rows := np.flatnonzero(~is_hard)):
        yield rest.take(rows)
    if len(rows := np.flatnonzero(is_hard)):
        calls = pack(counts if is_hard.all() else counts[rows])
        yield Batch(rest.labels.take(rows), calls, Encoding.CALLS)


def short_lists(
    labels: pa.Table, carriers: Carriers, among: np.ndarray | bool = True
) -> tuple[list[Batch], np.ndarray]:
    """The variants that are cheapest as lists, with the hard calls apart; and their marks."""
    is_hard = carriers.are_whole()
    most = carriers.width // np.where(is_hard, _SAMPLES_PER_CARRIER, _SAMPLES_PER_DOSAGE)
    is_short = (carriers.sizes <= most) & among
    return [
        Batch(labels.take(rows), replace(carriers[rows], are_calls=are_calls), Encoding.CARRIERS)
        for are_calls in (True, False)
        if len(rows := np.flatnonzero(is_short & (is_hard == are_calls)))
    ], is_short


def _join(batches: list[Batch]) -> Batch:
    if len(batches) == 1:
        return batches[0]
    labels = pa.concat_tables(batch.labels for batch in batches).combine_chunks()
    listed = [batch.values for batch in batches if isinstance(batch.values, Carriers)]
    values = Carriers.joined(listed) if listed else np.concatenate([b.array for b in batches])
    return Batch(labels, values, batches[0].encoding)
