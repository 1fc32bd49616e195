"""Where the samples, the values and the annotations of a matrix file are.

A few rules serve every layout:
- the header is the row that holds the sample IDs;
- a column that is no known sample annotates the features if it has an annotation's name, or holds
  text that cannot be someone's measurements;
- rows under the header that describe samples end where GCT's counts say, or at a row that names
  the annotation columns, or at the first row of numbers.
"""

import functools
import itertools
import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sqlr_cli.messages.errors import InputError
from sqlr_cli.readers.samples import Samples, id_form, index_in
from sqlr_cli.readers.tabular.headers import aligned_names, are_integers, count_known, is_row_count
from sqlr_cli.readers.tabular.missing import MissingCodes
from sqlr_cli.readers.tabular.numbers import as_mask, cell_kinds, numeric_share
from sqlr_cli.readers.tabular.shelf import Scratch
from sqlr_cli.readers.tabular.text import HEAD_ROWS, Rows

_CHROMOSOME_NAMES = {"chr", "chrom", "chromosome", "seqname", "seqnames"}
_NUMERIC_ANNOTATIONS = _CHROMOSOME_NAMES | {
    "start", "end", "stop", "pos", "position", "bp", "length", "width", "strand", "score",
    "chromstart", "chromend", "entrez", "entrezid", "geneid", "genelength", "locuslink", "cm",
    "gene", "feature", "probe", "probeset", "marker", "snp", "idref", "mapinfo", "tss", "txstart",
    "txend", "startposition", "endposition", "genestart", "geneend",
}  # fmt: skip
_OUT_OF_RANGE = (
    r"(?i)^\s*([<>≤≥]|(below|above|oor)\b"
    r"|(b?l?lo[dq]|b[dlq][lq]|n\.?d\.?|(un|not )dete\w+|fail(ed)?|missing( value)?)\s*$)"
)
_MAX_SAMPLE_ROWS = 60
_MAX_NUMBER_ROWS_ABOVE = 5  # ages or batches; more are features, in a file that was sorted whole
_MAX_CODES = 3  # different texts among someone's measurements
TYPED_ROWS = 200  # a column's kind is judged on these


@dataclass(frozen=True)
class Expected:
    """What is known of a matrix before it is read. `features` are those that options name."""

    samples: Samples
    missing: MissingCodes
    features: frozenset[str] = frozenset()
    id_col: str | None = None
    orientation: str | None = None
    checks_codes: bool = True
    scratch: Scratch | None = None

    @functools.cached_property
    def _id_forms(self) -> set[str]:
        return set(map(id_form, self.samples.ids.to_pylist()))

    def is_annotation(self, name: str, cells: pa.Array, among_samples: bool) -> bool:
        """Whether a column that is no known sample describes the features.

        Annotations reach the results, so in doubt it is a sample who has no trait.
        """
        if name != id_form(name) and id_form(name) in self._id_forms:
            return False
        if names_annotation(name):
            return True
        all_failed = among_samples and len(cells.unique()) <= _MAX_CODES
        return not (all_failed or may_be_measurements(cells, self.missing))


def between_known(is_known: np.ndarray) -> np.ndarray:
    """Which columns have a known sample on both sides."""
    return np.maximum.accumulate(is_known) & np.maximum.accumulate(is_known[::-1])[::-1]


def may_be_measurements(cells: pa.Array, missing: MissingCodes) -> bool:
    """Numbers and marks such as <LOD: mostly, or beside only a few different words."""
    numeric, text = cell_kinds(cells, missing)
    marks = text & as_mask(pc.match_substring_regex(cells, _OUT_OF_RANGE))
    measured, words = int(np.count_nonzero(numeric | marks)), cells.filter(text & ~marks)
    return measured >= len(words) or (measured > 0 and len(words.unique()) <= _MAX_CODES)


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
        if distinct > max(2 * most, 1) and 3 * distinct >= np.count_nonzero(found >= 0):
            best, most = index, distinct
    return best, most


def count_ids_down(head: Rows, header: int, known: pa.Array) -> int:
    """The most sample IDs in a leading column, or in one of text.

    One that is headed by a sample holds its values.
    """
    row, last = head.row(header), head.row(len(head) - 1)
    # FID and IID alone make no header of samples.
    of_sample = (index_in(pa.array(row[:3]), known) >= 0) & (count_known(row[2:], known) > 0)
    columns = [0, *(i for i in range(1, len(of_sample)) if not of_sample[i])]
    is_id = (index_in(pa.array(last), known) >= 0) & cell_kinds(last)[1]
    columns += np.flatnonzero(is_id)[:1].tolist()
    return max(count_known(head[head.widths > i].column(i), known) for i in columns)


