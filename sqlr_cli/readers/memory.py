"""Features that are already in memory: DataFrames, and the arrays of pandas-plink."""

import functools
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from sqlr_cli.messages.errors import InputError
from sqlr_cli.readers.genotypes import dosages
from sqlr_cli.readers.genotypes.variants import (
    VARIANT,
    batch_size,
    excerpts_by,
    numbered,
    slices,
    spread_over_contigs,
    variant_labels,
)
from sqlr_cli.readers.samples import Samples, index_in
from sqlr_cli.readers.selection import Selection
from sqlr_cli.readers.source import ROW, Batch, Catalogue, HeldBlock, Source
from sqlr_cli.readers.tabular.headers import count_known
from sqlr_cli.readers.tabular.matrix import (
    check_codes,
    matrix_source,
    not_features,
    samples_are_columns,
    split_by_known,
)
from sqlr_cli.readers.tabular.matrix_layout import Expected, between_known, names_annotation
from sqlr_cli.readers.tabular.missing import USUAL_CODES, MissingCodes
from sqlr_cli.readers.tabular.numbers import parse_numbers
from sqlr_cli.readers.tabular.tables import Table, frame_samples, frame_text


class FramePart(NamedTuple):
    labels: pa.Table
    values: np.ndarray
    matched: Samples
    unmatched: Samples
    passed_over: Counter[str]


def open_frame(frame: Any, expected: Expected, origin: str = "the expr table") -> Source:
    labels, values, matched, unmatched, passed_over = read_frame(frame, expected, origin)
    check_codes(origin, labels, values, expected)
    parts = [(labels, values)]
    return matrix_source("matrix in memory", (), matched, [*parts], unmatched, passed_over)


def read_frame(frame: Any, expected: Expected, origin: str) -> FramePart:
    """A DataFrame of values, with sample IDs as its column names, or as its index or ID columns."""
    if getattr(frame, "ndim", 0) != 2 or not hasattr(frame, "select_dtypes"):
        raise InputError("expr must be a path or a pandas DataFrame that is labelled by sample ID.")
    known, passed_over = expected.samples.ids, Counter[str]()
    in_columns = count_known([str(name) for name in frame.columns], known)
    if in_columns and _is_numbered(frame) and expected.orientation != "rows":
        in_rows = 0
    else:
        every, rest = frame_samples(frame, expected.id_col, origin)
        in_rows = count_known(every.ids, known)
    if samples_are_columns(origin, in_columns, in_rows, expected.orientation):
        labels, values = _without_annotations(frame, expected)
        every = Samples.of(origin, [str(name) for name in values.columns])
        is_known, matched, unmatched = split_by_known(every, expected)
        matrix = _as_floats(values.loc[:, is_known], origin, expected.missing)
    else:
        names = [str(name) for name in rest.columns]
        texts = {str(name): frame_text(c) for name, c in rest.loc[:, ~_is_numeric(rest)].items()}
        others = not_features(origin, names, texts, expected, passed_over)
        is_known, matched, unmatched = split_by_known(every, expected)
        values = rest.loc[is_known, [name not in others for name in names]]
        labels = pa.table({"FEATURE": frame_text(values.columns.to_series())})
        matrix = _as_floats(values, origin, expected.missing).T
    return FramePart(labels, np.ascontiguousarray(matrix), matched, unmatched, passed_over)


def _is_numbered(frame: Any) -> bool:
    return frame.index.name is None and frame.index.dtype.kind in "iu"


def _is_numeric(frame: Any) -> np.ndarray:
    return np.array([dtype.kind in "fiub" for dtype in frame.dtypes], bool)


def _without_annotations(frame: Any, expected: Expected) -> tuple[pa.Table, Any]:
    """The labels of features in rows, and the columns of samples."""
    names, is_numeric = [str(name) for name in frame.columns], _is_numeric(frame)
    is_label = index_in(pa.array(names, pa.string()), expected.samples.ids) < 0
    among_samples = between_known(~is_label)
    for i in np.flatnonzero(is_label).tolist():
        is_label[i] = (
            names_annotation(names[i])
            if is_numeric[i]
            else expected.is_annotation(names[i], frame_text(frame.iloc[:, i]), among_samples[i])
        )
    labels = {str(name): frame_text(cells) for name, cells in frame.loc[:, is_label].items()}
    features = labels.pop(next(iter(labels))) if labels and _is_numbered(frame) else None
    labels = {"FEATURE": features or frame_text(frame.index.to_series()), **labels}
    return pa.table(labels), frame.loc[:, ~is_label]


