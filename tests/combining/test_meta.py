"""`sqlr meta`: alleles, curves, older results, and what it refuses."""

import numpy as np
import pandas as pd
import pytest

import sqlr_cli
from tests.helpers import ROOT, Study, assert_met, assert_same, by_name, invoke, read_results
from validation import meta

_OPPOSITE = {"A": "T", "G": "C"}
_TESTS = ["P", "P_NONLIN", "P_LIN", "P_HET", "BETA_LIN", "BETA_DOM", "EAF", "N_HOM"]


@pytest.fixture
def studies(tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
    first, second = Study(tmp_path / "a", 300), Study(tmp_path / "b", 300)
    second.counts = second.counts[:, second.rng.permutation(300)]
    return first, second


def test_the_linear_columns_are_metafors():
    assert_met(meta.beside_metafor())


def test_it_keeps_the_pooled_evidence():
    assert_met(meta.evidence((600, 400, 1000), 4))


def test_skewed_traits_are_calibrated():
    assert_met(meta.calibration(1, 3000, ["skewed"]))


def test_swapped_alleles_and_the_other_strand_change_nothing(studies):
    first, second = studies
    scan = first.scan()
    plain = sqlr_cli.meta([scan, second.scan()])
    second.counts = 2 - second.counts
    turned = second.scan().assign(A1="C", A2="T", CHR=lambda x: "chr" + x.CHR)
    found = sqlr_cli.meta([scan, turned])
    assert_same(found, plain, _TESTS, 1e-4)
    assert set(found.ALLELE_NOTE) == {"strand flipped"} and plain.ALLELE_NOTE.isna().all()


def test_absent_and_mismatched_variants_are_kept_and_named(studies):
    first, second = (study.scan() for study in studies)
    second.loc[second.SNP == "v2", ["SNP", "A1"]] = "other", "C"
    found = by_name(sqlr_cli.meta([first, second[second.SNP != "v1"]]))
    assert found.COHORTS[["v0", "v1", "v2", "other"]].tolist() == [2, 1, 1, 1]
    assert found.ALLELE_NOTE.v2 == "other alleles in another cohort"
    assert found.DIRECTIONS.v1[2] == "?"
    assert found.MLOG10P.v1 == pytest.approx(by_name(first).MLOG10P.v1, abs=0.02)


def test_matrices_combine_with_their_curves(studies, tmp_path):
    studies[1].traits["Y"] += studies[1].rng.normal(size=300)
    paths = [study.folder / "genes.out.tsv.gz" for study in studies]
    alone = [
        by_name(study.scan(expr=study.matrix(), out=out)) for study, out in zip(studies, paths)
    ]
    assert invoke("meta", *paths, "--out", tmp_path / "both.tsv").exit_code == 0
    best = read_results(tmp_path / "both.tsv").iloc[0]
    assert best.FEATURE == "g2" and best.P_NONLIN < min(own.P_NONLIN.g2 for own in alone)


def test_results_of_format_1_combine_for_the_line(caplog):
    old = read_results(path := ROOT / "tests/stored/format1.tsv")
    found = by_name(sqlr_cli.meta([path, old.assign(N=old.N + 1)]))
    assert "the line alone" in caplog.text and found.P_NONLIN.isna().all()
    np.testing.assert_allclose(found.SE_LIN * 2**0.5, by_name(old).SE_LIN[found.index], 1e-4)


def test_what_would_mislead_is_refused(studies):
    first, second = studies
    cases = second.traits.assign(Y=1 * (second.traits.Y > second.traits.Y.median()))
    for other, cause in (
        (first.scan(), "the same results"),
        (second.scan(pfilter=0.2), "--pfilter"),
        (second.scan(pheno=cases), "only one is case/control"),
        (second.scan(expr=second.matrix()), "of a matrix"),
        (second.scan().assign(BP=lambda x: x.BP + 1), "shares no row"),
        (pd.DataFrame({"P": [1]}), "no column"),
    ):
        with pytest.raises(sqlr_cli.InputError, match=cause):
            sqlr_cli.meta([first.scan(), other])


def test_rare_variants_have_no_bias_among_few_cases():
    rng = np.random.default_rng(2)
    counts = meta.drawn_counts(rng, rng.uniform(0.005, 0.02, 500), [400] * 8, 0)
    found = sqlr_cli.meta([meta.scanned(own, 1.0 * (rng.random(400) < 0.1)) for own in counts])
    assert abs((found.BETA_LIN / found.SE_LIN).mean()) < 0.2


def test_other_units_and_another_order_leave_p_as_it_is(studies, caplog, tmp_path):
    first, second = studies
    plain = sqlr_cli.meta([first.scan(), second.scan()])
    second.traits["Y"] *= 40
    found = sqlr_cli.meta([first.scan(), second.scan().sample(frac=1, random_state=0)])
    assert_same(found, plain, ["P", "P_NONLIN"], 1e-4)
    assert found[["P_LIN", "P_HET"]].isna().all(axis=None) and "units" in caplog.text
    pytest.importorskip("matplotlib")
    sqlr_cli.report(found, out=tmp_path / "page.html")


def test_an_interaction_that_is_coded_both_ways_has_no_pooled_estimate(studies):
    for sign, study in zip((1, -1), studies):
        study.covariates["sex"] = sign * (sex := np.arange(300) % 2)
        study.traits["Y"] = 2 * np.nan_to_num(study.counts[0]) * sex + study.rng.normal(size=300)
    found = by_name(sqlr_cli.meta([study.scan(interaction="sex") for study in studies]))
    assert np.isnan(found.BETA_INT.v0) and found.P_INT.v0 < 1e-8 and found.BETA_INT.count() == 39
