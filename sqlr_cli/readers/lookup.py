"""Random access to the features of a catalogue, by their number in input order."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from sqlr_cli.readers.source import ROW, Batch, Catalogue, HeldBlock, Readable


class Lookup:
    """`labels` has the names and places of all the features. A VCF is read into memory for it."""

    def __init__(self, catalogue: Catalogue) -> None:
        blocks = catalogue.blocks
        if not catalogue.exact:
            blocks = [HeldBlock(tuple(block.read(catalogue.lost))) for block in blocks]
        self._blocks = [block for block in blocks if block.size]
        tables = [block.labels().sort_by(ROW) for block in self._blocks]
        wanted = ("CHR", "BP", "SNP", ROW)
        names = ("FEATURE", ROW) if tables and "FEATURE" in tables[0].column_names else wanted
        self._starts = np.cumsum([0] + [len(table) for table in tables])
        self.labels = pa.concat_tables(t.select(names) for t in tables) if tables else pa.table({})
        self._rows = self.labels[ROW].to_numpy() if tables else np.empty(0, int)

    def __len__(self) -> int:
        return len(self._rows)

    def pick(self, numbers: np.ndarray) -> "Picked":
        """The features with these rising numbers."""
        bounds = np.searchsorted(numbers, self._starts)
        parts = [
            (
                block.pick(self._rows[numbers[low:high]]),
                self._rows[numbers[low:high]],
                numbers[low:high],
            )
            for block, low, high in zip(self._blocks, bounds, bounds[1:])
            if high > low
        ]
        return Picked(parts)


class Picked:
    """A block of features from several blocks. Its ROW is their number in the lookup."""

    def __init__(self, parts: list[tuple[Readable, np.ndarray, np.ndarray]]) -> None:
        self._parts = parts

    @property
    def size(self) -> int:
        return sum(len(rows) for _, rows, _ in self._parts)

    def read(self, lost: Counter[str]) -> Iterator[Batch]:
        for block, rows, numbers in self._parts:
            for batch in block.read(lost):
                renumbered = numbers[np.searchsorted(rows, batch.labels[ROW].to_numpy())]
                labels = batch.labels.drop_columns(ROW).append_column(ROW, pa.array(renumbered))
                yield Batch(labels, batch.values, batch.encoding)
