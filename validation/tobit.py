"""Would a tobit score test with a saddlepoint tail serve a trait with many zeros better than draws?

The rival has the same mean terms as sqlr's null model, and a log variance that is linear in its
variance terms' covariates. It is fitted by maximum likelihood to the trait's normal scores.
"""

import numpy as np
from scipy import optimize, special, stats

from sqlr_cli.calls import unpack
from sqlr_cli.stats.basis import project_off
from validation.calibration import seed_of
from validation.findings import Finding, in_parallel
from validation.nulls import NULLS, Null, draw_covariates, draw_features, scanner_for, test_features
from validation.tails import Tail


def _floor(latent):
    return np.maximum(latent - np.quantile(latent, 0.8), 0)


def _two_parts(rng, c):
    """The group changes how often the trait is above zero, and the other way how large it is."""
    above = rng.random(c.shape[1]) < np.where(c[1], 0.3, 0.1)
    return above * rng.lognormal(-c[1], 0.5)


TRAITS = {
    "censored normal": NULLS["80% zeros"],
    "censored, unequal variance": Null(
        lambda rng, c: _floor((1 + c[1]) * rng.normal(size=c.shape[1])),
        NULLS["unequal variance"].drift,
    ),
    "zero or log-normal": Null(_two_parts, NULLS["unequal variance"].drift),
}


def fit_tobit(y, means, spreads):
    """Each sample's standardised threshold, generalised residual and SD."""
    zero = y == 0
    z = np.where(
        zero, special.ndtri(zero.mean()), special.ndtri((stats.rankdata(y) - 0.5) / len(y))
    )

    def parts(theta):
        sd = np.exp(np.clip(theta[len(means) :] @ spreads, -5, 5))
        u = (z - theta[: len(means)] @ means) / sd
        return u, np.where(zero, -np.exp(stats.norm.logpdf(u) - special.log_ndtr(u)), u), sd

    def loss(theta):
        u, residual, sd = parts(theta)
        value = np.where(zero, -special.log_ndtr(u), u**2 / 2 + np.log(sd)).sum()
        return value, -np.r_[means @ (residual / sd), spreads @ (residual * u - ~zero)]

    theta = optimize.minimize(loss, np.zeros(len(means) + len(spreads)), jac=True).x
    u, residual, sd = parts(theta)
    return u + (z[zero][0] - z) / sd, residual, sd


def log_tail(a, threshold, score):
    """Of sum a_i r_i, where r_i is normal above its threshold and that part's mean below it."""
    below, point = special.log_ndtr(threshold), -stats.norm.pdf(threshold) / special.ndtr(threshold)

    def k(t):
        s = t * a
        return np.logaddexp(below + s * point, s**2 / 2 + special.log_ndtr(s - threshold)).sum()

    best = optimize.minimize_scalar(
        lambda t: k(t) - t * score, bounds=(1e-3, 60), options={"xatol": 1e-3}
    )
    t, w = best.x, np.sqrt(max(-2 * best.fun, 1e-9))
    curvature = max((k(t + 0.01) - 2 * k(t) + k(t - 0.01)) / 1e-4, 1e-12)
    return special.log_ndtr(-(w + np.log(t * np.sqrt(curvature) / w) / w)) if t < 59 else -np.inf


def tobit_log_p(y, means, spreads, genotypes):
    """Of each variant's line, and of its heterozygotes given the line."""
    threshold, residual, sd = fit_tobit(y, means, spreads)
    density, below = stats.norm.pdf(threshold), np.maximum(special.ndtr(threshold), 1e-300)
    root = np.sqrt(np.maximum(1 - below + threshold * density + density**2 / below, 1e-12))
    basis = np.linalg.qr((means * root / sd).T)[0].T
    line, curve = (project_off(basis, x * root / sd) for x in (genotypes, genotypes == 1))
    line /= np.linalg.norm(line, axis=1, keepdims=True)
    curve -= np.sum(curve * line, axis=1, keepdims=True) * line
    curve = curve[np.linalg.norm(curve, axis=1) > 1e-6]
    for directions in (line, curve / np.linalg.norm(curve, axis=1, keepdims=True)):
        z = directions @ (residual / root)
        log_p = np.log(2) + special.log_ndtr(-np.abs(z))
        for i in np.flatnonzero(np.abs(z) > 2.8):
            sides = (
                log_tail(sign * directions[i] / root, threshold, abs(z[i])) for sign in (1, -1)
            )
            log_p[i] = np.logaddexp(*sides)
        yield log_p


def null_tails(name, n, traits):
    rng, null = np.random.default_rng(seed_of(name)), TRAITS[name]
    covariates = draw_covariates(rng, 2, n)
    calls = draw_features(rng, null, covariates, "genotypes", 2000)
    genotypes = unpack(calls)[:, :n].astype(float)
    genotypes = genotypes[genotypes.std(axis=1) > 0]
    tails = {test: Tail() for test in ("P", "P_NONLIN", "tobit line", "tobit curve")}
    for _ in range(traits):
        scanner = scanner_for(rng, y := null.trait(rng, covariates), covariates)
        ours, scored = test_features(scanner, calls), scanner.model.scored
        means = np.linalg.qr((scored.basis / scored.weigh(np.ones(n))).T)[0].T * n**0.5
        terms = " ".join(scanner.model.steps.variance_terms)
        spreads = np.vstack(
            [np.ones(n), *(c for i, c in enumerate(covariates) if f"c{i}" in terms)]
        )
        found = [ours["LOG_P"], ours["LOG_P_NONLIN"], *tobit_log_p(y, means, spreads, genotypes)]
        for tail, log_p in zip(tails.values(), found):
            tail.add(np.minimum(log_p, 0))
    return tails


def rival(traits=200):
    """Null variants with MAF from 1%, for traits with 80% zeros."""
    jobs = [(name, n, traits) for name in TRAITS for n in (70, 500)]
    for (name, n, _), tails in zip(jobs, in_parallel(null_tails, jobs)):
        for test, tail in tails.items():
            rates = ", ".join(f"{tail.hits(a) / a / tail.size:.2f} x {a:g}" for a in (1e-3, 1e-4))
            yield Finding(f"{name}, n = {n}, {test}: lambda", tail.inflation, beside=rates)


CHECKS = [rival]
