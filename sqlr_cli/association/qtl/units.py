"""Some genes, and the variants that they are tested against."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from sqlr_cli.algebra.view import SampleView
from sqlr_cli.kernels.calls import take_samples, unpack
from sqlr_cli.readers.chromosomes import LAST_POSITION, Contigs
from sqlr_cli.readers.source import ROW, VARIANT_LABELS, Batch, Encoding, Readable


@dataclass(frozen=True)
class GeneBlock:
    """`labels` are the genes' FEATURE, and their START and END as `Contigs` has them.

    `rows` are each gene's ROWs in the `matrix`, and `model` names the null models. Blocks overlap,
    so only one `counts_genes`, and each counts the variants from the place `counts_from` on.
    """

    labels: pa.Table
    rows: list[np.ndarray]
    matrix: Readable
    variants: Readable
    model: str
    pairs: int
    counts_genes: bool = True
    counts_from: float = -np.inf

    @property
    def size(self) -> int:
        return sum(map(len, self.rows))

    def read(self, lost: Counter[str]) -> Iterator[GeneBlock]:
        """The variants may exceed the memory, so the test reads them."""
        yield self

    def outcomes(self) -> tuple[pa.Array, np.ndarray]:
        """The names and values of the rows, gene by gene."""
        batches = list(self.matrix.read(Counter()))
        labels = pa.concat_tables(batch.labels.select(["FEATURE", ROW]) for batch in batches)
        order = np.searchsorted(labels[ROW].to_numpy(), np.concatenate(self.rows))
        values = np.concatenate([batch.array for batch in batches])
        return labels["FEATURE"].take(order).combine_chunks(), values[order]

    def ends(self) -> tuple[np.ndarray, np.ndarray]:
        return self.labels["START"].to_numpy(), self.labels["END"].to_numpy()


class Variants:
    """In memory, for a view's samples, in the order of their `places`. Calls stay packed."""

    def __init__(self, batches: Sequence[Batch], view: SampleView, contigs: Contigs) -> None:
        batches = [batch.unlisted() for batch in batches]
        calls = [batch for batch in batches if batch.encoding is Encoding.CALLS]
        others = [batch for batch in batches if batch.encoding is not Encoding.CALLS]
        labels = pa.concat_tables(b.labels.select([*VARIANT_LABELS, ROW]) for b in calls + others)
        places, self._samples = contigs.places(labels["CHR"], labels["BP"]), len(view)
        self._order = np.lexsort((labels[ROW].to_numpy(), places))
        self.labels, self.places = labels.take(self._order).drop_columns(ROW), places[self._order]
        packed = (take_samples(batch.array, view.samples) for batch in calls)
        self._calls = np.concatenate([np.empty((0, (len(view) + 3) // 4), np.uint8), *packed])
        dosages = (view.narrow_array(batch.array) for batch in others)
        self._dosages = np.concatenate([np.empty((0, len(view)), np.float32), *dosages])

    def __len__(self) -> int:
        return len(self.places)

    def dosages(self, rows: np.ndarray | slice) -> np.ndarray:
        stored = self._order[rows]
        is_call, values = stored < len(self._calls), np.empty((len(stored), self._samples), "f4")
        values[is_call] = unpack(self._calls[stored[is_call]])[:, : self._samples]
        values[~is_call] = self._dosages[stored[~is_call] - len(self._calls)]
        return values


def distances(places: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """0 within a gene, and negative before its start."""
    return places - np.clip(places, starts, ends)


def are_on_one_contig(distance: np.ndarray) -> np.ndarray:
    return np.abs(distance) <= LAST_POSITION
