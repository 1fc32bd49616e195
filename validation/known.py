"""Published results on public data."""

import numpy as np

import sqlr_cli
from validation.findings import Finding, reference_data


def scan(dataset, trait, **options):
    folder = reference_data() / dataset
    matrix = folder / "expression.tsv.gz"
    features = {"expr": matrix} if matrix.exists() else {"bfile": folder / "geno"}
    return sqlr_cli.scan(**features, pheno=folder / "pheno.tsv", pheno_name=trait, **options)


def row(results, name):
    return results[results["SNP" if "SNP" in results else "FEATURE"] == name].iloc[0]


def first(results, name):
    return Finding(f"rank of {name}", row(results, name).RANK, 1, 1)


def linear_p(results, name, known):
    value, target = row(results, name).MLOG10P_LIN, -np.log10(known)
    return Finding(f"MLOG10P_LIN of {name}", value, target - 0.002, target + 0.002)


def correlation(results, name, known):
    hit = row(results, name)
    r = np.sign(hit.BETA_LIN) * np.sqrt(hit.F_LIN / (hit.F_LIN + hit.N - 2))
    return Finding(f"correlation of {name}", r, known - 0.0006, known + 0.0006)


def mouse_cd8():
    """CD8 in mouse_hs1940."""
    results = scan("mouse_hs1940", "CD8")
    yield first(results, "rs3665150")
    yield linear_p(results, "rs3665150", 7.92e-56)
    yield Finding("its DF", row(results, "rs3665150").DF, 2, 2)
    best_curve = row(results, "rs3682923").P_NONLIN / results.P_NONLIN.min()
    yield Finding("P_NONLIN of rs3682923 over the least", best_curve, 1, 1.0001)
    yield Finding("lambda of the F-test", results.attrs["record"]["lambda"]["linear"], 20.5, 20.7)


def mouse_blood():
    """HDL and ALP in mouse_hs_bglr, with sex."""
    known = {"Biochem_HDL": ("rs13476237", 7.74e-56), "Biochem_ALP": ("rs4224852", 4.45e-77)}
    for trait, (variant, p) in known.items():
        results = scan("mouse_hs_bglr", trait, covar_name="sex")
        yield first(results, variant)
        yield linear_p(results, variant, p)


def expression():
    """Age and time of death in brain_ba11, and riboflavin."""
    age = scan("brain_ba11", "age")
    yield from (first(age, "B4GALT2"), correlation(age, "B4GALT2", -0.718))
    yield first(scan("brain_ba11", "tod"), "NR1D1")
    riboflavin = scan("riboflavin", "log_riboflavin")
    yield from (first(riboflavin, "XHLA_at"), correlation(riboflavin, "XHLA_at", 0.649))


CHECKS = [mouse_cd8, mouse_blood, expression]
