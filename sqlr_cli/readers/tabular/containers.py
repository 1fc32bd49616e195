"""Matrices in Parquet and in AnnData's .h5ad, which are read as DataFrames."""

import dataclasses
from typing import TYPE_CHECKING

import pyarrow as pa

from sqlr_cli.messages.errors import InputError, import_extra
from sqlr_cli.readers.memory import open_frame
from sqlr_cli.readers.opened import require_file
from sqlr_cli.readers.source import Source
from sqlr_cli.readers.tabular.matrix import check_size
from sqlr_cli.readers.tabular.matrix_layout import Expected, names_chromosome

if TYPE_CHECKING:
    import pandas as pd


def is_container(path: str) -> bool:
    return path.lower().endswith((".parquet", ".pq", ".h5ad"))


def open_container(path: str, expected: Expected) -> Source:
    require_file(path)
    is_h5ad = path.lower().endswith(".h5ad")
    name = "AnnData" if is_h5ad else "Parquet"
    try:
        frame = _from_h5ad(path, expected) if is_h5ad else _from_parquet(path, expected)
    except InputError:
        raise
    except (OSError, KeyError, TypeError, ValueError, pa.ArrowException) as error:
        raise InputError(f"{path} cannot be read as {name}: {error}") from error
    if is_h5ad:
        expected = dataclasses.replace(expected, orientation=expected.orientation or "rows")
    source = open_frame(frame, expected, path)
    return dataclasses.replace(source, format=f"matrix, {name}", paths=(path,))


def _from_parquet(path: str, expected: Expected) -> "pd.DataFrame":
    """Only pandas stores an index. Other programs put the names first, or after a place."""
    from pyarrow import parquet

    file = parquet.ParquetFile(path)
    check_size(path, file.metadata.num_rows * file.metadata.num_columns)
    frame = file.read().to_pandas()
    names = [str(name) for name in frame.columns]
    has_ids = {"IID", "#IID", str(expected.id_col).upper()} & {name.upper() for name in names}
    if frame.index.name is not None or frame.index.dtype.kind not in "iu" or has_ids or not names:
        return frame
    first = frame.iloc[:, 3 if len(names) > 4 and names_chromosome(names[0]) else 0]
    is_sample = str(first.name) in expected.samples.ids.to_pylist()
    return frame if is_sample or first.dtype.kind == "f" else frame.set_index(first.name)


def _from_h5ad(path: str, expected: Expected) -> "pd.DataFrame":
    """X alone. The observations are named by their index, or by the column `--id-col`."""
    data = import_extra("anndata", "h5ad", "An .h5ad file").read_h5ad(path)
    if data.X is None:
        raise InputError(f"{path} has no X. Put the layer to be tested there.")
    check_size(path, data.n_obs * data.n_vars)
    ids = data.obs.get(expected.id_col, data.obs_names)
    return data.to_df().set_axis(ids.astype(str))
