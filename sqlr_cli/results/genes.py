"""The tables of `sqlr qtl`, from their stored rows.

A gene's own p-values are stored where a scan's rows have theirs, and its lead's among the labels.
"""

import numpy as np
import pyarrow as pa

from sqlr_cli.results.columns import minus_log10, p_value, public_table, stored_table
from sqlr_cli.results.digest import as_rows
from sqlr_cli.results.discoveries import PValues
from sqlr_cli.results.privacy import without_telling_slopes
from sqlr_cli.results.record import Row
from sqlr_cli.results.remainder import LogPs

PAIR_SCHEMA = pa.schema({
    "FEATURE": pa.string(), "CHR": pa.string(), "BP": pa.int64(), "SNP": pa.string(),
    "A1": pa.string(), "A2": pa.string(), "DISTANCE": pa.int64(),
})  # fmt: skip
OF_LEAD = {name: f"LEAD_{name}" for name in ("LOG_P", "LOG_P_LIN", "LOG_P_NONLIN")}
PAIR_COLUMNS = (
    "EAF", "N", "N_HET", "N_HOM", "LR", "DF", "LOG_P", "LOG_P_NONLIN", "BETA_LIN", "SE_LIN",
    "F_LIN", "LOG_P_LIN", "BETA_DOM", "STATUS", "SE_DOM",
)  # fmt: skip
_OF_GROUPS = ("LEAD_FEATURE", "N_FEATURES")
_IN_RECORD = (
    "RANK", *PAIR_SCHEMA.names, "LEAD_FEATURE", "N", "DF", "P", "MLOG10P", "P_NONLIN", "BETA_LIN",
    "P_LIN", "P_GENE", "MLOG10P_GENE", "Q", "Q_NONLIN",
)  # fmt: skip


def no_pairs() -> pa.Table:
    statuses = {"STATUS": np.empty(0, np.int8)}
    return stored_table(PAIR_SCHEMA.empty_table(), statuses, PAIR_COLUMNS, {})


def pair_table(stored: pa.Table) -> pa.Table:
    """With Q, if they are ranked."""
    table = public_table(stored.select([n for n in stored.column_names if n != "LOG_Q_NONLIN"]))
    names = [name for name in table.column_names if name not in ("RANK", "DISTANCE")]
    return table.select([*names, "DISTANCE"])


def all_of(stored: pa.Table, name: str) -> PValues:
    return PValues(np.sort(stored[name].to_numpy()), LogPs())


def gene_table(ranked: pa.Table, has_groups: bool) -> pa.Table:
    """Of all the genes, since Q_LIN is over them all."""
    lead = {name: ranked[name] for name in PAIR_SCHEMA.names}
    lead |= {name: ranked[OF_LEAD.get(name, name)] for name in PAIR_COLUMNS}
    table = pair_table(pa.table(lead)).add_column(1, "N_VARIANTS", ranked["N_VARIANTS"])
    sqlr, linear, nonlinear = (ranked[name].to_numpy() for name in OF_LEAD)
    own = {
        "P_GENE": p_value(sqlr),
        "Q": p_value(ranked["LOG_Q"].to_numpy()),
        "P_GENE_LIN": p_value(linear),
        "Q_LIN": p_value(all_of(ranked, "LOG_P_LIN").discovery_rates().log_q(linear)),
        "MLOG10P_GENE": minus_log10(sqlr),
        "P_GENE_NONLIN": p_value(nonlinear),
        "Q_NONLIN": p_value(ranked["LOG_Q_NONLIN"].to_numpy()),
        **{name: ranked[name] for name in ("SNP_LIN", *_OF_GROUPS * has_groups)},
    }
    return pa.table(dict(zip(table.column_names, table.columns)) | own)


def hits_of(table: pa.Table, ranks: np.ndarray) -> list[Row]:
    """These rows of a table, from 0, for its record."""
    table = without_telling_slopes(table.take(ranks)).append_column("RANK", [ranks + 1])
    return as_rows(table.select([name for name in _IN_RECORD if name in table.column_names]))
