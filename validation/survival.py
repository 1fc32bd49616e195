"""`--time`: beside R's survival package, under the null, and for a recessive hazard."""

import io
import tempfile

import numpy as np
import pandas as pd
from scipy import special

import sqlr_cli
from sqlr_cli.simulate.draws import draw_counts
from validation.calibration import seed_of
from validation.cohorts import named, scan, table, tails_of
from validation.findings import Finding, in_parallel, run_r
from validation.nulls import draw_covariates

_AT_ONCE = 20  # traits
_COXPH = """
d <- read.csv(commandArgs(TRUE)[1]); null <- coxph(Surv(entry, time, event) ~ c0 + c1 + c2, d)
for (v in grep("^v", names(d), value = TRUE)) {
  d$g <- d[[v]]; f <- Surv(entry, time, event) ~ c0 + c1 + c2 + g
  cat(coxph(f, d, init = c(coef(null), 0), iter.max = 0)$score, coef(coxph(f, d))["g"], "\\n")
}
"""
STUDIES = {  # the share with an event, whether entry is late, and the times' rounding
    "1% events": (0.01, False, 0),
    "10% events, late entry": (0.1, True, 0),
    "40% events, whole years": (0.4, False, 1),
    "60% events, late entry, whole years": (0.6, True, 1),
    "no censoring": (1, False, 0),
}


def draw_times(rng, log_hazard, share, is_late=False, step=0):
    """Entry, exit and event. About ten years are followed, and the hazard rises with time."""
    n = len(log_hazard)
    entry = rng.uniform(0, 20, n) * is_late
    waits = rng.exponential(size=n) / np.exp(log_hazard)
    end = entry + (rng.uniform(2, 12, n) if share < 1 else np.inf)
    scale = np.quantile((end**2 - entry**2) / waits, 1 - share) if share < 1 else 100
    time = np.sqrt(entry**2 + scale * waits)
    leaves = np.minimum(time, end)
    if step:
        entry, leaves = np.floor(entry / step) * step, np.ceil(leaves / step) * step
    return entry, leaves, 1.0 * (time <= end)


def scan_times(drawn, covariates=None, **options):
    """`drawn` has each trait's entry, exit and event."""
    entries, times, events = ([own[i] for own in drawn] for i in range(3))
    columns = {
        f"{kind}{i}": x for kind, own in (("e", entries), ("t", times)) for i, x in enumerate(own)
    }
    names = list(columns)

    def run(pheno, **given):
        timing = {"entry": names[: len(drawn)], "time": names[len(drawn) :]}
        return sqlr_cli.scan(pheno=pheno.join(table(columns)), **timing, **given)

    return scan(events, covariates, run=run, **options)


def beside_r(sizes=(400, 3000), variants=12):
    """The score statistic, and the hazard ratios of hits. Every third variant has an effect."""
    for n, (name, study) in ((n, pair) for n in sizes for pair in STUDIES.items()):
        if n * study[0] < 25:
            continue
        rng = np.random.default_rng(seed_of(name, n))
        known = draw_covariates(rng, 3, n)
        calls = rng.binomial(2, rng.uniform(0.03, 0.5, (variants, 1)), (variants, n))
        effect = np.sqrt(40 / (n * study[0]) / calls[::3].var(axis=1)).clip(max=1.5) @ calls[::3]
        drawn = draw_times(rng, 0.5 * known[0] + 0.7 * known[1] + effect, *study)
        ours = scan_times([drawn], named(known), calls=calls).sort_values("BP")
        columns = dict(zip(("entry", "time", "event"), drawn)) | named(known)
        with tempfile.NamedTemporaryFile() as file:
            pd.DataFrame(columns | {f"v{i}": g for i, g in enumerate(calls)}).to_csv(file.name)
            score, beta = np.loadtxt(io.StringIO(run_r("survival", _COXPH, file.name))).T
        label, is_hit = f"{name}, n = {n:,}", score > 10
        yield Finding(f"{label}: F_LIN", np.max(np.abs(ours.F_LIN / score - 1)), high=2e-3)
        ratios = np.exp(ours.BETA_LIN - beta)[is_hit]
        yield Finding(f"{label}: hazard ratios", np.max(np.abs(ratios - 1)), high=0.1)


def _null_tails(name, n, tests, variants=2500):
    rng = np.random.default_rng(seed_of(name, n))

    def run():
        known = draw_covariates(rng, 2, n)
        maf = np.exp(rng.uniform(np.log(0.003), np.log(0.5), (variants, 1)))
        drift = rng.normal(0, 0.3, (variants, 1)) * known[0]
        calls = draw_counts(rng, special.expit(special.logit(maf) + drift).astype("f4"), n)
        log_hazard = 0.5 * known[0] + 0.2 * known[0] ** 2 + 0.5 * known[1]
        drawn = [draw_times(rng, log_hazard, *STUDIES[name]) for _ in range(_AT_ONCE)]
        return scan_times(drawn, named(known), calls=calls)

    runs = (run() for _ in range(max(tests // variants // _AT_ONCE, 1)))
    return tails_of(runs, ("P", "P_NONLIN", "P_LIN"))


def calibration(tests=500_000, names=STUDIES):
    """Null variants with MAF from 0.3%, which follow a covariate whose effect bends."""
    jobs = [(name, int(np.clip(60 / STUDIES[name][0], 600, None)), tests) for name in names]
    for (name, n, _), tails in zip(jobs, in_parallel(_null_tails, jobs)):
        for column, tail in tails.items():
            yield tail.rate_finding(f"{name}, n = {n:,}, {column}", 1e-3, 1.3)
            yield tail.rate_finding(f"{name}, n = {n:,}, {column}", 1e-5, 2)


def straight_effect(runs=600, n=3000):
    """P_NONLIN when each allele doubles the hazard."""
    rng = np.random.default_rng(3)
    for name in list(STUDIES)[1::2]:

        def run(study=STUDIES[name]):
            g = rng.binomial(2, 0.3, n)
            return scan_times([draw_times(rng, 0.7 * g, *study) for _ in range(_AT_ONCE)], calls=g)

        tail = tails_of((run() for _ in range(runs // _AT_ONCE)), ["P_NONLIN"])["P_NONLIN"]
        yield tail.rate_finding(name, 0.05, 1.1)


def recessive(runs=60, n=10_000):
    """Homozygotes of a 10% allele have 5 times the hazard, with 10% events. Found at 5e-8."""
    rng = np.random.default_rng(4)
    g = rng.binomial(2, 0.1, n)
    found = scan_times([draw_times(rng, np.log(5) * (g > 1), 0.1) for _ in range(runs)], calls=g)
    line = np.mean(found.P_LIN < 5e-8)
    yield Finding("by P", np.mean(found.P < 5e-8), line + 0.3, beside=f"by the line: {line:.2f}")


CHECKS = [beside_r, recessive, straight_effect, calibration]
