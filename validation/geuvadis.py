"""GEUVADIS chromosome 22 (Lappalainen et al. 2013), from Debian's fastqtl-doc, and tensorQTL."""

import gzip
import itertools
import tarfile
from pathlib import Path

import pandas as pd

from validation.findings import Skipped, named_program

_ARCHIVE = Path("/usr/share/doc/fastqtl/examples/examples.tar.xz")


def geuvadis(folder):
    """The genotypes, the genes and the covariates."""
    files = [
        folder / name for name in ("genotypes.vcf.gz", "phenotypes.bed.gz", "covariates.txt.gz")
    ]
    if not files[0].exists():
        if not _ARCHIVE.exists():
            raise Skipped("fastqtl-doc is not installed")
        with tarfile.open(_ARCHIVE) as archive:
            archive.extractall(folder, filter="data")
    return files


def tensorqtl(mode, genotypes, genes, covariates, out):
    """Its command. SQLR_TENSORQTL names a Python that has it."""
    python, decoded = named_program("SQLR_TENSORQTL"), genotypes.with_name("dosages.parquet")
    if not decoded.exists():
        with gzip.open(genotypes, "rt") as file:
            skip = len(list(itertools.takewhile(lambda line: line.startswith("##"), file)))
        table = pd.read_csv(genotypes, sep="\t", skiprows=skip, index_col="ID", dtype={0: str})
        places = table.iloc[:, :2].set_axis(["chrom", "pos"], axis=1)
        pd.concat([places, table.iloc[:, 8:].astype("f4")], axis=1).to_parquet(decoded)
    script = Path(__file__).with_name("run_tensorqtl.py")
    # With its own folder on the path, the script would import our qtl.py for tensorQTL's.
    return [python, "-P", script, mode, decoded, genes, covariates, out]
