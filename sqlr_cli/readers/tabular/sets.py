"""Sets of features: lines of SET FEATURE, a .gmt, a BED of intervals, or REGENIE's set list."""

import itertools
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sqlr_cli.messages.errors import InputError
from sqlr_cli.readers.chromosomes import Genome
from sqlr_cli.readers.foreign import naming_format
from sqlr_cli.readers.opened import require_file
from sqlr_cli.readers.samples import index_in
from sqlr_cli.readers.selection import name_column
from sqlr_cli.readers.tabular.numbers import as_mask, numeric_share, parse_numbers
from sqlr_cli.readers.tabular.text import REMARKS, TITLES, Rows, TextFile, opened_text

_BED_REMARK = r"(?i)^(#.*|track|browser)$"
_MEMBER_HEADINGS = r"(?i)((feature|snp|variant|gene|member|rs|id|name|symbol)[ _.]?)+s?"
_TITLE_ROWS = 20


@dataclass(frozen=True)
class Sets:
    """Entry i puts a feature, by name, or an interval into the set `names[owner[i]]`.

    With `masks`, a name stands once for each.
    """

    origin: str
    names: pa.Array
    owner: np.ndarray
    features: pa.Array | None = None
    intervals: pa.Table | None = None
    passed_over: Counter[str] = field(default_factory=Counter)
    masks: pa.Array | None = None

    @property
    def labels(self) -> pa.Table:
        return pa.table({"SET": self.names} | ({"MASK": self.masks} if self.masks else {}))

    def members(self, labels: pa.Table, genome: Genome) -> list[np.ndarray]:
        """For each set, the rising rows of its features among `labels`."""
        if self.intervals is None:
            order, low, high = _named_ranges(
                labels[name_column(labels)].combine_chunks(), self.features
            )
        elif name_column(labels) == "SNP":
            order, low, high = _interval_ranges(labels, self.intervals, genome)
        else:
            raise InputError(
                f"{self.origin} holds intervals, which need genotypes. List the features."
            )
        sizes = high - low
        rows = order[np.repeat(high - np.cumsum(sizes), sizes) + np.arange(sizes.sum())]
        owners, rows = np.divmod(
            np.unique(np.repeat(self.owner, sizes) * len(labels) + rows), len(labels)
        )
        return np.split(rows, np.searchsorted(owners, np.arange(1, len(self.names))))


