"""A kinship file: a square or lower triangular matrix, as text or binary, or a list of pairs."""

import os
import re
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from sqlr_cli.messages.errors import InputError
from sqlr_cli.readers.foreign import naming_format
from sqlr_cli.readers.opened import require_file
from sqlr_cli.readers.samples import Samples, index_in
from sqlr_cli.readers.tabular.headers import are_integers, count_known, filled, is_row_count
from sqlr_cli.readers.tabular.numbers import numeric_share, parse_numbers
from sqlr_cli.readers.tabular.tables import TableReader, no_column
from sqlr_cli.readers.tabular.text import TITLES, Rows, TextFile

MAX_KINSHIP_SAMPLES = 15_000
_MOST_NAME_COLUMNS = 2  # FID and IID
_MOST_PAIR_COLUMNS = 20
_MAKE_ONE = "Make a matrix with plink2 --make-rel square, or use --kinship loco."


def check_kinship_size(samples: int) -> None:
    if samples > MAX_KINSHIP_SAMPLES:
        raise InputError(
            f"--kinship FILE takes up to {MAX_KINSHIP_SAMPLES:,} samples, not {samples:,}. "
            "--kinship loco takes any number."
        )


@dataclass
class KinshipReader:
    """A file's samples are those that it names, or that its .id file does, or else the `known`
    ones, if those are `in_order`."""

    path: str
    known: Samples
    in_order: bool
    passed_over: Counter[str] = field(default_factory=Counter)

    def read(self) -> tuple[Samples, np.ndarray]:
        if not os.path.exists(self.path) and os.path.exists(f"{self.path}.grm.bin"):
            self.path += ".grm.bin"  # GCTA's users give the prefix
        if self.path.endswith(".bin"):
            return self._binary()
        with naming_format(self.path, "--kinship"):
            file = TextFile(self.path)
            widths = file.head.widths
            is_list = widths[-1] <= _MOST_PAIR_COLUMNS and len(widths) > widths[-1] + 2
            samples, matrix = self._pairs(file) if is_list else self._matrix(file)
        self.passed_over.update(file.passed_over)
        return samples, matrix

    @property
    def _id_path(self) -> str:
        return re.sub(r"(\.(bin|sp))?(\.(gz|zst|bz2))?$", "", self.path) + ".id"

    def _listed_samples(self) -> Samples:
        if not os.path.exists(self._id_path):
            if not self.in_order:
                raise InputError(
                    f"{self.path} does not name its samples. List them, in order, in "
                    f"{self._id_path}."
                )
            return self.known
        table = TableReader(None, self.known.ids).read(self._id_path, no_column, "")
        self.passed_over.update(table.passed_over)
        return table.samples

    def _binary(self) -> tuple[Samples, np.ndarray]:
        """GCTA's and PLINK's have no header, so their size tells shape and precision."""
        require_file(self.path)
        require_file(self._id_path)
        check_kinship_size(n := len(samples := self._listed_samples()))
        size, triangle = os.path.getsize(self.path), n * (n + 1) // 2
        for count, dtype in ((triangle, "<f4"), (triangle, "<f8"), (n * n, "<f4"), (n * n, "<f8")):
            if size == count * np.dtype(dtype).itemsize:
                lengths = np.arange(1, n + 1) if count == triangle else np.full(n, n)
                rows = np.split(np.fromfile(self.path, dtype), np.cumsum(lengths)[:-1])
                _check_symmetry(self.path, matrix := _from_rows(self.path, rows))
                return samples, matrix
        raise InputError(
            f"{self.path} has {size:,} bytes, which is no matrix of the {n:,} samples in "
            f"{self._id_path}. One of the two is cut short or belongs to another."
        )

    def _matrix(self, file: TextFile) -> tuple[Samples, np.ndarray]:
        head = file.head
        titles = next((i for i in range(len(head)) if not _is_title(head.row(i))), 0)
        first = filled(head.row(titles))
        has_header = numeric_share(first[-1:]) == 0 or self._are_labels(first[1:])
        check_kinship_size(len(first) - _MOST_NAME_COLUMNS)
        file.pass_over(TITLES, titles)
        lines = [line for part in file.map(_lines, titles + has_header) for line in part]
        if not lines:
            raise InputError(f"{self.path} has a header but no rows.")
        check_kinship_size(n := len(lines))
        if not 0 <= (named := lines[-1].width - n) <= _MOST_NAME_COLUMNS:
            raise InputError(
                f"{self.path} has {n:,} rows of {lines[-1].width:,} fields, so it is not square."
            )
        matrix = _from_rows(self.path, [line.values(named) for line in lines])
        down = _row_names(self.path, lines, named)
        across = Samples.of(self.path, first[-n:]) if has_header else None
        return self._named(matrix, down, across)

    def _are_labels(self, cells: list[str]) -> bool:
        """Numbers that are IDs, or that count the columns."""
        is_count = are_integers(pa.array(cells, pa.string())) and len(set(cells)) == len(cells)
        return len(cells) > 2 and (is_count or 2 * count_known(cells, self.known.ids) > len(cells))

    def _named(
        self, matrix: np.ndarray, down: Samples | None, across: Samples | None
    ) -> tuple[Samples, np.ndarray]:
        """R and pandas write V1, V2, ... or numbers where a matrix has no names."""
        is_unnamed = across is not None and across.ids[:2].to_pylist() == ["V1", "V2"]
        sides = [
            side
            for side in (down, None if is_unnamed else across)
            if side is not None
            and not (
                is_row_count(side.ids) and (is_unnamed or not side.contained_in(self.known).all())
            )
        ]
        matching = [side for side in sides if side.contained_in(self.known).any()]
        samples = (matching or sides or [self._listed_samples()])[0]
        if len(samples) != len(matrix):
            raise InputError(
                f"{self.path} has {len(matrix):,} rows, but {samples.origin} has {len(samples):,} "
                f"samples. List the matrix's samples in {self._id_path}."
            )
        if len(matching) == 2 and len(samples.ids.unique()) == len(samples):
            order = index_in(samples.ids, matching[1].ids)
            matrix = matrix[:, order] if order.min() >= 0 and (np.diff(order) < 0).any() else matrix
        _check_symmetry(self.path, matrix)
        return samples, matrix

    def _pairs(self, file: TextFile) -> tuple[Samples, np.ndarray]:
        """ID ID VALUE; FID IID FID IID VALUE; or GCTA's, which number the samples of the .id."""
        width = len(filled(file.head.row(len(file.head) - 1)))
        if width not in (3, 4, 5):
            raise InputError(
                f"{self.path} is no kinship matrix, nor pairs with one value. {_MAKE_ONE}"
            )

        def read(rows: Rows) -> tuple[pa.Array, ...]:
            rows = file.records(rows, width)
            values = parse_numbers(
                rows.column(width - 1), lambda i: f"{self.path}, line {rows.lines[i]}"
            )
            return *(rows.column(i) for i in range(width - 1)), pa.array(values)

        top = (filled(file.head.row(index)) for index in range(len(file.head)))
        skip = next((index for index, row in enumerate(top) if self._is_pair(row, width)), 0)
        file.pass_over(TITLES, max(skip - 1, 0))
        parts = file.map(read, skip)
        *columns, values = (pa.concat_arrays(column) for column in zip(*parts))
        # Both members of every pair, one after the other.
        sides = [columns[1::2], columns[::2]] if width == 5 else [columns[:2]]
        ids, *families = (pa.concat_arrays(side) for side in sides)
        samples, numbers = self._numbered(Samples.of(self.path, ids, *families), width)
        one, other = np.split(numbers, 2)
        return samples, _from_pairs(self.path, samples, one, other, values.to_numpy())

    def _is_pair(self, row: list[str], width: int) -> bool:
        has_value = len(row) == width and numeric_share(row[-1:]) != 0
        return has_value or count_known(row[: width - 1], self.known.ids) > 0

    def _numbered(self, members: Samples, width: int) -> tuple[Samples, np.ndarray]:
        if width == 4 or (os.path.exists(self._id_path) and are_integers(members.ids)):
            require_file(self._id_path)
            samples = self._listed_samples()
            numbers = index_in(members.ids, pa.array(map(str, range(len(samples) + 1))))
            numbers -= not (numbers == 0).any()  # the sparse form counts from 0
            if numbers.min() >= 0 and numbers.max() < len(samples):
                return samples, numbers
            raise InputError(f"{self.path} does not number the samples of {self._id_path}.")
        encoded = members.keys().dictionary_encode().indices.to_numpy()
        return members.take(np.unique(encoded, return_index=True)[1]), encoded


