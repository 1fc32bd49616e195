"""The record, the shards and the page are shared, and tables are opened in spreadsheets."""

import json

import numpy as np
import pandas as pd
import pytest

import sqlr_cli
from sqlr_cli.algebra.basis import intercept
from sqlr_cli.association.curves import describe_shape
from tests.helpers import by_name, invoke, read_results

N = 150
RNG = np.random.default_rng(2)
COMMON = np.arange(N) % 2
# The feature, whether it is a genotype, and another sample that sample 0 must pass for.
FEW = {
    "one homozygote": (np.r_[2, COMMON[1:]], True, 1),
    "four homozygotes": (np.r_[[2] * 4, COMMON[4:]], True, 5),
    "one carrier": (np.r_[1, np.zeros(N - 1)], True, 1),
    "two heterozygotes between": (np.r_[1, 1, [0] * 100, [2] * 48], True, 2),
    "one uncertain dosage": (np.r_[0.4, np.arange(1, N) % 3], True, 3),
    "a rare genotype among dosages": (np.r_[1.9, COMMON[1:] * RNG.uniform(0.9, 1, N - 1)], True, 1),
    "counts in a matrix": (np.r_[2, COMMON[1:]], False, 1),
    "a value between two common ones": (np.r_[0.7, COMMON[1:]], False, 1),
    "a gene that one sample expresses": (np.r_[7.5, np.zeros(N - 1)], False, 1),
    "a value below a common one": (np.r_[-3, COMMON[1:]], False, 2),
}  # fmt: skip


def shape_of(x, y, is_genotype):
    return describe_shape(intercept(len(y)), y - y.mean(), x.astype(float), 8, is_genotype, 5)


def numbers(shape, keys=("x", "mean", "se", "fitted")):
    points = [*shape["groups"], *shape.get("curve", [])]
    return [*shape["line"].values(), *(p[key] for p in points for key in keys if key in p)]


@pytest.mark.parametrize("case", FEW)
def test_a_shape_is_the_same_whichever_of_a_large_group_has_a_rare_samples_trait(case):
    x, is_genotype, other = FEW[case]
    y = np.random.default_rng(1).normal(size=N)
    swapped, y[0] = y.copy(), 9
    swapped[[0, other]] = y[other], y[0]
    first, second = shape_of(x, y, is_genotype), shape_of(x, swapped, is_genotype)
    assert 1 <= first["pooled"] <= 4
    if "dosages" in case:  # their line follows each one's own, but has no more of the rare sample
        first["line"] = second["line"] = {}
    np.testing.assert_allclose(numbers(first), numbers(second), atol=1e-9)
    assert all(group["n"] >= 5 or "mean" not in group for group in first["groups"])


@pytest.mark.parametrize("rest", [np.zeros(N - 1), COMMON[1:], RNG.normal(size=N - 1)])
def test_a_shape_holds_no_trace_of_one_extreme_value_of_the_feature(rest):
    y = np.random.default_rng(1).normal(size=N)
    first, second = (numbers(shape_of(np.r_[x, rest], y, False)) for x in (1e3, 2e3))
    np.testing.assert_allclose(first, second, atol=1e-9)


@pytest.mark.parametrize("n", [4, 9, 12, 23, 64, 137])
def test_the_curve_and_the_bins_cannot_tell_neighbours_apart(n):
    """Whatever sums of the trait they give, at least five samples have the same weights in all."""
    x = np.random.default_rng(n).normal(size=n)
    shapes = [shape_of(x, unit, False) | {"line": {}} for unit in np.eye(n)]
    weights = np.array([[0, *numbers(shape, ("mean", "fitted"))] for shape in shapes])
    alike = (np.abs(weights[:, None] - weights).max(axis=2) < 1e-6).sum(axis=1)
    assert alike.min() >= min(n, 5)


