import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st

from sqlr_cli import InputError
from tests.helpers import assert_met, assert_same, by_name, invoke, summary_of
from tests.pages.test_report import report
from validation import outcomes


@pytest.fixture
def table(study):
    """g1 follows age, g4 bends with it, g6 follows the site and g8 the hour."""
    table = study.covariates.assign(hour=study.rng.uniform(-6, 18, 150).round(2))
    table["status"] = np.where(study.rng.random(150) < 0.4, "case", "control")
    study.genes.loc["g1"] += 0.04 * table.age.values
    study.genes.loc["g4"] += ((table.age.values - 50) / 15) ** 2
    study.genes.loc["g6"] += 1.5 * (table.site.values == "south")
    study.genes.loc["g8"] += 1.5 * np.cos((table.hour.values - 20) * np.pi / 12)
    return table


def options(study, table, predictor, **more):
    return {"expr": study.genes, "pheno": table, "covar": None, "predictor": predictor} | more


@pytest.mark.parametrize(
    ("predictor", "terms", "more", "best"),
    [
        ("age", "age", {}, "g1"),
        ("status", "I(status == 'case')", {}, "g0"),
        ("site", "site", {}, "g6"),
        ("hour", "np.cos(hour * np.pi / 12) + np.sin(hour * np.pi / 12)", {"period": 24}, "g8"),
    ],
)
@pytest.mark.parametrize("missing", [0, 0.1])
def test_the_linear_columns_equal_statsmodels(study, table, predictor, terms, more, best, missing):
    study.genes = study.genes.mask(study.rng.random(study.genes.shape) < missing)
    row = by_name(study.scan(**options(study, table, predictor, covar_name="score", **more))).loc[
        best
    ]
    rows = table.assign(y=study.genes.loc[best].values).dropna()
    null, full = (smf.ols(f"y ~ score {extra}", rows).fit() for extra in ("", f"+ {terms}"))
    f, p, _ = full.compare_f_test(null)
    assert [row.N, row.F_LIN, np.log(row.P_LIN)] == pytest.approx([len(rows), f, np.log(p)], 1e-6)
    own = full.params.index.difference(null.params.index)
    if more:
        cos, sin = full.params[own]
        assert [row.AMPLITUDE, row.PEAK] == pytest.approx(
            [np.hypot(cos, sin), np.arctan2(sin, cos) * 12 / np.pi % 24]
        )
    elif len(own) == 1:
        assert [row.BETA_LIN, row.SE_LIN] == pytest.approx([full.params[own[0]], full.bse[own[0]]])
    else:
        assert np.isnan([row.BETA_LIN, row.P_NONLIN]).all()
    assert best == "g0" or row.P < 1e-6


def test_a_bend_is_told_from_a_line_and_the_summary_says_which_way_round(study, table):
    results = study.scan(**options(study, table, "age"))
    assert by_name(results).P_NONLIN["g4"] < 1e-10 and by_name(results).P_NONLIN["g1"] > 0.01
    assert "each feature is the outcome" in summary_of(results.attrs["record"])
    assert "--predictor turns" in summary_of(study.scan(expr=study.genes).attrs["record"])


@settings(max_examples=10)
@given(st.floats(1e-6, 1e6), st.floats(-1e4, 1e4), st.integers(0, 99))
def test_units_and_the_order_of_samples_change_no_p_value(scale, shift, seed):
    rng = np.random.default_rng(seed)
    x, c, order = rng.normal(size=60), rng.normal(size=60), rng.permutation(60)
    values = rng.normal(size=(8, 60)) + np.linspace(0, 1, 8)[:, None] * x**2
    first = outcomes.scan(values, {"x": x, "c": c}, covar_name="c")
    columns = {"x": -3 * x[order], "c": c[order]}
    second = outcomes.scan((values[:, order] + shift) * scale, columns, covar_name="c")
    assert_same(first, second, ["P", "P_NONLIN", "P_LIN"], 1e-4)


