"""Chromosome names. `chr19` is `19`, and the numbers after the autosomes are X, Y, XY and MT."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sqlr_cli.errors import InputError

_AFTER_AUTOSOMES = ("X", "Y", "XY", "MT")
_ALIASES = {"M": "MT", "PAR1": "XY", "PAR2": "XY"}
_LAST_POSITION = 2**62


@dataclass(frozen=True)
class Region:
    """Positions from 1, both ends included."""

    chromosome: str
    start: int = -_LAST_POSITION
    end: int = _LAST_POSITION


@dataclass(frozen=True)
class Genome:
    autosomes: int = 22

    def canonical(self, name: str) -> str:
        short = re.sub(r"(?i)^chr_?", "", name).upper()
        if not (short.isascii() and short.isdigit()):
            return _ALIASES.get(short, short)
        beyond = int(short) - self.autosomes
        return _AFTER_AUTOSOMES[beyond - 1] if 1 <= beyond <= 4 else str(int(short))

    def is_sex_linked(self, canonical: str) -> bool:
        return canonical in ("X", "Y")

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
