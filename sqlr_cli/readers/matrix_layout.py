"""Where the samples, the values and the annotations of a matrix file are.

A few rules serve every layout:
- the header is the row that holds the sample IDs;
- a column that is no sample annotates the features if it holds text or has an annotation's name;
- rows under the header that describe samples end where GCT's counts say, or at a row that names
  the annotation columns, or at the first row of numbers.
"""

import itertools
import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from sqlr_cli.errors import InputError
from sqlr_cli.readers.headers import aligned_names, are_integers, count_known, is_row_count
from sqlr_cli.readers.numbers import numeric_share
from sqlr_cli.readers.samples import index_in
from sqlr_cli.readers.text import HEAD_ROWS, Rows

_CHROMOSOME_NAMES = {"chr", "chrom", "chromosome", "seqname", "seqnames"}
_NUMERIC_ANNOTATIONS = _CHROMOSOME_NAMES | {
    "start", "end", "stop", "pos", "position", "bp", "length", "width", "strand", "score",
    "chromstart", "chromend", "entrez", "entrezid", "geneid", "genelength", "locuslink",
}  # fmt: skip
_MAX_SAMPLE_ROWS = 60
_TYPED_ROWS = 200  # a column's kind is judged on these


@dataclass(frozen=True)
class MatrixLayout:
    """Samples are in columns. `feature` is None when no column names the features."""

    names: list[str]
    skip: int
    feature: int | None
    annotations: list[int]
    samples: list[int]
    stated_rows: int | None


def find_id_row(head: Rows, known: pa.Array) -> tuple[int, int]:
    """The first row with the most sample IDs, and their number."""
    best, most = 0, 0
    for index in range(min(len(head), HEAD_ROWS)):
        cells = head.cells.slice(head.starts[index], head.widths[index])
        if most >= len(cells) - 1 or str(cells[0]).startswith("!"):  # GEO repeats the IDs
            continue
        found = index_in(pa.array(head.row(index)), known)
        distinct = len(np.unique(found[found >= 0]))
        # Counts can equal numeric IDs, but they repeat.
        if distinct > 2 * most and 3 * distinct >= np.count_nonzero(found >= 0):
            best, most = index, distinct
    return best, most


def count_ids_down(head: Rows, header: int, known: pa.Array) -> int:
    """The most sample IDs in a leading column. One that is headed by a sample holds its values."""
    of_sample = index_in(pa.array(head.row(header)[:3]), known) >= 0
    columns = [0, *(i for i in range(1, len(of_sample)) if not of_sample[i])]
    return max(count_known(head[head.widths > i].column(i), known) for i in columns)


def find_layout(head: Rows, header: int, known: pa.Array) -> MatrixLayout:
    names = aligned_names(head, header)
    is_known = index_in(pa.array(names), known) >= 0
    stated_rows, row_annotations, sample_rows = _gct_counts(head)
    skip = header + 1 + sample_rows
    if stated_rows is None:
        skip, names = _skip_sample_rows(head, skip, names, np.flatnonzero(is_known))
    body = head[skip:].without_comments()
    body = body[:: max(1, len(body) // _TYPED_ROWS)]
    body.require_width(len(names))
    labels = [
        i
        for i in np.flatnonzero(~is_known).tolist()
        if i <= row_annotations or _is_annotation(names[i], body.column(i))
    ]
    samples = sorted(set(range(len(names))) - set(labels))
    labels = [i for i in labels if names[i] or i == 0 or any(body.column(i).to_pylist())]
    # R and pandas put row numbers first. With gaps they may mean something, and are kept.
    numbered = len(labels) > 1 and labels[0] == 0 and not names[0] and are_integers(body.column(0))
    feature = _feature_column(names, labels[numbered:])
    labels = labels[numbered and is_row_count(head[skip:][:20].column(0)) :]
    annotations = [i for i in labels if i != feature]
    return MatrixLayout(names, skip, feature, annotations, samples, stated_rows)


def _gct_counts(head: Rows) -> tuple[int | None, int, int]:
    """The rows, annotation columns and rows about samples that a GCT file states."""
    version = head.row(0)[0]
    if version not in ("#1.2", "#1.3") or len(head) < 3:
        return None, 0, 0
    counts = " ".join(head.row(1)).split()
    if len(counts) != (2 if version == "#1.2" else 4) or not all(map(str.isdecimal, counts)):
        raise InputError(f"{head.path}, line {head.lines[1]}: these are not a GCT file's counts.")
    rows, _, annotations, sample_rows = map(int, counts + ["1", "0"] * (version == "#1.2"))
    return rows, annotations, sample_rows


def _skip_sample_rows(
    head: Rows, start: int, names: list[str], samples: np.ndarray
) -> tuple[int, list[str]]:
    """Where the values start, and the column names, which a later row may complete."""
    unnamed = list(itertools.takewhile(lambda i: not names[i], range(1, len(names))))
    skip = start
    for index in range(start, min(len(head), start + _MAX_SAMPLE_ROWS)):
        row = head.row(index)
        if len(row) < len(names):
            break
        share = numeric_share([row[i] for i in samples])
        if any(row[i] for i in unnamed):
            if share > 0 or not all(row[i] for i in unnamed):
                break
            return index + 1, row[: len(unnamed) + 1] + names[len(unnamed) + 1 :]
        if share == 0 and skip == index:
            skip += 1
        elif not unnamed:
            break
    return skip, names


def _plain(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))


def names_annotation(name: str) -> bool:
    """Whether a column of numbers describes the features, by its name."""
    return _plain(name) in _NUMERIC_ANNOTATIONS or bool(re.search(r"(?i)(probe|gene|^|_)id$", name))


def _is_annotation(name: str, cells: pa.Array) -> bool:
    return not name or names_annotation(name) or numeric_share(cells) < 0.5


def _feature_column(names: list[str], labels: list[int]) -> int | None:
    """The first label, but the fourth after a BED file's chromosome, start and end."""
    if len(labels) > 3 and _plain(names[labels[0]]) in _CHROMOSOME_NAMES:
        return labels[3]
    return labels[0] if labels else None
