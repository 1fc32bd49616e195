"""Finding the header and the ID columns of a table with a row for each sample."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from sqlr_cli.readers.numbers import numeric_share
from sqlr_cli.readers.samples import index_in
from sqlr_cli.readers.text import HEAD_ROWS, Rows

_IID_NAMES = ("IID", "#IID", "ID_2")
_FID_NAMES = ("FID", "#FID", "ID_1")
_BODY_ROWS = 10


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
    return Header(names, len(names), index + 1, 0)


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
