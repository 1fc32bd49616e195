import numpy as np
import pytest
from statsmodels.miscmodels.ordinal_model import OrderedModel

from sqlr_cli.algebra.growth import GrowingBasis
from sqlr_cli.algebra.terms import Covariate
from sqlr_cli.messages.errors import InputError
from sqlr_cli.models.discrete.ordered import Probit
from tests.scanners import fit

N = 2000


@pytest.fixture
def rng():
    return np.random.default_rng(4)


def test_a_curve_in_a_covariate_is_taken_out(rng):
    age = rng.normal(size=N)
    model = fit(np.sin(2 * age) + rng.normal(size=N), Covariate("age", age))
    assert model.summary.mean_terms
    assert abs(np.corrcoef(model.sqlr.design.residual, np.sin(2 * age))[0, 1]) < 0.02


def test_unequal_variances_are_evened_out(rng):
    group = rng.integers(0, 2, N).astype(float)
    model = fit((1 + group) * rng.standard_t(3, N), Covariate("group", group))
    assert model.summary.variance_terms == ["group"]
    spreads = [model.sqlr.design.residual[group == g].std() for g in (0, 1)]
    assert spreads[0] == pytest.approx(spreads[1], rel=0.02)


def test_a_trait_with_a_floor_gets_the_ordered_model(rng):
    age = rng.normal(size=N)
    steps = fit(np.maximum(age + rng.normal(size=N) - 1.2, 0), Covariate("age", age)).summary
    assert steps.is_ordered
    assert steps.tied_samples > 0.75 * N


def test_the_ordered_probit_is_that_of_statsmodels(rng):
    covariates = rng.normal(size=(2, N))
    grades = np.searchsorted([-0.5, 0.7, 2], [0.8, -0.4] @ covariates + rng.normal(size=N))
    basis = GrowingBasis.of([Covariate(str(i), c) for i, c in enumerate(covariates)], N).basis
    theirs = OrderedModel(grades, covariates.T).fit(method="newton", disp=False).params[:2]
    ours = Probit.start(grades, basis).fitted().means
    np.testing.assert_allclose(
        ours - ours.mean(), theirs @ (covariates.T - covariates.mean(1)).T, atol=3e-3
    )


@pytest.mark.parametrize(
    ("link", "scale"), [(np.positive, "its own scale"), (np.exp, "a log scale")]
)
def test_the_scale_is_the_one_on_which_the_covariates_add(rng, link, scale):
    dose = rng.gamma(1, size=N)
    assert (
        fit(link(dose + 0.3 * rng.exponential(size=N)), Covariate("dose", dose)).summary.scale
        == scale
    )


def test_a_factors_products_do_not_depend_on_its_reference_level(rng):
    level, x = rng.integers(0, 3, N), rng.normal(size=N)
    trait = (level == 1) * x + (1 + 0.3 * np.tanh(x) * (level == 2)) * rng.normal(size=N)
    first, second = (
        fit(trait, Covariate("x", x), Covariate("f", (level + shift) % 3.0, ("a", "b", "c")))
        for shift in (0, 1)
    )
    assert "x x f" in first.summary.mean_terms
    np.testing.assert_allclose(first.sqlr.design.residual, second.sqlr.design.residual, atol=1e-7)


def test_raw_residuals_are_plain_least_squares(rng):
    trait = rng.lognormal(size=N)
    model = fit(trait, raw_residuals=True)
    np.testing.assert_allclose(model.sqlr.design.residual * trait.std(), trait - trait.mean())


def test_a_trait_that_copies_a_covariate_is_refused(rng):
    x = rng.normal(size=N)
    with pytest.raises(InputError, match="determine the trait"):
        fit(2 * x + 1, Covariate("x", x))
