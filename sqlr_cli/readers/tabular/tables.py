"""Trait, covariate and sample tables: IDs, and the columns asked for, still as text."""

import dataclasses
import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sqlr_cli.messages.errors import InputError
from sqlr_cli.readers.samples import Samples, is_every_row
from sqlr_cli.readers.tabular.headers import FACTOR, Header, aligned_names, count_known, find_header
from sqlr_cli.readers.tabular.numbers import Locate, as_mask
from sqlr_cli.readers.tabular.text import TITLES, Rows, TextFile

UNNAMED = "columns without a name"

# Picks the columns to read from a table's names and their stated types.
Choose = Callable[[list[str], dict[str, str]], list[str]]


@dataclass(frozen=True)
class Table:
    """`names` lists every column but the IDs; `columns` holds those that were asked for.

    `types` are those that the file states, by name.
    """

    samples: Samples
    names: list[str]
    columns: dict[str, pa.Array]
    lines: np.ndarray
    description: str
    line_word: str = "line"
    decimal_comma: bool = False
    id_name: str = ""
    types: dict[str, str] = field(default_factory=dict)
    passed_over: Counter[str] = field(default_factory=Counter)
    # The first rows of every column, to say which one holds the IDs when they match nobody.
    preview: dict[str, pa.Array] = field(default_factory=dict)

    @property
    def origin(self) -> str:
        return self.samples.origin

    def take(self, rows: np.ndarray) -> Table:
        if is_every_row(rows, len(self.lines)):
            return self
        columns = {name: cells.take(rows) for name, cells in self.columns.items()}
        return dataclasses.replace(
            self, samples=self.samples.take(rows), columns=columns, lines=self.lines[rows]
        )

    def locator(self, name: str) -> Locate:
        return lambda row: f"{self.origin}, {self.line_word} {self.lines[row]}, {name}"


@dataclass(frozen=True)
class TableReader:
    """Reads tables about the samples whose IDs are `known`, where those are known yet.

    Columns without a header are numbered from one past `numbered_after`.
    """

    id_col: str | None = None
    known: pa.Array | None = None
    numbered_after: int = 0

    def read(self, table: Any, choose: Choose, stem: str) -> Table:
        """Read a path or a pandas table. Columns without a header are `stem`1, `stem`2, ..."""
        if not isinstance(table, str | os.PathLike):
            return self._from_frame(table, choose, stem)
        file = TextFile(table)
        header = find_header(file.head, self.id_col, self.known)
        if (across := self._row_of_ids(file.head, header)) is not None:
            return _read_across(file, across, choose)
        others = range(self.numbered_after + 1, self.numbered_after + header.width)
        return read_columns(file, header, choose, [f"{stem}{k}" for k in others], self.known)

    def _row_of_ids(self, head: Rows, header: Header) -> int | None:
        """The header row of a table that has its samples in columns."""
        if (
            self.known is None
            or (header.names and header.fid is not None)
            or header.width < 4
            or header.types
        ):
            return None
        row = max(header.skip - 1, 0) if header.names else header.skip
        down = count_known(head[head.widths > header.iid].column(header.iid), self.known)
        return row if count_known(head.row(row), self.known) > max(2, 2 * down) else None

    def _from_frame(self, frame: Any, choose: Choose, stem: str) -> Table:
        origin = f"the {stem.lower()} table"
        if not hasattr(frame, "reset_index"):
            raise InputError(f"{origin} must be a path, a pandas DataFrame or a pandas Series.")
        frame = (
            frame.to_frame(frame.name or f"{stem}{self.numbered_after + 1}")
            if frame.ndim == 1
            else frame
        )
        samples, values = frame_samples(frame, self.id_col, origin)
        names = [str(name) for name in values.columns]
        positions = _positions(origin, names, choose(names, {}))
        chosen = {name: values.iloc[:, i] for name, i in positions.items()}
        types = {name: FACTOR for name, cells in chosen.items() if cells.dtype == "category"}
        columns = {name: frame_text(cells) for name, cells in chosen.items()}
        rows = np.arange(1, len(frame) + 1)
        has_id_col = self.id_col in [*frame.columns, *frame.index.names]
        id_name = self.id_col if self.id_col and has_id_col else "IID"
        return Table(
            samples, names, columns, rows, "in memory", "row", id_name=id_name, types=types
        )


