"""Sums of columns over each variant's heterozygotes and over its minor homozygotes.

The columns are rounded to fixed point, about 1e-7 of their SD, which makes the sums exact: they
cannot depend on the order of samples, on which allele is counted, or on the kernel that adds them.
"""

from collections.abc import Container, Iterable

import numpy as np

from sqlr_cli.algebra.call_layout import CallLayout, Counts
from sqlr_cli.algebra.carriers import Carriers
from sqlr_cli.algebra.design import Missing
from sqlr_cli.kernels import class_sums
from sqlr_cli.kernels.bits import SPARE_PLACES
from sqlr_cli.kernels.class_sums import SAMPLES_PER_SUM, SUM_LANES
from sqlr_cli.kernels.vectors import aligned_zeros

_VARIANTS_PER_PASS = 1024  # enough to repay a tile's table; their sums still stay in cache
_RARE_CARRIERS_PER_TILE = 2  # up to here, adding the carriers one by one beats the tables
_COUNT = -1  # the lane after the last counts the class


class CallSums:
    """A `precise` column takes a second lane for its rounding error. A constant needs none."""

    def __init__(
        self, columns: Iterable[np.ndarray], precise: Container[int], layout: CallLayout
    ) -> None:
        self._layout = layout
        lanes: list[np.ndarray] = []
        terms = [_add_lanes(column, i in precise, lanes) for i, column in enumerate(columns)]
        self._lanes = np.array([[lane for lane, _ in both] for both in terms]).T
        self._steps = np.array([[step for _, step in both] for both in terms]).T
        self._groups = _woven(lanes, layout.row_of_bit)

    def __call__(
        self, calls: np.ndarray, counts: Counts, a1_is_major: np.ndarray
    ) -> tuple[np.ndarray, Missing]:
        """The sums as [variant, class, column]."""
        sums, missing = self._sum_lanes(calls, counts, a1_is_major)
        return self._as_columns(sums), Missing(missing, self._layout.row_of_bit)

    def of_carriers(self, carriers: Carriers) -> np.ndarray:
        """The same. Dosages have three more kinds: the classes' squares, around their product."""
        from sqlr_cli.kernels.entries import sum_entries

        kinds, lanes = 2 if carriers.are_calls else 5, len(self._groups) * SUM_LANES + 1
        sums, bits = np.zeros((len(carriers), kinds, lanes)), self._layout.bit_of_row
        sum_entries(carriers.starts, bits[carriers.samples], carriers.copies, self._groups, sums)
        return self._as_columns(sums)

    def _as_columns(self, sums: np.ndarray) -> np.ndarray:
        columns = sums.take(self._lanes[0], axis=2)
        columns *= self._steps[0]
        fine = np.flatnonzero(self._steps[1])
        columns[:, :, fine] += sums.take(self._lanes[1, fine], axis=2) * self._steps[1, fine]
        return columns

    def _sum_lanes(
        self, calls: np.ndarray, counts: Counts, a1_is_major: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The sums as [variant, class, lane], and the bits of the missing calls."""
        layout = self._layout
        sums = np.empty((len(calls), 2, len(self._groups) * SUM_LANES + 1))
        sums[:, 0, _COUNT], sums[:, 1, _COUNT] = counts.het, counts.minor_hom
        missing = np.empty((len(calls), layout.tiles * (counts.n.min() < layout.n)), np.uint64)
        is_rare = counts.carriers <= _RARE_CARRIERS_PER_TILE * layout.tiles
        rare, common = np.flatnonzero(is_rare), np.flatnonzero(~is_rare)
        class_sums.sum_carriers(
            calls, rare, layout.used, a1_is_major, self._groups, layout.row_space(),
            np.empty((2, layout.tiles), np.uint64), np.empty(layout.n + SPARE_PLACES, np.int64),
            np.empty(SUM_LANES, np.int32), missing, sums,
        )  # fmt: skip
        for start in range(0, len(common), _VARIANTS_PER_PASS):
            variants = common[start : start + _VARIANTS_PER_PASS]
            self._sum_common(calls, variants, a1_is_major, missing, sums)
        return sums, missing

    def _sum_common(
        self,
        calls: np.ndarray,
        variants: np.ndarray,
        a1_is_major: np.ndarray,
        missing: np.ndarray,
        out: np.ndarray,
    ) -> None:
        layout, size = self._layout, 2 * len(variants) * SUM_LANES
        # A stride of an odd number of cache lines keeps the tiles from evicting each other.
        carriers = np.empty((layout.tiles, (len(variants) | 7) + 5, 2), np.uint64)
        class_sums.split_classes(
            calls, variants, layout.used, a1_is_major, layout.row_space(), carriers, missing
        )
        class_sums.sum_classes(
            carriers.reshape(layout.tiles, -1), variants, self._groups,
            aligned_zeros((class_sums.TABLE_SIZE,), np.int32), aligned_zeros((size,), np.int32),
            aligned_zeros((size,), np.int64), out,
        )  # fmt: skip


def _add_lanes(
    column: np.ndarray, precise: bool, lanes: list[np.ndarray]
) -> list[tuple[int, float]]:
    """Append the column's int32 lanes, and give the two (lane, step) that add up to it."""
    terms = [(_COUNT, 0.0)] * 2
    if np.ptp(column) == 0:
        return [(_COUNT, float(column[0])), terms[1]]
    for term in range(1 + precise):
        terms[term] = (len(lanes), step := _step(column))
        lanes.append(np.rint(column / step).astype(np.int32))
        column = column - step * lanes[-1]
    return terms


def _step(column: np.ndarray) -> float:
    """The finest step at which no partial sum can overflow."""
    count = min(SAMPLES_PER_SUM, len(column))
    largest = np.sort(np.partition(np.abs(column), -count)[-count:]).sum()
    return max(float(largest) / (2**31 - SAMPLES_PER_SUM), 1e-300)


def _woven(lanes: list[np.ndarray], row_of_bit: np.ndarray) -> np.ndarray:
    """The lanes as [group, bit, lane], zero for the samples not used."""
    groups = aligned_zeros((-(-len(lanes) // SUM_LANES), len(row_of_bit), SUM_LANES), np.int32)
    bits = np.flatnonzero(row_of_bit >= 0)
    for group, start in enumerate(range(0, len(lanes), SUM_LANES)):
        together = np.column_stack(lanes[start : start + SUM_LANES])
        groups[group, bits, : together.shape[1]] = together[row_of_bit[bits]]
    return groups
