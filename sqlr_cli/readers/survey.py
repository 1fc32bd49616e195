"""A bounded sample of a catalogue's features, spread evenly over it."""

import math
from collections import Counter
from collections.abc import Iterator

import numpy as np

from sqlr_cli.readers.source import ROW, Batch, Catalogue

_LEAST_PER_BLOCK = 32  # opening a block has a cost of its own


def survey(catalogue: Catalogue, count: int) -> Iterator[Batch]:
    """About `count` features, or all if there are no more."""
    blocks, size = catalogue.blocks, catalogue.size
    if size <= count:
        yield from catalogue.batches()
        return
    opened = max(count // _LEAST_PER_BLOCK, math.ceil(count * len(blocks) / size))
    chosen = [blocks[i] for i in _evenly(len(blocks), opened)]
    share = count / sum(block.size for block in chosen)
    for block in chosen:
        rows = _evenly(block.size, math.ceil(share * block.size))
        if catalogue.exact:
            rows = np.sort(block.labels(Counter())[ROW].to_numpy())[rows]
        yield from block.pick(rows).read(Counter()) if len(rows) else ()


def _evenly(size: int, count: int) -> np.ndarray:
    count = min(count, size)
    return (2 * np.arange(count) + 1) * size // max(2 * count, 1)
