"""`--interaction`: the known causes of false hits, its power, and PLINK's figures."""

import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special

import sqlr_cli
from sqlr_cli.algebra.basis import standardise
from sqlr_cli.simulate.draws import draw_counts
from validation.calibration import seed_of
from validation.cohorts import read_counts, scan, table, tails_of, write_bed
from validation.findings import Finding, in_parallel, reference_data, run_program
from validation.survival import scan_times

_AT_ONCE = 20  # traits


def _column(rng, kind, n):
    return {
        "sex": 1.0 * (rng.random(n) < 0.5),
        "small group": 1.0 * (np.arange(n) < n // 25),
        "age": rng.normal(size=n),
        "skewed": rng.gamma(2, size=n) / 1.4,
        "site": 1.0 * rng.choice(4, n, p=[0.5, 0.3, 0.15, 0.05]),
    }[kind]


def _skewed(rng, n):
    return (rng.lognormal(size=n) - 1.65) / 2


def _cases(rng, logits):
    return 1.0 * (rng.random(len(logits)) < special.expit(logits))


# A column; a trait, from (rng, that column, an ancestry); and what the features follow.
NULLS = {
    "variance by sex": ("sex", lambda r, e, a: (1 + 2 * e) * r.normal(size=len(e)), None),
    "variance by age": ("age", lambda r, e, a: np.exp(0.4 * e) * _skewed(r, len(e)), None),
    "variance at both ends": ("age", lambda r, e, a: (1 + e**2 / 3) * r.normal(size=len(e)), None),
    "variance by site": ("site", lambda r, e, a: (1 + e / 2) * r.standard_t(4, len(e)), None),
    "a curved mean": ("skewed", lambda r, e, a: r.normal(np.sin(2 * e) + e**2 / 4), "e"),
    "with ancestry": ("age", lambda r, e, a: a + 0.15 * e * a + r.normal(size=len(e)), "a"),
    "with ancestry, cases": ("sex", lambda r, e, a: _cases(r, a * (e + 0.3) - 1.5), "a"),
    "a small, wild group": (
        "small group",
        lambda r, e, a: np.where(e, 3 * _skewed(r, len(e)), r.normal(size=len(e))),
        None,
    ),
    "a small group, cases": ("small group", lambda r, e, a: _cases(r, e - 3), None),
    "a small group, zeros": (
        "small group",
        lambda r, e, a: np.maximum((1 + e) * r.normal(size=len(e)) - 0.5, 0),
        None,
    ),
}  # fmt: skip


def _scan(traits, column, kind, covariates=None, **options):
    column = [f"site{x:g}" for x in column] if kind == "site" else column
    return scan(traits, {"e": column, **(covariates or {})}, interaction="e", **options)


def _null_scans(name, n, tests, variants=2500):
    (kind, trait, followed), rng = NULLS[name], np.random.default_rng(seed_of(name, n))
    for _ in range(max(tests // variants // _AT_ONCE, 1)):
        e = _column(rng, kind, n)
        a = 0.6 * (e - e.mean()) / e.std() + 0.8 * rng.normal(size=n)
        drift = rng.normal(0, 0.4, (variants, 1)) * {"e": e - e.mean(), "a": a, None: 0}[followed]
        maf = np.exp(rng.uniform(np.log(0.003), np.log(0.5), (variants, 1)))
        calls = draw_counts(rng, special.expit(special.logit(maf) + drift).astype("f4"), n)
        traits = [trait(rng, e, a) for _ in range(_AT_ONCE)]
        yield _scan(traits, e, kind, {"ancestry": a}, calls=calls)


def _null_tails(name, n, tests):
    return tails_of(_null_scans(name, n, tests), ("P_INT", "P"))


def no_interaction(sizes=(500, 4000), tests=200_000, names=NULLS):
    """Null variants with MAF from 0.3%."""
    jobs = [(name, n, tests) for name in names for n in sizes]
    for (name, n, _), tails in zip(jobs, in_parallel(_null_tails, jobs)):
        for column, tail in tails.items():
            yield tail.rate_finding(f"{name}, n = {n:,}, {column}", 1e-3, 1.3)


# From (rng, the column, the feature).
MAIN_EFFECTS = {
    "unequal variance": lambda r, e, g: 0.6 * g + (1 + (e > 0.5)) * r.normal(size=len(g)),
    "skewed noise": lambda r, e, g: 0.5 * g + e + _skewed(r, len(g)),
    "on a log scale": lambda r, e, g: np.exp(0.5 * g + 0.7 * e + r.normal(size=len(g))),
    "recessive": lambda r, e, g: 1.5 * (g > 1) + e + r.normal(size=len(g)),
    "of the spread too": lambda r, e, g: 0.5 * g + (1 + g / 2) * r.normal(size=len(g)),
    "on a rate": lambda r, e, g: 1.0 * r.poisson(np.exp(0.3 * g + 0.7 * e)),
    "on the odds": lambda r, e, g: _cases(r, 0.8 * g + e - 2.5),
}


def _main_effect_tail(name, kind, n, tests):
    rng = np.random.default_rng(seed_of(name, kind, n))

    def run():
        e = _column(rng, kind, n)
        g = rng.binomial(2, special.expit(0.3 * e - 1.2))
        return _scan([MAIN_EFFECTS[name](rng, e, g) for _ in range(_AT_ONCE)], e, kind, calls=g)

    return tails_of((run() for _ in range(tests // _AT_ONCE)), ["P_INT"])["P_INT"]


def strong_main_effect(n=2000, tests=4000, names=MAIN_EFFECTS):
    """One variant with a strong effect that is the same throughout, and goes with the column."""
    jobs = [(name, kind, n, tests) for name in names for kind in ("sex", "age")]
    for (name, kind, *_), tail in zip(jobs, in_parallel(_main_effect_tail, jobs)):
        yield from (tail.rate_finding(f"{name}, by {kind}", alpha, 1.3) for alpha in (0.01, 1e-3))


def over_time(tests=60_000, people=400, visits=8):
    """People who differ in their slopes over visits; and hazards that cross between two arms."""
    rng, n = np.random.default_rng(5), people * visits
    who, time = np.divmod(np.arange(n), visits)
    calls = draw_counts(rng, rng.uniform(0.05, 0.5, (min(tests, 3000), 1)), n)

    def of_visits():
        level, slope = rng.normal(size=(2, people))[:, who]
        known = {"who": [f"p{i}" for i in who], "e": time}
        trait = level + 0.2 * slope * time + rng.normal(size=n) / 2
        return scan(trait, known, calls=calls[:, who], random="who", interaction="e")

    def of_arms():
        arm = 1.0 * (who % 5 == 0)
        waits, ends = rng.exponential(size=n) ** (0.5 + 2 * arm), rng.uniform(0.5, 2, n)
        drawn = [(0 * arm, np.minimum(waits, ends), 1.0 * (waits < ends))]
        return scan_times(drawn, {"e": arm}, calls=calls, interaction="e")

    for name, run in {"random slopes": of_visits, "crossing hazards": of_arms}.items():
        tails = tails_of((run() for _ in range(tests // len(calls))), ("P_INT", "P"))
        yield from (tail.rate_finding(f"{name}, {x}", 1e-3, 1.3) for x, tail in tails.items())


def polygenic(traits=6):
    """Mice whose chromosomes 1 to 9 act partly apart in the two sexes. The rest is tested."""
    folder, rng = reference_data() / "mouse_hs_bglr", np.random.default_rng(6)
    counts, people = read_counts(folder / "geno", ("1-9",))
    frame = pd.read_csv(folder / "pheno.tsv", sep="\t", index_col="IID").loc[people, ["sex"]]
    sex = standardise(1.0 * pd.factorize(frame.sex)[0])
    for number in range(traits):
        shared, apart = standardise(rng.normal(size=(2, len(counts))) @ counts)
        frame[f"y{number}"] = shared + 0.5 * sex * apart + rng.normal(size=len(sex))
    results = sqlr_cli.scan(
        bfile=folder / "geno", pheno=frame, pheno_name=list(frame.columns[1:]), chr="10-19",
        interaction="sex", kinship="loco", out=os.devnull,
    )  # fmt: skip
    for test, tail in tails_of([results], ("P_INT", "P")).items():
        yield Finding(f"{test}: lambda", tail.inflation, 0.8, 1.15)
        yield Finding(f"{test}: rate / 0.01", 100 * tail.hits(0.01) / tail.size, high=1.3)


EFFECTS = {
    "opposite signs": ("sex", lambda e, g: g * (2 * e - 1)),
    "recessive in one sex": ("sex", lambda e, g: (g > 1) * e),
    "growing with age": ("age", lambda e, g: g * e),
    "at both ends of age": ("age", lambda e, g: g * (e**2 - 1)),
    "at one site": ("site", lambda e, g: g * (e == 1)),
}


def power(n=2000, runs=60, noncentrality=60):
    """The share that P finds at 5e-8."""
    rng = np.random.default_rng(1)
    for name, (kind, effect) in EFFECTS.items():
        e, g = _column(rng, kind, n), rng.binomial(2, 0.3, n)
        part = effect(e, g) - effect(e, g[:, None]).mean(axis=0)
        traits = np.sqrt(noncentrality / n) * part / part.std() + rng.normal(size=(runs, n))
        found, plain = _scan(traits, e, kind, calls=g), scan(traits, {"e": e}, calls=g)
        before = np.mean(plain.P < 5e-8)
        yield Finding(name, np.mean(found.P < 5e-8), before + 0.3, beside=f"plain: {before:.2f}")


def plink(n=600, variants=200):
    """BETA_INT and SE_INT beside `plink2 --glm interaction`, with 2% of the calls missing."""
    rng = np.random.default_rng(2)
    calls = draw_counts(rng, rng.uniform(0.05, 0.95, (variants, 1)), n, 0.02)
    for kind in ("sex", "age"):
        known = {"e": 10 + 3 * _column(rng, kind, n), "other": rng.normal(size=n)}
        trait = calls[0] % 3 * known["e"] / 3 + known["other"] + rng.normal(size=n)
        ours = scan(trait, known, calls=calls, interaction="e").set_index("SNP")
        with tempfile.TemporaryDirectory() as folder:
            prefix, frame = write_bed(f"{folder}/calls", calls), table({**known, "y": trait})
            frame.set_index(frame.index.rename("#FID"), append=True).swaplevel().to_csv(
                path := Path(folder, "table"), sep="\t"
            )
            run_program(
                "plink2", "--bfile", prefix, "--pheno", path, "--pheno-name", "y", "--covar", path,
                "--covar-name", "e,other", "--glm", "interaction", "omit-ref", "--parameters",
                "1-4", "--vif", 1e6, "--max-corr", 1, "--out", prefix,
            )  # fmt: skip
            theirs = pd.read_csv(f"{prefix}.y.glm.linear", sep="\t").query("TEST == 'ADDxe'")
        ours = ours.loc[theirs.ID]
        errors = (ours[["BETA_INT", "SE_INT"]].to_numpy() - theirs[["BETA", "SE"]]).abs()
        worst = errors.div(theirs.SE, axis=0).to_numpy().max()
        yield Finding(f"{kind}: the largest difference, in SEs", worst, high=1e-4)


CHECKS = [plink, power, no_interaction, over_time, polygenic, strong_main_effect]
