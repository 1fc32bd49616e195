"""The fast paths against slow, obvious least squares."""

import numpy as np
import pyarrow as pa
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from sqlr_cli.algebra.basis import orthonormalise
from sqlr_cli.algebra.hidden_layer import direction_table
from sqlr_cli.algebra.laws import log_p_of_best
from sqlr_cli.algebra.status import Status
from sqlr_cli.algebra.terms import Covariate
from sqlr_cli.algebra.view import SampleView
from sqlr_cli.association.scanner import Scanner
from sqlr_cli.kernels.calls import pack, take_samples, unpack
from sqlr_cli.kernels.digits import MAX_LENGTH
from sqlr_cli.results import tsv
from tests.scanners import everyone, fit, scanner_for


def least_squares(columns, response):
    fitted = columns @ np.linalg.lstsq(columns, response, rcond=1e-6)[0]
    return np.sum((response - fitted) ** 2), np.linalg.matrix_rank(columns, 1e-5)


def slow_sqlr(design, columns, ends, weights):
    """Refit on the observed samples, level by level. `columns` is NaN where missing."""
    rows = ~np.isnan(columns[:, 0])
    weight = np.ones(len(rows)) if design.weight is None else design.weight
    null, y, x = design.basis.T[rows], design.residual[rows], (columns * weight[:, None])[rows]
    total, rank = least_squares(null, y)
    nu, levels = len(y) - rank, {}
    for end, w in zip(ends, weights):
        left, full_rank = least_squares(np.column_stack([null, x[:, :end]]), y)
        if 0 < 2 * (full_rank - rank) <= nu:
            levels.setdefault(full_rank - rank, [1 - left / total, w])
    dfs, (shares, kept) = np.array(list(levels)), np.array(list(levels.values())).T
    kept[-1] += 1 - kept.sum()
    log_t = stats.beta.logsf(shares, dfs / 2, (nu - dfs) / 2) - np.log(kept)
    best = np.argmin(log_t)
    log_p = log_p_of_best(log_t[[best]], tuple(dfs), tuple(kept), np.array([nu]))[0]
    return log_p, dfs[best], len(y) * shares[best]


def random_study(seed, n, numeric):
    """A skewed trait of unequal variance, with a factor that has a level of two samples."""
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(numeric, n))
    level = np.r_[2, 2, rng.integers(0, 2, n - 2)].astype(float)
    trait = np.exp(0.5 * rng.normal(size=n) * (1 + level % 2)) + values[:1].sum(axis=0)
    covariates = [Covariate(f"c{i}", v) for i, v in enumerate(values)]
    covariates.append(Covariate("batch", level, ("a", "b", "c")))
    model = fit(trait, *covariates)
    return rng, trait, np.column_stack([*values, level == 0, level == 1, level == 2]), model


@given(
    st.integers(0, 10**6),
    st.integers(90, 400),
    st.sampled_from([0, 3, 20]),
    st.sampled_from([0, 0.01, 0.4]),
    st.sampled_from([1, 6]),
    st.booleans(),
)
def test_genotypes_match_least_squares(seed, n, numeric, missing, file_size, as_dosages):
    rng, trait, covariates, model = random_study(seed, n, numeric)
    width = n * file_size + int(rng.integers(0, 70))
    used = np.sort(rng.choice(width, n, replace=False))
    counts = rng.binomial(2, [*rng.uniform(0.1, 0.9, (3, 1)), [0.004], [0.996]], (5, width))
    counts[rng.random(counts.shape) < missing] = 3
    counts[0, used[:2]] = 3  # empties a level of the factor
    counts[3:, used[2:4]] = [[1, 2], [1, 0]]
    dosages = np.where(counts == 3, np.nan, counts).astype(np.float32)
    if as_dosages:
        dosages = np.abs(dosages - rng.choice(np.float32([0, 0, 0.1, 0.3]), dosages.shape))
    scanner = Scanner(model, SampleView(used, width))
    results = scanner.test_genotypes(dosages if as_dosages else pack(counts))
    for row, g in enumerate(dosages[:, used].astype(float)):
        has_curve = len(np.unique(np.rint(g[~np.isnan(g)]))) == 3
        sieve = np.column_stack([g, (1 - abs(g - 1)) * has_curve])
        log_p, df, lr = slow_sqlr(model.sqlr.design, sieve, (1, 2), (0.6, 0.4))
        assert results["LOG_P"][row] == pytest.approx(log_p, rel=1e-4, abs=1e-5)
        assert (results["DF"][row], results["LR"][row]) == pytest.approx(
            (df, lr), rel=1e-4, abs=1e-5
        )
        rows = ~np.isnan(g)
        null = covariates[rows][:, covariates[rows].any(axis=0)]
        line = sm.OLS(trait[rows], np.column_stack([g[rows], null])).fit()
        ours = [results[name][row] for name in ("N", "BETA_LIN", "SE_LIN", "LOG_P_LIN")]
        theirs = [line.nobs, line.params[0], line.bse[0], np.log(line.pvalues[0])]
        assert ours == pytest.approx(theirs, rel=1e-5, abs=1e-7)
        if has_curve:
            curve = sm.OLS(trait[rows], np.column_stack([sieve[rows], null])).fit()
            ours = results["BETA_DOM"][row], results["SE_DOM"][row]
            assert ours == pytest.approx((curve.params[1], curve.bse[1]), rel=1e-4, abs=1e-6)


