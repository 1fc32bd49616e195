"""Reading variants into a panel."""

import functools
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from sqlr_cli.algebra.call_layout import CallLayout
from sqlr_cli.algebra.panel import Panel
from sqlr_cli.execution.threads import map_in_order
from sqlr_cli.kernels.calls import pack, take_samples
from sqlr_cli.kernels.quads import BLOCK
from sqlr_cli.readers.source import ROW, Batch, Encoding, Readable


@dataclass(frozen=True)
class Wanted:
    """The samples, in the panel's order, and what a variant needs to be taken."""

    positions: np.ndarray
    least_frequency: float
    passing: Callable[[Batch], Batch] | None


def fill_panel(
    panel: Panel, blocks: Sequence[Readable], group_of: np.ndarray, wanted: Wanted
) -> None:
    """`group_of` goes by ROW. A group's variants wait until they fill a block."""
    waiting: dict[int, _Calls] = {}
    for parts in map_in_order(functools.partial(_common_calls, wanted), blocks):
        for part, group in ((p, g) for p in parts for g in np.unique(group_of[p.numbers]).tolist()):
            own = part.take(group_of[part.numbers] == group).after(waiting.get(group))
            whole = len(own.numbers) // BLOCK * BLOCK
            panel.append(own.calls[:whole], own.frequency[:whole], group)
            waiting[group] = own.take(np.arange(whole, len(own.numbers)))
    for group, rest in waiting.items():
        panel.append(rest.calls, rest.frequency, group)


@dataclass(frozen=True)
class _Calls:
    numbers: np.ndarray
    calls: np.ndarray
    frequency: np.ndarray

    def take(self, rows: np.ndarray) -> _Calls:
        return _Calls(self.numbers[rows], self.calls[rows], self.frequency[rows])

    def after(self, other: _Calls | None) -> _Calls:
        if other is None:
            return self
        return _Calls(*map(np.concatenate, zip(vars(other).values(), vars(self).values())))


def _common_calls(wanted: Wanted, block: Readable) -> list[_Calls]:
    positions, parts = wanted.positions, []
    layout = CallLayout(np.arange(len(positions)), len(positions))
    for batch in block.read(Counter()):
        batch = wanted.passing(batch) if wanted.passing else batch
        counts = layout.count(calls := take_samples(_hard_calls(batch), positions))
        frequency = counts.alleles / np.maximum(2 * counts.n, 1)
        varies = np.max([counts.het, counts.hom, counts.n - counts.het - counts.hom], 0) < counts.n
        kept = varies & (np.minimum(frequency, 1 - frequency) >= wanted.least_frequency)
        parts.append(_Calls(batch.labels[ROW].to_numpy(), calls, frequency).take(kept))
    return parts


def _hard_calls(batch: Batch) -> np.ndarray:
    if (batch := batch.unlisted()).encoding is Encoding.CALLS:
        return batch.array
    return pack(np.rint(np.nan_to_num(batch.array, nan=-1)))
