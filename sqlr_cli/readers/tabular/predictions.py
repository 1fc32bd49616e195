"""REGENIE's leave-one-chromosome-out predictions."""

import os
from collections import Counter

import numpy as np
import pyarrow as pa

from sqlr_cli.messages.errors import InputError
from sqlr_cli.readers.chromosomes import Genome
from sqlr_cli.readers.samples import Samples, index_in
from sqlr_cli.readers.tabular.numbers import parse_numbers
from sqlr_cli.readers.tabular.text import WHITESPACE, Rows, TextFile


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
    columns = _prediction_columns(people, names[1:], file.path)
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


def _prediction_columns(people: Samples, names: list[str], path: str) -> np.ndarray:
    """By FID_IID, or by IID alone. Without FIDs, by the one name that ends in the IID."""
    ids, listed = people.ids.to_pylist(), pa.array(names, pa.string())
    families = [ids, ["0"] * len(ids)] if people.families is None else [people.families.to_pylist()]
    tried = [[f"{f}_{i}" for f, i in zip(fids, ids)] for fids in families]
    columns = np.full(len(ids), -1)
    for spelling in (*tried, ids):
        columns = np.where(columns < 0, index_in(pa.array(spelling, pa.string()), listed), columns)
    if people.families is None and (columns < 0).any():
        _match_by_ending(ids, names, columns, path)
    return columns


def _match_by_ending(ids: list[str], names: list[str], columns: np.ndarray, path: str) -> None:
    free = {name: i for i, name in enumerate(ids) if columns[i] < 0}
    pairs = [
        (free[ending], column)
        for column in np.setdiff1d(np.arange(len(names)), columns).tolist()
        for at, mark in enumerate(names[column])
        if mark == "_" and (ending := names[column][at + 1 :]) in free
    ]
    people, taken = (Counter(pair[side] for pair in pairs) for side in (0, 1))
    for person, column in pairs:
        if people[person] > 1 or taken[column] > 1:
            raise InputError(
                f"{path}: without family IDs, it is unclear whether '{names[column]}' is the "
                f"sample '{ids[person]}'. Add the column FID to the trait table."
            )
        columns[person] = column


def _listed_file(listing: TextFile, trait: str) -> str:
    rows = [listing.head.row(index) for index in range(len(listing.head))]
    paths = {row[0]: " ".join(row[1:]) for row in rows if len(row) > 1}
    if trait not in paths:
        raise InputError(
            f"{listing.path} is neither a .loco file nor a _pred.list with a line for {trait}."
        )
    beside = os.path.join(os.path.dirname(listing.path), os.path.basename(paths[trait]))
    return paths[trait] if os.path.exists(paths[trait]) or not os.path.exists(beside) else beside
