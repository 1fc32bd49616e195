"""A numeric matrix in a text file or a workbook, in either orientation."""

import dataclasses
import logging
from collections import Counter
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from sqlr_cli.messages.errors import InputError
from sqlr_cli.messages.wording import listing
from sqlr_cli.readers.genotypes.plink_text import PEDIGREE_COLUMNS
from sqlr_cli.readers.samples import Samples, index_in
from sqlr_cli.readers.selection import Selection
from sqlr_cli.readers.source import ROW, Catalogue, Source
from sqlr_cli.readers.tabular.headers import Header, find_header
from sqlr_cli.readers.tabular.matrix_layout import (
    TYPED_ROWS,
    Expected,
    count_ids_down,
    find_id_row,
    find_layout,
    letters_error,
    may_be_measurements,
)
from sqlr_cli.readers.tabular.missing import code_in_matrix, doubt_about
from sqlr_cli.readers.tabular.numbers import cell_kinds, parse_numbers
from sqlr_cli.readers.tabular.shelf import MatrixBlock, Shelf, SideBySide, Values
from sqlr_cli.readers.tabular.tables import UNNAMED, count_unnamed
from sqlr_cli.readers.tabular.text import TITLES, Rows, TextFile

log = logging.getLogger("sqlr")

MAX_VALUES = 2_000_000_000
VALUES_AT_ONCE = 1 << 24
_BLOCK_VALUES = 1 << 19
_MIN_BLOCK_FEATURES = 64


