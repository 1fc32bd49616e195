"""Files about relatives: a kinship matrix, and REGENIE's leave-one-chromosome-out predictions."""

import os
import re

import numpy as np
import pyarrow as pa

from sqlr_cli.errors import InputError
from sqlr_cli.readers.chromosomes import Genome
from sqlr_cli.readers.headers import count_known
from sqlr_cli.readers.numbers import numeric_share, parse_numbers
from sqlr_cli.readers.samples import Samples, index_in
from sqlr_cli.readers.tables import TableReader
from sqlr_cli.readers.text import WHITESPACE, Rows, TextFile

MAX_KINSHIP_SAMPLES = 15_000


def check_kinship_size(samples: int) -> None:
    if samples > MAX_KINSHIP_SAMPLES:
        raise InputError(
            f"--kinship takes up to {MAX_KINSHIP_SAMPLES:,} samples, not {samples:,}. For more, "
            "run REGENIE's step 1 and pass its output with --loco-predictions."
        )


def read_kinship(path: str, known: Samples, in_order: bool) -> tuple[Samples, np.ndarray]:
    """A square or lower triangular matrix, and its samples.

    They are named by its header, or by `<path>.id`, or else they are the `known` ones,
    if those are `in_order`.
    """
    file = TextFile(path)
    first = file.head.row(0)
    has_header = numeric_share(first[:1]) != 1 or numeric_share(first) < 1
    has_header |= len(first) > 2 and 2 * count_known(first, known.ids) > len(first)
    check_kinship_size(len(first) - 1)
    second = file.head.row(min(1, len(file.head) - 1))
    row_names = int(has_header and (len(second) > len(first) or second[0] == first[1 % len(first)]))

    def numbers(rows: Rows) -> list[np.ndarray]:
        return [_row_of_numbers(rows, row, row_names) for row in range(len(rows))]

    rows = [row for part in file.map(numbers, int(has_header)) for row in part]
    if (n := len(rows)) and len(rows[0]) not in (1, n):
        raise InputError(f"{path} has {n:,} rows of {len(rows[0]):,} values, so it is not square.")
    check_kinship_size(n)
    samples = (
        Samples.of(path, first[-n:]) if has_header else _kinship_samples(path, known, in_order)
    )
    if len(samples) != n:
        raise InputError(
            f"{path} has {n:,} rows, but {samples.origin} has {len(samples):,} samples. "
            f"List the matrix's samples in {path}.id."
        )
    return samples, _symmetric(path, rows)


def _row_of_numbers(rows: Rows, row: int, skip: int) -> np.ndarray:
    cells = rows.cells.slice(rows.starts[row] + skip, rows.widths[row] - skip)
    cells = cells[:-1] if len(cells) and not str(cells[-1]).strip() else cells
    place = f"{rows.path}, line {rows.lines[row]}"
    values = parse_numbers(cells, lambda column: f"{place}, field {column + skip + 1}")
    if not np.isfinite(values).all():
        raise InputError(f"{place}: a kinship must have no missing value.")
    return values


def _kinship_samples(path: str, known: Samples, in_order: bool) -> Samples:
    ids = re.sub(r"\.(gz|zst|bz2)$", "", path) + ".id"
    if os.path.exists(ids):
        return TableReader(None, known.ids).read(ids, lambda _: [], "").samples
    if not in_order:
        raise InputError(f"{path} does not name its samples. List them, in order, in {ids}.")
    return known


def _symmetric(path: str, rows: list[np.ndarray]) -> np.ndarray:
    n = len(rows)
    triangular = len(rows[0]) == 1
    matrix = np.zeros((n, n))
    for index, row in enumerate(rows):
        if len(row) != (expected := index + 1 if triangular else n):
            raise InputError(
                f"{path}, row {index + 1}: expected {expected} values, found {len(row)}."
            )
        matrix[index, : len(row)] = row
    if not np.triu(matrix, 1).any():
        matrix += np.tril(matrix, -1).T
    if np.abs(matrix - matrix.T).max() > 1e-4 * np.abs(matrix).max():
        raise InputError(f"{path} is not symmetric, so it is no kinship matrix.")
    return matrix


def read_predictions(
    path: str, trait: str, people: Samples, genome: Genome
) -> tuple[str, dict[str, np.ndarray]]:
    """The file that was read, and for each chromosome the predictions of these people, or NaN.

    `path` is a .loco file, or the list that names one for each trait.
    """
    file = TextFile(path, WHITESPACE)
    if file.head.row(0)[0] != "FID_IID":
        file = TextFile(_listed_file(file, trait), WHITESPACE)
    names = file.head.row(0)
    if names[0] != "FID_IID":
        raise InputError(f"{file.path} is not a REGENIE .loco file: it must start with FID_IID.")
    columns = _prediction_columns(people, pa.array(names[1:], pa.string()))
    if not (columns >= 0).any():
        raise InputError(
            f"No sample IDs match: {file.path} has '{names[-1]}', and {people.origin} has "
            f"'{people.keys()[0]}'. REGENIE writes them as FID_IID."
        )

    def read(rows: Rows) -> dict[str, np.ndarray]:
        rows.require_width(len(names))
        block = rows.block(np.maximum(columns, 0) + 1)
        values = parse_numbers(
            block, lambda at: f"{file.path}, line {rows.lines[at // len(columns)]}"
        )
        values = np.where(columns >= 0, values.reshape(len(rows), len(columns)), np.nan)
        return dict(zip(map(genome.canonical, rows.column(0).to_pylist()), values))

    return file.path, {name: row for part in file.map(read, 1) for name, row in part.items()}


def _prediction_columns(people: Samples, names: pa.Array) -> np.ndarray:
    ids = people.ids.to_pylist()
    families = [ids, ["0"] * len(ids)] if people.families is None else [people.families.to_pylist()]
    tried = [
        index_in(pa.array([f"{f}_{i}" for f, i in zip(fids, ids)]), names) for fids in families
    ]
    return np.max([*tried, index_in(people.ids, names)], axis=0)


def _listed_file(listing: TextFile, trait: str) -> str:
    rows = [listing.head.row(index) for index in range(len(listing.head))]
    paths = {row[0]: " ".join(row[1:]) for row in rows if len(row) > 1}
    if trait not in paths:
        raise InputError(
            f"{listing.path} is neither a .loco file nor a _pred.list with a line for {trait}."
        )
    beside = os.path.join(os.path.dirname(listing.path), os.path.basename(paths[trait]))
    return paths[trait] if os.path.exists(paths[trait]) or not os.path.exists(beside) else beside
