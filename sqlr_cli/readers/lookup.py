"""Random access to the features of a catalogue, by their number in input order."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from sqlr_cli.execution.threads import map_in_order
from sqlr_cli.readers.source import ROW, Batch, Block, Catalogue, HeldBlock, Readable

_MOST_PASSES = 4  # over blocks that must be read whole, before their features are held instead


class Lookup:
    """`labels` has the names and places of all the features."""

    def __init__(self, catalogue: Catalogue) -> None:
        listed = list(map_in_order(_listed, catalogue.blocks))
        catalogue.lost += sum((lost for _, _, lost in listed), Counter[str]())
        self._blocks = [block for block, table, _ in listed if len(table)]
        tables = [table for _, table, _ in listed if len(table)]
        self._starts = np.cumsum([0] + [len(table) for table in tables])
        self.labels = pa.concat_tables(tables) if tables else pa.table({})
        self._rows = self.labels[ROW].to_numpy() if tables else np.empty(0, int)
        self._is_sequential = not catalogue.exact

    def __len__(self) -> int:
        return len(self._rows)

    def pick(self, groups: Sequence[np.ndarray]) -> list[Picked]:
        """A block for each group of rising numbers."""
        blocks, shares = self._blocks, [self._by_block(numbers) for numbers in groups]
        if self._is_sequential and sum(map(len, shares)) > _MOST_PASSES * len(blocks):
            blocks = self._held(np.unique(np.concatenate(groups)))
        return [
            Picked([(blocks[i].pick(self._rows[n]), self._rows[n], n) for i, n in share.items()])
            for share in shares
        ]

    def _by_block(self, numbers: np.ndarray) -> dict[int, np.ndarray]:
        bounds = np.searchsorted(numbers, self._starts)
        return {
            i: numbers[bounds[i] : bounds[i + 1]] for i in np.flatnonzero(np.diff(bounds)).tolist()
        }

    def _held(self, numbers: np.ndarray) -> list[Block]:
        blocks = [*self._blocks]
        for i, wanted in self._by_block(numbers).items():
            blocks[i] = HeldBlock(tuple(blocks[i].pick(self._rows[wanted]).read(Counter())))
        return blocks


def _listed(block: Block) -> tuple[Block, pa.Table, Counter[str]]:
    labels = block.labels(lost := Counter[str]())
    names = ("FEATURE", ROW) if "FEATURE" in labels.column_names else ("CHR", "BP", "SNP", ROW)
    return block, labels.select(names).sort_by(ROW) if len(labels) else labels, lost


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
