"""`--threshold auto` beside brute force: the 5% point of the best P over many null traits."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import sqlr_cli
from validation.findings import Finding, reference_data, share_finding
from validation.linked import linked_counts, populations, sample_ids, write_linked

_AT_ONCE = 500


def best_of_nulls(traits, **options):
    """The smallest P of each column."""
    best = []
    for first in range(0, traits.shape[1], _AT_ONCE):
        some = traits.iloc[:, first : first + _AT_ONCE]
        found = sqlr_cli.scan(pheno=some, pheno_name="all", pfilter=1e-3, **options)
        best += found.groupby("TRAIT").P.min().reindex(some.columns, fill_value=1).tolist()
    return np.array(best)


def own_level(traits, **options):
    found = sqlr_cli.scan(pheno=traits.iloc[:, :1], threshold="auto", **options)
    return found.attrs["record"]["significant"]["threshold"]


def _compared(name, traits, **options):
    level, best = own_level(traits, **options), best_of_nulls(traits, **options)
    ratio, room = level / np.quantile(best, 0.05), 2 / np.sqrt(0.05 * len(best))
    beside = f"{level:.2g}; brute force is good to {room:.0%}"
    yield Finding(f"{name}: level over brute force's", ratio, 0.8, 1.2, beside)
    yield share_finding(f"{name}: traits with a false hit", best <= level, 0.05)


def linked(traits=4000, samples=500, variants=5000):
    """Mostly rare variants in LD, from two populations, and a skewed trait that differs by them."""
    rng, group = np.random.default_rng(6), populations(samples)
    values = np.exp(rng.normal(size=(samples, traits)) + 0.5 * group[:, None])
    nulls = pd.DataFrame(values, sample_ids(samples)).add_prefix("y")
    known = pd.DataFrame({"population": 1 * group}, sample_ids(samples))
    with tempfile.TemporaryDirectory() as folder:
        counts = linked_counts(rng, variants, samples)
        prefix = write_linked(Path(folder, "cohort"), [(1, counts)], 1000)
        yield from _compared("linked", nulls, bfile=prefix, covar=known)


def mice(traits=4000):
    """Their real LD, under permuted traits."""
    prefix = next(reference_data().joinpath("mouse_hs1940").glob("*.bed")).with_suffix("")
    ids = pd.read_csv(prefix.with_suffix(".fam"), sep=r"\s+", header=None, dtype=str)[1]
    values = np.random.default_rng(7).normal(size=(len(ids), traits))
    nulls = pd.DataFrame(values, ids.tolist()).add_prefix("y")
    yield from _compared("mice", nulls, bfile=prefix, chr_set=19)


CHECKS = [linked, mice]
