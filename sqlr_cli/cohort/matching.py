"""Joining a table to the samples of the features, and explaining a poor join."""

import logging
import re
from collections.abc import Callable

import numpy as np
import pyarrow as pa

from sqlr_cli.messages.errors import InputError
from sqlr_cli.readers.samples import Samples
from sqlr_cli.readers.tabular.headers import count_known

log = logging.getLogger("sqlr")

_FEW = 0.5  # of the shorter list
_EXAMPLES = 3
_IDS_TRIED = 20_000

_LIKELY_REASONS: dict[str, Callable[[str], str]] = {
    "they differ in upper and lower case": str.lower,
    "one side lost its leading zeros, as happens in a spreadsheet": lambda x: x.lstrip("0"),
    "one side was saved as numbers, with a decimal point": lambda x: x.removesuffix(".0"),
    "R changed one side's names (an X in front, or dots for dashes); use check.names = FALSE": (
        lambda x: re.sub(r"[^A-Za-z0-9_]", ".", re.sub(r"^X(?=[\d_.])", "", x))
    ),
    "one side joins the family ID to the ID with an underscore; for a VCF or BGEN, add "
    "--id-delim _": lambda x: (
        x[: len(x) // 2] if re.fullmatch(r"(.+)_\1", x) else x.split("_", 1)[-1]
    ),
    "one side holds file names": lambda x: re.split(r"[/\\]", x)[-1].split(".")[0],
}


def check_overlap(
    samples: Samples, other: Samples, unread: Samples | None, preview: dict[str, pa.Array]
) -> None:
    """Stop when no IDs match, and warn when few do. `unread` are more of the `samples`."""
    found = samples.contained_in(other)
    matched, total = np.count_nonzero(found), len(samples) + len(unread or ())
    if matched and (matched == total or matched >= len(other.keys().unique())):
        return
    mine = samples.take(np.flatnonzero(~found)) if not found.all() or unread is None else unread
    theirs = other.take(np.flatnonzero(~other.contained_in(samples)))
    reason = _likely_reason(mine, theirs, preview)
    few = matched < _FEW * min(total, len(other.keys().unique()))
    if matched and not few and not reason:
        return
    sides = zip((mine, theirs), mine.comparable_keys(theirs))
    examples = "; ".join(f"{side.origin} has {_examples(keys)}" for side, keys in sides)
    detail = f"{examples}.{f' Probably {reason}.' if reason else ''}"
    if not matched:
        raise InputError(f"No sample IDs match: {detail}")
    log.warning(f"Only {matched:,} of {total:,} samples match. Among the others, {detail}")


def _examples(keys: pa.Array) -> str:
    return ", ".join(f"'{key[:40]}'" for key in keys[:_EXAMPLES].to_pylist()) or "no IDs"


def _likely_reason(mine: Samples, theirs: Samples, preview: dict[str, pa.Array]) -> str:
    if count_known(mine.ids, theirs.ids):
        return "the family IDs differ; --id-col IID matches on the individual IDs alone"
    first, second = (side.ids[:_IDS_TRIED].to_pylist() for side in (mine, theirs))
    for reason, simplify in _LIKELY_REASONS.items():
        simple = set(map(simplify, first)), set(map(simplify, second))
        shared = simple[0] & simple[1] | simple[0] & set(second) | set(first) & simple[1]
        if shared and 2 * len(shared) >= min(len(set(first)), len(set(second))):
            return reason
    for name, cells in preview.items():
        if 2 * count_known(cells, mine.ids) > len(cells) > 2:
            return f"the IDs are in another column; try --id-col {name}"
    return ""