def _named_ranges(names: pa.Array, wanted: pa.Array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """An order of the features, and the range in it of those with each wanted name."""
    first = index_in(names, names)
    order = np.argsort(first, kind="stable")
    keys = index_in(wanted, names)
    return order, np.searchsorted(first[order], keys), np.searchsorted(first[order], keys, "right")


def _interval_ranges(
    labels: pa.Table, intervals: pa.Table, genome: Genome
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    columns = [genome.canonical_column(table["CHR"]) for table in (labels, intervals)]
    known = np.unique(np.concatenate([names for names, _ in columns]))
    ours, theirs = (np.searchsorted(known, names)[codes] << 40 for names, codes in columns)
    places = ours + np.clip(labels["BP"].to_numpy(), 0, 2**39)
    order = np.argsort(places, kind="stable")
    # A BED interval counts from 0 and leaves out its end: positions start + 1 to end.
    low, high = (
        np.searchsorted(places[order], theirs + intervals[end].to_numpy(), "right")
        for end in ("START", "END")
    )
    return order, low, np.maximum(low, high)


def read_sets(sets: Any) -> Sets:
    """A file, or a mapping of each set's name to its features."""
    if isinstance(sets, Mapping):
        pairs = [
            (str(name), str(feature)) for name, features in sets.items() for feature in features
        ]
        owners, features = (pa.array([pair[i] for pair in pairs], pa.string()) for i in (0, 1))
        return _sets("the sets", owners, features=features)
    if not isinstance(sets, str):
        raise InputError("sets must be a path, or a dict from each set's name to its features.")
    with naming_format(sets, "--sets"):
        if _is_set_list(sets):
            return _read_set_list(sets)
        is_gmt = re.search(r"(?i)\.gmt(\.\w+)?$", sets)
        file = TextFile(sets, "\t" if is_gmt else None)
        table = pa.concat_tables(file.map(_gmt)) if is_gmt else _read_entries(file)
    owners = table["SET"].combine_chunks()
    if "CHR" in table.column_names:
        return _sets(sets, owners, intervals=table, passed_over=file.passed_over)
    features = table["FEATURE"].combine_chunks()
    return _sets(sets, owners, features=features, passed_over=file.passed_over)


def listed_cells(path: str, passed_over: Counter[str]) -> Iterator[tuple[int, list[str]]]:
    """Each line's number and cells, in a file whose last field lists several with commas."""
    with opened_text(path) as file:
        for number, line in enumerate(file, 1):
            if line.startswith("#"):
                passed_over[REMARKS] += 1
            elif cells := re.findall(r'[^\s,"]+', line):
                yield number, cells


def _is_set_list(path: str) -> bool:
    """Its lines are SET CHR POSITION VARIANT,VARIANT. A BED has a start where that has CHR."""
    require_file(path)
    if not os.path.isfile(path) or re.search(r"(?i)\.(gmt|bed|xlsx)(\.\w+)?$", path):
        return False
    top = [cells for _, cells in itertools.islice(listed_cells(path, Counter()), _TITLE_ROWS)]
    placed = [cells for cells in top if len(cells) > 3 and cells[2].isdecimal()]
    is_chromosome = re.compile(r"\D.*|[1-9]\d?").fullmatch
    is_like_a_bed = all(re.fullmatch(r"(?i)(chr.+|\d\d?|[XYZW]|MT)", c[0]) for c in placed)
    return not is_like_a_bed and all(is_chromosome(cells[1]) for cells in placed)


def _read_set_list(path: str) -> Sets:
    names, sizes, variants, passed_over = [], [], list[str](), Counter[str]()
    for number, cells in listed_cells(path, passed_over):
        if len(cells) > 3 and cells[2].isdecimal():
            names.append(cells[0])
            sizes.append(len(cells) - 3)
            variants += cells[3:]
        elif names:
            raise InputError(f"{path}, line {number} is not SET CHR POSITION VARIANT,VARIANT.")
        else:
            passed_over[TITLES] += 1
    owners = pa.array(names).take(np.repeat(np.arange(len(names)), sizes))
    return _sets(path, owners, features=pa.array(variants), passed_over=passed_over)


def _gmt(rows: Rows) -> pa.Table:
    """A set's name, its description, and its features. One without any is still reported."""
    rows.require_width(2, allow_extra=True)
    lines = ([cell.strip('"') for cell in rows.row(index)] for index in range(len(rows)))
    pairs = [(line[0], name) for line in lines for name in [*filter(None, line[2:])] or [""]]
    owners, features = (pa.array([pair[i] for pair in pairs], pa.string()) for i in (0, 1))
    return pa.table({"SET": owners, "FEATURE": features})


def _read_entries(file: TextFile) -> pa.Table:
    last = file.head.row(len(file.head) - 1)
    is_bed = len(last) >= 3 and numeric_share(last[1:3]) == 1
    if not is_bed and len(last) > 2 and all(last[:3]):
        raise InputError(
            f"{file.path} has {len(last)} fields on a line. Give SET FEATURE on each line, or a "
            "BED file of named intervals; a file with a set on each line needs the ending .gmt."
        )
    skip = _first_entry(file, is_bed)

    def read(rows: Rows) -> pa.Table:
        remark = as_mask(pc.match_substring_regex(rows.column(0), _BED_REMARK if is_bed else "^#"))
        file.pass_over(REMARKS, remark.sum())
        return (_intervals if is_bed else _pairs)(rows[~remark])

    return pa.concat_tables(file.map(read, skip))


def _first_entry(file: TextFile, is_bed: bool) -> int:
    """Titles are not shaped like the entries, and one header may follow them."""
    top = [file.head.row(i) for i in range(min(len(file.head), _TITLE_ROWS))]
    if is_bed:
        with_place = (i for i, row in enumerate(top) if row[2:] and numeric_share(row[1:3]) > 0)
        first = next(with_place, 0)
        file.pass_over(TITLES, max(first - 1, 0))
        return first
    first = next((i for i, row in enumerate(top) if len([*filter(None, row)]) == 2), 0)
    file.pass_over(TITLES, first)
    return first + bool(re.fullmatch(_MEMBER_HEADINGS, "".join(top[first][1:2])))


def _pairs(rows: Rows) -> pa.Table:
    rows.require_width(2)
    return pa.table({"SET": rows.column(0), "FEATURE": rows.column(1)})


def _intervals(rows: Rows) -> pa.Table:
    rows.require_width(4, allow_extra=True)

    def position(column: int) -> np.ndarray:
        numbers = parse_numbers(rows.column(column), lambda i: f"{rows.path}, line {rows.lines[i]}")
        return np.clip(np.nan_to_num(numbers), 0, 2**39).astype(np.int64)

    place = {"CHR": rows.column(0), "START": position(1), "END": position(2)}
    return pa.table({"SET": rows.column(3), **place})


def _sets(origin: str, owners: pa.Array, **entries: Any) -> Sets:
    if not len(owners):
        raise InputError(f"{origin} lists no set.")
    names = owners.unique()
    return Sets(origin, names, index_in(owners, names), **entries)
