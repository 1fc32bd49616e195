"""The samples used among the bits of packed calls, and the counts of their genotypes."""

import functools
from dataclasses import dataclass

import numpy as np

from sqlr_cli.kernels.class_sums import TILE, WOVEN_ORDER, count_classes
from sqlr_cli.kernels.vectors import aligned_zeros


@dataclass(frozen=True)
class Counts:
    """Among the samples used: calls, heterozygotes, and homozygotes for A1."""

    n: np.ndarray
    het: np.ndarray
    hom: np.ndarray

    @property
    def alleles(self) -> np.ndarray:
        return self.het + 2 * self.hom

    @property
    def minor_hom(self) -> np.ndarray:
        return np.minimum(self.hom, self.n - self.het - self.hom)

    @property
    def carriers(self) -> np.ndarray:
        """Of the minor allele."""
        return self.het + self.minor_hom

    def take(self, rows: np.ndarray) -> Counts:
        return Counts(self.n[rows], self.het[rows], self.hom[rows])


class CallLayout:
    """Where the samples used stand among the woven bits of `width` calls."""

    def __init__(self, samples: np.ndarray, width: int) -> None:
        self.n = len(samples)
        self.tiles = -(-width // TILE)
        rows = np.full(self.tiles * TILE, -1)
        rows[samples] = np.arange(self.n)
        self.row_of_bit = rows.reshape(-1, TILE)[:, WOVEN_ORDER].ravel()
        self.used = np.packbits(self.row_of_bit >= 0, bitorder="little").view(np.uint64)

    @functools.cached_property
    def bit_of_row(self) -> np.ndarray:
        bits = np.empty(self.n + 1, np.int32)
        bits[self.row_of_bit] = np.arange(len(self.row_of_bit))
        return bits[:-1]

    def row_space(self) -> np.ndarray:
        """Work space for one variant's calls, in whole tiles."""
        return aligned_zeros((self.tiles * TILE // 4,), np.uint8)

    def count(self, calls: np.ndarray) -> Counts:
        counts = np.empty((3, len(calls)), np.int64)
        count_classes(calls, self.used, self.row_space(), counts)
        return Counts(self.n - counts[2], counts[0], counts[1])