def find_layout(head: Rows, header: int, expected: Expected) -> MatrixLayout:
    names = aligned_names(head, header)
    is_known = index_in(pa.array(names), expected.samples.ids) >= 0
    stated_rows, row_annotations, sample_rows = _gct_counts(head)
    skip = header + 1 + sample_rows
    _check_nothing_above(head, header, len(names), np.flatnonzero(is_known))
    if stated_rows is None:
        skip, names = _skip_sample_rows(head, skip, names, np.flatnonzero(is_known), expected)
    body = head[skip:].without_remarks()
    body = body[:: max(1, len(body) // TYPED_ROWS)]
    body.require_width(len(names))
    first_sample = np.argmax(is_known) if is_known.any() else len(names)
    among_samples = between_known(is_known)
    labels = [
        i
        for i in np.flatnonzero(~is_known).tolist()
        if i <= row_annotations
        or (not names[i] and (i < first_sample or not any(body.column(i).to_pylist())))
        or expected.is_annotation(names[i], body.column(i), among_samples[i])
    ]
    samples = sorted(set(range(len(names))) - set(labels))
    labels = [i for i in labels if names[i] or any(body.column(i).to_pylist())]
    # R and pandas put row numbers first. With gaps they may mean something, and are kept.
    numbered = len(labels) > 1 and labels[0] == 0 and not names[0] and are_integers(body.column(0))
    feature = _feature_column(names, labels[numbered:], body)
    labels = labels[numbered and is_row_count(head[skip:][:20].column(0)) :]
    annotations = [i for i in labels if i != feature]
    return MatrixLayout(names, skip, feature, annotations, samples, stated_rows)


def _check_nothing_above(head: Rows, header: int, width: int, samples: np.ndarray) -> None:
    above = head[:header]
    above = above[above.widths == width]
    numeric = cell_kinds(above.block(samples))[0].reshape(len(above), len(samples))
    if np.count_nonzero(2 * numeric.sum(axis=1) > len(samples)) > _MAX_NUMBER_ROWS_ABOVE:
        raise InputError(
            f"{head.path}: the sample IDs are on line {head.lines[header]}, below rows of values. "
            "Move that line to the top."
        )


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
    head: Rows, start: int, names: list[str], samples: np.ndarray, expected: Expected
) -> tuple[int, list[str]]:
    """Where the values start, and the column names, which a later row may complete."""
    unnamed = list(itertools.takewhile(lambda i: not names[i], range(1, len(names))))
    skip = start
    for index in range(start, min(len(head), start + _MAX_SAMPLE_ROWS)):
        row = head.row(index)
        if len(row) < len(names) or row[0] in expected.features:
            break
        cells = pa.array([row[i] for i in samples], pa.string())
        share = numeric_share(cells, expected.missing)
        if any(row[i] for i in unnamed):
            if share > 0 or not all(row[i] for i in unnamed):
                break
            return index + 1, row[: len(unnamed) + 1] + names[len(unnamed) + 1 :]
        if skip == index and not may_be_measurements(cells, expected.missing) and share == 0:
            skip += 1
        elif not unnamed:
            break
    if skip > start and skip == min(len(head), start + _MAX_SAMPLE_ROWS):
        raise letters_error(head.path, head.row(skip - 1)[samples[0]])
    return skip, names


def letters_error(origin: str, example: str) -> InputError:
    return InputError(
        f"{origin}: the cells are letters or other text, such as '{example[:20]}', not numbers. "
        "Convert genotypes to VCF, for instance with TASSEL, or to allele counts."
    )


def _plain(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))


def names_chromosome(name: str) -> bool:
    return _plain(name) in _CHROMOSOME_NAMES


def names_annotation(name: str) -> bool:
    """Whether a column of numbers describes the features, by its name."""
    return _plain(name) in _NUMERIC_ANNOTATIONS or bool(re.search(r"(?i)(probe|gene|^|_)id$", name))


def _feature_column(names: list[str], labels: list[int], body: Rows) -> int | None:
    """The first label that is no part of a place: a chromosome and the positions after it."""
    if len(labels) > 1 and names_chromosome(names[labels[0]]):
        later = (i for i in labels[1:3] if not are_integers(body.column(i)))
        return next(later, labels[3 if len(labels) > 3 else 0])
    return labels[0] if labels else None