@dataclass(frozen=True)
class _Line:
    """Whether its first cells are names is known only once the rows are counted."""

    place: str
    start: list[str]
    rest: np.ndarray

    @property
    def width(self) -> int:
        return len(self.start) + len(self.rest)

    def values(self, named: int) -> np.ndarray:
        start = parse_numbers(pa.array(self.start[named:], pa.string()), lambda _: self.place)
        return np.concatenate([start, self.rest])


def _lines(rows: Rows) -> list[_Line]:
    return [_line(rows, row) for row in range(len(rows))]


def _line(rows: Rows, row: int) -> _Line:
    cells = rows.cells.slice(rows.starts[row], rows.widths[row])
    while not str(cells[-1]).strip():
        cells = cells[:-1]
    place, lead = f"{rows.path}, line {rows.lines[row]}", _MOST_NAME_COLUMNS
    rest = parse_numbers(cells[lead:], lambda column: f"{place}, field {column + lead + 1}")
    return _Line(place, [cell.strip() for cell in cells[:lead].to_pylist()], rest)


def _is_title(row: list[str]) -> bool:
    """A remark, one cell of text, or TASSEL's count of the samples."""
    cells = filled(row)
    is_count = len(cells) == 1 and (numeric_share(cells) == 0 or re.fullmatch(r"[1-9]\d+", row[0]))
    return bool(is_count) or row[0].startswith(("##", "# ")) or row[0] == "#"