def _as_floats(frame: Any, origin: str, missing: MissingCodes = USUAL_CODES) -> np.ndarray:
    """Columns of another type are read as a file's text is."""
    if (is_numeric := _is_numeric(frame)).all():
        return missing.as_nans(frame.to_numpy(float, na_value=np.nan))
    values = np.empty(frame.shape)
    values[:, is_numeric] = _as_floats(frame.loc[:, is_numeric], origin, missing)
    for i in np.flatnonzero(~is_numeric).tolist():
        values[:, i] = _parsed(frame.iloc[:, i], origin, missing)
    return values


def _parsed(column: Any, origin: str, missing: MissingCodes) -> np.ndarray:
    return parse_numbers(
        frame_text(column), lambda row: f"{origin}, row {row + 1}, {column.name}", missing=missing
    )


def open_genotypes(genotypes: Any) -> Source:
    """What `read_plink` or `read_plink1_bin` returns, or a DataFrame of samples by variants."""
    origin = "the genotypes"
    if isinstance(genotypes, tuple) and len(genotypes) == 3:
        bim, fam, values = genotypes
    elif hasattr(genotypes, "coords") and set(genotypes.dims) == {"sample", "variant"}:
        bim, fam = (genotypes[axis].to_dataframe("_") for axis in ("variant", "sample"))
        values = genotypes.transpose("variant", "sample").data
    elif hasattr(genotypes, "select_dtypes"):
        samples, frame = frame_samples(genotypes, None, origin)
        m = frame.shape[1]
        names = [str(name) for name in frame.columns]
        labels = variant_labels(["0"] * m, [0] * m, names, ["."] * m, ["."] * m)
        return _genotype_source(labels, _as_floats(frame, origin).T, samples, None)
    else:
        raise InputError("genotypes must be pandas-plink's arrays or a pandas DataFrame.")
    # pandas-plink counts its allele a1, which is the .bim's sixth column.
    chromosome, name, counted, other = (frame_text(bim[c]) for c in ("chrom", "snp", "a1", "a0"))
    labels = variant_labels(chromosome, bim["pos"].to_numpy(np.int64), name, counted, other)
    samples = Samples.of(origin, frame_text(fam["iid"]), frame_text(fam["fid"]))
    columns = {"SEX": frame_text(fam["gender"]), "PHENO1": frame_text(fam["trait"])}
    table = Table(samples, list(columns), columns, np.arange(1, len(fam) + 1), "in memory", "row")
    return _genotype_source(labels, values, samples, table)


def _genotype_source(
    labels: pa.Table, values: Any, samples: Samples, table: Table | None
) -> Source:
    n = len(samples)
    if values.shape != (len(labels), n) or not n:
        raise InputError(f"the genotypes have shape {values.shape}, not {len(labels)} by {n}.")

    def pieces(part: pa.Table) -> Iterator[tuple[pa.Table, np.ndarray]]:
        block = np.ascontiguousarray(values[part[VARIANT].to_numpy()], np.float32)
        if np.fmin.reduce(block, axis=None) < 0 or np.fmax.reduce(block, axis=None) > 2:
            raise InputError("the genotypes must lie from 0 to 2, with NaN for a missing call.")
        yield part.append_column(ROW, part[VARIANT]), block

    def decode(part: pa.Table) -> Iterator[Batch]:
        return dosages.as_batches(pieces(part), n)

    def catalogue(selection: Selection) -> Catalogue:
        """Packs the calls now, a batch at a time: a lazy array cannot go to a worker."""
        found = Catalogue()
        chosen = next(numbered([labels]))
        spread = slices(spread_over_contigs(chosen, n), batch_size(n))
        found.excerpts += [functools.partial(excerpts_by, decode, part) for part in spread]
        chosen = chosen.take(selection.rows(chosen, found.lost))
        found.chromosomes.update(selection.genome.canonical_column(chosen["CHR"])[0].tolist())
        for part in slices(chosen, batch_size(n)):
            found.blocks.append(HeldBlock(tuple(decode(part))))
        return found

    return Source("genotypes in memory", (), samples, catalogue, sample_table=table)
