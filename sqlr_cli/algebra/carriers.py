"""Rare variants as lists of their carriers, which cost nothing for the other samples.

Their kernels are imported late, since most scans of a .bed need none.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from sqlr_cli.algebra.call_layout import CallLayout
from sqlr_cli.algebra.design import Missing
from sqlr_cli.kernels.calls import packed_width

if TYPE_CHECKING:
    from scipy.sparse import csr_array

type Values = np.ndarray | Carriers  # the array has floats, or packed calls
# Lists the minor allele's known carriers for some rows of a batch, a few rows at a time.
type Lister = Callable[[np.ndarray], Iterator[tuple[np.ndarray, Carriers]]]


@dataclass(frozen=True)
class Carriers:
    """A variant's entries lie between its `starts`: one of `width` samples, and its copies or NaN.

    They are copies of A1, or of the other allele in a variant that `is_flipped`.
    """

    starts: np.ndarray
    samples: np.ndarray
    copies: np.ndarray
    is_flipped: np.ndarray
    width: int
    are_calls: bool

    @classmethod
    def of(cls, values: Values, width: int, flips: np.ndarray) -> Carriers:
        """From any genotypes of so many samples, with these variants flipped."""
        from sqlr_cli.kernels.listing import list_calls

        if isinstance(values, Carriers):
            is_same = np.array_equal(values.is_flipped, flips)
            return values if is_same else cls.of(values.array(), width, flips)
        if values.dtype != np.uint8:
            return cls.of_dosages(values, flips, np.full(len(values), width))
        counts = _whole_layout(width).count(values)
        usual = np.where(flips, counts.hom, counts.n - counts.het - counts.hom)
        lists = _lists(len(values), int(np.sum(width - usual)))
        words = np.pad(values, ((0, 0), (0, -values.shape[1] % 8))).view(np.uint64)
        list_calls(words, width, flips, *lists)
        return cls(*lists, flips, width, True)

    @classmethod
    def of_dosages(cls, dosages: np.ndarray, flips: np.ndarray, most: np.ndarray) -> Carriers:
        """A variant's list is cut off at its `most` entries."""
        from sqlr_cli.kernels.listing import list_dosages

        starts, *lists = _lists(len(dosages), int(most.sum()))
        list_dosages(dosages, most, flips, starts, *lists)
        samples, copies = (values[: starts[-1]].copy() for values in lists)
        return cls(starts, samples, copies, flips, dosages.shape[1], False)

    @classmethod
    def joined(cls, parts: Sequence[Carriers]) -> Carriers:
        arrays = zip(*((p.sizes, p.samples, p.copies, p.is_flipped) for p in parts))
        sizes, samples, copies, flips = map(np.concatenate, arrays)
        are_calls = all(part.are_calls for part in parts)
        return cls(starts_of(sizes), samples, copies, flips, parts[0].width, are_calls)

    def __len__(self) -> int:
        return len(self.is_flipped)

    def __getitem__(self, rows: np.ndarray | slice) -> Carriers:
        from sqlr_cli.kernels.listing import take_runs

        if np.array_equal(np.arange(len(self))[rows], np.arange(len(self))):
            return self
        starts, firsts = starts_of(self.sizes[rows]), self.starts[:-1][rows].copy()
        _, samples, copies = _lists(0, starts[-1])
        take_runs(self.samples, firsts, starts, samples)
        take_runs(self.copies.view(np.int32), firsts, starts, copies.view(np.int32))
        return Carriers(starts, samples, copies, self.is_flipped[rows], self.width, self.are_calls)

    @functools.cached_property
    def sizes(self) -> np.ndarray:
        return np.diff(self.starts)

    @property
    def variants(self) -> np.ndarray:
        """Of each entry."""
        return np.repeat(np.arange(len(self)), self.sizes)

    def keeping(self, kept: np.ndarray) -> Carriers:
        """The entries that are marked."""
        if kept.all():
            return self
        starts = starts_of(kept)[self.starts]
        return replace(self, starts=starts, samples=self.samples[kept], copies=self.copies[kept])

    def among(self, places: np.ndarray, width: int) -> Carriers:
        """`places` gives each sample's new number, or -1."""
        moved = replace(self, samples=places[self.samples], width=width)
        return moved.keeping(moved.samples >= 0)

    @functools.cached_property
    def _moments(self) -> np.ndarray:
        from sqlr_cli.kernels.entries import entry_moments

        entry_moments(self.starts, self.copies, moments := np.empty((8, len(self))))
        return moments

    def moments(self) -> np.ndarray:
        """As `dosage_moments` gives them, for the listed allele."""
        return np.vstack([self.width - self._moments[0], self._moments[1:4]])

    def are_whole(self) -> np.ndarray:
        """Marks the variants that are hard calls."""
        return self._moments[4] == 0

    def has_three_classes(self) -> np.ndarray:
        others, some, two = self._moments[5:]
        return (others < self.width) & (some > two) & (two > 0)

    def missing(self) -> Missing:
        if not self._moments[0].any():
            return Missing.nowhere(len(self))
        is_missing = np.isnan(self.copies)
        samples = self.samples[is_missing].astype(np.uint64)
        bits = np.zeros((len(self), -(-self.width // 64)), np.uint64)
        np.add.at(bits, (self.variants[is_missing], samples >> 6), 1 << (samples & 63))
        return Missing(bits, np.arange(self.width))

    def dosages(self) -> np.ndarray:
        """Of A1."""
        dosages = np.zeros((len(self), self.width), np.float32)
        dosages[self.variants, self.samples] = self.copies
        dosages[self.is_flipped] = 2 - dosages[self.is_flipped]
        return dosages

    def array(self) -> np.ndarray:
        """Dosages, or packed calls."""
        if not self.are_calls:
            return self.dosages()
        calls = np.empty((len(self), packed_width(self.width)), np.uint8)
        calls[:] = np.where(self.is_flipped, 0, 0xFF)[:, None]
        # The bits in which a call differs from the usual: one copy, two, or missing.
        changes = np.array([[0, 1, 3, 2], [0, 2, 3, 1]], np.uint8)
        variants, kinds = self.variants, np.nan_to_num(self.copies, nan=3).astype(int)
        bits = changes[1 * self.is_flipped[variants], kinds] << (self.samples % 4 * 2).astype("u1")
        np.bitwise_xor.at(calls, (variants, self.samples // 4), bits)
        return calls

    def matrix(self) -> csr_array:
        """[variant, sample]. The copies must not be missing."""
        from scipy.sparse import csr_array

        lists = self.copies.astype(float), self.samples, self.starts
        return csr_array(lists, (len(self), self.width))


def starts_of(sizes: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])


def _lists(variants: int, size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return np.empty(variants + 1, np.int64), np.empty(size, "i4"), np.empty(size, "f4")


@functools.lru_cache(maxsize=2)
def _whole_layout(width: int) -> CallLayout:
    return CallLayout(np.arange(width), width)
