"""Finding the header and the ID columns of a table with a row for each sample."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sqlr_cli.errors import InputError
from sqlr_cli.readers.numbers import as_mask, numeric_share
from sqlr_cli.readers.samples import index_in
from sqlr_cli.readers.text import HEAD_ROWS, Rows

_IID_NAMES = ("IID", "#IID", "ID_2")
_FID_NAMES = ("FID", "#FID", "ID_1")
_BODY_ROWS = 10
_ID_COLUMNS_TRIED = 6


@dataclass(frozen=True)
class Header:
    """`names` is empty for a table without a header. The data start at row `skip`."""

    names: list[str]
    width: int
    skip: int
    iid: int
    fid: int | None = None


def find_header(head: Rows, id_col: str | None, known: pa.Array | None) -> Header:
    """The header is the row that names the ID column, or else the first full row, if it is text."""
    top = [head.row(i) for i in range(min(len(head), HEAD_ROWS if head.widths[-1] < 500 else 20))]
    for wanted in ([id_col] if id_col else [], _IID_NAMES):
        for index, row in enumerate(top):
            if _position(row, wanted) is not None and _is_full(top, index):
                names = aligned_names(head, index)
                iid = _position(names, wanted) or 0
                fid = _position(names, _FID_NAMES) if wanted is _IID_NAMES else None
                return Header(names, len(names), index + 1, iid, fid)
    index = next((i for i in range(len(top)) if _is_full(top, i)), 0)
    if _is_data(top[index], known):
        return _headerless(head[index:], index, known)
    names = aligned_names(head, index)
    return Header(names, len(names), index + 1, _id_column(head[index + 1 :], names, known))


def _id_column(body: Rows, names: list[str], known: pa.Array | None) -> int:
    """The first column, unless it may be row numbers and another column may be the IDs."""
    body = body[body.widths >= len(names)][:HEAD_ROWS]
    first = body.column(0)
    numbers = is_row_count(first) or (not names[0] and are_integers(first))
    if not numbers or re.search(r"(?i)id$|^id|sample|subject", names[0]):
        return 0
    # Without known IDs to go by, a last column is the trait.
    for index in range(1, min(len(names) - (known is None), _ID_COLUMNS_TRIED)):
        cells = body.column(index)
        is_text = numeric_share(cells) < 0.5
        if len(cells.unique()) < len(cells) or not (is_text or are_integers(cells)):
            continue
        if known is not None and count_known(cells, known) < (1 if is_text else len(cells) / 4):
            continue
        if cells.equals(first) or (is_text if known is None else not count_known(first, known)):
            return index
        raise InputError(
            f"{body.path}: the sample IDs may be in the first column, or that may only number the "
            f"rows and '{names[index]}' hold them. Give --id-col, or head the right column IID."
        )
    return 0


def are_integers(cells: pa.Array) -> bool:
    return len(cells) > 0 and bool(as_mask(pc.utf8_is_decimal(cells)).all())


def is_row_count(cells: pa.Array) -> bool:
    """Whether the cells count the rows, from 0 or from 1."""
    counts = ([str(row + first) for row in range(len(cells))] for first in (0, 1))
    return len(cells) > 0 and cells.to_pylist() in counts


def aligned_names(head: Rows, index: int) -> list[str]:
    """A header row's names, one for each column of the data below it.

    R leaves the column of row names out of its header; spreadsheets add empty columns at the end.
    """
    names = head.row(index)
    body = head[index + 1 :].without_comments()[:HEAD_ROWS]
    if not len(body):
        return names

    def is_filled(column: int) -> bool:
        return any(body[body.widths > column].column(column).to_pylist())

    one_short = np.median(body.widths) == len(names) + 1
    if one_short and is_filled(len(names)) and not names[0].startswith("#"):
        return ["", *names]
    while len(names) > 1 and not names[-1] and not is_filled(len(names) - 1):
        names.pop()
    return names


def count_known(cells: pa.Array | list[str], known: pa.Array) -> int:
    """How many different known IDs are among the cells."""
    return int(np.count_nonzero(index_in(pa.array(cells, pa.string()).unique(), known) >= 0))


def _position(row: list[str], wanted: list[str] | tuple[str, ...]) -> int | None:
    for fold in (str, str.upper):
        folded = [fold(cell) for cell in row]
        for name in map(fold, wanted):
            if name in folded:
                return folded.index(name)
    return None


def _is_full(top: list[list[str]], index: int) -> bool:
    """Whether a row is as wide as those below it, which a title is not."""
    row, below = top[index], top[index + 1 :][-_BODY_ROWS:]
    if not below:
        return True
    width = Counter(map(len, below)).most_common(1)[0][0]
    filled = [bool(cell) for cell in row]
    if row[0].startswith(("##", "# ")) or row[0] == "#" or len(row) < width - 1:
        return False
    if sum(filled) == 1 and filled[0] and any(any(cells[1:]) for cells in below):
        return len(row) == 1 and numeric_share(top[index + 1][1:]) == 1  # R's header of one name
    return not any(filled[width:]) or _position(row[:2], _IID_NAMES) is not None


def _is_data(row: list[str], known: pa.Array | None) -> bool:
    if known is not None and count_known(row[:2], known):
        return True
    return len(row) > 1 and not numeric_share(row[2:] or row[1:]) < 1 and bool(row[0])


def _headerless(body: Rows, skip: int, known: pa.Array | None) -> Header:
    width = int(body.widths[0])
    has_fid = width > 2
    if known is not None and width > 1:
        body = body[body.widths > 1]
        first, second = (count_known(body.column(column), known) for column in (0, 1))
        has_fid = second >= first if first or second else has_fid
    return Header([], width, skip, iid=int(has_fid), fid=0 if has_fid else None)