def read_columns(
    file: TextFile,
    header: Header,
    choose: Choose,
    stand_ins: Sequence[str] = (),
    known: pa.Array | None = None,
) -> Table:
    """`stand_ins` name the columns of a table without a header."""
    others = [i for i in range(header.width) if i not in (header.iid, header.fid)]
    if header.names:
        others = [i for i in others if header.names[i]]
    names = [header.names[i] if header.names else stand_ins[k] for k, i in enumerate(others)]
    types = {name: header.types[i] for name, i in zip(names, others) if i < len(header.types)}
    chosen = {n: others[i] for n, i in _positions(file.path, names, choose(names, types)).items()}
    wanted = [header.iid, header.iid if header.fid is None else header.fid, *chosen.values()]

    def pick(rows: Rows) -> tuple[np.ndarray, list[pa.Array]]:
        rows = file.records(rows, header.width, known)
        return rows.lines, [rows.column(column) for column in wanted]

    lines, parts = zip(*file.map(pick, header.skip, header.above))
    ids, families, *cells = (pa.concat_arrays(column) for column in zip(*parts))
    samples = Samples.of(file.path, ids, None if header.fid is None else families)
    top = file.head[header.skip :][:100]
    preview = {name: top[top.widths > i].column(i) for name, i in zip(names[:50], others)}
    with_id = np.flatnonzero(as_mask(pc.not_equal(ids, "")))
    file.pass_over(TITLES, header.titles)
    file.pass_over("rows without an ID", len(ids) - len(with_id))
    file.pass_over(UNNAMED, count_unnamed(top, header))
    table = Table(
        samples, names, dict(zip(chosen, cells)), np.concatenate(lines), file.description,
        decimal_comma=file.delimiter == ";", preview=preview, passed_over=file.passed_over,
        id_name=header.names[header.iid] if header.names else "", types=types,
    )  # fmt: skip
    return table.take(with_id)


def every_column(names: list[str], types: dict[str, str]) -> list[str]:
    return names


def no_column(names: list[str], types: dict[str, str]) -> list[str]:
    return []


def count_unnamed(body: Rows, header: Header) -> int:
    """The columns that hold something, but have no name."""
    unnamed = (i for i, name in enumerate(header.names) if not name and i != header.iid)
    return sum(any(body[body.widths > i].column(i).to_pylist()) for i in unnamed)


def _read_across(file: TextFile, index: int, choose: Choose) -> Table:
    ids = aligned_names(file.head, index)

    def pick(rows: Rows) -> list[list[str]]:
        rows = file.records(rows, len(ids))
        return [rows.row(i) for i in range(len(rows))]

    rows = [row for part in file.map(pick, index + 1) for row in part]
    file.pass_over(TITLES, index)
    names = [row[0] for row in rows]
    chosen = _positions(file.path, names, choose(names, {}))
    columns = {name: pa.array(rows[i][1 : len(ids)]) for name, i in chosen.items()}
    return Table(
        Samples.of(file.path, ids[1:]), names, columns, np.arange(2, len(ids) + 1),
        f"{file.description}, samples in columns", "column", file.delimiter == ";",
        passed_over=file.passed_over,
    )  # fmt: skip


def _positions(origin: str, names: list[str], chosen: list[str]) -> dict[str, int]:
    for name in chosen:
        if names.count(name) > 1:
            raise InputError(f"{origin} has two columns named '{name}'. Rename one.")
    return {name: names.index(name) for name in chosen}


def frame_samples(frame: Any, id_col: str | None, origin: str) -> tuple[Samples, Any]:
    """A DataFrame's samples, from its ID columns or else its index, and its other columns."""
    if frame.index.nlevels > 1:
        frame = frame.reset_index()
    by_upper = {str(name).upper().lstrip("#"): name for name in frame.columns}
    iid = id_col if id_col in frame.columns else by_upper.get("IID")
    fid = None if iid == id_col else by_upper.get("FID")
    if iid is None and frame.index.name is None and frame.index.dtype.kind in "iu":
        raise InputError(
            f"{origin} has no column IID, and its index only numbers the rows. Give id_col, or put "
            "the IDs in the index; if those numbers are the IDs, name it with rename_axis('IID')."
        )
    if iid is None:
        return Samples.of(origin, frame_text(frame.index.to_series())), frame
    families = None if fid is None else frame_text(frame[fid])
    rest = frame.drop(columns=[name for name in (iid, fid) if name is not None])
    return Samples.of(origin, frame_text(frame[iid]), families), rest


def frame_text(series: Any) -> pa.Array:
    """A pandas column as text that reads back as the same values."""
    try:
        cells = pa.chunked_array([pa.array(series.to_numpy(), from_pandas=True)]).cast(pa.string())
    except pa.ArrowException:  # mixed types
        cells = pa.chunked_array([pa.array([str(x) for x in series], mask=series.isna().values)])
    return pc.fill_null(cells.combine_chunks(), "")


def read_names(names: Any) -> frozenset[str]:
    """Feature names, from a list file in any layout or from a Python collection."""
    if not isinstance(names, str | os.PathLike):
        return frozenset(map(str, names))
    file = TextFile(names)
    found: set[str] = set()
    for rows in file.map(lambda rows: rows):
        found.update(pc.utf8_trim_whitespace(rows.cells).to_pylist())
        if file.delimiter == " ":  # one name may hold spaces
            found.update(" ".join(rows.row(i)) for i in np.flatnonzero(rows.widths > 1))
    return frozenset(found - {""})
