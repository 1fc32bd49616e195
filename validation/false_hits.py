"""Ordinary situations in which a simpler null model gives false hits."""

import numpy as np
from scipy import special, stats

import sqlr_cli
from sqlr_cli.algebra.basis import standardise
from sqlr_cli.simulate.draws import draw_counts
from validation.calibration import seed_of
from validation.cohorts import TESTS, named, scan, tails_of
from validation.findings import Finding, in_parallel, share_finding

_AT_ONCE = 20  # traits, or features, in one scan


def common_calls(rng, count, n, least=0.05):
    return draw_counts(rng, rng.uniform(least, 0.5, (count, 1)), n)


def rates(label, tails, most):
    return [tail.rate_finding(f"{label}, {test}", 1e-3, most) for test, tail in tails.items()]


def each(function, jobs):
    """The findings of several jobs."""
    return (finding for found in in_parallel(function, jobs) for finding in found)


def _following(rng, covariates, count, share, noise):
    means = standardise(rng.normal(size=(count, len(covariates))) @ standardise(covariates))
    return np.sqrt(share) * means + np.sqrt(1 - share) * noise


def skewed_covariates_case(shape, noise, link, runs=12, n=500):
    rng = np.random.default_rng(seed_of(shape, noise, link))

    def run():
        fractions = rng.dirichlet([0.5, 1, 1, 2, 5], n).T
        covariates = fractions if shape == "cell fractions" else rng.lognormal(size=(4, n))
        errors = rng.normal(size=(5, n)) if noise == "normal" else rng.exponential(size=(5, n))
        traits = _following(rng, covariates, 5, 0.9, errors)
        values = _following(rng, covariates, 1500, 0.8, rng.normal(size=(1500, n)))
        return scan(np.exp(traits) if link else traits, named(covariates), values=values)

    label = f"{shape}, {noise} noise" + ", exponentiated" * link
    return rates(label, tails_of(run() for _ in range(runs)), 1.5)


def skewed_covariates():
    """Trait and features are both linear in skewed covariates, with R2 0.9 and 0.8."""
    shapes, noises = ("cell fractions", "log-normal"), ("normal", "exponential")
    jobs = [(s, e, link) for s in shapes for e in noises for link in (False, True)]
    return each(skewed_covariates_case, jobs)


def matched_case(size, cases, strata, runs=4):
    rng, n = np.random.default_rng(seed_of(size, cases, strata)), size * strata
    stratum = np.arange(n) // size

    def run():
        age = rng.normal(size=n)
        liability = (0.5 * age + rng.gumbel(size=(5, n))).reshape(5, strata, size)
        traits = (liability.argsort().argsort() >= size - cases).reshape(5, n) * 1
        frequency = special.expit(
            rng.normal(-1.2, 0.8, (5000, 1)) + 0.3 * rng.normal(size=(5000, strata))
        )
        calls = draw_counts(rng, frequency[:, stratum], n)
        return scan(traits, {"age": age, "set": [f"m{s}" for s in stratum]}, calls=calls)

    tails = tails_of((run() for _ in range(runs)), (*TESTS, "P_LIN"))
    return rates(f"{strata} strata of {size}, with {cases} case(s)", tails, 1.3)


def matched_strata():
    """Case/control, with the matched set as a factor."""
    return each(matched_case, [(2, 1, 60), (2, 1, 400), (4, 1, 200), (4, 2, 100), (12, 3, 50)])


def tied_traits(n=2000):
    """Independent traits with 80% to 90% zeros do not share their false hits."""
    rng = np.random.default_rng(1)
    traits = np.maximum(rng.normal(size=(6, n)) - stats.norm.ppf([0.8, 0.9] * 3)[:, None], 0)
    results = scan(traits, {"age": rng.normal(size=n)}, calls=common_calls(rng, 10_000, n))
    hits = results.pivot(index="SNP", columns="TRAIT", values="P").to_numpy() < 0.05
    again = np.concatenate([hits[hits[:, i], j] for i in range(6) for j in range(i)])
    yield share_finding("share of one trait's hits that another has", again, 0.055)


