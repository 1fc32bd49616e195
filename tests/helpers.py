"""A small study whose files a test can alter, and ways to run and compare scans."""

import subprocess
import sys
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
from click.testing import CliRunner

import sqlr_cli
from sqlr_cli.cli.main import sqlr
from sqlr_cli.results.record import ScanRecord
from sqlr_cli.results.summary import summary

ROOT = Path(__file__).parent.parent
EXAMPLE = ROOT / "example_data"
SQLR = [sys.executable, "-m", "sqlr_cli"]
P_COLUMNS = ["P", "Q", "P_NONLIN", "P_LIN"]


def write_bed(prefix, counts, ids, chromosomes=None, sex=None, families=None):
    """Written bit by bit from the format's description. `counts` is [variant, sample]."""
    codes = {2: 0b00, 1: 0b10, 0: 0b11}
    with open(f"{prefix}.bed", "wb") as bed:
        bed.write(bytes([0x6C, 0x1B, 0x01]))
        for row in counts:
            number = sum(codes.get(count, 0b01) << 2 * i for i, count in enumerate(row))
            bed.write(number.to_bytes((len(row) + 3) // 4, "little"))
    chromosomes = chromosomes or [1 + 2 * i // len(counts) for i in range(len(counts))]
    bim = [f"{c}\tv{i}\t0\t{1000 * (i + 1)}\tA\tG\n" for i, c in enumerate(chromosomes)]
    Path(f"{prefix}.bim").write_text("".join(bim))
    people = zip(ids if families is None else families, ids, [0] * len(ids) if sex is None else sex)
    Path(f"{prefix}.fam").write_text("".join(f"{f} {i} 0 0 {s} -9\n" for f, i, s in people))
    return prefix


class Study:
    """150 people, 40 variants and 12 genes. v3 and g2 affect Y."""

    def __init__(self, folder, n=150, seed=5):
        self.folder, self.rng = folder, np.random.default_rng(seed)
        rng = self.rng
        self.ids = [f"p{i:03}" for i in range(n)]
        self.counts = rng.binomial(2, rng.uniform(0.1, 0.9, (40, 1)), (40, n)).astype(float)
        genes = np.round(rng.normal(8, 1, (12, n)), 4)
        self.genes = pd.DataFrame(
            genes, pd.Index([f"g{i}" for i in range(12)], name="gene"), self.ids
        )
        age = rng.integers(20, 80, n)
        y = 1500 + self.counts[3] + (genes[2] - 8) ** 2 + 0.02 * age + rng.normal(size=n)
        self.counts[rng.random(self.counts.shape) < 0.02] = np.nan
        people = {"FID": self.ids, "IID": self.ids}
        self.traits = pd.DataFrame({**people, "Y": np.round(y, 4)})
        site = rng.choice(["north", "south", "west"], n)
        score = np.round(rng.normal(size=n), 4)
        self.covariates = pd.DataFrame({**people, "age": age, "site": site, "score": score})

    def save(self, name, content, **options):
        path = self.folder / name
        if isinstance(content, pd.DataFrame):
            content.to_csv(path, **{"sep": "\t", "index": False, "na_rep": "NA", **options})
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def bed(self, name="cohort", **options):
        return write_bed(self.folder / name, **{"counts": self.counts, "ids": self.ids, **options})

    def matrix(self):
        return self.save("genes.tsv", self.genes, index=True)

    def options(self, **given):
        if not given.keys() & {"bfile", "pfile", "vcf", "bgen", "expr", "genotypes"}:
            given["bfile"] = self.bed()
        if "pheno" not in given:
            given["pheno"] = self.save("traits.tsv", self.traits)
        if "covar" not in given:
            given["covar"] = self.save("covariates.tsv", self.covariates)
        return given

    def scan(self, **given):
        return sqlr_cli.scan(**self.options(**given))

    def arguments(self, **given):
        return flags(**self.options(**given))


def flags(**options):
    words = []
    for name, value in options.items():
        for item in value if isinstance(value, list) else [value] * (value is not None):
            words += [f"--{name.replace('_', '-')}", *([] if item is True else [str(item)])]
    return words


def invoke(*arguments):
    """Run the CLI in this process. A traceback fails the test."""
    return CliRunner().invoke(sqlr, [str(a) for a in arguments], catch_exceptions=False)


def run_process(*arguments, **options):
    command = [*SQLR, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)


def read_results(path):
    return pd.read_csv(path, sep="\t", dtype={"CHR": str, "SNP": str})


def by_name(results):
    return results.set_index("SNP" if "SNP" in results else results.columns[1]).sort_index()


def assert_same(first, second, columns=None, tolerance=1e-6):
    """The same features with the same numbers; p-values on the log scale."""
    first, second = by_name(first), by_name(second)
    assert list(first.index) == list(second.index)
    for name in columns or [c for c in first.columns if c in second.columns and c != "RANK"]:
        a, b = first[name], second[name]
        if a.dtype.kind not in "fi":
            assert list(a) == list(b), name
        elif name in P_COLUMNS:
            np.testing.assert_allclose(
                np.log(a), np.log(b), tolerance, 10 * tolerance, err_msg=name
            )
        else:
            np.testing.assert_allclose(a, b, tolerance, tolerance * a.abs().median(), err_msg=name)


def assert_met(findings):
    findings = list(findings)
    assert findings
    assert [str(finding) for finding in findings if not finding.met] == []


def typed(record):
    return msgspec.convert(record, ScanRecord)


def summary_of(record):
    return summary(typed(record))
