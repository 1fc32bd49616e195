"""Ordinary situations in which a simpler method misses a hit, or misjudges its size."""

import numpy as np
from scipy import special, stats

from sqlr_cli.algebra.basis import standardise
from sqlr_cli.simulate.draws import draw_counts
from validation.calibration import seed_of
from validation.cohorts import scan, tails_of
from validation.false_hits import common_calls, each
from validation.findings import Finding


def rare_recessive(n=20_000):
    """10 of 20 homozygotes are cases, against 0.9% of the rest."""
    rng = np.random.default_rng(1)
    calls = np.r_[np.full(20, 2), np.ones(1200, int), np.zeros(n - 1220, int)]
    cases = np.r_[np.arange(20) < 10, rng.permutation(n - 20) < 180] * 1
    exact = stats.fisher_exact([[10, 10], [180, n - 200]]).pvalue
    for label, covariates in (("alone", None), ("with age", {"age": rng.normal(size=n)})):
        ratio = np.log10(scan(cases, covariates, calls=calls).P[0] / exact)
        yield Finding(f"{label}: log10 of P over Fisher's exact", ratio, -2, 2)


# What is recorded of a standard normal value.
TIED = {
    "three grades, 70/20/10": lambda z: np.searchsorted(special.ndtri([0.7, 0.9]), z),
    "five even grades": lambda z: np.searchsorted(special.ndtri([0.2, 0.4, 0.6, 0.8]), z),
    "Poisson 0.5": lambda z: stats.poisson.ppf(special.ndtr(z), 0.5),
    "half at a floor": lambda z: np.maximum(z, 0),
    "80% zeros": lambda z: np.maximum(z - special.ndtri(0.8), 0),
}


def tied_power_case(name, runs=600, n=4000):
    rng, p = np.random.default_rng(seed_of(name)), []
    z = rng.normal(size=200_000)
    slope = np.sqrt(44 / n) / np.corrcoef(z, TIED[name](z))[0, 1]
    for _ in range(runs // 20):
        calls, age = rng.binomial(2, 0.3, n), rng.normal(size=n)
        hidden = slope * standardise(1.0 * calls) + 0.2 * age + rng.normal(size=(20, n))
        results = scan(
            TIED[name](hidden / hidden.std()), {"age": age}, calls=calls, trait_type="quantitative"
        )
        p.append(results[["P", "P_LIN"]].to_numpy())
    ours, f_test = np.mean(np.concatenate(p) < 5e-8, axis=0)
    beside = f"SQLR {ours:.2f}, F-test {f_test:.2f}"
    return [Finding(f"{name}: loss", f_test - ours, high=0.06, beside=beside)]


def tied_power():
    """Power at 5e-8 for an additive variant, beside the F-test's."""
    return each(tied_power_case, [(name,) for name in TIED])


def pareto_noise(runs=20, n=600):
    """A covariate plus Pareto(2) noise."""
    rng = np.random.default_rng(2)

    def run():
        covariate = rng.normal(size=n)
        traits = covariate + rng.pareto(2, (5, n))
        return scan(traits, {"c": covariate}, calls=common_calls(rng, 3000, n))

    for test, tail in tails_of(run() for _ in range(runs)).items():
        yield tail.lambda_finding(test)


def firth(design, cases):
    """Firth's logistic regression, the slow and obvious way: the last coefficient and its SE."""
    beta = np.zeros(design.shape[1])
    beta[0] = special.logit(cases.mean())
    for _ in range(500):
        risk = special.expit(design @ beta)
        weighted = design * (risk * (1 - risk))[:, None]
        inverse = np.linalg.inv(weighted.T @ design)
        leverage = np.sum(weighted @ inverse * design, axis=1)
        step = inverse @ design.T @ (cases - risk + leverage * (0.5 - risk))
        beta += step * 0.5 / max(1, np.abs(step).max())
        if np.abs(step).max() < 1e-5:
            break
    return beta[-1], np.sqrt(inverse[-1, -1])


def effect_sizes_case(n, share, strength, variants=150):
    rng = np.random.default_rng(seed_of(n, share, strength))
    calls = draw_counts(rng, np.exp(rng.uniform(np.log(1.5 / n), np.log(0.2), (variants, 1))), n)
    covariates = {"age": rng.normal(size=n), "sex": rng.integers(2, size=n)}
    effects = rng.uniform(-1, 3, variants) * (calls.mean(axis=1) < 0.004)
    logits = special.logit(share) + strength * covariates["age"] + 0.5 * covariates["sex"]
    cases = 1 * (rng.random(n) < special.expit(logits + effects @ calls))
    results = scan(cases, covariates, calls=calls).set_index("SNP")
    base, errors = np.column_stack([np.ones(n), *covariates.values()]), {"LIN": [], "DOM": []}
    for index, copies in enumerate(calls):
        for name, columns in (("LIN", [copies]), ("DOM", [copies, copies == 1])):
            if not np.isnan(ours := results[f"BETA_{name}"][f"v{index}"]):
                beta, se = firth(np.column_stack([base, *columns]), cases)
                errors[name].append(abs(ours - beta) / max(0.1 * abs(beta), 0.2 * se))
    label = f"n = {n:,}, {cases.mean():.0%} cases, log odds {strength} for an SD of age"
    return [
        Finding(f"{label}: BETA_{k}", max(v), high=1, beside=f"{len(v)} variants")
        for k, v in errors.items()
    ]


def effect_sizes():
    """The worst distance from Firth's estimate, in units of 10% or 0.2 SE, whichever is more."""
    jobs = [
        (20_000, 0.005, 0.4),
        (5000, 0.03, 0.4),
        (5000, 0.03, 1.2),
        (2000, 0.4, 0.8),
        (300, 0.2, 0.8),
    ]
    return each(effect_sizes_case, jobs)


CHECKS = [rare_recessive, tied_power, pareto_noise, effect_sizes]
