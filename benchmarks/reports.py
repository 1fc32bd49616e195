"""The report of a very large scan."""

import json
import sys

import numpy as np
import pyarrow as pa
from pyarrow import csv

from benchmarks.data import FOLDER, OUT, genotypes, sqlr
from benchmarks.timing import SQLR, Case, run

_CHUNK = 500_000
_READ = """import sys; from pyarrow import csv
for _ in csv.open_csv(sys.argv[1], parse_options=csv.ParseOptions(delimiter="\\t")): pass"""


def enlarge(small, large, rows):
    """The top hits of the real scan `small`, followed by made-up null rows; and a record to fit."""
    record = json.loads(small.with_name(f"{small.name}.json").read_text())
    table = csv.read_csv(small, parse_options=csv.ParseOptions(delimiter="\t"))
    top = table[: np.count_nonzero(table["MLOG10P"].to_numpy() > np.log10(2 * rows))]
    options = csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")
    with open(small, "rb") as source, open(large, "wb") as file:
        file.writelines(source.readlines()[: 1 + len(top)])
        for start in range(len(top), rows, _CHUNK):
            ranks = np.arange(start, min(start + _CHUNK, rows)) + 1
            csv.write_csv(_null_rows(table.drop_null(), ranks, rows), file, options)
    record["features"] |= {"tested": rows, "untested": {}}
    record["top_hits"] = [hit for hit in record["top_hits"] if hit["RANK"] <= len(top)]
    large.with_name(f"{large.name}.json").write_text(json.dumps(record))


def _null_rows(real, ranks, rows):
    rng, size = np.random.default_rng(ranks[0]), len(ranks)
    minus_log = -np.log10((ranks - 0.5) / rows)
    made = {
        "RANK": ranks,
        "CHR": rng.integers(1, 23, size),
        "BP": rng.integers(1, 10**8, size),
        "MLOG10P": minus_log.round(5),
        "MLOG10P_LIN": (minus_log * rng.uniform(0, 1.2, size)).round(5),
    }
    copied = real.take(rng.integers(len(real), size=size))
    return pa.table({name: made.get(name, copied[name]) for name in real.column_names})


def ten_million_rows():
    large = FOLDER / "ten-million.tsv"
    if not large.with_name(f"{large.name}.json").exists():
        folder, small = genotypes(5000, 2000), FOLDER / "small.tsv"
        run(sqlr(folder, "--bfile", folder / "cohort", out=small))
        enlarge(small, large, 10**7)
    ours = [*SQLR, "report", large, "--quiet", "--out", f"{OUT}.html"]
    return ours, [sys.executable, "-c", _READ, large]


CASES = [Case("report: 10,000,000 rows", "Arrow, reading only", ten_million_rows, 1 / 3, 1024)]
