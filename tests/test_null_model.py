import numpy as np
import pytest
from scipy import stats

from sqlr_cli.errors import InputError
from sqlr_cli.stats.growth import Growth
from sqlr_cli.stats.null_model import fit_null_model
from sqlr_cli.stats.terms import Covariate

N = 2000


@pytest.fixture
def rng():
    return np.random.default_rng(4)


def fit(rng, trait, *covariates, **options):
    return fit_null_model(
        trait, Growth.of(covariates, len(trait)), lambda rows: rng.random(len(rows)), **options
    )


def test_a_curve_in_a_covariate_is_taken_out(rng):
    age = rng.normal(size=N)
    model = fit(rng, np.sin(2 * age) + rng.normal(size=N), Covariate("age", age))
    assert model.steps.mean_terms
    assert abs(np.corrcoef(model.scored.residual, np.sin(2 * age))[0, 1]) < 0.02


def test_unequal_variances_are_evened_out(rng):
    group = rng.integers(0, 2, N).astype(float)
    model = fit(rng, (1 + group) * rng.standard_t(3, N), Covariate("group", group))
    assert model.steps.variance_terms == ["group"]
    spreads = [model.scored.residual[group == g].std() for g in (0, 1)]
    assert spreads[0] == pytest.approx(spreads[1], rel=0.02)


def test_the_residuals_of_a_tied_trait_are_normal(rng):
    age = rng.normal(size=N)
    model = fit(rng, np.maximum(age + rng.normal(size=N) - 1.2, 0), Covariate("age", age))
    assert model.steps.tied_samples > 0.75 * N
    for half in (age < 0, age >= 0):
        assert stats.kstest(model.scored.residual[half], "norm").pvalue > 0.05


def test_a_factors_products_do_not_depend_on_its_reference_level(rng):
    level, x = rng.integers(0, 3, N), rng.normal(size=N)
    trait = (level == 1) * x + (1 + 0.3 * np.tanh(x) * (level == 2)) * rng.normal(size=N)
    first, second = (
        fit(rng, trait, Covariate("x", x), Covariate("f", (level + shift) % 3.0, ("a", "b", "c")))
        for shift in (0, 1)
    )
    assert "x x f" in first.steps.mean_terms
    np.testing.assert_allclose(first.scored.residual, second.scored.residual, atol=1e-7)


def test_raw_residuals_are_plain_least_squares(rng):
    trait = rng.lognormal(size=N)
    model = fit(rng, trait, raw_residuals=True)
    np.testing.assert_allclose(model.scored.residual * model.trait_sd, trait - trait.mean())


def test_a_trait_that_copies_a_covariate_is_refused(rng):
    x = rng.normal(size=N)
    with pytest.raises(InputError, match="determine the trait"):
        fit(rng, 2 * x + 1, Covariate("x", x))
