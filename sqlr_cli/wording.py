"""Phrases that messages and summaries share."""

from collections.abc import Mapping, Sequence


def describe_losses(lost: Mapping[str, int]) -> str:
    ordered = sorted(lost.items(), key=lambda item: -item[1])
    return ", ".join(f"{count:,} ({cause})" for cause, count in ordered if count)


def listing(names: Sequence[str], most: int = 12) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(name[:60] for name in names[:most]) + more


def hit_name(hit: Mapping[str, object]) -> str:
    if "SNP" in hit:
        return f"{hit['SNP']} ({hit['CHR']}:{hit['BP']})"
    return str(hit.get("FEATURE", hit.get("SET")))
