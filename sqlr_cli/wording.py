"""Phrases and thresholds that messages and summaries share."""

from collections.abc import Mapping, Sequence
from typing import Any

SMALLEST_P = 1e-300  # p-values stop here, and their logs carry on
BENT_BELOW = 0.01  # the P_NONLIN for which a hit's shape is named as a curve


def describe_losses(lost: Mapping[str, int]) -> str:
    ordered = sorted(lost.items(), key=lambda item: -item[1])
    return ", ".join(f"{count:,} ({cause})" for cause, count in ordered if count)


def listing(names: Sequence[str], most: int = 12) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(name[:60] for name in names[:most]) + more


def linear_test(record: Mapping[str, Any]) -> str:
    """What the `_LIN` columns hold."""
    kind = record.get("null_model", {}).get("kind")
    return {"logistic": "score test", "mixed": "Wald test"}.get(kind, "F-test")


def hit_name(hit: Mapping[str, object]) -> str:
    if "FEATURE" in hit or "SET" in hit:
        return str(hit.get("FEATURE", hit.get("SET")))
    return f"{hit['SNP']} ({hit['CHR']}:{hit['BP']})"