def heterozygosity_case(kind, runs=5, n=600, m=6000):
    rng = np.random.default_rng(seed_of(kind))

    def run():
        is_panel = kind == "inbred panel"
        inbreeding = np.where(rng.random(n) < 0.05, 0, 0.99) if is_panel else rng.beta(0.5, 4, n)
        frequency = rng.uniform(0.1, 0.5, (m, 1))
        calls = np.where(
            rng.random((m, n)) < inbreeding,
            2 * (rng.random((m, n)) < frequency),
            draw_counts(rng, frequency, n),
        )
        traits = rng.normal(size=(4, n)) - 0.5 * standardise(inbreeding)
        scaled = standardise(calls.astype(float))
        kinship = scaled.T @ scaled / m
        if is_panel:
            return scan(traits, calls=calls, kinship=kinship)
        return scan(traits, named(np.linalg.eigh(kinship)[1].T[-4:]), calls=calls)

    return rates(kind, tails_of(run() for _ in range(runs)), 1.3)


def heterozygosity():
    """Inbreeding depression with PCs, and a few outcrossed lines with a kinship."""
    return each(heterozygosity_case, [("inbreeding depression",), ("inbred panel",)])


def _two_groups(gap, share):
    def draw(rng, n):
        cases = 1 * (rng.random(n) < share)
        return cases, {"values": gap * cases + rng.normal(size=(_AT_ONCE, n))}

    return draw


def _on_x(male_effect):
    def draw(rng, n):
        sex = rng.integers(1, 3, n)
        copies = rng.binomial(sex, 0.3)
        trait = 0.4 * copies * np.where(sex == 1, male_effect, 1) + rng.normal(size=(_AT_ONCE, n))
        return trait, {"calls": copies * (3 - sex), "chromosomes": ["X"], "sex": sex}

    return draw


def _fourfold(noise):
    def draw(rng, n):
        calls = rng.binomial(2, 0.3, n)
        return noise(rng, np.tile(10 + 15 * calls, (_AT_ONCE, 1))), {"calls": calls}

    return draw


# Each draws traits and features whose effect is straight; then come n and the number of tests.
STRAIGHT = {
    "two groups 2.2 SD apart": (_two_groups(2.2, 0.5), 1000, 1000),
    "two groups 3.5 SD apart": (_two_groups(3.5, 0.5), 1000, 1000),
    "two groups 3 SD apart, 10% cases": (_two_groups(3, 0.1), 5000, 600),
    "X, additive in copies": (_on_x(1), 20_000, 200),
    "X, with dosage compensation": (_on_x(2), 20_000, 200),
    "a fourfold eQTL, normal noise": (_fourfold(lambda rng, m: rng.normal(m, m / 4)), 20_000, 200),
    "a fourfold eQTL, gamma noise": (_fourfold(lambda rng, m: rng.gamma(4, m / 4)), 20_000, 200),
    "a fourfold eQTL, Poisson counts": (_fourfold(lambda rng, m: rng.poisson(m)), 20_000, 200),
    "a fourfold eQTL, few counts": (_fourfold(lambda rng, m: rng.poisson(m / 20)), 20_000, 200),
    "a fourfold eQTL, n = 500": (_fourfold(lambda rng, m: rng.gamma(4, m / 4)), 500, 1000),
}


