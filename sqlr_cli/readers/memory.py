"""Features that are already in memory: DataFrames, and the arrays of pandas-plink."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from sqlr_cli.errors import InputError
from sqlr_cli.readers import dosages
from sqlr_cli.readers.headers import count_known
from sqlr_cli.readers.matrix import matrix_source, note_text_columns, samples_are_columns
from sqlr_cli.readers.matrix_layout import names_annotation
from sqlr_cli.readers.numbers import numeric_share
from sqlr_cli.readers.samples import Samples, index_in
from sqlr_cli.readers.selection import Selection
from sqlr_cli.readers.source import ROW, Catalogue, HeldBlock, Source
from sqlr_cli.readers.tables import Table, frame_samples, frame_text
from sqlr_cli.readers.variants import VARIANT, batch_size, numbered, slices, variant_labels


def open_frame(frame: Any, known: Samples, id_col: str | None, orientation: str | None) -> Source:
    """A DataFrame of values, with sample IDs as its column names, or as its index or ID columns."""
    origin = "the expr table"
    if getattr(frame, "ndim", 0) != 2 or not hasattr(frame, "select_dtypes"):
        raise InputError("expr must be a path or a pandas DataFrame that is labelled by sample ID.")
    across = Samples.of(origin, [str(name) for name in frame.columns])
    in_columns = count_known(across.ids, known.ids)
    is_numbered = frame.index.name is None and frame.index.dtype.kind in "iu"
    if in_columns and is_numbered and orientation != "rows":
        in_rows = 0
    else:
        down, rest = frame_samples(frame, id_col, origin)
        in_rows = count_known(down.ids, known.ids)
    if samples_are_columns(origin, in_columns, in_rows, orientation):
        is_sample = index_in(across.ids, known.ids) >= 0
        is_sample |= [
            d.kind in "fiub" and not names_annotation(str(n)) for n, d in frame.dtypes.items()
        ]
        labels = {str(name): frame_text(cells) for name, cells in frame.loc[:, ~is_sample].items()}
        names = labels.pop(next(iter(labels))) if labels and is_numbered else None
        labels = {"FEATURE": names or frame_text(frame.index.to_series()), **labels}
        samples, values = across.take(np.flatnonzero(is_sample)), frame.loc[:, is_sample]
    else:
        is_text = [
            c.dtype.kind not in "fiub" and numeric_share(frame_text(c)) == 0
            for _, c in rest.items()
        ]
        note_text_columns(origin, [str(name) for name in rest.columns[is_text]])
        samples, values = down, rest.loc[:, ~np.array(is_text, bool)].T
        labels = {"FEATURE": frame_text(values.index.to_series())}
    matrix = np.ascontiguousarray(_as_floats(values, origin))
    return matrix_source("matrix in memory", (), samples, [(pa.table(labels), matrix)])


def _as_floats(frame: Any, origin: str) -> np.ndarray:
    try:
        return frame.to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"{origin} holds a value that is not a number ({error}).") from error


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

    def catalogue(selection: Selection) -> Catalogue:
        """Packs the calls now, a batch at a time: a lazy array cannot go to a worker."""
        found = Catalogue()
        chosen = next(numbered([labels]))
        chosen = chosen.take(selection.rows(chosen, found.lost))
        found.chromosomes.update(selection.genome.canonical_column(chosen["CHR"])[0].tolist())
        for part in slices(chosen, batch_size(n)):
            found.blocks.append(HeldBlock(tuple(dosages.as_batches(pieces(part), n))))
        return found

    return Source("genotypes in memory", (), samples, catalogue, sample_table=table)
