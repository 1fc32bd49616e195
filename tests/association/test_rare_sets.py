"""`--sets` with `--max-maf`, beside plain regressions and SKAT-O, and REGENIE's files."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats

import sqlr_cli
from sqlr_cli.kernels.quadratic import quadratic_deviate
from sqlr_cli.messages.errors import InputError
from tests.helpers import assert_met, assert_same, by_name
from validation import rare
from validation.cohorts import scan

N = 2000
GENE = {"sets": {"gene": [f"v{i}" for i in range(30)]}, "max_maf": 0.01}


@pytest.fixture
def rng():
    return np.random.default_rng(3)


def test_the_burden_is_that_of_a_regression(rng):
    counts, age = rare.draw_gene(rng, N, 30), rng.normal(size=N)
    burden = (1 - counts.mean(axis=1) / 2) ** 24 @ counts
    trait = burden / 2 + age + rng.normal(size=N)
    fit = sm.OLS(trait, sm.add_constant(np.c_[burden, age])).fit()
    counts[::3] = 2 - counts[::3]  # the minor allele need not be the counted one
    found = scan(trait, {"age": age}, calls=counts, **GENE).iloc[0]
    assert [found.BETA_BURDEN, found.SE_BURDEN] == pytest.approx([fit.params[1], fit.bse[1]], 1e-4)
    assert np.log(found.P_LIN) == pytest.approx(np.log(fit.pvalues[1]), 1e-3)
    assert found.N_CARRIERS == np.count_nonzero(burden)


@pytest.mark.parametrize(("df", "value"), [(1, 4.0), (5, 30.0), (40, 35.0), (40, 200.0)])
def test_the_tail_of_equal_weights_is_a_chi_square(df, value):
    found = stats.norm.logsf(quadratic_deviate(np.full(df, 3.0), 3 * value))
    assert found == pytest.approx(stats.chi2.logsf(value, df), rel=0.02)


def test_its_power_is_skat_os_and_more_for_two_hits():
    assert_met(rare.power(8, ["two hits"]))


@pytest.mark.parametrize("name", ["log-normal", "1% cases"])
def test_null_genes_are_calibrated(name):
    for column, tail in rare._null_tails(name, 5000, 1, 0, 150).items():
        assert_met([tail.rate_finding(column, 0.01, 1.3)])


def test_variants_that_are_private_to_multiplex_families_are_calibrated():
    assert_met(rare.multiplex_families(1, 6, 600, 25))


def test_two_variants_of_one_haplotype_are_one_hit(rng):
    counts = rare.draw_gene(rng, N, 30)
    counts[:2] = np.arange(N) < 30
    found = scan(2 * counts[0] + rng.normal(size=N), calls=counts, **GENE).iloc[0]
    assert found.P < 1e-10 and found.N_BIALLELIC == np.sum(counts[1:].sum(axis=0) > 1)


def test_a_batch_that_lacks_a_gene_makes_no_burden(rng):
    counts, is_lacking = rare.draw_gene(rng, N, 30), np.arange(N) < 800
    counts[:, is_lacking] = 3
    assert scan(2 * is_lacking + rng.normal(size=N), calls=counts, **GENE).P_BURDEN[0] > 0.01


def test_a_strong_burden_is_not_called_biallelic(rng):
    counts = rare.draw_gene(rng, N, 120)
    traits = 1.5 * counts.sum(axis=0) + rng.normal(size=(40, N))
    sets = {"gene": [f"v{i}" for i in range(120)]}
    found = scan(traits, calls=counts, sets=sets, max_maf=0.01)
    assert found.P.max() < 1e-20 and np.sum(found.P_BIALLELIC < 0.05) <= 5


@pytest.fixture
def masked(study):
    """v0 to v19 are gene A's and v20 to v39 B's. Every fourth is a loss, and v39 has no line."""
    study.counts = rare.draw_gene(study.rng, 150, 40, 0.05)
    lists = (",".join(f"v{i}" for i in range(first, first + 20)) for first in (0, 20))
    kinds = ["LoF", "missense", "missense", "synonymous"]
    files = {
        "sets": "A 1 1000 {}\nB 2 21000 {}\n".format(*lists),
        "annotations": "".join(f"v{i} {'AB'[i // 20]} {kinds[i % 4]}\n" for i in range(39)),
        "masks": "M1 LoF\nM2 LoF,missense\nM3 NULL\n",
    }

    def run(**changes):
        paths = {name: study.save(name, changes.get(name, str)(x)) for name, x in files.items()}
        return study.scan(**paths, max_maf=0.1)

    return run


def test_each_gene_and_mask_is_the_set_of_its_variants(study, masked):
    found = masked()
    sizes = {("A", "M1"): 5, ("A", "M2"): 15, ("A", "M3"): 0, ("B", "M3"): 1}
    assert sizes.items() <= found.set_index(["SET", "MASK"]).SIZE.to_dict().items()
    sets = {"A": [f"v{i}" for i in range(0, 20, 4)], "B": [f"v{i}" for i in range(20, 40, 4)]}
    plain = study.scan(sets=sets, max_maf=0.1)
    assert_same(found.query("MASK == 'M1'"), plain, ["P", "BETA_BURDEN", "N_CARRIERS"])


@pytest.mark.parametrize(
    "changes",
    [
        {"annotations": lambda x: x.replace(" A ", " A domain1 ").replace(" B ", " B domain2 ")},
        {"annotations": lambda x: x.replace("\n", " 0.5\n")},
        dict.fromkeys(["sets", "annotations", "masks"], lambda x: "\ufeff# made by hand\r\n" + x.replace(" ", "\t").replace("\n", "\r\n")),
    ],
)  # fmt: skip
def test_other_forms_of_the_files_give_the_same(masked, changes):
    pd.testing.assert_frame_equal(masked(**changes), masked())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"masks": lambda x: x + "M1 missense\n"}, "line 4: the mask 'M1' is listed twice"),
        ({"masks": lambda x: "M1 pLoF\n"}, "No mask"),
        ({"annotations": lambda x: x + "v0 A missense\n"}, "'v0' two categories"),
        ({"annotations": lambda x: x.replace("v", "rs")}, "annotates no variant"),
        ({"annotations": lambda x: x.replace("LoF", "lof", 1)}, "'lof' and .* 'LoF'"),
        ({"sets": lambda x: x + "C 3\n"}, "line 3"),
    ],
)
def test_files_that_contradict_themselves_are_refused(masked, changes, message):
    with pytest.raises(InputError, match=message):
        masked(**changes)


def test_a_misspelt_category_gets_a_warning(masked, caplog):
    masked(masks=lambda x: x.replace("M1 LoF", "M1 pLoF"))
    assert "no variant has" in caplog.text and "pLoF" in caplog.text


def test_a_pgen_gives_what_a_bed_gives(tmp_path, rng):
    given = rare.write_genes(tmp_path / "genes", [30], N, np.random.default_rng(1))
    counts, trait = rare.draw_gene(np.random.default_rng(1), N, 30), rng.lognormal(size=N)
    listed, packed = scan(trait, **given), scan(trait, calls=counts, **GENE)
    assert_same(listed.assign(SET="gene"), packed)


def test_max_maf_alone_is_a_filter(study):
    found, every = by_name(study.scan(max_maf=0.3)), by_name(sqlr_cli.scan(**study.options()))
    assert list(found.index) == list(every.index[np.abs(every.EAF - 0.5) >= 0.2])