@given(
    st.integers(0, 10**6), st.integers(60, 300), st.sampled_from([0, 0.2]), st.sampled_from([0, 6])
)
def test_continuous_values_match_least_squares(seed, n, missing, digits):
    rng, _, _, model = random_study(seed, n, 2)
    x = np.round(rng.normal(size=n), digits)
    x[rng.random(n) < missing] = np.nan
    rank = stats.rankdata(x, nan_policy="omit")
    position, table = (rank - 1) / (np.sum(~np.isnan(x)) - 1), direction_table(n)[:-1]
    curves = [np.interp(position, np.linspace(0, 1, len(table)), c) for c in table.T]
    expected = slow_sqlr(
        model.sqlr.design, np.column_stack([x, *curves]), (1, 2, 4, 8), (0.6, 0.15, 0.15, 0.1)
    )
    results = Scanner(model, everyone(n)).test_values(x[None])
    assert [results[name][0] for name in ("LOG_P", "DF", "LR")] == pytest.approx(expected, rel=1e-5)


def test_the_directions_are_the_hidden_layers_principal_ones():
    n = 464
    scores = special.ndtri((np.arange(n) + 0.5) / n)
    u = (np.linspace(-1, 1, n) + scores / scores[-1]) / 2
    hidden = special.expit(8 * (u[:, None] - np.linspace(-1, 1, 21)))
    principal = np.linalg.svd(hidden - hidden.mean(axis=0), full_matrices=False)[0]
    for ours, index in zip(direction_table(n)[:-1:2].T, [1, 0, 2, 3, 4, 5, 6]):
        assert abs(np.corrcoef(ours, principal[:, index])[0, 1]) > 0.99


def test_p_nonlin_of_a_genotype_is_the_heterozygotes_t_test():
    rng = np.random.default_rng(1)
    g, trait = rng.binomial(2, 0.4, 300), rng.normal(size=300)
    model = fit(trait, raw_residuals=True)
    ours = Scanner(model, everyone(300)).test_genotypes(g[None].astype(np.float32))
    theirs = sm.OLS(trait, np.column_stack([np.ones(300), g, g == 1])).fit().pvalues[2]
    assert ours["LOG_P_NONLIN"][0] == pytest.approx(np.log(theirs))


def test_a_strong_line_leaves_no_trace_in_the_weights():
    rng = np.random.default_rng(6)
    group, x, noise = np.arange(2000.0) % 2, *rng.normal(size=(2, 2000))
    noise *= 1 + 2 * group
    x = np.clip(x * (2 - group), -3, 3)
    noise += 0.08 * x**2
    curved = [
        scanner_for(noise + slope * x, [group]).test_values(x[None])["LOG_P_NONLIN"][0]
        for slope in (0, 8)
    ]
    assert curved[0] < -3
    assert curved[1] == pytest.approx(curved[0], rel=0.15)


def test_a_call_that_nearly_copies_a_covariate_is_redone_precisely():
    rng = np.random.default_rng(2)
    g = rng.binomial(2, 0.3, 5000)
    near, trait = g + 1e-3 * rng.normal(size=5000), rng.normal(size=5000)
    scanner, calls = scanner_for(trait, [near]), pack(g[None])
    ours = scanner.test_genotypes(calls)
    theirs = sm.OLS(trait, np.column_stack([g, near, np.ones(5000)])).fit()
    assert ours["BETA_LIN"][0] == pytest.approx(theirs.params[0], rel=1e-6)


