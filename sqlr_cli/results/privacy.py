"""The statistics that a run record withholds, since they would give away a few samples' trait."""

import numpy as np
import pyarrow as pa

from sqlr_cli.cohort.cohort import MIN_GROUP
from sqlr_cli.messages.wording import BENT_BELOW
from sqlr_cli.results.record import Row

# With the means of a shape, any of these solves for the samples that were pooled in it.
_OF_THE_TRUE_VALUES = (
    "BETA_LIN",
    "SE_LIN",
    "P_LIN",
    "P_NONLIN",
    "PEAK",
    "P_NONLIN_COND",
    "DOMINANCE",
    "DOMINANCE_LOW",
    "DOMINANCE_HIGH",
)


def shareable_hit(hit: Row) -> Row:
    if not (hit["shape"] or {}).get("pooled"):
        return hit
    if hit.get("P_NONLIN") is not None:
        hit = hit | {"shape": hit["shape"] | {"bent": hit["P_NONLIN"] < BENT_BELOW}}
    return hit | {name: None for name in _OF_THE_TRUE_VALUES if name in hit}


def is_withheld(hit: Row, column: str) -> bool:
    is_pooled = bool((hit.get("shape") or {}).get("pooled"))
    return is_pooled and column in _OF_THE_TRUE_VALUES and hit.get(column, 0) is None


def without_telling_slopes(stored: pa.Table) -> pa.Table:
    """The slope of a variant with one carrier is that person's trait."""
    if "N_HET" in stored.column_names:
        n, het, hom = (stored[name].to_numpy() for name in ("N", "N_HET", "N_HOM"))
        return _without(stored, ("BETA_LIN", "SE_LIN"), het, hom, n - het - hom)
    if "N_CARRIERS" in stored.column_names:
        return _without(stored, ("BETA_BURDEN", "SE_BURDEN"), stored["N_CARRIERS"].to_numpy())
    return stored


def _without(stored: pa.Table, names: tuple[str, ...], *sizes: np.ndarray) -> pa.Table:
    is_telling = np.any([(size > 0) & (size < MIN_GROUP) for size in sizes], 0)
    for name in names:
        values = np.where(is_telling, np.nan, stored[name].to_numpy())
        stored = stored.set_column(stored.column_names.index(name), name, [values])
    return stored
