"""GEMMA's mixed model, with each chromosome left out of the kinship in turn.

As a program: python -m validation.gemma PREFIX TRAITS NAME FOLDER
"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd

from validation.findings import run_program


def prepare(prefix, traits, name, folder):
    """The trait in the .fam's order, and each chromosome's lists of variants."""
    fam = pd.read_csv(f"{prefix}.fam", sep=r"\s+", header=None, dtype=str)
    values = pd.read_csv(traits, sep="\t", dtype={"IID": str}).set_index("IID")[name]
    values[fam[1]].to_csv(folder / "trait", index=False, header=False, na_rep="NA")
    bim = pd.read_csv(f"{prefix}.bim", sep=r"\s+", header=None, dtype=str)
    for chromosome in bim[0].unique():
        for role, rows in (("on", bim[0] == chromosome), ("off", bim[0] != chromosome)):
            bim[1][rows].to_csv(folder / f"{role}{chromosome}", index=False, header=False)
    return list(bim[0].unique())


def leave_one_out(prefix, traits, name, folder, processes=2):
    """Wald tests. Each process has one BLAS thread, which is GEMMA's best use of the cores."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)

    def chromosome_tests(c):
        shared = ["-bfile", prefix, "-p", folder / "trait", "-outdir", folder, "-o", c]
        env = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}
        run_program("gemma", *shared, "-snps", folder / f"off{c}", "-gk", 1, env=env)
        kinship = folder / f"{c}.cXX.txt"
        run_program("gemma", *shared, "-snps", folder / f"on{c}", "-k", kinship, "-lmm", 1, env=env)
        kinship.unlink()
        return pd.read_csv(folder / f"{c}.assoc.txt", sep="\t")

    with ThreadPoolExecutor(processes) as pool:
        return pd.concat(pool.map(chromosome_tests, prepare(prefix, traits, name, folder)))


if __name__ == "__main__":
    leave_one_out(*sys.argv[1:])
