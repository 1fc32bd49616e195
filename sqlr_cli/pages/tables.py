"""Hits and steps as HTML tables."""

import math
from typing import Any

import numpy as np

from sqlr_cli.algebra.laws import HALF_INTERVAL
from sqlr_cli.messages.wording import SMALLEST_P, WITHHELD, feature_name, is_pair, is_variant
from sqlr_cli.pages.markup import Html, tag
from sqlr_cli.pages.text import label
from sqlr_cli.results.peaks import LOCUS_GAP
from sqlr_cli.results.privacy import is_withheld

# The heading and meaning of each column, in order. A table shows those that its rows have.
# The page's own begin with _, as no annotation column does.
_COLUMNS = {
    "RANK": ("Rank", ""),
    "STEP": ("Step", ""),
    "LOCUS": ("Locus", ""),
    "_trait": ("Trait", ""),
    "_feature": ("Feature", ""),
    "_set": ("Set", ""),
    "_name": ("Name", ""),
    "P_GENE": ("P gene", "for the gene's whole window"),
    "P": ("P", "the p-value of the association"),  # early, or a phone would cut off its exponent
    "_word": ("Shape", ""),
    "P_INT": ("P interaction", "for an effect that changes with the column of --interaction"),
    "P_BURDEN": ("P burden", "for the weighted count of rare alleles"),
    "P_APART": ("P apart", "for effects of either sign"),
    "P_BIALLELIC": ("P two hits", "for people with two, beyond the burden"),
    "P_COND": ("P given", "given the locus's other signals"),
    "P_NONLIN_COND": ("P bend", "for a departure from a line, given the neighbours"),
    "GENE": ("Gene", "the nearest"),
    "N_CREDIBLE": ("Credible", "variants in the 95% credible set"),
    "_dominance": ("d/a", "the degree of dominance of the minor allele, with its 95% interval"),
    "SELECTED": ("Selected", ""),
    "CD": ("CD", "cumulative divergence, given the steps before"),
    "CUTOFF": ("Cutoff", "what CD had to exceed"),
    "Q": ("Q", "the false discovery rate"),
    "P_LIN": ("P linear", "the test of a straight line"),
    "P_NONLIN": ("P bend", "for a departure from a line"),
    "Q_NONLIN": ("Q bend", "its false discovery rate, allowing for the choice of the lead"),
    "BETA_LIN": ("Slope", "the linear effect of one unit, or one copy of A1"),
    "SE_LIN": ("SE", ""),
    "BETA_BURDEN": ("Slope", "the effect of one very rare allele"),
    "_hazard": ("Hazard ratio", "for one unit, or one copy of A1"),
    "_odds": ("Odds ratio", "for one unit, or one copy of A1"),
    "_interval": ("95% CI", ""),
    "EAF": ("Frequency", "of A1"),
    "COHORTS": ("Cohorts", ""),
    "P_HET": ("P het", "for slopes that differ between cohorts"),
    "PEAK": ("Peak", "where in the cycle the first wave is highest"),
    "SIZE": ("Features", ""),
    "N_CARRIERS": ("Carriers", ""),
    "N_BIALLELIC": ("Two hits", ""),
    "N": ("N", ""),
    "_lead": ("Variant", ""),
    "_distance": ("Distance", "in bases, from the gene"),
    "_place": ("Position", ""),
    "_alleles": ("A1/A2", ""),
    "_cases": ("Cases", "or events"),
    "_lambda": ("λ", "the inflation of P"),
    "_lambda_linear": ("λ linear", ""),
    "_lambda_bend": ("λ bend", "that of P_NONLIN"),
    "_threshold": ("Threshold", ""),
    "_hits": ("Hits", ""),
    "_loci": ("Loci", f"significant variants within {LOCUS_GAP / 1e6:g} Mb of the next are one"),
    "_traits": ("Traits", "the strongest first"),
}
_SURE_TO_FIT = 13  # columns
_TEXTS = (
    "_trait", "_feature", "_set", "_name", "_word", "GENE", "SELECTED", "_lead", "_place",
    "_alleles", "_traits",
)  # fmt: skip