def test_rare_and_common_variants_get_the_same_sums_from_either_kernel(monkeypatch):
    rng = np.random.default_rng(4)
    counts = rng.binomial(2, np.geomspace(1e-4, 1, 40)[:, None], (40, 9001))
    counts[rng.random(counts.shape) < 0.01] = 3
    scanner = scanner_for(rng.normal(size=9001), rng.normal(size=(20, 9001)))
    results = []
    for limit in (-1, 64):
        monkeypatch.setattr("sqlr_cli.algebra.call_sums._RARE_CARRIERS_PER_TILE", limit)
        results.append(scanner.test_genotypes(pack(counts)))
    np.testing.assert_equal(*results)


def test_dosages_that_hardly_vary_are_judged_rightly():
    rng = np.random.default_rng(5)
    trait, noise = rng.normal(size=(2, 400))
    one_by_rounding = np.where(noise > 1, np.nextafter(np.float32(1), np.float32(2)), noise > 0)
    dosages = np.float32(
        [0 * noise, 0 * noise + 0.3, 0 * noise + 2, 0.5 + 1e-5 * noise, one_by_rounding]
    )
    results = scanner_for(trait).test_genotypes(dosages)
    assert [Status(s).name for s in results["STATUS"]] == ["constant"] * 3 + ["ok"] * 2
    theirs = stats.linregress(dosages[3].astype(float), trait)
    assert results["BETA_LIN"][3] == pytest.approx(theirs.slope, rel=1e-8)
    assert np.isnan(results["LOG_P_NONLIN"][3:]).all()


@given(st.integers(0, 10**6), st.sampled_from([1, 1e-2, 1e-3, 1e-4, 1e-6]))
def test_a_dependent_column_is_found_however_little_it_matters_to_the_others(seed, part):
    rng = np.random.default_rng(seed)
    a, b, c, d = rng.normal(size=(4, 200))
    assert orthonormalise(np.array([a, b, a + b + part * c, c, d]))[1].sum() == 4


def test_each_untestable_feature_gets_its_reason():
    rng = np.random.default_rng(3)
    covariate, trait, x = rng.normal(size=(3, 50))
    few = np.where(np.arange(50) < 3, x, np.nan)
    values = [x, np.full(50, 0.1), 3 * covariate + 1, few, x * np.nan, np.r_[-np.inf, x[1:]], x > 0]
    results = scanner_for(trait, [covariate]).test_values(np.array(values))
    assert [Status(status).name for status in results["STATUS"]] == [
        "ok", "constant", "collinear", "too_few_samples", "too_few_samples", "not_finite", "ok",
    ]  # fmt: skip
    assert np.isnan(results["LOG_P"][1:6]).all()
    assert np.isnan(results["LOG_P_NONLIN"][6])


@given(st.integers(0, 10**6))
def test_floats_are_written_as_their_six_digits(seed):
    rng = np.random.default_rng(seed)
    sizes = 10.0 ** np.r_[rng.integers(-9, 13, 200), rng.integers(-310, 308, 50)]
    values = np.r_[rng.normal(size=250) * sizes, np.round(rng.normal(size=250), 1) * sizes, sizes]
    values = np.r_[values, sizes * (1 - 1e-9), 0, np.inf, -np.inf, 5e-324]
    shortest = pa.array([float(f"{value:.6g}") + 0 for value in values]).cast(pa.string())
    written = tsv.lines(pa.table({"x": np.r_[values, np.nan]})).to_pybytes().decode().split()
    assert written[:-2] == shortest.to_pylist()[:-1]
    assert written[-2:] == ["4.94066e-324", "NA"]
    longest = pa.array([f"-1.23456e{power}" for power in range(-310, 309)]).cast(pa.float64())
    assert max(map(len, tsv.lines(pa.table({"x": longest})).to_pybytes().split())) == MAX_LENGTH


@given(st.integers(0, 10**6), st.integers(1, 70))
def test_packing_loses_nothing(seed, n):
    rng = np.random.default_rng(seed)
    counts, order = rng.integers(0, 4, (3, n)), rng.integers(-1, n, 9)
    expected = np.column_stack([np.where(counts == 3, np.nan, counts), np.full(3, np.nan)])
    np.testing.assert_array_equal(unpack(pack(counts))[:, :n], expected[:, :n])
    np.testing.assert_array_equal(
        unpack(take_samples(pack(counts), order))[:, :9], expected[:, order]
    )
