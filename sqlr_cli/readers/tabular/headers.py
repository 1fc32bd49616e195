"""Finding the header and the ID columns of a table with a row for each sample.

One rule comes before every guess: a row that holds a known sample is data.
"""

import dataclasses
import re
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sqlr_cli.messages.errors import InputError
from sqlr_cli.readers.samples import id_form, index_in
from sqlr_cli.readers.tabular.numbers import as_mask, numeric_share
from sqlr_cli.readers.tabular.text import HEAD_ROWS, Rows

# A column's types. The first five are those of a .sample; the last is a trait of either kind.
FACTOR, COVARIATE, MEASURED, CASE_CONTROL, NO_VALUE, TRAIT = "D", "C", "P", "B", "0", "trait"

_IID_NAMES = ("IID", "#IID")
_FID_NAMES = ("FID", "#FID")
_OXFORD_TYPES = {FACTOR, COVARIATE, MEASURED, CASE_CONTROL, NO_VALUE}
_TASSEL_TYPES = {"taxa": NO_VALUE, "data": TRAIT, "covariate": COVARIATE, "factor": FACTOR}
_BODY_ROWS = 10
_ID_COLUMNS_TRIED = 6


@dataclass(frozen=True)
class Header:
    """`names` is empty for a table without a header, and `types` if it states none.

    The data are the rows from `skip` on, and those `above`, as in a file that was sorted whole.
    """

    names: list[str]
    width: int
    skip: int
    iid: int
    fid: int | None = None
    types: tuple[str, ...] = ()
    above: tuple[int, ...] = ()

    @property
    def titles(self) -> int:
        """The number of rows that are neither header nor data."""
        return max(0, self.skip - len(self.above) - bool(self.names) - bool(self.types))


def find_header(
    head: Rows, id_col: str | None, known: pa.Array | None, is_oxford: bool = False
) -> Header:
    """The row beside one of types, or that names the ID column, or the first full row of text."""
    top = [head.row(i) for i in range(min(len(head), HEAD_ROWS if head.widths[-1] < 500 else 20))]
    if typed := _typed_header(top, id_col, is_oxford):
        return typed
    header = _named_header(head, top, id_col, known) or _first_header(head, top, known)
    above = (i for i in range(header.skip - bool(header.names)) if _is_row(top[i], header, known))
    return dataclasses.replace(header, above=tuple(above))


def _typed_header(top: list[list[str]], id_col: str | None, is_oxford: bool) -> Header | None:
    remarks = next((i for i, row in enumerate(top) if not row[0].startswith("#")), 0)
    if not (stated := _stated_types(top[remarks:], is_oxford)):
        return None
    names, types, skip = stated[0], stated[1], remarks + stated[2]
    if id_col and (iid := _position(names, [id_col])) is not None:
        return Header(names, len(names), skip, iid, types=types)
    has_fid = types[:2] == (NO_VALUE, NO_VALUE) and names[1].upper() in ("ID_2", "ID2", "IID")
    return Header(names, len(names), skip, int(has_fid), 0 if has_fid else None, types)


def _stated_types(
    top: list[list[str]], is_oxford: bool
) -> tuple[list[str], tuple[str, ...], int] | None:
    """The names, the types, and the number of rows that hold them.

    An Oxford .sample has the types under the names. TASSEL has them above, or one for all columns.
    """
    tag = top[0][0].lower()
    if len(top) > 2 and tag == "<phenotype>":
        return top[2], tuple(_TASSEL_TYPES.get(kind.lower(), "") for kind in top[1]), 3
    if len(top) > 1 and tag in ("<covariate>", "<factor>"):
        return top[1], (NO_VALUE, *[_TASSEL_TYPES[tag.strip("<>")]] * (len(top[1]) - 1)), 2
    if len(top) > 1 and _are_oxford_types(top[0], top[1], is_oxford):
        return top[0], tuple(kind.upper() for kind in top[1]), 2
    return None


