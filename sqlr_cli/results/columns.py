"""The columns of a scan's result, and how they follow from those of the store."""

from collections.abc import Container, Mapping, Sequence

import numpy as np
import pyarrow as pa

from sqlr_cli.algebra.status import Status
from sqlr_cli.messages.wording import SMALLEST_P

SHAPE = "_SHAPE"  # JSON, for the rows that may be among the top hits
ORIGIN = "_ORIGIN"  # where in the input a row's feature is
TRAIT = "_TRAIT"  # in a table of several traits, the place of a row's among them

# In order, after the labels. A table holds those that apply to its features and its trait.
STATISTICS = (
    "SIZE", "EAF", "N", "N_CASES", "N_HET", "N_HOM", "LR", "DF", "P", "MLOG10P", "Q", "P_NONLIN",
    "BETA_LIN", "SE_LIN", "F_LIN", "P_LIN", "MLOG10P_LIN", "BETA_DOM", "STATUS",
)  # fmt: skip
# These follow all others, since scripts cut columns by number.
SCORES = ("Z_LINE", "Z_CURVE", *(f"Z_CURVE{k}" for k in range(2, 8)))
OF_META = ("COHORTS", "P_HET", "I2_HET", "DIRECTIONS", "ALLELE_NOTE")
OF_INTERACTION = ("P_INT", "BETA_INT", "SE_INT", "Z_INT")
OF_RARE = ("P_BURDEN", "BETA_BURDEN", "P_BIALLELIC", "SE_BURDEN", "P_APART")
_OF_CARRIERS = ("N_CARRIERS", "N_BIALLELIC")
LATER = (
    "SE_DOM", "Q_NONLIN", "AMPLITUDE", "PEAK", *SCORES, "P_ADJ", "N_EVENTS", *OF_INTERACTION,
    *OF_RARE, *_OF_CARRIERS, *OF_META,
)  # fmt: skip
TRAINED = ("LR_TRAINED", "P_CHISQ1", "P_PERM")
_COUNTS = ("SIZE", "N", "N_CASES", "N_HET", "N_HOM", "DF", "COHORTS", "N_EVENTS", *_OF_CARRIERS)
_P_VALUES = {name: f"LOG_{name}" for name in STATISTICS + LATER if name.split("_")[0] in ("P", "Q")}
_MINUS_LOGS = {"MLOG10P": "LOG_P", "MLOG10P_LIN": "LOG_P_LIN"}
_OF_SCREEN = ("STEP", "CD", "CUTOFF", "SELECTED")
_RESERVED = {"TRAIT", "RANK", *STATISTICS, *TRAINED, *LATER, *_P_VALUES.values(), *_OF_SCREEN}


def in_stored_order(names: Container[str]) -> list[str]:
    return [stored for name in STATISTICS + LATER if (stored := _P_VALUES.get(name, name)) in names]


def label_columns(labels: pa.Table) -> dict[str, pa.ChunkedArray]:
    """The labels that users see, under names that no result column has."""
    names = (name for name in labels.column_names if not name.startswith("_"))
    return {f"{name}_INPUT" if name in _RESERVED else name: labels[name] for name in names}


def stored_table(
    labels: pa.Table,
    statistics: Mapping[str, np.ndarray],
    names: Sequence[str],
    hidden: Mapping[str, object],
) -> pa.Table:
    """Labels, then the named statistics, which are missing where they were not computed."""
    columns = label_columns(labels)
    for name in names:
        values = statistics[name] if name in statistics else np.full(len(labels), np.nan)
        if name in _COUNTS:
            values = pa.array(np.nan_to_num(values).astype(np.int32), mask=np.isnan(values))
        columns[name] = values
    return pa.table({**columns, **hidden})


def label_names(table: pa.Table) -> list[str]:
    return [n for n in table.column_names if n not in _RESERVED and not n.startswith("_")]


def p_value(log_p: np.ndarray) -> np.ndarray:
    return np.maximum(np.exp(log_p), SMALLEST_P)


def minus_log10(log_p: np.ndarray) -> np.ndarray:
    return np.abs(log_p) / np.log(10)


def status_names(statuses: pa.ChunkedArray) -> pa.ChunkedArray:
    return pa.array([status.name for status in Status]).take(statuses)


def public_table(stored: pa.Table) -> pa.Table:
    """Ranked rows as users get them. NaN is a missing float."""
    columns = {
        name: stored[name]
        for name in ["RANK"] * ("RANK" in stored.column_names) + label_names(stored)
    }
    for name in STATISTICS + TRAINED + LATER:
        source = _P_VALUES.get(name) or _MINUS_LOGS.get(name, name)
        if source not in stored.column_names:
            continue
        if name in _P_VALUES:
            columns[name] = p_value(stored[source].to_numpy())
        elif name in _MINUS_LOGS:
            columns[name] = minus_log10(stored[source].to_numpy())
        else:
            columns[name] = status_names(stored[name]) if name == "STATUS" else stored[name]
    if "SET" in columns and "MASK" in columns:  # a label, but it must not move the others
        columns["MASK"] = columns.pop("MASK")
    return pa.table(columns)


def with_trait(table: pa.Table, names: str | pa.ChunkedArray) -> pa.Table:
    return table.add_column(
        0, "TRAIT", pa.repeat(names, len(table)) if isinstance(names, str) else names
    )
