import numpy as np
import pytest
from scipy import special

from sqlr_cli.algebra.basis import standardise
from sqlr_cli.association.network import Loss, Recipe, random_start, spread_start, to_unit_range
from tests.helpers import assert_same, by_name

UNITS = 7


def squared_error(weights, x, y):
    output, hidden = weights[: UNITS + 1], weights[UNITS + 1 :].reshape(UNITS, -1)
    active = special.expit(hidden[:, :1] + hidden[:, 1:] @ x)
    return np.mean((output[0] + output[1:] @ active - y) ** 2)


def gradient(weights, x, y):
    output, hidden = weights[: UNITS + 1], weights[UNITS + 1 :].reshape(UNITS, -1)
    active = special.expit(hidden[:, :1] + hidden[:, 1:] @ x)
    error = 2 * (output[0] + output[1:] @ active - y) / len(y)
    inner = output[1:, None] * active * (1 - active) * error
    return np.r_[error.sum(), active @ error, (inner @ np.vstack([np.ones(len(y)), x]).T).ravel()]


def excesses(weights, recipe):
    hidden = np.abs(weights[UNITS + 1 :]).reshape(UNITS, -1).sum(axis=1)
    return np.r_[np.abs(weights[: UNITS + 1]).sum() - recipe.bound_v, hidden - recipe.bound_m]


def plain_training(weights, x, y, recipe):
    """Yield, before each step, the best feasible iterate so far, and the constraints that bound."""
    best, bound = weights, set()
    owner = np.r_[np.zeros(UNITS + 1), np.repeat(np.arange(UNITS) + 1, len(x) + 1)]
    for step in recipe.schedule():
        worst = np.argmax(excess := excesses(weights, recipe))
        if excess[worst] <= 0 and squared_error(weights, x, y) < squared_error(best, x, y):
            best = weights
        yield best, bound
        if excess[worst] > 0:
            bound.add("M" if worst else "V")
            weights = weights - step * np.sign(weights) * (owner == worst)
        else:
            weights = weights - step * gradient(weights, x, y)


def problem(kind, bound_m=10.0):
    rng = np.random.default_rng(1)
    x = {"values": rng.normal(size=(1, 203)), "calls": rng.binomial(2, 0.4, (1, 203)) * 1.0}
    x = to_unit_range(x.get(kind, rng.normal(size=(3, 203))))
    start = spread_start(UNITS, bound_m) if len(x) == 1 else random_start(rng, UNITS, 3, bound_m)
    start[: UNITS + 1] /= UNITS  # within every V that is tried
    return x, standardise(3 * x[0] ** 2 + x[-1] + 0.3 * rng.normal(size=203)), start


@pytest.mark.parametrize("kind", ["values", "calls", "several"])
@pytest.mark.parametrize(("bound_v", "bound_m"), [(1000, 10), (2, 2)])
def test_training_follows_its_twin_step_for_step(kind, bound_v, bound_m):
    recipe = Recipe(600, 0.8, UNITS, bound_v, bound_m)
    x, y, start = problem(kind, bound_m)
    loss = Loss(x, bound_m)
    for steps, (expected, _) in enumerate(twin := list(plain_training(start, x, y, recipe))):
        if steps < 20 or steps % 50 == 49:
            error, weights = loss.minimise(y, start, recipe.schedule()[:steps], recipe)
            np.testing.assert_allclose(weights, expected, atol=1e-6)
            assert error == pytest.approx(squared_error(weights, x, y), rel=1e-6)
            assert excesses(weights, recipe).max() <= 0
    assert bound_v == 1000 or "V" in twin[-1][1]


def test_the_bound_on_a_unit_holds_when_it_binds():
    recipe = Recipe(3000, 0.8, UNITS, 1000, 1.0)
    x, y, start = problem("calls", 1.0)
    *_, (expected, bound) = plain_training(start, x, y, recipe)
    weights = Loss(x, 1.0).minimise(y, start, recipe.schedule()[:-1], recipe)[1]
    assert bound == {"M"}
    assert -0.01 < excesses(weights, recipe)[1:].max() <= 0
    assert squared_error(weights, x, y) == pytest.approx(squared_error(expected, x, y), rel=1e-2)


@pytest.mark.parametrize("kind", ["values", "several"])
def test_a_step_is_along_the_finite_difference_gradient(kind):
    x, y, start = problem(kind)
    start = 0.8 * start + np.random.default_rng(2).normal(0, 0.2, len(start))
    moved = Loss(x, 10).minimise(y, start, np.array([1e-3]), Recipe(1, 1, None, 1000, 10))[1]
    nudges = 1e-6 * np.eye(len(start))
    slopes = [squared_error(start + d, x, y) - squared_error(start - d, x, y) for d in nudges]
    np.testing.assert_allclose((start - moved) / 1e-3, np.array(slopes) / 2e-6, atol=1e-7)


def test_only_the_best_are_trained_and_the_rank_stays(study):
    plain, trained = study.scan(expr=study.matrix()), study.scan(expr=study.matrix(), train=3)
    assert " ".join(trained) == " ".join(plain).replace("STATUS", "STATUS LR_TRAINED P_CHISQ1")
    assert list(trained.FEATURE) == list(plain.FEATURE)
    assert list(trained.LR_TRAINED.notna()) == [True] * 3 + [False] * 9
    assert trained.LR_TRAINED[0] > 0.9 * plain.LR[0]
    np.testing.assert_allclose(trained.P_CHISQ1, special.chdtrc(1, trained.LR_TRAINED))


def test_a_trained_genotype_reaches_its_class_means(study):
    options = {"covar": None, "raw_residuals": True, "train": "all"}
    best = by_name(study.scan(**options)).loc["v3"]
    rows = ~np.isnan(study.counts[3])
    y = study.traits.Y[rows]
    within = (y - y.groupby(study.counts[3][rows]).transform("mean")).var()
    assert best.LR_TRAINED == pytest.approx(len(y) * (1 - within / y.var()), rel=1e-4)


@pytest.mark.parametrize("given_others", [False, True])
def test_units_threads_and_sample_order_do_not_change_training(study, given_others):
    options = {"train": 4, "permutations": 19, "train_steps": 300, "given_others": given_others}
    before = study.scan(expr=study.genes[:5], threads=1, **options)
    study.traits["Y"] = study.traits.Y * 1e3 + 7
    after = study.scan(expr=5 - study.genes.iloc[:5, ::-1] / 40, threads=2, **options)
    assert_same(before, after, ["LR_TRAINED", "P_PERM"], 1e-5)


def test_permutations_stop_early_for_a_null_feature(study):
    results = study.scan(expr=study.genes, train="all", permutations=199, train_steps=1000)
    assert results.P_PERM[0] == 1 / 200
    stopped_at = 10 / results.P_PERM[results.P_PERM > 0.2]
    assert len(stopped_at) > 5
    np.testing.assert_allclose(stopped_at, stopped_at.round())
