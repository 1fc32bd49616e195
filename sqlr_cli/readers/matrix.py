"""A numeric matrix in a text file or a workbook, in either orientation."""

import logging

import numpy as np
import pyarrow as pa

from sqlr_cli.errors import InputError
from sqlr_cli.readers.headers import find_header
from sqlr_cli.readers.matrix_layout import MatrixLayout, count_ids_down, find_id_row, find_layout
from sqlr_cli.readers.numbers import cell_kinds, parse_numbers
from sqlr_cli.readers.samples import Samples, index_in
from sqlr_cli.readers.selection import Selection
from sqlr_cli.readers.source import ROW, Batch, Catalogue, Encoding, HeldBlock, Source
from sqlr_cli.readers.text import Rows, TextFile
from sqlr_cli.wording import listing

log = logging.getLogger("sqlr")

MAX_VALUES = 2_000_000_000
_BLOCK_VALUES = 1 << 19
_MIN_BLOCK_FEATURES = 64


def matrix_source(
    description: str,
    paths: tuple[str, ...],
    samples: Samples,
    parts: list[tuple[pa.Table, np.ndarray]],
    unmatched: Samples | None = None,
) -> Source:
    """A source of labels and values [feature, sample] that are in memory."""
    size = max(_MIN_BLOCK_FEATURES, _BLOCK_VALUES // max(len(samples), 1))
    if parts and _looks_like_counts(parts[0][1]):
        log.warning(
            f"{samples.origin} seems to hold raw counts. Any test will find library size in them: "
            "normalise them first, or add library size as a covariate."
        )

    def catalogue(selection: Selection) -> Catalogue:
        found = Catalogue()
        for labels, values in parts:
            for start in range(0, len(values), size):
                part = values[start : start + size]
                # `take` copies, where a slice would pickle the whole table.
                rows = np.arange(start, start + len(part))
                named = labels.take(rows).append_column(ROW, pa.array(rows))
                batch = Batch(named, part, Encoding.VALUES).take(selection.rows(named, found.lost))
                found.blocks += [HeldBlock((batch,))] if len(batch) else []
        return found

    return Source(description, paths, samples, catalogue, is_matrix=True, unmatched=unmatched)


def _looks_like_counts(values: np.ndarray) -> bool:
    top = values[:1000]
    top = top[np.isfinite(top)]
    return bool(top.size and top.min() >= 0 and top.max() > 100 and (top == np.rint(top)).all())


def samples_are_columns(origin: str, across: int, down: int, stated: str | None) -> bool:
    """The orientation, from the numbers of known IDs along each axis."""
    if stated:
        return stated == "columns"
    if min(across, down) >= 3 and 4 * min(across, down) > max(across, down):
        raise InputError(
            f"{origin}: both its rows and its columns are named like the samples. "
            "Say which they are with --expr-samples rows or --expr-samples columns."
        )
    return across >= down


def open_matrix(path: str, known: Samples, id_col: str | None, orientation: str | None) -> Source:
    """Read the samples that are `known`; the others are never parsed."""
    file = TextFile(path)
    header, across = find_id_row(file.head, known.ids)
    down = count_ids_down(file.head, header, known.ids)
    if not (across or down):
        header = max(0, find_header(file.head, None, None).skip - 1)
    if samples_are_columns(path, across, down, orientation):
        return _read_sample_columns(file, find_layout(file.head, header, known.ids), known)
    return _read_sample_rows(file, known, id_col)


def _values(file: TextFile, rows: Rows, columns: np.ndarray, names: list[str]) -> np.ndarray:
    def locate(cell: int) -> str:
        row, column = divmod(cell, len(columns))
        return f"{file.path}, line {rows.lines[row]}, column {names[columns[column]]}"

    values = parse_numbers(rows.block(columns), locate, file.delimiter == ";")
    return values.reshape(len(rows), len(columns))


def _check_size(path: str, values: int) -> None:
    if values > MAX_VALUES:
        raise InputError(
            f"{path} holds more than {MAX_VALUES:,} values, the limit for a matrix. "
            "Split it by features, and scan each part."
        )


def _read_sample_columns(file: TextFile, layout: MatrixLayout, known: Samples) -> Source:
    every = Samples.of(file.path, [layout.names[i] for i in layout.samples])
    is_known = index_in(every.ids, known.ids) >= 0
    columns = np.array(layout.samples, int)[is_known]
    _check_size(file.path, (layout.stated_rows or 0) * len(columns))
    names = _distinct([layout.names[i] or f"COLUMN_{i + 1}" for i in layout.annotations])

    def read(rows: Rows) -> tuple[pa.Table, np.ndarray]:
        rows = rows.without_comments()
        rows.require_width(len(layout.names))
        lines = pa.array(rows.lines).cast(pa.string())
        labels = {"FEATURE": lines if layout.feature is None else rows.column(layout.feature)}
        labels |= {name: rows.column(i) for name, i in zip(names, layout.annotations)}
        return pa.table(labels), _values(file, rows, columns, layout.names)

    parts, features = [], 0
    for part in file.map(read, layout.skip):
        parts.append(part)
        features += len(part[1])
        _check_size(file.path, features * len(columns))
        if not len(columns):
            break
    if not features:
        raise InputError(f"{file.path} has a header but no rows of values. {_no_rows_hint(file)}")
    if len(columns) and layout.stated_rows not in (None, features):
        raise InputError(
            f"{file.path} states {layout.stated_rows:,} rows on its second line, but holds "
            f"{features:,}. It is cut short, or the count needs correcting."
        )
    matched, unmatched = (every.take(np.flatnonzero(mask)) for mask in (is_known, ~is_known))
    description = f"matrix, {file.description}, samples in columns"
    return matrix_source(description, (file.path,), matched, parts, unmatched)


def _no_rows_hint(file: TextFile) -> str:
    if file.head.row(0)[0].startswith("!"):
        return "For sequencing studies, GEO keeps the values in the supplementary files."
    return "Check that it was saved whole."


def _distinct(names: list[str]) -> list[str]:
    """Annotation names that differ from each other and from the labels that we add."""
    taken = {"FEATURE"}
    distinct = []
    for name in (name.lstrip("#_") or "COLUMN" for name in names):
        while name in taken:
            name += "_INPUT"
        taken.add(name)
        distinct.append(name)
    return distinct


def _read_sample_rows(file: TextFile, known: Samples, id_col: str | None) -> Source:
    header = find_header(file.head, id_col, known.ids)
    names = header.names or [f"COLUMN_{i + 1}" for i in range(header.width)]
    body = file.head[header.skip :].without_comments()
    body.require_width(header.width)
    iid = header.iid
    others = np.array(
        [i for i, name in enumerate(names) if name and i not in (iid, header.fid)], int
    )
    columns = _numeric_columns(body[:200], others)
    note_text_columns(file.path, [names[i] for i in np.setdiff1d(others, columns)])

    def read(rows: Rows) -> tuple[pa.Array, pa.Array, np.ndarray]:
        rows = rows.without_comments()
        rows.require_width(header.width)
        ids = rows.column(iid)
        values = _values(file, rows[index_in(ids, known.ids) >= 0], columns, names)
        return ids, rows.column(header.fid or 0), values

    parts, size = [], 0
    for part in file.map(read, header.skip):
        parts.append(part)
        _check_size(file.path, size := size + part[2].size)
    ids, families, values = zip(*parts)
    fids = None if header.fid is None else pa.concat_arrays(families)
    every = Samples.of(file.path, pa.concat_arrays(ids), fids)
    is_known = index_in(every.ids, known.ids) >= 0
    matched, unmatched = (every.take(np.flatnonzero(mask)) for mask in (is_known, ~is_known))
    labels = pa.table({"FEATURE": pa.array([names[i] for i in columns], pa.string())})
    matrix = np.concatenate([part.T for part in values], 1, np.empty((len(columns), len(matched))))
    description = f"matrix, {file.description}, samples in rows"
    return matrix_source(description, (file.path,), matched, [(labels, matrix)], unmatched)


def _numeric_columns(body: Rows, columns: np.ndarray) -> np.ndarray:
    numeric, text = (
        kind.reshape(len(body), len(columns)).sum(axis=0)
        for kind in cell_kinds(body.block(columns))
    )
    return columns[(numeric > 0) | (text == 0)]


def note_text_columns(origin: str, names: list[str]) -> None:
    if names:
        log.info(f"{origin}: columns of text are not features: {listing(names)}")
