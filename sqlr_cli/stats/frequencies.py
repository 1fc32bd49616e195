"""What describes a feature among the samples used, and the filters on that."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sqlr_cli.filtering import passing_rows
from sqlr_cli.kernels.dense import dosage_moments
from sqlr_cli.stats.call_layout import Counts
from sqlr_cli.stats.view import SampleView

_SLACK = 1e-9  # a frequency exactly at a threshold passes, whatever the rounding


@dataclass(frozen=True)
class Tally:
    """Of `samples`, those observed; for genotypes the count of A1, and for dosages their quality.

    `hom` counts A1's homozygotes: for dosages, the fewest that would give those dosages. Hard calls
    have `counts` too.
    """

    samples: int
    n: np.ndarray
    alleles: np.ndarray
    info: np.ndarray
    hom: np.ndarray
    counts: Counts | None = None

    @classmethod
    def of_genotypes(cls, genotypes: np.ndarray, view: SampleView) -> "Tally":
        """Of genotypes that the view has narrowed."""
        if genotypes.dtype != np.uint8:
            return cls._of_dosages(genotypes)
        counts = view.layout.count(genotypes)
        return cls(len(view), counts.n, counts.alleles, np.ones(len(genotypes)), counts.hom, counts)

    @classmethod
    def of_values(cls, values: np.ndarray) -> "Tally":
        n = np.count_nonzero(values == values, axis=1)
        none = np.zeros(len(values))
        return cls(values.shape[1], n, none, np.ones(len(values)), none)

    @classmethod
    def _of_dosages(cls, dosages: np.ndarray) -> "Tally":
        """The quality is MaCH's r2: the dosages' variance over that of true genotypes."""
        n, total, squares, hom = moments = np.empty((4, len(dosages)))
        dosage_moments(dosages, moments)
        mean = total / np.maximum(n, 1)
        expected = np.maximum(n * mean * (1 - mean / 2), 1e-300)
        return cls(dosages.shape[1], n, total, (squares - total * mean) / expected, hom)

    def take(self, rows: np.ndarray) -> "Tally":
        counts = self.counts and self.counts.take(rows)
        return Tally(
            self.samples, self.n[rows], self.alleles[rows], self.info[rows], self.hom[rows], counts
        )

    @property
    def het(self) -> np.ndarray:
        return self.alleles - 2 * self.hom

    @property
    def a1_is_major(self) -> np.ndarray:
        return self.alleles > self.n

    @property
    def frequency(self) -> np.ndarray:
        return self.alleles / np.where(self.n > 0, 2 * self.n, np.nan)


@dataclass(frozen=True)
class Thresholds:
    geno: float | None = None
    maf: float | None = None
    mac: float | None = None
    min_info: float | None = None

    def rows(self, tally: Tally, lost: Counter[str]) -> np.ndarray:
        return passing_rows(len(tally.n), self._tests(tally), lost)

    def _tests(self, tally: Tally) -> Iterator[tuple[str, np.ndarray]]:
        minor = np.minimum(tally.alleles, 2 * tally.n - tally.alleles) + _SLACK
        if self.geno is not None:
            yield "--geno", tally.samples - tally.n <= self.geno * tally.samples + _SLACK
        if self.maf is not None:
            yield "--maf", minor >= self.maf * 2 * np.maximum(tally.n, 1)
        if self.mac is not None:
            yield "--mac", minor >= self.mac
        if self.min_info is not None:
            yield "--min-info", tally.info >= self.min_info
