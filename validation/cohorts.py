"""Made-up cohorts, scanned as a user would scan them."""

import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import sqlr_cli
from sqlr_cli.algebra.basis import with_means
from sqlr_cli.kernels.calls import pack, unpack
from sqlr_cli.readers.chromosomes import Genome
from sqlr_cli.readers.genotypes.bed import open_bed
from sqlr_cli.readers.selection import Selection
from validation.tails import Tail

TESTS = ("P", "P_NONLIN")
AUTOSOMES = 20


def ids(n):
    return [f"s{i}" for i in range(n)]


def table(columns):
    frame = pd.DataFrame(columns)
    return frame.set_index(pd.Index(ids(len(frame)), name="IID"))


def write_bed(prefix, counts, chromosomes=None, sex=None):
    """`counts` is [variant, sample], with 3 for a missing call."""
    m, n = counts.shape
    chromosomes = 1 + np.arange(m) * AUTOSOMES // m if chromosomes is None else chromosomes
    Path(f"{prefix}.bed").write_bytes(b"\x6c\x1b\x01" + pack(counts)[:, : -(-n // 4)].tobytes())
    bim = (f"{c} v{i} 0 {10_000 * (i + 1)} A G\n" for i, c in enumerate(chromosomes))
    Path(f"{prefix}.bim").write_text("".join(bim))
    people = zip(ids(n), np.zeros(n, int) if sex is None else sex)
    Path(f"{prefix}.fam").write_text("".join(f"{i} {i} 0 0 {s} -9\n" for i, s in people))
    return prefix


def scan(traits, covariates=None, *, calls=None, dosages=None, values=None, run=None, **options):
    """Traits and features are rows; `covariates` is a dict. `calls` go through a .bed file.

    `chromosomes` and `sex` are the .bed's, and `kinship` may be a matrix.
    """
    traits = {f"y{i}": y for i, y in enumerate(np.atleast_2d(traits))}
    options |= {"pheno": table(traits), "pheno_name": list(traits), "threads": 1, "quiet": True}
    if len(traits) > 1:  # one table costs less than one for each
        options["out"] = os.devnull
    if covariates:
        options["covar"] = table(covariates)
    with tempfile.TemporaryDirectory() as folder:
        if calls is not None:
            layout = options.pop("chromosomes", None), options.pop("sex", None)
            options["bfile"] = write_bed(f"{folder}/calls", np.atleast_2d(calls), *layout)
        elif "pfile" not in options:
            rows = np.atleast_2d(values if dosages is None else dosages)
            frame = pd.DataFrame(rows, [f"v{i}" for i in range(len(rows))], ids(rows.shape[1]))
            options |= {"expr": frame} if dosages is None else {"genotypes": frame.T}
        if isinstance(matrix := options.get("kinship"), np.ndarray):
            options["kinship"] = f"{folder}/kin.rel"
            np.savetxt(options["kinship"], matrix, "%.5g", "\t")
            Path(f"{folder}/kin.rel.id").write_text(
                "".join(f"{i}\t{i}\n" for i in ids(len(matrix)))
            )
        return (run or sqlr_cli.scan)(**options)


def tails_of(scans, tests=TESTS):
    tails = {test: Tail() for test in tests}
    for results in scans:
        for test, tail in tails.items():
            tail.add(np.log(results[test].to_numpy(float)))
    return tails


def named(covariates):
    return {f"c{i}": values for i, values in enumerate(covariates)}


def read_counts(prefix, chromosomes=()):
    """A .bed's allele counts, with the mean for a missing call, and its sample IDs."""
    source = open_bed(str(prefix))
    selection = Selection(Genome(), chromosomes=tuple(Genome().chromosomes(chromosomes)))
    calls = np.concatenate([batch.values for batch in source.catalogue(selection).batches()])
    return with_means(unpack(calls)[:, : len(source.samples)]), source.samples.ids.to_pylist()
