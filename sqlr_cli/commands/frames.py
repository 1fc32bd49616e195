"""Results that a program holds as a DataFrame, for the commands that read them from files."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
from pyarrow import parquet

from sqlr_cli.messages.errors import InputError
from sqlr_cli.results.files import record_path
from sqlr_cli.results.record import plain_as_json

if TYPE_CHECKING:
    import pandas as pd


@contextlib.contextmanager
def as_file(results: str | os.PathLike[str] | pd.DataFrame, name: str) -> Iterator[str]:
    if isinstance(results, str | os.PathLike):
        yield os.fspath(results)
        return
    if not hasattr(results, "attrs"):
        raise InputError(f"Results are a path or a DataFrame, not a {type(results).__name__}.")
    with tempfile.TemporaryDirectory(prefix="sqlr-") as folder:
        path, attrs = os.path.join(folder, name), results.attrs
        table = pa.Table.from_pandas(results, preserve_index=False)
        parquet.write_table(table.replace_schema_metadata(), path)
        if records := [attrs["record"]] if "record" in attrs else attrs.get("records"):
            Path(record_path(path)).write_text(plain_as_json(records), "utf-8")
        yield path
