"""The columns of `sqlr loci` that follow those of a signal's lead."""

import pyarrow as pa

from sqlr_cli.results.columns import minus_log10, p_value

_CURVES = {
    "dominant": "One copy of the minor allele has more than half the effect of two.",
    "recessive": "One copy of the minor allele has less than half the effect of two.",
    "overdominant": "Heterozygotes lie above or below both homozygotes.",
    "interaction": "The variants together do more than the sum of their own curves.",
    "modified": "The effect changes with the column of --interaction.",
    "biallelic": "People with two hits in the set differ by more than its burden explains.",
    "curved": "The variants together bend, by their own curves.",
}
BENDS = tuple(_CURVES)
VERDICTS = _CURVES | {
    "additive": "No clear bend.",
    "neighbour": "It bends alone, but the lines of its neighbours explain that.",
    "scale": "It bends, but not on another scale of the trait.",
    "spread": "The trait's spread differs, and its mean does not clearly.",
    "few": "A genotype has too few people for a shape to be told.",
}
SIGNAL_SCHEMA = pa.schema({
    "LOG_P_COND": pa.float64(), "LOG_P_NONLIN_COND": pa.float64(), "SHAPE": pa.string(),
    "CREDIBLE_SET": pa.string(), "GENE": pa.string(), "GENE_DISTANCE": pa.int64(),
    "N_CREDIBLE": pa.int64(), "PIP": pa.float64(), "MINOR": pa.string(), "DOMINANCE": pa.float64(),
    "DOMINANCE_LOW": pa.float64(), "DOMINANCE_HIGH": pa.float64(), "N_HITS": pa.int64(),
    "LOCUS_START": pa.int64(), "LOCUS_END": pa.int64(),
})  # fmt: skip


def signal_columns(rows: list[dict[str, object]]) -> dict[str, object]:
    table = pa.Table.from_pylist(rows, SIGNAL_SCHEMA)
    columns: dict[str, object] = {
        name.removeprefix("LOG_"): p_value(column.to_numpy()) if "LOG_" in name else column
        for name, column in zip(table.column_names, table.columns)
    }
    return columns | {"MLOG10P_COND": minus_log10(table["LOG_P_COND"].to_numpy())}
