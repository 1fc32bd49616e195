"""The F-test's rows, which are what other tools can use: an effect with its own p-value."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sqlr_cli.algebra.filtering import passing_rows
from sqlr_cli.pages.reading import SavedResults

_NUMBERS = ("BETA_LIN", "SE_LIN", "P_LIN", "MLOG10P_LIN", "EAF", "N")


def linear_rows(results: SavedResults, lost: Counter[str]) -> Iterator[pa.Table]:
    for chunk in results.chunks(["CHR", "BP", "SNP", "A1", "A2", *_NUMBERS]):
        tested = np.all([np.isfinite(chunk[name].to_numpy()) for name in _NUMBERS], axis=0)
        yield passing(chunk, {"not tested": tested}, lost)


def passing(chunk: pa.Table, tests: dict[str, np.ndarray], lost: Counter[str]) -> pa.Table:
    return chunk.take(passing_rows(len(chunk), tests.items(), lost))


def matches(column: pa.ChunkedArray, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(column, f"^(?:{pattern})$").to_numpy()
