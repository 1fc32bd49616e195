import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from sqlr_cli import InputError
from tests.helpers import assert_met, assert_same, by_name, invoke, summary_of
from validation import counts as validated


@pytest.fixture
def counts(study):
    means = np.geomspace(1, 9000, 120)[:, None] * study.rng.uniform(0.3, 3, 150)
    return pd.DataFrame(study.rng.poisson(means), [f"g{i}" for i in range(120)], study.ids)


def test_raw_counts_become_logs_per_million_whatever_the_filters(study, counts):
    logs = np.log(counts[counts.all(axis=1)])
    ratios = logs.sub(logs.mean(axis=1), axis=0)
    spreads = (ratios - ratios.median()).var(axis=1)
    sizes = np.exp(ratios[spreads <= spreads.median()].median())
    sizes *= stats.gmean(counts.sum() / sizes)
    prior = 2 * sizes / sizes.mean()
    expected = study.scan(expr=np.log2((counts + prior) / (sizes + 2 * prior) * 1e6))
    with_totals = pd.concat([counts, counts[-1:].rename(lambda _: "__no_feature") ** 2])
    results = study.scan(expr=with_totals, extract=["g1", "g90"])
    assert_same(
        expected[expected.FEATURE == "g90"], results[results.FEATURE == "g90"], ["P", "BETA_LIN"]
    )
    assert results.attrs["record"]["chromosome_models"]["few reads"]["features"] == 1
    assert "raw counts, taken as log2 counts per million" in summary_of(results.attrs["record"])
    assert_same(study.scan(expr=counts), study.scan(expr=counts * 1.0, expr_transform="logcpm"))
    as_given = study.scan(expr=counts, expr_transform="none")
    assert_same(as_given, study.scan(expr=counts - 0.5))


@pytest.mark.parametrize(
    ("name", "given", "twin"),
    [
        ("log", lambda g: g, np.log),
        ("log", lambda g: (g - 7).clip(lower=0), np.log1p),
        ("logit", lambda g: special.expit(g - 8), special.logit),
        ("rint", np.round, lambda g: g.rank(axis=1).sub(0.5).div(g.count(axis=1), axis=0).apply(stats.norm.ppf)),
    ],
)  # fmt: skip
def test_each_transform_equals_its_formula(study, name, given, twin):
    genes = given(study.genes.mask(study.rng.random(study.genes.shape) < 0.05))
    before, options = genes.copy(), {"condition": "g5"}
    assert_same(
        study.scan(expr=twin(genes), **options),
        study.scan(expr=genes, expr_transform=name, **options),
    )
    pd.testing.assert_frame_equal(before, genes)


def test_shares_of_none_and_of_all_have_finite_logits(study):
    shares = (study.genes - 7).clip(0, 1)
    assert set(study.scan(expr=shares, expr_transform="logit").STATUS) == {"ok"}


@pytest.mark.parametrize("name", ["log", "logit", "logcpm"])
def test_a_value_outside_the_transform_is_named(study, name):
    study.genes[:] = 0.5
    study.genes.iloc[3, 7] = -2
    with pytest.raises(InputError, match=f"{name} needs .* and g3 has -2"):
        study.scan(expr=study.genes, expr_transform=name)


def test_an_empty_library_and_genotypes_are_refused(study, counts):
    with pytest.raises(InputError, match="'p004' has no counts"):
        study.scan(expr=counts.assign(p004=0))
    with pytest.raises(InputError, match="--expr-transform needs --expr"):
        study.scan(expr_transform="log")


def test_shards_carry_the_transform(study, counts):
    options = {"expr": study.save("counts.tsv", counts, index=True), "threads": 2}
    invoke("scan", *study.arguments(**options, out=study.folder / "whole"))
    invoke("scan", *study.arguments(**options, out=study.folder / "part", shard="1/1"))
    assert (
        "per million"
        in invoke("merge", study.folder / "part", "--out", study.folder / "merged").output
    )
    assert (study.folder / "whole").read_bytes() == (study.folder / "merged").read_bytes()
    assert len(by_name(pd.read_csv(study.folder / "whole", sep="\t"))) == 120


def test_a_trait_that_goes_with_the_depth_finds_nothing():
    assert_met([*validated.depth(genes=4000), *validated.composition(genes=2000)])