def _are_oxford_types(names: list[str], row: list[str], is_oxford: bool) -> bool:
    kinds = {kind.upper() for kind in row}
    if row[0] != NO_VALUE or len(row) != len(names) or not kinds <= _OXFORD_TYPES:
        return False
    # Zeros alone may be the values of a sample named 0.
    first = names[0].upper()
    return is_oxford or first == "ID_1" or (first == "ID" and len(kinds) > 1)


def _named_header(
    head: Rows, top: list[list[str]], id_col: str | None, known: pa.Array | None
) -> Header | None:
    for wanted in ([id_col] if id_col else [], _IID_NAMES):
        for index, row in enumerate(top):
            at = _position(row, wanted)
            if at is not None and _is_full(top, index) and not _holds_sample(row[: at + 1], known):
                names = aligned_names(head, index)
                iid = _position(names, wanted) or 0
                fid = _position(names, _FID_NAMES) if wanted is _IID_NAMES else None
                return Header(names, len(names), index + 1, iid, fid)
    return None


def _first_header(head: Rows, top: list[list[str]], known: pa.Array | None) -> Header:
    index = next((i for i in range(len(top)) if _is_full(top, i)), 0)
    if _holds_sample(top[index][:2], known) or _looks_like_data(top[index], top[index + 1 :]):
        width = min(len(top[index]), _filled_width(top[index:]))
        return _headerless(head[index:], index, width, known)
    names = aligned_names(head, index)
    if names[:2] == ["ID_1", "ID_2"]:
        return Header(names, len(names), index + 1, iid=1, fid=0)
    return Header(names, len(names), index + 1, _id_column(head[index + 1 :], names, known))


def _is_row(row: list[str], header: Header, known: pa.Array | None) -> bool:
    """Whether a row above the header, or above the first full row, is a sample's."""
    if len(row) != header.width:
        return False
    if known is not None:
        return _holds_sample([row[header.iid]], known)
    return bool(row[header.iid]) and numeric_share(row[header.iid + 1 :]) > 0


def _holds_sample(cells: list[str], known: pa.Array | None) -> bool:
    return known is not None and count_known(cells, known) > 0


def _looks_like_data(row: list[str], below: list[list[str]]) -> bool:
    """Its values are numbers, or it starts like the row below, as S1 does above S2."""
    if below and row[0] != id_form(row[0]) == id_form(below[0][0]):
        return True
    values = row[2 : _filled_width([row, *below])] or row[1:]
    return len(row) > 1 and not numeric_share(values) < 1 and bool(row[0])


def _filled_width(rows: list[list[str]]) -> int:
    """Without the empty columns that a spreadsheet adds at the end."""
    return max(len(filled(row)) for row in rows)


def filled(row: list[str]) -> list[str]:
    """A row up to its last cell that holds something."""
    return row[: next((i for i in range(len(row), 1, -1) if row[i - 1]), 1)]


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
    body = head[index + 1 :].without_remarks()[:HEAD_ROWS]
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
    is_filled = [bool(cell) for cell in row]
    if row[0].startswith(("##", "# ")) or row[0] == "#" or len(row) < width - 1:
        return False
    if _names_groups(row, top[index + 1]):
        return False
    if sum(is_filled) == 1 and is_filled[0] and any(any(cells[1:]) for cells in below):
        return len(row) == 1 and numeric_share(top[index + 1][1:]) == 1  # R's header of one name
    return not any(is_filled[width:]) or _position(row[:2], _IID_NAMES) is not None


def _names_groups(row: list[str], below: list[str]) -> bool:
    """Merged cells above the columns' names leave gaps."""
    names = filled(below)[1:]
    has_gaps = 2 * sum(map(bool, row[1:])) < len(names) and _position(row, _IID_NAMES) is None
    return has_gaps and all(names) and numeric_share(names) == 0


def _headerless(body: Rows, skip: int, width: int, known: pa.Array | None) -> Header:
    has_fid = width > 2
    if known is not None and width > 1:
        body = body[body.widths > 1]
        first, second = (count_known(body.column(column), known) for column in (0, 1))
        has_fid = second >= first if first or second else has_fid
    return Header([], width, skip, iid=int(has_fid), fid=0 if has_fid else None)
