"""Phrases and thresholds that messages and summaries share."""

from collections.abc import Mapping, Sequence

SMALLEST_P = 1e-300  # p-values stop here, and their logs carry on
STAND_IN = "--expr"  # the name of the trait that stands for each gene
WITHHELD = "withheld: it could give away a few samples. The table of results has it."
BENT_BELOW = 0.01  # the P_NONLIN for which a hit's shape is named as a curve


def describe_losses(lost: Mapping[str, int]) -> str:
    ordered = sorted(lost.items(), key=lambda item: -item[1])
    return ", ".join(f"{count:,} ({cause})" for cause, count in ordered if count)


def listing(names: Sequence[str], most: int = 12) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(name[:60] for name in names[:most]) + more


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"


def feature_name(row: Mapping[str, object]) -> str:
    name = str(next(row[key] for key in ("FEATURE", "SET", "SNP") if key in row))
    return f"{name}.{row['MASK']}" if "SET" in row and "MASK" in row else name


def is_variant(row: Mapping[str, object]) -> bool:
    """A matrix may have annotation columns named SNP or CHR."""
    return not row.keys() & {"FEATURE", "SET"}


def is_pair(row: Mapping[str, object]) -> bool:
    """Of a gene, or a set, and a variant."""
    has_variant = row.keys() >= {"CHR", "BP", "SNP", "A1", "A2"}
    return has_variant and not is_variant(row) and bool(row.keys() & {"DISTANCE", "LOCUS"})


def hit_name(row: Mapping[str, object]) -> str:
    if is_pair(row):
        return f"{feature_name(row)}, {row['SNP']} ({row['CHR']}:{row['BP']})"
    return feature_name(row) + (f" ({row['CHR']}:{row['BP']})" if is_variant(row) else "")
