"""`sqlr loci` with planted signals on real LD: their number, credible sets and verdicts."""

import io
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from pgenlib import PgenReader
from scipy import stats

import sqlr_cli
from sqlr_cli.results.signals import BENDS
from validation.findings import Finding, in_parallel, reference_data, run_r, share_finding
from validation.linked import linked_counts, sample_ids, write_linked

ADDITIVE, RECESSIVE = np.array([0, 1, 2]), np.array([0, 0, 1])
PANELS = ("mouse_hs1940", "mouse_hs_bglr", "1kg_lct")
_SUSIE = """
a <- commandArgs(TRUE); x <- as.matrix(read.table(a[1])); fit <- susie(x[, -1], x[, 1], L = 5)
cat(if (length(fit$sets$cs)) length(fit$sets$cs[[1]]) else ncol(x) - 1)
"""


class Panel:
    """Minor allele counts [variant, sample] of one region, `spacing` bases apart."""

    def __init__(self, name):
        if name == "simulated":
            self.counts, self.spacing = linked_counts(np.random.default_rng(1), 200, 1500), 1000
            return
        prefix = next(reference_data().joinpath(name).glob("*.bed")).with_suffix("")
        samples = len(prefix.with_suffix(".fam").read_text().splitlines())
        bim = pd.read_csv(prefix.with_suffix(".bim"), sep=r"\s+", header=None, dtype={0: str})
        rows = np.flatnonzero(bim[0] == bim[0][0])[: 150 if name.startswith("mouse") else 2000]
        counts = np.empty((len(rows), samples), np.int8)
        PgenReader(bytes(prefix.with_suffix(".bed")), samples).read_list(rows.astype("u4"), counts)
        counts = counts[(counts >= 0).all(axis=1)]
        self.counts = np.where(counts.mean(axis=1, keepdims=True) > 1, 2 - counts, counts)
        self.spacing = int(np.ptp(bim[3][rows]) / len(rows))

    def draw(self, rng, size, least=0.15, links=(0, 0.3)):
        """Common variants, whose r^2 with one another lies within `links`."""
        common = np.flatnonzero(self.counts.mean(axis=1) > 2 * least)
        while True:
            chosen = rng.choice(common, size, replace=False)
            linkage = np.atleast_2d(np.corrcoef(self.counts[chosen]))[np.triu_indices(size, 1)] ** 2
            if ((linkage >= links[0]) & (linkage <= links[1])).all():
                return chosen

    def trait(self, rng, chosen, means=ADDITIVE, noncentrality=100):
        effects = stats.zscore(means[self.counts[chosen]], axis=1)
        signs, samples = rng.choice([-1, 1], len(chosen)), self.counts.shape[1]
        return np.sqrt(noncentrality / samples) * signs @ effects + rng.normal(size=samples)

    def signals(self, trait, without=(), **options):
        """`VARIANT` and `CREDIBLE` are in the panel's numbers. Those `without` are untyped."""
        typed = np.setdiff1d(np.arange(len(self.counts)), without)
        given = {"pheno": pd.DataFrame({"Y": trait}, sample_ids(len(trait))), "threads": 1}
        with tempfile.TemporaryDirectory() as folder:
            prefix = write_linked(Path(folder, "panel"), [(1, self.counts[typed])], self.spacing)
            found = sqlr_cli.loci(sqlr_cli.scan(bfile=prefix, **given, **options), **given)
        numbers = {f"1_{self.spacing * (i + 1)}": variant for i, variant in enumerate(typed)}
        credible = [[numbers[name] for name in own.split(",")] for own in found.CREDIBLE_SET]
        return found.assign(VARIANT=found.SNP.map(numbers), CREDIBLE=credible)

    def copies_of(self, variant, linkage=0.95):
        scores = np.nan_to_num(stats.zscore(self.counts, axis=1))
        return np.flatnonzero((scores @ scores[variant] / scores.shape[1]) ** 2 > linkage)


def _runs(function, name, runs):
    return pd.DataFrame(in_parallel(function, [(name, seed) for seed in range(runs)]))


def _counted(name, seed):
    panel, rng = Panel(name), np.random.default_rng([18, seed])
    chosen = panel.draw(rng, 1 + seed % 3)
    found = panel.signals(panel.trait(rng, chosen, noncentrality=150))
    covered = [np.isin(chosen, own).any() for own in found.CREDIBLE]
    return {"right": len(found) == len(chosen), "covered": sum(covered), "sets": len(covered)}


def counts(panels=PANELS, runs=150):
    """One to three additive variants, each with a noncentrality of 150."""
    for name in panels:
        found = _runs(_counted, name, runs)
        yield Finding(f"{name}: the right number of signals", found.right.mean(), 0.9)
        missed = np.arange(found.sets.sum()) >= found.covered.sum()
        yield share_finding(f"{name}: credible sets without a causal variant", missed, 0.05)


def _verdicts(name, seed):
    panel, rng = Panel(name), np.random.default_rng([19, seed])
    one, two, found = panel.draw(rng, 1), panel.draw(rng, 2, links=(0.05, 0.7)), {}
    strong = panel.trait(rng, one, noncentrality=400)
    found["one additive variant"] = panel.signals(strong)
    found["two additive variants"] = panel.signals(panel.trait(rng, two, noncentrality=300))
    found["a log scale"] = panel.signals(np.exp(strong))
    found["an untyped additive variant"] = panel.signals(strong, panel.copies_of(one[0]))
    recessive = panel.signals(panel.trait(rng, panel.draw(rng, 1, 0.2), RECESSIVE))
    bends = {kind: own.SHAPE.isin(BENDS).any() for kind, own in found.items()}
    return bends | {"recessive": recessive.SHAPE[:1].tolist() == ["recessive"]}


def verdicts(panels=PANELS, runs=100):
    """The share of runs in which any signal is said to bend."""
    for name in panels:
        found = _runs(_verdicts, name, runs)
        for kind in found.columns[:3]:
            yield share_finding(f"{name}: a bend from {kind}", found[kind], 0.05)
        yield Finding(f"{name}: a bend from {found.columns[3]}", found.iloc[:, 3].mean())
        yield Finding(f"{name}: a recessive variant is called so", found.recessive.mean(), 0.9)


def _sizes(name, seed):
    panel, rng = Panel(name), np.random.default_rng([20, seed])
    trait = panel.trait(rng, chosen := panel.draw(rng, 1, 0.2), RECESSIVE)
    ours, varied = panel.signals(trait).CREDIBLE[0], panel.counts[panel.counts.any(axis=1)]
    with tempfile.NamedTemporaryFile() as file:
        np.savetxt(file.name, np.vstack([trait, varied]).T, "%.6g")
        theirs = np.loadtxt(io.StringIO(run_r("susieR", _SUSIE, file.name))).item()
    return {"ours": len(ours), "theirs": theirs, "missed": chosen[0] not in ours}


def beside_susie(panels=PANELS, runs=20):
    """Credible sets of a recessive variant. Where susieR finds none, its set is the region."""
    for name in panels:
        found = _runs(_sizes, name, runs)
        ours, theirs = found.ours.median(), found.theirs.median()
        yield Finding(f"{name}: median size", ours, high=theirs, beside=f"susieR's is {theirs:g}")
        yield share_finding(f"{name}: sets without the variant", found.missed, 0.05)


CHECKS = [counts, verdicts, beside_susie]
