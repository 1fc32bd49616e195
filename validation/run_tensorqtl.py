"""Run by a Python that has tensorQTL: MODE GENOTYPES.parquet GENES.bed COVARIATES OUT.

It reads dosages that are already decoded, which favours it in a timing.
"""

import sys

import pandas as pd
import torch
from tensorqtl import cis, core, trans

mode, genotypes, bed, covariates, out = sys.argv[1:]
torch.set_num_threads(2)
dosages = pd.read_parquet(genotypes)
variants, dosages = dosages[["chrom", "pos"]], dosages.drop(columns=["chrom", "pos"])
genes, places = core.read_phenotype_bed(bed)
known = pd.read_csv(covariates, sep="\t", index_col=0).T
if mode == "cis":
    found = cis.map_cis(dosages, variants, genes, places, known, seed=1, warn_monomorphic=False)
else:
    found = trans.map_trans(dosages, genes, known, pval_threshold=1e-5, maf_threshold=0)
found.to_csv(out, sep="\t")
