"""Text cells as numbers."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sqlr_cli.messages.errors import InputError
from sqlr_cli.readers.tabular.missing import USUAL_CODES, MissingCodes

_NUMBER = r"^[+-]?((\d[\d.,]*|[.,]\d+)([eE][+-]?\d+)?|(?i:inf|infinity))$"
_GROUPED = r"^[+-]?[1-9]\d{0,2}(%s\d{3})+"

Locate = Callable[[int], str]  # names a cell's place, for a message


def as_mask(flags: pa.Array) -> np.ndarray:
    return pc.fill_null(flags, False).to_numpy(zero_copy_only=False)


def cell_kinds(
    cells: pa.Array | list[str], missing: MissingCodes = USUAL_CODES
) -> tuple[np.ndarray, np.ndarray]:
    """Which cells look like numbers, and which hold other text. Missing cells are neither."""
    numeric = pc.match_substring_regex(missing.as_nulls(pa.array(cells, pa.string())), _NUMBER)
    return as_mask(numeric), as_mask(pc.invert(numeric))


def numeric_share(cells: pa.Array | list[str], missing: MissingCodes = USUAL_CODES) -> float:
    """The share of the cells present that look like numbers; NaN when none is present."""
    numeric, text = (np.count_nonzero(kind) for kind in cell_kinds(cells, missing))
    return numeric / (numeric + text) if numeric + text else np.nan


def parse_numbers(
    cells: pa.Array,
    locate: Locate,
    decimal_comma: bool = False,
    missing: MissingCodes | None = None,
) -> np.ndarray:
    """Floats, NaN where missing. `decimal_comma` settles whether 1,234 is a fraction.

    `missing` is given for the files that --missing-code applies to.
    """
    codes = missing or USUAL_CODES
    readings: list[Callable[[pa.Array], pa.Array]] = [
        lambda texts: texts,
        codes.as_nulls,
        lambda texts: _with_decimal_points(texts, locate, decimal_comma),
    ]
    for reading in readings:
        cells = reading(cells)
        if (numbers := plain_numbers(cells)) is not None:
            return codes.as_nans(numbers)
    advice = ", or name it with --missing-code if it marks a missing value" if missing else ""
    raise _not_a_number(cells, locate, advice)


def plain_numbers(cells: pa.Array) -> np.ndarray | None:
    try:
        return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None


def _with_decimal_points(cells: pa.Array, locate: Locate, decimal_comma: bool) -> pa.Array:
    def where(pattern: str) -> np.ndarray:
        return as_mask(pc.match_substring_regex(cells, pattern))

    commas = as_mask(pc.match_substring(cells, ","))
    if not commas.any():
        return cells
    if not where(_NUMBER)[commas].all():
        return cells
    points = as_mask(pc.match_substring(cells, "."))
    may_group = where(_GROUPED % "," + r"(\.\d+)?$")[commas].all()
    if may_group and not decimal_comma and (points.any() or where(",.*,").any()):
        return pc.replace_substring(cells, ",", "")
    if (not may_group or decimal_comma) and where(_GROUPED % r"\." + r"(,\d+)?$")[points].all():
        return pc.replace_substring(pc.replace_substring(cells, ".", ""), ",", ".")
    index = int(np.argmax(commas))
    raise InputError(
        f"{locate(index)}: the comma in '{cells[index]}' may mark decimals or thousands. "
        "Save the file with decimal points and no thousands separators."
    )


def _not_a_number(cells: pa.Array, locate: Locate, advice: str) -> InputError:
    suspects = cell_kinds(cells)[1]
    index = int(np.argmax(suspects))
    if not suspects.any():
        index = next(i for i in range(len(cells)) if plain_numbers(cells.slice(i, 1)) is None)
    return InputError(
        f"{locate(index)}: '{str(cells[index])[:60]}' is not a number. Correct it{advice}."
    )
