"""Sample IDs, and joining two lists of them."""

import functools
import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sqlr_cli.messages.errors import InputError
from sqlr_cli.readers.tabular.numbers import as_mask


@dataclass(frozen=True, eq=False)
class Samples:
    """Individual IDs, with family IDs where `origin` has real ones. IDs are always text."""

    origin: str
    ids: pa.Array
    families: pa.Array | None = None
    _hashes: dict[int, np.ndarray] = field(default_factory=dict, init=False)

    @classmethod
    def of(
        cls, origin: str, ids: pa.Array | Sequence[str], families: pa.Array | None = None
    ) -> Samples:
        if families is not None and as_mask(pc.is_in(families, pa.array(["0", ""]))).all():
            families = None
        return cls(origin, pa.array(ids, pa.string()), families)

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, rows: np.ndarray) -> Samples:
        if is_every_row(rows, len(self)):
            return self
        families = None if self.families is None else self.families.take(rows)
        return Samples(self.origin, self.ids.take(rows), families)

    def keys(self, with_family: bool = True) -> pa.Array:
        if self.families is None or not with_family:
            return self.ids
        return pc.binary_join_element_wise(self.families, self.ids, " ")

    @functools.cached_property
    def _names(self) -> pa.Array:
        return self.keys(with_family=len(self.ids.unique()) < len(self))

    @functools.cached_property
    def id_order(self) -> np.ndarray:
        """An order of the samples that no file's order affects."""
        return pc.sort_indices(self._names).to_numpy().astype(np.int64)

    def hashes(self, seed: int, rows: np.ndarray) -> np.ndarray:
        """64 random bits for each of these samples, fixed by the seed and its ID alone."""
        known = self._hashes.setdefault(seed, np.zeros(len(self), np.uint64))
        new = rows[known[rows] == 0]
        salted, digests = hashlib.blake2b(digest_size=8, salt=seed.to_bytes(8, "little")), []
        for name in self._names.take(new).cast(pa.binary()).to_pylist():
            (own := salted.copy()).update(name)
            digests.append(own.digest())
        known[new] = np.frombuffer(b"".join(digests), "<u8")
        return known[rows]

    def split(self, delimiter: str) -> Samples:
        """Read each ID as FID, delimiter, IID. `A_1_A_1` is split in the middle."""
        pairs = []
        for name in self.ids.to_pylist():
            half = name[: (len(name) - len(delimiter)) // 2]
            doubled = name == half + delimiter + half
            pairs.append((half, half) if doubled else ("0", *name.split(delimiter, 1))[-2:])
        families, ids = zip(*pairs)
        return Samples.of(self.origin, ids, pa.array(families))

    def contained_in(self, other: Samples) -> np.ndarray:
        mine, theirs = _numbered_keys(self, other)
        return np.isin(mine, theirs, kind="table")

    def comparable_keys(self, other: Samples) -> tuple[pa.Array, pa.Array]:
        """Family IDs count only when both sides have them."""
        with_family = self.families is not None and other.families is not None
        return self.keys(with_family), other.keys(with_family)

    def rows_in(self, other: Samples) -> np.ndarray:
        """Each sample's row in `other`, or -1. The join must be one to one."""
        mine, theirs = _numbered_keys(self, other)
        own, others = (
            np.bincount(side, minlength=len(self) + len(other)) for side in (mine, theirs)
        )
        if (twice := (own[mine] > 1) & (others[mine] > 0)).any():
            key = self.comparable_keys(other)[0][np.argmax(twice)]
            fix = f", or add FID to {other.origin}" if self.families and not other.families else ""
            raise InputError(f"{self.origin} has the ID '{key}' twice. Make its IDs unique{fix}.")
        if (twice := (others[theirs] > 1) & (own[theirs] > 0)).any():
            key = self.comparable_keys(other)[1][np.argmax(twice)]
            raise InputError(
                f"{other.origin} has several rows for '{key}'. Keep one row for each sample, "
                "for instance one visit with --where COLUMN=VALUE, or scan them all with "
                "--random and the column of IDs."
            )
        rows = np.full(len(own), -1)
        rows[theirs] = np.arange(len(other))
        return rows[mine]


def _numbered_keys(first: Samples, second: Samples) -> list[np.ndarray]:
    """Equal keys get equal numbers."""
    return _number(first, second) if id(first) < id(second) else _number(second, first)[::-1]


@functools.lru_cache(maxsize=4)
def _number(first: Samples, second: Samples) -> list[np.ndarray]:
    """Cached, since a biobank's IDs take a while, and each join asks several times."""
    numbers = pa.concat_arrays(first.comparable_keys(second)).dictionary_encode().indices
    return np.split(numbers.to_numpy(), [len(first)])


def id_form(name: str) -> str:
    """Equal for names that differ only in their numbers."""
    return re.sub(r"\d+", "\0", name)


def is_every_row(rows: np.ndarray, count: int) -> bool:
    return len(rows) == count and np.array_equal(rows, np.arange(count))


def index_in(values: pa.Array, among: pa.Array) -> np.ndarray:
    """Each value's first position, or -1."""
    return pc.fill_null(pc.index_in(values, among), -1).to_numpy().astype(np.int64)