def test_a_shape_of_large_groups_is_exact():
    x, y = np.arange(N) % 3, np.random.default_rng(1).normal(size=N)
    shape, expected = shape_of(x, y, True), pd.Series(y - y.mean()).groupby(x).agg(["mean", "sem"])
    np.testing.assert_allclose([(g["mean"], g["se"]) for g in shape["groups"]], expected)
    np.testing.assert_allclose(list(shape["line"].values()), np.polyfit(x, y - y.mean(), 1))


def test_the_record_withholds_what_would_solve_for_a_rare_genotype(study):
    study.counts[3] = np.r_[2, 2, COMMON[2:]]
    study.counts[30] = np.arange(N) == 7
    study.traits["Y"] = 2 * study.counts[3] + 25 * study.counts[30] + study.rng.normal(size=N)
    results = study.scan()
    record = results.attrs["record"]
    (pooled,) = (hit for hit in record["top_hits"] if hit["SNP"] == "v3")
    assert [pooled[name] for name in ("BETA_LIN", "P_LIN", "P_NONLIN")] == [None] * 3
    assert [(hit["SNP"], hit["BETA_LIN"]) for hit in record["linear_only_hits"]] == [("v30", None)]
    assert by_name(results).BETA_LIN[["v3", "v30"]].notna().all()


@pytest.mark.parametrize("more", [{}, {"shard": "1/1"}])
@pytest.mark.parametrize("column", ["PAT", "mother", "barcode"])
def test_no_option_or_factor_puts_an_id_in_a_record_or_a_shard(study, column, more):
    names = [f"tube{i:03}" for i in range(N)] if column == "barcode" else study.ids[:10] * 15
    study.traits[column], study.traits["visit"] = names, "first"
    where = ["visit=first", *(f"{column}={name}" for name in names[:8] + names[10:30] * (column == "barcode"))]  # fmt: skip
    covariates = {} if column == "barcode" else {"covar_name": column}
    out = study.folder / "shared"
    given = study.arguments(where=where, pheno_name="Y", out=out, **covariates, **more)
    assert invoke("scan", *given).exit_code == 0
    written = b"".join(path.read_bytes() for path in study.folder.glob("shared*"))
    assert b"visit=first" in written and f"{column}=(withheld)".encode() in written
    assert not [name for name in names if name.encode() in written]


def test_a_screen_keeps_ids_out_of_its_record_too(study):
    study.traits["twin"] = study.ids
    where = [f"twin={name}" for name in study.ids[:60]]
    steps = sqlr_cli.screen(**study.options(where=where, pheno_name="Y", bootstraps=100))
    assert "p0" not in json.dumps(steps.attrs["record"]).replace(str(study.folder), "")


FORMULAS = ["-A1", "+cmd", "-2+3", "+1 +A1", "-x y", "-1e5e", " =A1", "-SUM"]
PLAIN = ["-", "+", "-1.5e-3", "+12"]


@pytest.mark.parametrize("command", ["scan", "screen"])
def test_no_name_is_written_as_a_formula(study, command):
    study.genes.index = FORMULAS + PLAIN
    out = study.folder / "out.tsv"
    target = {"out": out} if command == "scan" else {"marginal": out, "bootstraps": 100}
    getattr(sqlr_cli, command)(**study.options(expr=study.genes, **target))
    written = {name.replace("' ", "'") for name in pd.read_csv(out, sep="\t", dtype=str).FEATURE}
    assert written == {*PLAIN, *(f"'{name.strip()}" for name in FORMULAS)}


def test_an_export_keeps_a_lone_minus_and_writes_no_formula(study):
    bim = study.bed().with_suffix(".bim")
    bim.write_text(bim.read_text().replace("v0\t0\t1000\tA", "-v\t0\t1000\t-"))
    results, out = study.folder / "results.tsv", study.folder / "ldsc.tsv"
    study.scan(bfile=bim.with_suffix(""), out=results)
    assert invoke("export", results, "--format", "ldsc", "--out", out).exit_code == 0
    assert by_name(read_results(out)).A1["'-v"] == "-"
