import gzip
import hashlib
import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from tests.helpers import EXAMPLE, invoke, read_results, run_process
from validation.findings import run_program

SSF = ["--format", "ssf", "--build", "hg38"]
LDSC = ["--format", "ldsc"]
MANDATORY = [
    "chromosome", "base_pair_location", "effect_allele", "other_allele", "beta",
    "standard_error", "effect_allele_frequency", "p_value",
]  # fmt: skip


def scanned(study, name="results.tsv", **given):
    out = study.folder / name
    assert invoke("scan", *study.arguments(out=out, **given)).exit_code == 0
    return out


def with_variants(study, changes):
    """`changes` maps a line of the .bim to its CHR, SNP, BP, A1 and A2."""
    bim = study.bed().with_suffix(".bim")
    lines = bim.read_text().splitlines()
    for line, (chromosome, name, *rest) in changes.items():
        lines[line] = "\t".join(map(str, [chromosome, name, 0, *rest]))
    bim.write_text("\n".join(lines) + "\n")
    return bim.with_suffix("")


def metadata(out):
    lines = out.with_name(f"{out.name}-meta.yaml").read_text().splitlines()
    pairs = (line.lstrip(" -").split(": ", 1) for line in lines if line != "samples:")
    return {key: value if key.startswith("date") else json.loads(value) for key, value in pairs}


def test_ssf_pairs_the_linear_effect_with_the_linear_p_value(study):
    results, out = scanned(study, "results.tsv.gz"), study.folder / "ssf.tsv.gz"
    done = run_process("export", results, *SSF, "--ancestry", "European", "--out", out)
    assert done.returncode == 0, done.stderr
    table = pd.read_csv(out, sep="\t")
    assert list(table.columns[:8]) == MANDATORY
    source = read_results(results).sort_values(["CHR", "BP"])
    ours = ["BP", "A1", "A2", "BETA_LIN", "SE_LIN", "EAF", "P_LIN", "N"]
    assert table[[*MANDATORY[1:], "n"]].values.tolist() == source[ours].values.tolist()
    expected = {
        "data_file_md5sum": hashlib.md5(out.read_bytes()).hexdigest(),
        "data_file_name": "ssf.tsv.gz",
        "genome_assembly": "GRCh38",
        "trait_description": ["Y"],
        "adjusted_covariates": ["age", "site", "score"],
        "sample_size": 150,
        "sample_ancestry_category": ["European"],
    }
    assert {key: metadata(out)[key] for key in expected} == expected


def test_ssf_codes_chromosomes_and_counts_what_it_cannot_hold(study):
    study.counts[9] = 1
    changes = {
        0: ("chrX", "rs1", 5, "at", "a"), 1: ("MT", "mito", 7, "A", "C"),
        2: ("PAR1", "rs3", 4, "A", "C"), 4: ("scaffold_9", "rs4", 5, "A", "C"),
        5: ("1", "rs5", 0, "A", "C"), 6: ("1", "rs6", 9, "I", "D"),
    }  # fmt: skip
    results, out = scanned(study, bfile=with_variants(study, changes)), study.folder / "ssf.tsv"
    said = invoke("export", results, *SSF, "--out", out).output
    for cause in ("not tested", "not on chromosomes", "no position", "an allele not"):
        assert f"1 ({cause}" in said
    table = pd.read_csv(out, sep="\t", keep_default_na=False)
    assert len(table) == 36
    last = table[["chromosome", "rsid", "effect_allele"]].tail(3).values.tolist()
    assert last == [[23, "rs3", "A"], [23, "rs1", "AT"], [25, "#NA", "A"]]


def test_ssf_counts_cases_and_controls(study):
    study.traits["Y"] = (study.traits["Y"].rank() > 90).astype(int)
    out = study.folder / "ssf.tsv"
    assert invoke("export", scanned(study), *SSF, "--out", out).exit_code == 0
    found = metadata(out)
    assert (found["case_control_study"], found["case_count"], found["control_count"]) == (
        True, 60, 90,
    )  # fmt: skip


def test_the_gwas_catalog_validator_accepts_ssf(tmp_path):
    results, out = tmp_path / "results.tsv", tmp_path / "ssf.tsv.gz"
    invoke(
        "scan", "--bfile", EXAMPLE / "cohort", "--pheno", EXAMPLE / "traits.tsv", "--out", results
    )
    invoke("export", results, *SSF, "--out", out)
    assert "Data table is valid" in run_program("gwas-ssf", "validate", out, "--min-rows", 1000)


