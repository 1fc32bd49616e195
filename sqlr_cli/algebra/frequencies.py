"""What describes a feature among the samples used, and the filters on that."""

import functools
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from sqlr_cli.algebra.call_layout import Counts
from sqlr_cli.algebra.carriers import Carriers, Values
from sqlr_cli.algebra.filtering import passing_rows
from sqlr_cli.algebra.view import SampleView
from sqlr_cli.kernels.dense import dosage_moments

_SLACK = 1e-9  # a frequency exactly at a threshold passes, whatever the rounding


@dataclass(frozen=True)
class Tally:
    """Of `samples`, those observed; for genotypes the count of A1, and for dosages their squares.

    `hom` counts A1's homozygotes: for dosages, the fewest that would give those dosages. Hard calls
    have `counts` too.
    """

    samples: int
    n: np.ndarray
    alleles: np.ndarray
    squares: np.ndarray | None
    hom: np.ndarray
    counts: Counts | None = None

    @classmethod
    def of_genotypes(cls, genotypes: Values, view: SampleView) -> Tally:
        """Of genotypes that the view has narrowed."""
        if isinstance(genotypes, Carriers):
            return cls._of_carriers(genotypes)
        if genotypes.dtype != np.uint8:
            return cls._of_dosages(genotypes)
        counts = view.layout.count(genotypes)
        return cls(len(view), counts.n, counts.alleles, None, counts.hom, counts)

    @classmethod
    def of_values(cls, values: np.ndarray) -> Tally:
        n = np.count_nonzero(values == values, axis=1)
        none = np.zeros(len(values))
        return cls(values.shape[1], n, none, None, none)

    @classmethod
    def _of_dosages(cls, dosages: np.ndarray) -> Tally:
        n, total, squares, hom = moments = np.empty((4, len(dosages)))
        dosage_moments(dosages, moments)
        return cls(dosages.shape[1], n, total, squares, hom)

    @classmethod
    def _of_carriers(cls, carriers: Carriers) -> Tally:
        n, total, squares, hom = moments = carriers.moments()
        of_other = [2 * n - total, 4 * n - 4 * total + squares, n - total + hom]
        total, squares, hom = np.where(carriers.is_flipped, of_other, moments[1:])
        return cls(carriers.width, n, total, None if carriers.are_calls else squares, hom)

    def take(self, rows: np.ndarray) -> Tally:
        counts = self.counts and self.counts.take(rows)
        squares = None if self.squares is None else self.squares[rows]
        return Tally(
            self.samples, self.n[rows], self.alleles[rows], squares, self.hom[rows], counts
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
class Quality:
    """What `--mac` and `--min-info` judge: the minor allele's copies, and MaCH's r2."""

    minor: np.ndarray
    info: np.ndarray

    @classmethod
    def of(cls, tally: Tally, haploid: Tally | None, ploidy: np.ndarray | float) -> Quality:
        """`haploid` is of those among the samples who have one copy, which the tally counts twice.

        The values of polyploids were scaled to run from 0 to 2, which this undoes.
        """
        copies, alleles = 2.0 * tally.n, 1.0 * tally.alleles
        if haploid is not None:
            copies, alleles = copies - haploid.n, alleles - haploid.alleles / 2
        minor = np.minimum(alleles, copies - alleles) * ploidy / 2
        if tally.squares is None:
            return cls(minor, np.ones(len(minor)))
        p = alleles / np.maximum(copies, 1)
        # A haploid's dosage is halved, and so its square is a quarter of what the tally holds.
        spread = _spread(tally, 2 * p) - (0 if haploid is None else 0.75 * _spread(haploid, 2 * p))
        expected = copies * p * (1 - p) * 2 / ploidy
        return cls(minor, spread / np.where(expected > 0, expected, np.inf))


def _spread(tally: Tally, mean: np.ndarray) -> np.ndarray:
    """The dosages' sum of squares about a mean."""
    assert tally.squares is not None
    return tally.squares - 2 * mean * tally.alleles + tally.n * mean**2


@dataclass(frozen=True)
class Thresholds:
    geno: float | None = None
    maf: float | None = None
    mac: float | None = None
    min_info: float | None = None
    max_maf: float | None = None

    def rows(self, tally: Tally, quality: Callable[[], Quality], lost: Counter[str]) -> np.ndarray:
        return passing_rows(len(tally.n), self._tests(tally, functools.cache(quality)), lost)

    def _tests(
        self, tally: Tally, quality: Callable[[], Quality]
    ) -> Iterator[tuple[str, np.ndarray]]:
        if self.geno is not None:
            yield "--geno", tally.samples - tally.n <= self.geno * tally.samples + _SLACK
        minor = np.minimum(tally.alleles, 2 * tally.n - tally.alleles)
        if self.max_maf is not None:
            yield "--max-maf", minor <= self.max_maf * 2 * tally.n + _SLACK
        if self.maf is not None:
            yield "--maf", minor + _SLACK >= self.maf * 2 * np.maximum(tally.n, 1)
        if self.mac is not None:
            yield "--mac", quality().minor + _SLACK >= self.mac
        if self.min_info is not None:
            yield "--min-info", quality().info + _SLACK >= self.min_info
