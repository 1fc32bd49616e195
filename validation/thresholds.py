"""`--threshold auto` beside brute force: the 5% point of the best P over permutations."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from pgenlib import PgenReader
from scipy import stats

import sqlr_cli
from sqlr_cli.algebra.levels import GENOTYPE
from sqlr_cli.algebra.null_draws import log_p_of_shares
from validation.findings import Finding, reference_data
from validation.linked import linked_counts, sample_ids, write_linked


def _units(rows):
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-4)


def permuted_level(counts, permutations):
    """Of complete calls, without covariates."""
    rng, samples = np.random.default_rng(7), counts.shape[1]
    scores = stats.norm.ppf((np.arange(samples) + 0.5) / samples)
    traits = _units(rng.permuted(np.tile(scores, (permutations, 1)), axis=1)).astype("f4")
    lines, curves = (x - x.mean(axis=1, keepdims=True) for x in (counts * 1.0, 1.0 * (counts == 1)))
    lines = _units(lines)
    curves = _units(curves - np.sum(curves * lines, axis=1, keepdims=True) * lines)
    bends, least = np.linalg.norm(curves, axis=1) > 0.5, np.zeros(permutations)
    for rows in np.array_split(np.arange(len(counts)), 20):
        for own, kept in ((rows[bends[rows]], [True, True]), (rows[~bends[rows]], [True, False])):
            line, curve = ((x[own].astype("f4") @ traits.T) ** 2 for x in (lines, curves))
            shares = np.max([line, line + curve], axis=1, initial=0)
            least = np.fmin(least, log_p_of_shares(shares, np.array(kept), GENOTYPE, samples - 1))
    return np.exp(np.quantile(least, 0.05))


def _compared(name, counts, permutations):
    ids = sample_ids(counts.shape[1])
    trait = pd.DataFrame({"Y": np.random.default_rng(0).lognormal(size=len(ids))}, ids)
    with tempfile.TemporaryDirectory() as folder:
        prefix = write_linked(Path(folder, "cohort"), [(1, counts)], 1000)
        found = sqlr_cli.scan(bfile=prefix, pheno=trait, threshold="auto")
    level = found.attrs["record"]["significant"]["threshold"]
    ratio = level / permuted_level(counts, permutations)
    return Finding(f"{name}: the level over brute force's", ratio, 0.8, 1.2, f"{level:.2g}")


def linked(permutations=10_000, samples=500, variants=5000):
    """Mostly rare variants in LD."""
    counts = linked_counts(np.random.default_rng(6), variants, samples)
    yield _compared("linked", counts, permutations)


def mice(permutations=10_000):
    """Their real LD."""
    reader = PgenReader(bytes(reference_data() / "mouse_hs_bglr/geno.bed"), 1814)
    reader.read_range(0, 10_000, counts := np.empty((10_000, 1814), np.int8))
    yield _compared("mice", counts[(counts >= 0).all(axis=1)], permutations)


CHECKS = [linked, mice]
