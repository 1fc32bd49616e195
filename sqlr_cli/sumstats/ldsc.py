"""The columns that LDSC's munge_sumstats.py reads."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from scipy import special

from sqlr_cli.pages.reading import SavedResults
from sqlr_cli.sumstats.linear_rows import linear_rows, matches, passing


def ldsc_tables(results: SavedResults, lost: Counter[str]) -> Iterator[pa.Table]:
    """LDSC allows one signed column. Z has no units, whereas it refuses a BETA whose median is
    0.1 from 0; so the effect keeps a name that LDSC ignores."""
    for chunk in linear_rows(results, lost):
        tests = {
            "no ID": ~matches(chunk["SNP"], r"\.|NA|"),
            "a space in the ID": matches(chunk["SNP"], r"\S+"),  # LDSC splits lines at spaces
        }
        rows = passing(chunk, tests, lost)
        yield pa.table({
            **{name: rows[name] for name in ("SNP", "A1", "A2", "N")},
            "Z": _z_scores(rows),
            "P": rows["P_LIN"],
            "FRQ": rows["EAF"],
            **{name: rows[name] for name in ("BETA_LIN", "SE_LIN")},
        })  # fmt: skip


def _z_scores(rows: pa.Table) -> np.ndarray:
    """From the p-value, as LDSC makes them: a t statistic would be too large in a small study."""
    log_tail = -np.log(10) * rows["MLOG10P_LIN"].to_numpy() - np.log(2)
    return np.copysign(special.ndtri_exp(log_tail), rows["BETA_LIN"].to_numpy())