def straight_case(name, most_runs=1000):
    draw, n, runs = STRAIGHT[name]
    rng = np.random.default_rng(seed_of(name))
    studies = (draw(rng, n) for _ in range(min(runs, most_runs) // _AT_ONCE))
    p = np.concatenate([scan(traits, **features).P_NONLIN for traits, features in studies])
    return [
        share_finding(f"{name}: below 0.05", p < 0.05, 0.05),
        share_finding(f"{name}: below 0.001", p < 0.001, 0.001),
        Finding(f"{name}: median", np.median(p), 0.5 - 1.7 / np.sqrt(len(p)), 0.8),
    ]


def straight_effects():
    """P_NONLIN for strong effects that are straight on their own scale."""
    return each(straight_case, [(name,) for name in STRAIGHT])


def _floors_by_batch(rng, n=1200):
    batch = rng.integers(4, size=n)
    traits = np.maximum(rng.lognormal(size=(6, n)), np.array([0.2, 0.5, 1, 2])[batch])
    return traits, {"batch": [f"b{b}" for b in batch]}, {"calls": _rare_calls(rng, n)}


def _styles_by_site(rng, n=1500):
    site = rng.choice(3, n, p=[0.75, 0.15, 0.1])
    chances = [[0.1, 0.2, 0.4, 0.2], [0.45, 0.03, 0.04, 0.03], [0.02, 0.02, 0.5, 0.44]]
    traits = np.sum(rng.random((6, n, 1)) > np.cumsum(chances, axis=1)[site], axis=2)
    return traits, {"site": [f"s{s}" for s in site]}, {"calls": _rare_calls(rng, n)}


def _following_curve(curve):
    def draw(rng, n=1000):
        date = rng.uniform(0, 3, n)
        values = rng.normal(size=(1000, 1)) * curve(date) + rng.normal(size=(1000, n))
        return curve(date) + rng.normal(size=(6, n)), {"date": date}, {"values": values}

    return draw


def _rare_calls(rng, n, count=5000):
    return draw_counts(rng, np.exp(rng.uniform(np.log(0.005), np.log(0.5), (count, 1))), n)


# Each draws traits, covariates and features.
AWKWARD = {
    "a detection limit for each batch": _floors_by_batch,
    "five grades, used in each site's own way": _styles_by_site,
    "three years of seasons": _following_curve(lambda date: np.sin(2 * np.pi * date)),
    "a step of 2 SDs in a covariate": _following_curve(lambda date: 2.0 * (date > 1.3)),
    "single homozygotes, log-normal trait": lambda rng: (
        rng.lognormal(size=(6, 500)),
        None,
        {"calls": draw_counts(rng, np.full((10_000, 1), 0.04), 500)},
    ),
    "twenty samples": lambda rng: (
        rng.normal(size=(6, 20)),
        None,
        {"values": rng.normal(size=(3000, 20))},
    ),
}


def awkward_case(name, runs=4):
    rng = np.random.default_rng(seed_of(name))
    studies = (AWKWARD[name](rng) for _ in range(runs))
    tails = tails_of(scan(traits, given, **features) for traits, given, features in studies)
    return rates(name, tails, 1.3) + [t.least_finding(f"{name}, {k}") for k, t in tails.items()]


def awkward_traits():
    """Traits that no model fits well, and tests that rest on a few samples."""
    return each(awkward_case, [(name,) for name in AWKWARD])


def screen_selects(seed, n=400):
    rng = np.random.default_rng(seed)
    age = rng.uniform(1, 90, n)
    trend = standardise(np.log(age))
    genes = rng.normal(size=(500, 1)) * trend + rng.normal(size=(500, n))
    steps = scan(
        1.5 * trend + rng.normal(size=n),
        {"age": age},
        values=genes,
        run=sqlr_cli.screen,
        alpha=0.01,
    )
    return steps.SELECTED[0] == "yes"


def screen_with_a_curved_covariate(runs=400):
    """Trait and genes follow log(age), and age is the covariate."""
    selects = list(in_parallel(screen_selects, [(seed,) for seed in range(runs)]))
    yield share_finding("share of screens that select a gene at alpha 0.01", selects, 0.01)


CHECKS = [
    skewed_covariates,
    matched_strata,
    tied_traits,
    heterozygosity,
    straight_effects,
    awkward_traits,
    screen_with_a_curved_covariate,
]
