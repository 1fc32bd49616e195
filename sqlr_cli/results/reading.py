"""The columns of a results file, as text or Parquet."""

from collections.abc import Iterator

import pyarrow as pa
from pyarrow import csv

from sqlr_cli.messages.errors import InputError
from sqlr_cli.readers.opened import require_file
from sqlr_cli.readers.tabular.text import opened_text

_BLOCK_BYTES = 1 << 21  # Arrow reads some dozens of blocks ahead
_MAX_BLOCK_BYTES = 1 << 30
_TEXTS = ("CHR", "SNP", "A1", "A2", "FEATURE", "LEAD_FEATURE", "SET", "MASK", "TRAIT", "SELECTED")
_INTEGERS = ("RANK", "STEP", "BP", "N")


def read_columns(path: str, names: list[str], as_text: bool = False) -> Iterator[pa.Table]:
    types = {name: pa.string() if as_text else column_type(name) for name in names}
    convert = csv.ConvertOptions(column_types=types, include_columns=names, null_values=["NA"])
    try:
        yield from (
            pa.table(batch).select(names).cast(pa.schema(types))
            for batch in _batches(path, convert)
        )
    except KeyError as error:
        raise InputError(
            f"{path} does not match its run record: it lacks one of {', '.join(names)}. "
            "Use the file as sqlr wrote it."
        ) from error
    except (pa.ArrowInvalid, OSError) as error:
        raise InputError(
            f"{path} cannot be read: it is damaged or cut short ({str(error)[:200]}). "
            "Use the file as sqlr wrote it."
        ) from error


def column_names(path: str) -> list[str]:
    require_file(path)
    if _is_parquet(path):
        from pyarrow import parquet

        return list(parquet.read_schema(path).names)
    with opened_text(path) as file:
        return file.readline(_BLOCK_BYTES).rstrip("\r\n").split("\t")


def _is_parquet(path: str) -> bool:
    with open(path, "rb") as file:
        return file.read(4) == b"PAR1"


def _batches(path: str, convert: csv.ConvertOptions) -> Iterator[pa.RecordBatch]:
    """A line must fit a block. After one that does not, the file is read on with larger blocks."""
    if _is_parquet(path):
        from pyarrow import parquet

        yield from parquet.ParquetFile(path).iter_batches(columns=convert.include_columns)
        return
    size, done, parsing = _BLOCK_BYTES, 0, csv.ParseOptions(delimiter="\t")
    while True:
        try:
            seen = 0
            for batch in csv.open_csv(path, csv.ReadOptions(block_size=size), parsing, convert):
                if (seen := seen + len(batch)) > done:
                    yield batch[done - seen :]
                    done = seen
            return
        except pa.ArrowInvalid as error:
            if "block" not in str(error) or size >= _MAX_BLOCK_BYTES:
                raise
            size = min(4 * size, _MAX_BLOCK_BYTES)


def column_type(name: str) -> pa.DataType:
    return pa.string() if name in _TEXTS else pa.int64() if name in _INTEGERS else pa.float64()
