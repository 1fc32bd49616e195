"""The F-test against plink2 --glm."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import sqlr_cli
from sqlr_cli.options.simulation import Simulation
from sqlr_cli.simulate.datasets import write_dataset
from validation.findings import Finding, reference_data, run_program

TOLERANCE = 1e-4


def plink_glm(*options, modifiers=()):
    with tempfile.TemporaryDirectory() as folder:
        test = ["--glm", "omit-ref", "hide-covar", "allow-no-covars", *modifiers]
        run_program("plink2", *options, *test, "--out", Path(folder) / "out")
        (path,) = Path(folder).glob("*.glm.linear")
        return pd.read_csv(path, sep="\t", dtype={"ID": str})


def differences(label, ours, theirs):
    """The largest relative differences, over the variants that plink2 tests."""
    theirs = theirs[theirs.ERRCODE == "."]
    both = theirs.merge(ours.rename(columns={"P": "P_SQLR"}), left_on="ID", right_on="SNP")
    yield Finding(f"{label}: variants compared", len(both), low=len(theirs))
    yield Finding(f"{label}: N", np.abs(both.N - both.OBS_CT).max(), high=0)
    # A slope that rounds to nothing has no relative error to speak of.
    scale = np.maximum(both.BETA.abs(), 1e-6 * both.SE)
    errors = {
        "BETA_LIN": (both.BETA_LIN - both.BETA) / scale,
        "SE_LIN": both.SE_LIN / both.SE - 1,
        "P_LIN": np.log(both.P_LIN / both.P),
    }
    for name, error in errors.items():
        yield Finding(f"{label}: {name}", np.abs(error.to_numpy()).max(), high=TOLERANCE)


def simulated(samples=2000, variants=20_000):
    """Covariates, 2% missing calls, 5% missing traits, and MAF from 0.2%."""
    with tempfile.TemporaryDirectory() as folder:
        gaps = {"missing": 0.02, "missing_trait": 0.05}
        settings = Simulation(
            design="genotypes",
            samples=samples,
            features=variants,
            covariates=12,
            min_maf=0.002,
            **gaps,
        )
        write_dataset(settings, folder)
        given = {"bfile": "cohort", "pheno": "traits.tsv", "covar": "covariates.tsv"}
        given = {name: Path(folder) / file for name, file in given.items()}
        flags = [part for name, path in given.items() for part in (f"--{name}", path)]
        yield from differences("simulated", sqlr_cli.scan(**given), plink_glm(*flags))


def mice():
    """Real genotypes, with X, where both programs add sex."""
    folder = reference_data() / "mouse_hs_bglr"
    bfile, pheno, covariate = folder / "geno", folder / "pheno.tsv", "Obesity_BodyLength"
    ours = sqlr_cli.scan(bfile=bfile, pheno=pheno, pheno_name="Biochem_HDL", covar_name=covariate)
    theirs = plink_glm(
        "--bfile", bfile, "--pheno", pheno, "--pheno-name", "Biochem_HDL", "--covar-name", covariate
    )
    yield from differences("autosomes", ours, theirs[theirs["#CHROM"].astype(str) != "X"])
    # plink2 drops a male's heterozygous call on X, which sqlr counts as one copy.
    on_x = theirs[(theirs["#CHROM"].astype(str) == "X") & (theirs.OBS_CT.max() == theirs.OBS_CT)]
    yield from differences("X", ours, on_x)


CHECKS = [simulated, mice]