def _row_names(path: str, lines: list[_Line], named: int) -> Samples | None:
    if not named:
        return None
    *families, ids = (pa.array([line.start[i] for line in lines]) for i in range(named))
    return Samples.of(path, ids, *(column for column in families if not is_row_count(column)))


def _from_rows(path: str, rows: list[np.ndarray]) -> np.ndarray:
    n = len(rows)
    triangular = len(rows[0]) == 1
    matrix = np.zeros((n, n))
    for index, row in enumerate(rows):
        if len(row) != (expected := index + 1 if triangular else n):
            raise InputError(
                f"{path}, row {index + 1}: expected {expected} values, found {len(row)}."
            )
        if not np.isfinite(row).all():
            raise InputError(f"{path}, row {index + 1}: a kinship must have no missing value.")
        matrix[index, : len(row)] = row
    if not np.triu(matrix, 1).any():
        matrix += np.tril(matrix, -1).T
    return matrix


def _check_symmetry(path: str, matrix: np.ndarray) -> None:
    if np.abs(matrix - matrix.T).max() > 1e-4 * np.abs(matrix).max():
        raise InputError(f"{path} is not symmetric, so it is no kinship matrix.")


def _from_pairs(
    path: str, samples: Samples, first: np.ndarray, second: np.ndarray, values: np.ndarray
) -> np.ndarray:
    """A pair that is not listed is unrelated."""
    check_kinship_size(n := len(samples))
    if not np.isfinite(values).all():
        raise InputError(f"{path}: a kinship must have no missing value.")
    if len(lacking := np.setdiff1d(np.arange(n), first[first == second])):
        raise InputError(
            f"{path} lists pairs, but not '{samples.ids[lacking[0]]}' with itself, so its scale "
            f"is unknown. Add each sample's own value. Or: {_MAKE_ONE}"
        )
    matrix = np.zeros((n, n))
    matrix[second, first] = matrix[first, second] = values
    differences = (
        np.abs(matrix[pair] - values).max() for pair in ((first, second), (second, first))
    )
    if max(differences) > 1e-4 * np.abs(values).max():
        raise InputError(f"{path} gives a pair two values, so it is not symmetric.")
    return matrix
