"""Matrices in Parquet and in AnnData's .h5ad, which are read as DataFrames."""

import contextlib
import dataclasses
import errno
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from sqlr_cli.messages.errors import InputError, import_extra
from sqlr_cli.readers.memory import FramePart, read_frame
from sqlr_cli.readers.opened import require_file
from sqlr_cli.readers.samples import Samples, index_in
from sqlr_cli.readers.source import Source
from sqlr_cli.readers.tabular.matrix import VALUES_AT_ONCE, check_codes, check_size, matrix_source
from sqlr_cli.readers.tabular.matrix_layout import Expected, names_annotation, names_chromosome
from sqlr_cli.readers.tabular.shelf import Shelf, SideBySide, Values

if TYPE_CHECKING:
    import pandas as pd


_Frames = Iterator[tuple["pd.DataFrame", str | None]]  # each with where its samples are, if known


def is_container(path: str) -> bool:
    return path.lower().endswith((".parquet", ".pq", ".h5ad"))


def open_container(path: str, expected: Expected) -> Source:
    require_file(path)
    name = "AnnData" if path.lower().endswith(".h5ad") else "Parquet"
    try:
        frames = (_from_h5ad if name == "AnnData" else _from_parquet)(path, expected)
        return _joined(f"matrix, {name}", path, frames, expected)
    except InputError:
        raise
    except (OSError, KeyError, TypeError, ValueError, pa.ArrowException) as error:
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise InputError(f"{path} cannot be read as {name}: {error}") from error


def _joined(description: str, path: str, frames: _Frames, expected: Expected) -> Source:
    shelf, parts = Shelf(expected.scratch), list[tuple[FramePart, Values]]()
    for frame, orientation in frames:
        part = read_frame(frame, dataclasses.replace(expected, orientation=orientation), path)
        labels = parts[0][0].labels if parts and orientation == "columns" else part.labels
        parts.append((part._replace(labels=labels, values=np.empty(0)), shelf.put(part.values)))
    (labels, _, matched, unmatched, passed_over), stored = parts[0][0], [x for _, x in parts]
    pairs = [(part.labels, values) for part, values in parts]
    if len(parts) > 1 and orientation == "columns":
        matched, unmatched = (
            Samples(path, pa.concat_arrays([samples.ids for samples in each]))
            for each in zip(*((part.matched, part.unmatched) for part, _ in parts))
        )
        pairs = [(labels, SideBySide(stored))]
    for labels, values in pairs:
        check_codes(path, labels, values, expected)
    return matrix_source(description, (path,), matched, pairs, unmatched, passed_over)


def _from_parquet(path: str, expected: Expected) -> _Frames:
    """A large file comes some columns at a time, each time with those that name its rows."""
    from pyarrow import parquet

    file = parquet.ParquetFile(path)
    rows, schema = file.metadata.num_rows, file.schema_arrow
    check_size(path, rows * len(schema))
    if rows * len(schema) <= VALUES_AT_ONCE:
        yield _indexed(file.read().to_pandas(), expected), expected.orientation
        return
    is_sample = index_in(pa.array(schema.names), expected.samples.ids) >= 0
    orientation = expected.orientation or ("columns" if is_sample.sum() > 2 else "rows")
    is_value = is_sample | [_holds_values(field, orientation, expected) for field in schema]
    is_value[0] &= is_sample[0] or pa.types.is_floating(schema.types[0])
    parts = np.array_split(np.flatnonzero(is_value), -(-rows * len(schema) // VALUES_AT_ONCE))
    for part in filter(len, parts):
        names = [schema.names[i] for i in np.union1d(part, np.flatnonzero(~is_value))]
        yield (
            _indexed(file.read(names, use_pandas_metadata=True).to_pandas(), expected),
            orientation,
        )


def _holds_values(field: pa.Field, orientation: str, expected: Expected) -> bool:
    names_rows = field.name.upper().lstrip("#") in ("FID", "IID", str(expected.id_col).upper())
    describes = field.name.startswith("__") or (
        orientation == "columns" and names_annotation(field.name)
    )
    is_number = pa.types.is_floating(field.type) or pa.types.is_integer(field.type)
    return is_number and not (names_rows or describes)


def _indexed(frame: pd.DataFrame, expected: Expected) -> pd.DataFrame:
    """Only pandas stores an index. Other programs put the names first, or after a place."""
    names = [str(name) for name in frame.columns]
    has_ids = {"IID", "#IID", str(expected.id_col).upper()} & {name.upper() for name in names}
    if frame.index.name is not None or frame.index.dtype.kind not in "iu" or has_ids or not names:
        return frame
    first = frame.iloc[:, 3 if len(names) > 4 and names_chromosome(names[0]) else 0]
    is_sample = str(first.name) in expected.samples.ids.to_pylist()
    return frame if is_sample or first.dtype.kind == "f" else frame.set_index(first.name)


def _from_h5ad(path: str, expected: Expected) -> _Frames:
    """X alone. The observations are named by their index, or by the column `--id-col`."""
    import pandas as pd

    data = import_extra("anndata", "h5ad", "An .h5ad file").read_h5ad(path, backed="r")
    with contextlib.closing(data.file):
        if "X" not in data.file:
            raise InputError(f"{path} has no X. Put the layer to be tested there.")
        check_size(path, data.n_obs * data.n_vars)
        ids = pd.Index(data.obs.get(expected.id_col, data.obs_names).astype(str))
        values = data.X.to_memory().tocsc() if hasattr(data.X, "to_memory") else data.X
        size = max(VALUES_AT_ONCE // max(data.n_obs, 1), 1)
        for columns in (slice(at, at + size) for at in range(0, max(data.n_vars, 1), size)):
            part = values[:, columns]
            dense = part if isinstance(part, np.ndarray) else part.toarray()
            yield pd.DataFrame(dense, ids, data.var_names[columns]), expected.orientation or "rows"