def shown_row(row: dict[str, Any], ratio: str | None = None) -> dict[str, Any]:
    """A result's columns, with its labels and intervals as a table shows them."""
    row = row | {"_name": feature_name(row)} | _effect(row, ratio)
    if "P_BIALLELIC" in row:
        row["P_NONLIN"] = None  # the same
    if row.get("DOMINANCE") is not None:
        low, high = row["DOMINANCE_LOW"], row["DOMINANCE_HIGH"]
        ends = "unbounded" if low is None else f"{low:.2f} to {high:.2f}"
        row["_dominance"] = f"{row['DOMINANCE']:.2f} ({ends})"
    if not (is_variant(row) or is_pair(row)):
        return row
    alleles = "/".join(label(str(row[key]), 8) for key in ("A1", "A2"))
    lead = {"_lead": row["SNP"], "_distance": row.get("DISTANCE")} if is_pair(row) else {}
    return row | lead | {"_place": f"{row['CHR']}:{row['BP']}", "_alleles": alleles}


def _effect(row: dict[str, Any], ratio: str | None) -> dict[str, Any]:
    test = "BURDEN" if "BETA_BURDEN" in row else "LIN"
    if (slope := row.get(f"BETA_{test}")) is None:
        return {}
    values = slope + HALF_INTERVAL * (row.get(f"SE_{test}") or np.nan) * np.array([-1, 1])
    low, high = np.exp(np.minimum(values, 700)) if ratio else values
    ratios = {f"_{ratio}": math.exp(min(slope, 700))} if ratio else {}
    return ratios | ({"_interval": f"{low:.3g} to {high:.3g}"} if low == low else {})


def table(rows: list[dict[str, Any]], explained: bool = True) -> Html:
    keys = [key for key in _COLUMNS if any(row.get(key) is not None for row in rows)]
    head = tag("tr", *(tag("th", _COLUMNS[key][0], class_=_style(key)) for key in keys))
    body = (tag("tr", *(tag("td", cell(row, k), class_=_style(k)) for k in keys)) for row in rows)
    whole = tag("table", tag("thead", head), tag("tbody", *body))
    meanings = "; ".join(": ".join(_COLUMNS[key]) for key in keys if _COLUMNS[key][1])
    key = [tag("p", f"{meanings}.", class_="note")] * explained
    key += [tag("p", WITHHELD, class_="note")] * any(is_withheld(row, "P_LIN") for row in rows)
    when = "note" if len(keys) > _SURE_TO_FIT else "note narrow"
    hint = tag("p", "Scroll the table sideways for more.", class_=when)
    return tag("div", hint, tag("div", whole, class_="scroll", tabindex="0"), *key)


def _style(key: str) -> str:
    return key.lower().lstrip("_") if key in _TEXTS else "number"


def cell(row: dict[str, Any], key: str) -> str:
    value = row.get(key)
    if is_withheld(row, key) or (key == "_interval" and is_withheld(row, "BETA_LIN")):
        return "withheld"
    if value is None:
        return "" if key in ("_word", "_cases", "_odds") else "NA"
    if isinstance(value, str):
        return value
    if key.split("_")[0] in ("P", "Q"):
        return _p_value(value, row.get(f"MLOG10{key}"))
    return f"{value:,}" if isinstance(value, int) else f"{value:.3g}"


def _p_value(p: float, minus_log: float | None) -> str:
    if p > SMALLEST_P:
        return f"{p:.2g}" if p >= 0.001 else f"{p:.1e}"
    if minus_log is None:
        return f"<{SMALLEST_P:g}"
    exponent = math.ceil(minus_log)
    return f"{min(10 ** (exponent - minus_log), 9.9):.1f}e-{exponent}"