def test_ldsc_has_one_signed_column_that_agrees_with_the_linear_test(study):
    results = scanned(study, bfile=with_variants(study, {0: ("1", ".", 5, "A", "C")}))
    out = study.folder / "ldsc.gz"
    assert "1 (no ID)" in invoke("export", results, *LDSC, "--out", out).output
    table = pd.read_csv(out, sep=r"\s+")
    assert list(table.columns) == ["SNP", "A1", "A2", "N", "Z", "P", "FRQ", "BETA_LIN", "SE_LIN"]
    source = read_results(results).set_index("SNP").loc[table["SNP"]]
    assert len(table) == 39 and list(table["P"]) == list(source["P_LIN"])
    z = np.sign(source["BETA_LIN"]) * stats.norm.isf(source["P_LIN"] / 2)
    np.testing.assert_allclose(table["Z"], z, 1e-4, 1e-5)
    assert run_process("export", results, *LDSC).stdout.encode() == gzip.decompress(
        out.read_bytes()
    )


def test_evidence_beyond_the_smallest_p_value_is_kept(study):
    study.counts[3] = np.nan_to_num(study.counts[3])
    study.traits["Y"] = study.counts[3] + study.rng.normal(0, 1e-3, 150)
    results, out = scanned(study), study.folder / "out.tsv"
    invoke("export", results, *SSF, "--out", out)
    best = pd.read_csv(out, sep="\t").set_index("variant_name").loc["v3"]
    assert best["p_value"] == pytest.approx(1e-300, abs=0) and best["neg_log_10_p_value"] > 350
    invoke("export", results, *LDSC, "--out", out)
    assert 40 < pd.read_csv(out, sep="\t")["Z"].max() < 60


@pytest.mark.parametrize(
    "given, message",
    [
        (lambda study: {"expr": study.matrix()}, "a scan of a matrix"),
        (lambda study: {"pfilter": 0.5}, "without --pfilter"),
        (lambda study: {"chr_set": 29}, "29 autosomes"),
        (lambda study: {"bfile": study.bed(chromosomes=["ctg"] * 40)}, "none of the variants"),
    ],
)
def test_results_that_do_not_fit_the_format_are_refused(study, given, message):
    result = invoke("export", scanned(study, **given(study)), *SSF, "--out", study.folder / "x.tsv")
    assert result.exit_code == 1 and message in result.output
    assert not list(study.folder.glob("*x.tsv*"))


def test_a_refused_export_leaves_every_file_as_it_was(study):
    results, out = scanned(study), study.folder / "out.tsv"
    out.write_text("old")
    results.write_text("".join(results.read_text().splitlines(keepends=True)[:-1]))
    before = {path: path.read_bytes() for path in study.folder.iterdir()}
    for options, message in (
        ([*LDSC, "--out", out], "39 rows, not 40"),
        ([*LDSC, "--out", results], "overwrite the input"),
        (["--format", "ssf", "--out", out], "needs --build"),
        (SSF, "needs --out"),
    ):
        result = invoke("export", results, *options)
        assert result.exit_code and message in result.output
    assert {path: path.read_bytes() for path in study.folder.iterdir()} == before


def test_plink_clumps_the_results_unchanged(study):
    study.counts[9] = 1  # a row of NA
    study.counts[4] = study.counts[3]
    results, out = scanned(study), study.folder / "plink"
    run_program("plink1.9", "--bfile", study.folder / "cohort", "--clump", results, "--out", out)
    best = pd.read_csv(f"{out}.clumped", sep=r"\s+").iloc[0]
    assert {best["SNP"], best["SP2"].removesuffix("(1)")} == {"v3", "v4"}
    assert best["P"] == pytest.approx(read_results(results)["P"][0], rel=0.01, abs=0)


@pytest.mark.parametrize("variant", ["v3", "v20"])
@pytest.mark.parametrize("name", ["results.tsv", "results.tsv.gz"])
def test_an_allele_of_5_mb_is_no_damage(study, variant, name):
    pytest.importorskip("matplotlib")
    bim, allele = study.bed().with_suffix(".bim"), "ACGT" * 1_250_000
    rows = [line.split("\t") for line in bim.read_text().splitlines(True)]
    bim.write_text("".join("\t".join([*r[:4], allele if r[1] == variant else r[4], r[5]]) for r in rows))  # fmt: skip
    study.scan(bfile=bim.with_suffix(""), out=(results := study.folder / name))
    assert invoke("report", results, "--out", page := study.folder / "page.html").exit_code == 0
    assert page.stat().st_size < 2_000_000
    lines = invoke("export", results, "--format", "ldsc").stdout.splitlines()
    assert len({*lines}) == len(lines) == 41 and sum(allele in line for line in lines) == 1
