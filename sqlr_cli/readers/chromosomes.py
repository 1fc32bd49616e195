"""Chromosome names. `chr19` is `19`, and the numbers after the autosomes are X, Y, XY and MT."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sqlr_cli.messages.errors import InputError

MALE, FEMALE = 1, 2


class Copies(NamedTuple):
    """Of a sex-linked contig."""

    male: int
    female: int


_COPIES_BY_NAME = {"X": Copies(1, 2), "Y": Copies(1, 0), "Z": Copies(2, 1), "W": Copies(0, 1)}
_AFTER_AUTOSOMES = ("X", "Y", "XY", "MT")
_ALIASES = {"M": "MT", "PAR1": "XY", "PAR2": "XY", "0X": "X", "0Y": "Y"}
_END = 2**62
LAST_POSITION, _CONTIG_BITS = 2**38, 40  # of `Contigs`


@dataclass(frozen=True)
class Region:
    """Positions from 1, both ends included."""

    chromosome: str
    start: int = -_END
    end: int = _END


def _short(name: str) -> str:
    return re.sub(r"(?i)^chr_?", "", name).upper()


def number_of(name: str) -> int | None:
    """pandas writes a column of whole numbers with a gap in it as 1.0, 2.0, ..."""
    digits = re.fullmatch(r"([0-9]{1,18})(\.0+)?", _short(name))
    return int(digits[1]) if digits else None


def stated_autosomes(header: Iterable[str]) -> int | None:
    """The number in PLINK 2's ##chrSet line."""
    pattern = re.compile(r"##chrSet=<.*\b(?:autosomePairCt|haploidAutosomeCt)=(\d{1,9})")
    return next((int(found[1]) for found in map(pattern.match, header) if found), None)


@dataclass(frozen=True)
class Genome:
    """`shown` holds what the genotypes have shown of some contigs, which overrules their names."""

    autosomes: int = 22
    shown: Mapping[str, Copies] = field(default_factory=dict, hash=False)

    @property
    def last_number(self) -> int:
        return self.autosomes + len(_AFTER_AUTOSOMES)

    @property
    def sex_linked(self) -> set[str]:
        return {*_COPIES_BY_NAME, *self.shown}

    def canonical(self, name: str) -> str:
        if (number := number_of(name)) is None:
            return _ALIASES.get(short := _short(name), short)
        beyond = number - self.autosomes
        return _AFTER_AUTOSOMES[beyond - 1] if 1 <= beyond <= 4 else str(number)

    def copies(self, canonical: str) -> Copies | None:
        """None unless the contig is sex-linked."""
        return self.shown.get(canonical) or _COPIES_BY_NAME.get(canonical)

    def is_sex_linked(self, canonical: str) -> bool:
        return self.copies(canonical) is not None

    def is_like_x(self, canonical: str) -> bool:
        """One sex has two copies, and the other one."""
        return sorted(self.copies(canonical) or ()) == [1, 2]

    def is_autosome(self, canonical: str) -> bool:
        """Chromosome 0 holds unplaced variants, which may be of any kind."""
        return not self.is_sex_linked(canonical) and canonical not in ("XY", "MT", "0")

    def canonical_column(self, names: pa.Array | pa.ChunkedArray) -> tuple[np.ndarray, np.ndarray]:
        """The canonical names of a column's distinct values, and each row's index among them."""
        distinct = names.unique()
        canonical = np.array([self.canonical(name) for name in distinct.to_pylist()], str)
        return canonical, pc.index_in(names, distinct).to_numpy()

    def chromosomes(self, names: tuple[str, ...]) -> list[Region]:
        """`--chr`: names, and ranges of numbers such as 1-22."""
        found: list[str] = []
        for name in names:
            ends = re.fullmatch(r"(?i)(?:chr)?(\d{1,4})-(?:chr)?(\d{1,4})", name)
            found += map(str, range(int(ends[1]), int(ends[2]) + 1)) if ends else [name]
        return [Region(self.canonical(name)) for name in found or names]

    def region(self, text: str) -> Region:
        parts = re.fullmatch(r"(.+):(\d{1,18})-(\d{1,18})", re.sub(r"[,\s]", "", text))
        if not parts or int(parts[2]) > int(parts[3]):
            raise InputError(f"--region '{text}' is not CHR:START-END, as in 19:45000000-45500000.")
        return Region(self.canonical(parts[1]), int(parts[2]), int(parts[3]))


@dataclass(frozen=True)
class Contigs:
    """Puts all contigs on one axis, so far apart that no window reaches from one to the next."""

    genome: Genome
    numbers: dict[str, int]

    @classmethod
    def of(cls, genome: Genome, chromosomes: pa.ChunkedArray) -> Contigs:
        names = dict.fromkeys(genome.canonical_column(chromosomes)[0].tolist())
        return cls(genome, {name: number for number, name in enumerate(names)})

    def places(self, chromosomes: pa.ChunkedArray, positions: pa.ChunkedArray) -> np.ndarray:
        names, codes = self.genome.canonical_column(chromosomes)
        numbers = np.array([self.numbers.get(name, -1) for name in names.tolist()], np.int64)
        return (numbers[codes] << _CONTIG_BITS) + np.minimum(positions.to_numpy(), LAST_POSITION)

    @staticmethod
    def numbers_of(places: np.ndarray) -> np.ndarray:
        return places >> _CONTIG_BITS
