import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from sqlr_cli.algebra import laws
from sqlr_cli.algebra.laws import inflation, log_p_of_best, log_share_tail, rho
from sqlr_cli.algebra.scores import doubled_ranks

LEVELS = [
    ((1, 2), (0.6, 0.4)),
    ((1, 2, 4, 8), (0.6, 0.15, 0.15, 0.1)),
    ((1, 3, 7), (0.4, 0.35, 0.25)),
]


@given(st.floats(-8, 2.3), st.integers(1, 300), st.integers(1, 500_000))
def test_the_tail_is_the_f_distributions(log_f, df, left):
    expected = stats.f.logsf(10**log_f, df, left)
    if expected > -500:
        ours = log_share_tail(10**log_f * df / left, df, df + left)
        assert ours == pytest.approx(expected, rel=1e-7, abs=1e-8)


@pytest.mark.parametrize(("share", "df", "nu"), [(0.98, 2, 1800), (0.9, 1, 3000), (0.8, 7, 5000)])
def test_the_tail_carries_on_where_floats_end(share, df, nu):
    exact = mpmath.log(mpmath.betainc((nu - df) / 2, df / 2, 0, 1 - share, regularized=True))
    assert exact < -3000
    assert log_share_tail(share / (1 - share), df, nu) == pytest.approx(float(exact), rel=1e-10)


@pytest.mark.parametrize(("dfs", "weights"), LEVELS)
@pytest.mark.parametrize("nu", [20, 460])
def test_the_best_level_has_the_law_that_brute_force_finds(dfs, weights, nu):
    parts = np.random.default_rng(0).chisquare(np.diff([0, *dfs, nu]), (1_000_000, len(dfs) + 1))
    shares = np.cumsum(parts, axis=1)[:, :-1] / parts.sum(axis=1, keepdims=True)
    for t in (1.6, 1.0, 0.3, 0.02):
        cutoffs = [stats.beta.isf(w * t, d / 2, (nu - d) / 2) for d, w in zip(dfs, weights)]
        log_p = log_p_of_best(np.log([t]), dfs, weights, np.array([nu]))
        assert log_p[0] == pytest.approx(np.log((shares >= cutoffs).any(axis=1).mean()), abs=0.02)


@pytest.mark.parametrize(("nu", "t"), [(460, 5e-8), (50_000, 1e-5), (30, 5e-8)])
def test_the_far_tail_matches_a_direct_integral(nu, t):
    weights = (0.7, 0.3)
    first, second = (stats.beta.isf(w * t, d / 2, (nu - d) / 2) for d, w in zip((1, 2), weights))
    beyond = stats.beta.isf(weights[1] * t * (np.arange(5000) + 0.5) / 5000, 1, (nu - 2) / 2)
    assert beyond.min() > second
    direct = weights[0] + weights[1] * stats.beta.cdf(first / beyond, 0.5, 0.5).mean()
    assert rho(np.array([t]), (1, 2), weights, nu)[0] == pytest.approx(direct, rel=2e-3)
    tabulated = log_p_of_best(np.log([t]), (1, 2), weights, np.array([nu]))[0]
    assert tabulated == pytest.approx(np.log(t * direct), abs=0.005)


@pytest.mark.parametrize(("dfs", "weights"), LEVELS)
def test_p_rises_with_t_and_reaches_one(dfs, weights):
    log_t = -np.geomspace(5000, 1e-9, 4000) - np.log(max(weights))
    log_p = log_p_of_best(log_t, dfs, weights, np.full(len(log_t), 300))
    assert (np.diff(log_p) >= -1e-12).all()
    assert log_p[-1] == pytest.approx(0, abs=1e-4)


def test_lambda_is_the_ratio_of_medians():
    statistics = 1.7 * stats.chi2.ppf((np.arange(1001) + 0.5) / 1001, 1)
    assert inflation(stats.chi2.logsf(statistics, 1)) == pytest.approx(1.7)


def test_the_law_of_a_set_that_spends_many_df_is_uniform():
    dfs, weights, nu = (1, 9, 100, 200, 221), (0.15, 0.25, 0.2, 0.25, 0.15), 520
    sums = np.cumsum(
        np.random.default_rng(0).chisquare(np.diff([0, *dfs, nu])[:, None], (6, 300_000)), 0
    )
    log_p = log_share_tail(sums[:-1] / (sums[-1] - sums[:-1]), np.array(dfs)[:, None], nu)
    log_t = np.min(log_p - np.log(weights)[:, None], axis=0)
    assert inflation(log_p_of_best(log_t, dfs, weights, np.full(len(log_t), nu))) == pytest.approx(
        1, abs=0.015
    )


def test_a_p_value_does_not_depend_on_those_asked_for_before():
    log_t, law = np.log(np.r_[1e-200, np.linspace(0.001, 2.5, 200)]), ((1, 3, 7), (0.4, 0.3, 0.3))
    laws._law.cache_clear()
    one_by_one = [log_p_of_best(log_t[[i]], *law, np.array([90]))[0] for i in range(len(log_t))]
    laws._law.cache_clear()
    np.testing.assert_array_equal(one_by_one, log_p_of_best(log_t, *law, np.full(len(log_t), 90)))


def test_ranks_are_scipys_also_for_values_that_differ_in_their_last_bits():
    rng = np.random.default_rng(0)
    for n in (7, 2048, 2049):
        near = 1 + np.finfo(float).eps * rng.integers(0, 3000, n)
        rows = np.array([rng.normal(size=n), near, -near, rng.integers(-1, 2, n), near * 1e-310])
        assert np.array_equal(doubled_ranks(rows), 2 * stats.rankdata(rows, axis=1) - 2)
        rows[:, ::3] = np.nan
        expected = 2 * stats.rankdata(rows, axis=1, nan_policy="omit") - 2
        assert np.array_equal(doubled_ranks(rows)[rows == rows], expected[rows == rows])