def matrix_source(
    description: str,
    paths: tuple[str, ...],
    samples: Samples,
    parts: list[tuple[pa.Table, Values]],
    unmatched: Samples,
    passed_over: Counter[str],
) -> Source:
    size = max(_MIN_BLOCK_FEATURES, _BLOCK_VALUES // max(len(samples), 1))

    def catalogue(selection: Selection) -> Catalogue:
        found = Catalogue()
        for labels, values in parts:
            for start in range(0, len(values), size):
                part = values[start : start + size]
                # `take` copies, where a slice would pickle the whole table.
                rows = np.arange(start, start + len(part))
                named = labels.take(rows).append_column(ROW, pa.array(rows))
                if len(named := named.take(selection.rows(named, found.lost))):
                    found.blocks.append(MatrixBlock(named, part, start))
        return found

    return Source(
        description, paths, samples, catalogue, is_genotype=False, unmatched=unmatched,
        passed_over=passed_over,
    )  # fmt: skip


def check_codes(origin: str, labels: pa.Table, values: Values, expected: Expected) -> None:
    size = max(VALUES_AT_ONCE // max(np.asarray(values[:1]).size, 1), 1)
    for start in range(0, len(values) * expected.checks_codes, size):
        if found := code_in_matrix(np.asarray(values[start : start + size])):
            row, code = found
            raise InputError(f"{origin}, {labels['FEATURE'][start + row]}: {doubt_about(code)}")


def split_by_known(every: Samples, expected: Expected) -> tuple[np.ndarray, Samples, Samples]:
    """Which samples the trait table has; those; and the others."""
    is_known = index_in(every.ids, expected.samples.ids) >= 0
    return is_known, every.take(np.flatnonzero(is_known)), every.take(np.flatnonzero(~is_known))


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


def open_matrix(path: str, expected: Expected) -> Source:
    """Read the samples that are expected; the others are never parsed."""
    file, known = TextFile(path), expected.samples.ids
    header, across = find_id_row(file.head, known)
    down = count_ids_down(file.head, header, known)
    if not (across or down) and "COUNTED" in file.head.row(0):
        return _read_joined_ids(file, expected)
    if not (across or down):
        header = max(0, find_header(file.head, None, None).skip - 1)
    if samples_are_columns(path, across, down, expected.orientation):
        return _read_sample_columns(file, header, expected)
    return _read_sample_rows(file, expected)


def _read_joined_ids(file: TextFile, expected: Expected) -> Source:
    """PLINK's .traw heads its columns FID_IID."""
    joined = Samples.of(file.path, file.head.row(0))
    joined = joined.take(np.flatnonzero(joined.split("_").contained_in(expected.samples)))
    source = _read_sample_columns(file, 0, dataclasses.replace(expected, samples=joined))
    return dataclasses.replace(source, samples=joined.split("_")) if len(joined) else source


def _values(
    file: TextFile, rows: Rows, columns: np.ndarray, names: list[str], expected: Expected
) -> np.ndarray:
    def locate(cell: int) -> str:
        row, column = divmod(cell, len(columns))
        return f"{file.path}, line {rows.lines[row]}, column {names[columns[column]]}"

    values = parse_numbers(rows.block(columns), locate, file.delimiter == ";", expected.missing)
    return values.reshape(len(rows), len(columns))


def check_size(path: str, values: int) -> None:
    if values > MAX_VALUES:
        raise InputError(
            f"{path} holds more than {MAX_VALUES:,} values, the limit for a matrix. "
            "Split it by features, and scan each part."
        )


def _read_sample_columns(file: TextFile, header: int, expected: Expected) -> Source:
    layout = find_layout(file.head, header, expected)
    file.pass_over(TITLES, header)
    file.pass_over("rows that describe a matrix's samples", layout.skip - header - 1)
    every = Samples.of(file.path, [layout.names[i] for i in layout.samples])
    is_known, matched, unmatched = split_by_known(every, expected)
    columns = np.array(layout.samples, int)[is_known]
    check_size(file.path, (layout.stated_rows or 0) * len(columns))
    names = _distinct([layout.names[i] or f"COLUMN_{i + 1}" for i in layout.annotations])

    def read(rows: Rows) -> tuple[pa.Table, np.ndarray]:
        rows = file.records(rows, len(layout.names))
        lines = pa.array(rows.lines).cast(pa.string())
        labels = {"FEATURE": lines if layout.feature is None else rows.column(layout.feature)}
        labels |= {name: rows.column(i) for name, i in zip(names, layout.annotations)}
        table, values = pa.table(labels), _values(file, rows, columns, layout.names, expected)
        check_codes(file.path, table, values, expected)
        return table, values

    parts, features, shelf = [], 0, Shelf(expected.scratch)
    for labels, values in file.map(read, layout.skip):
        parts.append((labels, shelf.put(values)))
        features += len(values)
        check_size(file.path, features * len(columns))
        if not len(columns):
            break
    if not features:
        raise InputError(f"{file.path} has a header but no rows of values. {_no_rows_hint(file)}")
    if len(columns) and layout.stated_rows not in (None, features):
        raise InputError(
            f"{file.path} states {layout.stated_rows:,} rows on its second line, but holds "
            f"{features:,}. It is cut short, or the count needs correcting."
        )
    description = f"matrix, {file.description}, samples in columns"
    return matrix_source(description, (file.path,), matched, parts, unmatched, file.passed_over)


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


def _read_sample_rows(file: TextFile, expected: Expected) -> Source:
    known = expected.samples.ids
    header = find_header(file.head, expected.id_col, known)
    names = header.names or [f"COLUMN_{i + 1}" for i in range(header.width)]
    columns = _feature_columns(file, header, names, expected)

    def read(rows: Rows) -> tuple[pa.Array, pa.Array, np.ndarray]:
        rows = file.records(rows, header.width, known)
        ids = rows.column(header.iid)
        values = _values(file, rows[index_in(ids, known) >= 0], columns, names, expected)
        return ids, rows.column(header.fid or 0), values

    people, shelf, size = list[tuple[pa.Array, pa.Array]](), Shelf(expected.scratch), 0

    def rows_of_values() -> Iterator[np.ndarray]:
        nonlocal size
        for ids, families, values in file.map(read, header.skip, header.above):
            people.append((ids, families))
            check_size(file.path, size := size + values.size)
            yield values

    matrix = SideBySide([shelf.put(np.vstack(run).T) for run in _in_runs(rows_of_values())])
    ids, families = map(pa.concat_arrays, zip(*people))
    every = Samples.of(file.path, ids, None if header.fid is None else families)
    _, matched, unmatched = split_by_known(every, expected)
    labels = pa.table({"FEATURE": pa.array([names[i] for i in columns], pa.string())})
    check_codes(file.path, labels, matrix, expected)
    description = f"matrix, {file.description}, samples in rows"
    return matrix_source(
        description, (file.path,), matched, [(labels, matrix)], unmatched, file.passed_over
    )


def _in_runs(parts: Iterator[np.ndarray]) -> Iterator[list[np.ndarray]]:
    """A block of features must be gathered from every run, so those are long."""
    run: list[np.ndarray] = []
    for part in parts:
        if sum(own.size for own in run) > VALUES_AT_ONCE:
            yield run
            run = []
        run.append(part)
    yield run


def _feature_columns(
    file: TextFile, header: Header, names: list[str], expected: Expected
) -> np.ndarray:
    body = file.head[header.skip :].without_remarks()[:TYPED_ROWS]
    body.require_width(header.width)
    file.pass_over(TITLES, header.titles)
    file.pass_over(UNNAMED, count_unnamed(body, header))
    named = np.array(
        [i for i, n in enumerate(names) if n and i not in (header.iid, header.fid)], int
    )
    # A column with a number in it needs no closer look, and most have one.
    numeric = cell_kinds(body.block(named), expected.missing)[0].reshape(len(body), len(named))
    doubtful = {names[i]: body.column(i) for i in named[~numeric.any(axis=0)].tolist()}
    others = not_features(file.path, names, doubtful, expected, file.passed_over)
    columns = np.array([i for i in named.tolist() if names[i] not in others], int)
    if doubtful and not len(columns):
        raise letters_error(file.path, str(list(doubtful.values())[-1][0]))
    return columns


def not_features(
    origin: str,
    names: list[str],
    doubtful: dict[str, pa.Array],
    expected: Expected,
    passed_over: Counter[str],
) -> set[str]:
    """The columns that describe samples in rows: text, and the pedigree of PLINK's .raw."""
    others = {
        n for n, cells in doubtful.items() if not may_be_measurements(cells, expected.missing)
    }
    others -= expected.features
    if {"PAT", "MAT"} <= set(names):
        others |= {*PEDIGREE_COLUMNS, "PHENOTYPE"}
    if listed := [name for name in names if name in others]:
        log.info(f"{origin}: these columns are not features: {listing(listed)}")
        passed_over["columns that describe a matrix's samples"] += len(listed)
    return others
