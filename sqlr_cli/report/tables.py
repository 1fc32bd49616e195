"""Hits and steps as HTML tables."""

import math
from typing import Any

from sqlr_cli.messages.wording import SMALLEST_P
from sqlr_cli.report.markup import Html, tag

# The heading and meaning of each column, in order. A table shows those that its rows have.
# The page's own begin with _, as no annotation column does.
_COLUMNS = {
    "RANK": ("Rank", ""),
    "STEP": ("Step", ""),
    "_name": ("Name", ""),
    "P_GENE": ("P gene", "for the gene's whole window"),
    "P": ("P", "the p-value of the association"),  # early, or a phone would cut off its exponent
    "_word": ("Shape", ""),
    "SELECTED": ("Selected", ""),
    "CD": ("CD", "cumulative divergence, given the steps before"),
    "CUTOFF": ("Cutoff", "what CD had to exceed"),
    "Q": ("Q", "the false discovery rate"),
    "P_LIN": ("P linear", "the test of a straight line"),
    "P_NONLIN": ("P bend", "for a departure from a line"),
    "Q_NONLIN": ("Q bend", "its false discovery rate, allowing for the choice of the lead"),
    "BETA_LIN": ("Slope", "the linear effect of one unit, or one copy of A1"),
    "PEAK": ("Peak", "where in the cycle the first wave is highest"),
    "SIZE": ("Features", ""),
    "N": ("N", ""),
    "_lead": ("Variant", ""),
    "_distance": ("Distance", "in bases, from the gene"),
    "_place": ("Position", ""),
    "_alleles": ("A1/A2", ""),
    "_nearby": ("Nearby", "further top hits of this peak"),
}
_TEXTS = ("_name", "_word", "SELECTED", "_lead", "_place", "_alleles")
_P_VALUES = ("P", "P_GENE", "Q", "P_LIN", "P_NONLIN", "Q_NONLIN")


def table(rows: list[dict[str, Any]], explained: bool = True) -> Html:
    keys = [key for key in _COLUMNS if any(row.get(key) is not None for row in rows)]
    head = tag("tr", *(tag("th", _COLUMNS[key][0], class_=_style(key)) for key in keys))
    body = (tag("tr", *(tag("td", cell(row, k), class_=_style(k)) for k in keys)) for row in rows)
    whole = tag("table", tag("thead", head), tag("tbody", *body))
    meanings = "; ".join(": ".join(_COLUMNS[key]) for key in keys if _COLUMNS[key][1])
    key = [tag("p", f"{meanings}.", class_="note")] * explained
    hint = tag("p", "Scroll the table sideways for more.", class_="note narrow")
    return tag("div", hint, tag("div", whole, class_="scroll", tabindex="0"), *key)


def _style(key: str) -> str:
    return key.lower().lstrip("_") if key in _TEXTS else "number"


def cell(row: dict[str, Any], key: str) -> str:
    value = row.get(key)
    if value is None:
        return "" if key in ("_word", "_nearby") else "NA"
    if isinstance(value, str):
        return value
    if key in _P_VALUES:
        return _p_value(value, row.get(f"MLOG10{key}"))
    return f"{value:,}" if isinstance(value, int) else f"{value:.3g}"


def _p_value(p: float, minus_log: float | None) -> str:
    if p > SMALLEST_P:
        return f"{p:.2g}" if p >= 0.001 else f"{p:.1e}"
    if minus_log is None:
        return f"<{SMALLEST_P:g}"
    exponent = math.ceil(minus_log)
    return f"{min(10 ** (exponent - minus_log), 9.9):.1f}e-{exponent}"