def test_a_feature_that_cannot_be_tested_says_why(study, table):
    study.genes.loc["g0"], study.genes.loc["g2"] = 5.0, table.score.values
    study.genes.iloc[3, 2:], study.genes.iloc[5, 0] = np.nan, np.inf
    study.genes.loc["g7", (table.status == "case").values] = np.nan
    results = by_name(study.scan(**options(study, table, "status", covar_name="score")))
    untested = results.STATUS[results.P.isna()].to_dict()
    assert untested == {
        "g0": "constant",
        "g2": "collinear",
        "g3": "too_few_samples",
        "g5": "not_finite",
        "g7": "too_few_samples",
    }


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"predictor": "Age"}, "--predictor: there is no column 'Age'.*mean 'age'"),
        ({"predictor": "site", "period": 24}, "--period needs numbers"),
        ({"predictor": None, "period": 24}, "--period needs --predictor"),
        ({"pheno_name": "age"}, "cannot be combined"),
        ({"covar_name": "copy"}, "The covariates determine age"),
        ({"predictor": "score", "categorical": "score"}, "over half"),
        ({"expr_pcs": 11}, "12 features of 150 samples support"),
    ],
)
def test_refusals(study, table, more, message):
    with pytest.raises(InputError, match=message):
        study.scan(**options(study, table.assign(copy=2 * table.age), "age") | more)


def test_sets_find_one_member_or_a_slight_shift_of_all(study, table):
    shifted = (
        study.rng.normal(size=(30, 150)) + study.rng.normal(size=150) / 2 + 0.025 * table.age.values
    )
    study.genes = pd.concat(
        [study.genes, pd.DataFrame(shifted, columns=study.ids).rename("s{}".format)]
    )
    sets = {
        "one": ["g0", "g2", "g4"],
        "all": list(study.genes.index[12:]),
        "null": ["g0", "g3"],
        "alone": ["g1"],
        "none": ["x"],
    }
    results = study.scan(**options(study, table, "age", sets=sets)).set_index("SET")
    single = by_name(study.scan(**options(study, table, "age")))
    assert (
        max(results.P["one"], results.P_NONLIN["one"], results.P["all"]) < 1e-5 < results.P["null"]
    )
    assert np.log(results.P["alone"]) == pytest.approx(np.log(single.P["g1"]))
    assert results.STATUS["none"] == "empty"


@pytest.mark.parametrize(
    ("predictor", "more", "title"),
    [
        ("age", {}, "g4: U-shaped"),
        ("site", {}, "g6: by level"),
        ("hour", {"period": 24}, "g8: cyclic"),
    ],
)
def test_shards_a_dry_run_and_the_report(study, table, predictor, more, title):
    pytest.importorskip("matplotlib")
    given = options(study, study.save("t.tsv", table), predictor, expr=study.matrix(), **more)
    whole, part, merged = (study.folder / name for name in ("whole", "part", "merged"))
    invoke("scan", *study.arguments(**given, out=whole, threads=2))
    invoke("scan", *study.arguments(**given, out=part, shard="1/1"))
    invoke("merge", part, "--out", merged)
    assert whole.read_bytes() == merged.read_bytes()
    assert "Forecast" in invoke("scan", *study.arguments(**given, dry_run=True)).output
    assert predictor != "site" or "south" in report(merged).figures[title]
    assert title in report(merged).figures


def test_a_small_level_is_not_given_away(study, table):
    table.loc[:1, "site"], study.genes.iloc[6, :2] = "rare", 50
    (hit, *_) = study.scan(**options(study, table, "site")).attrs["record"]["top_hits"]
    assert (hit["shape"]["pooled"], len(hit["shape"]["groups"]), hit["P_LIN"]) == (2, 3, None)


@pytest.mark.parametrize("seed", range(4))
def test_calibration(seed):
    assert_met(
        tail.rate_finding(test, 1e-2, 1.5)
        for test, tail in outcomes.one_study(seed, 600)[1].items()
        if tail.size
    )


def test_donors_and_hidden_factors():
    assert_met([*outcomes.donors(features=1500), *outcomes.hidden_factors()])


@pytest.mark.parametrize("check", [outcomes.lme4, outcomes.brain])
def test_peers(check):
    assert_met(check())
