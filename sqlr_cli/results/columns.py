"""The columns of a scan's result, and how they follow from those of the store."""

import numpy as np
import pyarrow as pa

from sqlr_cli.stats.status import Status

SHAPE = "_SHAPE"  # JSON, for the rows that may be among the top hits
_SMALLEST_P = 1e-300

# In order, after the labels. A table holds those that apply to its features.
STATISTICS = (
    "EAF", "N", "N_HET", "N_HOM", "LR", "DF", "P", "MLOG10P", "Q", "P_NONLIN", "BETA_LIN",
    "SE_LIN", "F_LIN", "P_LIN", "MLOG10P_LIN", "BETA_DOM", "STATUS",
)  # fmt: skip
_GENOTYPES_ONLY = ("EAF", "N_HET", "N_HOM", "BETA_DOM")
_COUNTS = ("N", "N_HET", "N_HOM", "DF")
_P_VALUES = {"P": "LOG_P", "Q": "LOG_Q", "P_NONLIN": "LOG_P_NONLIN", "P_LIN": "LOG_P_LIN"}
_MINUS_LOGS = {"MLOG10P": "LOG_P", "MLOG10P_LIN": "LOG_P_LIN"}
_RESERVED = {"RANK", *STATISTICS, *_P_VALUES.values()}


def stored_statistics(is_genotype: bool) -> list[str]:
    names = (_P_VALUES.get(name, name) for name in STATISTICS if name not in (*_MINUS_LOGS, "Q"))
    return [name for name in names if is_genotype or name not in _GENOTYPES_ONLY]


def stored_table(labels: pa.Table, statistics: dict[str, np.ndarray], names: list[str]) -> pa.Table:
    """Labels, then the named statistics, which are missing where they were not computed."""
    columns = {}
    for name in labels.column_names:
        if not name.startswith("_"):
            columns[f"{name}_INPUT" if name in _RESERVED else name] = labels[name]
    for name in names:
        values = statistics[name] if name in statistics else np.full(len(labels), np.nan)
        if name in _COUNTS:
            values = pa.array(np.nan_to_num(values).astype(np.int32), mask=np.isnan(values))
        columns[name] = values
    return pa.table(columns)


def label_names(table: pa.Table) -> list[str]:
    return [n for n in table.column_names if n not in _RESERVED and not n.startswith("_")]


def public_table(stored: pa.Table) -> pa.Table:
    """Ranked rows as users get them. NaN is a missing float."""
    columns = {name: stored[name] for name in ["RANK", *label_names(stored)]}
    for name in STATISTICS:
        if name in _P_VALUES:
            columns[name] = np.maximum(np.exp(stored[_P_VALUES[name]].to_numpy()), _SMALLEST_P)
        elif name in _MINUS_LOGS:
            columns[name] = np.abs(stored[_MINUS_LOGS[name]].to_numpy()) / np.log(10)
        elif name == "STATUS":
            columns[name] = pa.array([status.name for status in Status]).take(stored[name])
        elif name in stored.column_names:
            columns[name] = stored[name]
    return pa.table(columns)
