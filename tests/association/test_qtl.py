"""`sqlr qtl` against scans of each gene, and against brute force."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import sqlr_cli
from sqlr_cli import InputError
from sqlr_cli.algebra.basis import orthonormalise, project_off
from sqlr_cli.algebra.design import Design, fit_columns
from sqlr_cli.algebra.law_of_best import LawOfBest, independent_copies
from sqlr_cli.algebra.levels import GENOTYPE, best_level
from sqlr_cli.algebra.null_draws import NullDraws
from sqlr_cli.algebra.sieves import DOSAGE_SIEVE
from sqlr_cli.algebra.variant_frames import VariantFrames, no_maxima
from sqlr_cli.plans import qtl_setup
from tests.helpers import assert_met, assert_same, invoke, read_results, write_bed
from validation import qtl as checks
from validation.linked import linked_counts, populations, qtl_bed, sample_ids

N, WINDOW = 160, 40_000
OF_A_PAIR = ["N", "EAF", "N_HET", "P", "P_NONLIN", "BETA_LIN", "SE_LIN", "P_LIN", "BETA_DOM"]


class Cohort:
    """Two chromosomes of 200 variants, and a gene of each kind. g0 has a recessive eQTL."""

    def __init__(self, folder):
        self.folder, rng, self.ids = folder, np.random.default_rng(3), sample_ids(N)
        self.counts = linked_counts(rng, 400, N, 0.02).astype(float)
        self.counts[50] = rng.binomial(2, 0.5, N)
        group = populations(N)
        values = [draw(rng, (2, N), group) for draw in checks.NULLS.values()]
        values = np.vstack(values).round(5)
        values[0] += 2 * (self.counts[50] == 2)
        self.counts[rng.random(self.counts.shape) < 0.01] = np.nan
        self.places = np.r_[50, 60:400:31][: len(values)]
        self.genes = qtl_bed(values, 1 + self.places // 200, 1000 * (self.places + 1))
        self.known = pd.DataFrame({"group": 1 * group, "age": rng.normal(size=N)}, self.ids)
        self.bed = write_bed(folder / "cohort", self.counts, self.ids)
        self.genes.to_csv(folder / "genes.bed", sep="\t", index=False, na_rep="NA")
        self.known.T.to_csv(folder / "covariates.txt", sep="\t", index_label="id")
        self.given = {"bfile": self.bed, "expr": folder / "genes.bed", "covar": folder / "covariates.txt", "window": WINDOW, "threads": 1}  # fmt: skip

    def qtl(self, **given):
        return sqlr_cli.qtl(**self.given | ({} if "trans" in given else {"draws": 1000}) | given)

    def scan(self, gene, **given):
        trait = self.genes.set_index("id").loc[gene, self.ids].astype(float)
        options = {"covar": self.known, "trait_type": "quantitative", "threads": 1, **given}
        results = sqlr_cli.scan(bfile=self.bed, pheno=trait, **options)
        place = self.genes.set_index("id")[["#chr", "end"]].loc[gene]
        is_cis = (results.CHR == str(place["#chr"])) & ((results.BP - place.end).abs() <= WINDOW)
        return results[is_cis], results[~is_cis]

    def cli(self, *more):
        given = [f"--{name}={value}" for name, value in self.given.items()]
        result = invoke("qtl", *given, *more)
        assert result.exit_code == 0, result.output
        return result.output


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    return Cohort(tmp_path_factory.mktemp("qtl"))


@pytest.fixture(scope="module")
def genes(cohort):
    return cohort.qtl(pairs=cohort.folder / "pairs.parquet").set_index("FEATURE")


def test_pairs_and_leads_are_those_of_a_scan_of_each_gene(cohort, genes):
    pairs = pd.read_parquet(cohort.folder / "pairs.parquet")
    for gene, row in genes.iterrows():
        inside = cohort.scan(gene)[0]
        assert_same(pairs[pairs.FEATURE == gene], inside, OF_A_PAIR, 1e-4)
        assert np.log(row.P) == pytest.approx(np.log(inside.P.min()), 1e-4)
        assert inside.set_index("SNP").P_LIN[row.SNP_LIN] == pytest.approx(inside.P_LIN.min())
        assert row.N_VARIANTS == inside.P.notna().sum()
        assert row.P * 0.999 <= row.P_GENE <= row.P * row.N_VARIANTS * 1.001
    assert list(genes.iloc[0][["SNP", "DISTANCE"]]) == ["v50", 0]
    assert genes.query("Q < 0.05 and Q_NONLIN < 0.05").index.tolist() == ["g0"]
    for p, q in (("P_GENE", "Q"), ("P_GENE_LIN", "Q_LIN")):
        np.testing.assert_allclose(genes[q], stats.false_discovery_control(genes[p]))


def test_a_filter_keeps_the_pairs_below_it(cohort, genes, tmp_path):
    cohort.qtl(pairs=tmp_path / "some.tsv.gz", pfilter=0.05)
    every = pd.read_parquet(cohort.folder / "pairs.parquet").query("P <= 0.05")
    kept = read_results(tmp_path / "some.tsv.gz")
    assert kept[["FEATURE", "SNP"]].values.tolist() == every[["FEATURE", "SNP"]].values.tolist()
    cohort.qtl(pairs=tmp_path / "none.tsv", pfilter=0)
    assert list(read_results(tmp_path / "none.tsv").columns) == list(kept.columns)


def test_trans_keeps_what_a_scan_finds_outside_the_window(cohort):
    results = cohort.qtl(trans=True, pfilter=0.02)
    outside = pd.concat([cohort.scan(gene)[1].assign(FEATURE=gene) for gene in cohort.genes.id])
    assert results.attrs["record"]["genes"]["pairs"] == outside.P.notna().sum()
    both = outside.merge(results, "outer", ["FEATURE", "SNP"], suffixes=("", "_trans"))
    kept = both.dropna(subset="P_trans")
    np.testing.assert_allclose(np.log(kept.P_LIN), np.log(kept.P_LIN_trans), 1e-4)
    assert np.median(np.abs(np.log(kept.P / kept.P_trans))) < 0.05
    assert both.P_trans[both.P < 0.008].notna().all()
    assert results.P.is_monotonic_increasing
    assert results.Q.min() >= results.P.min() * outside.P.notna().sum() / len(results) * 0.999
    empty = cohort.qtl(trans=True, pfilter=1e-30)
    assert (len(empty), list(empty.columns)) == (0, list(results.columns))


def test_a_trans_finding_has_the_full_model(cohort):
    (found,) = cohort.qtl(trans=True, pfilter=1e-8, window=0, expr=cohort.genes.assign(start=0, end=1).set_index("id")).itertuples()  # fmt: skip
    assert np.log(found.P) == pytest.approx(np.log(cohort.scan("g0")[0].P.min()), 1e-6)


@pytest.mark.parametrize("options", [{"kinship": "loco"}, {"pcs": 2, "condition": "v50"}])
def test_options_of_the_null_model_are_a_scans(cohort, options):
    genes = cohort.qtl(features=["g0", "g4", "g10"], **options).set_index("FEATURE")
    assert len(genes) == 3
    for gene, row in genes.iterrows():
        assert np.log(row.P) == pytest.approx(np.log(cohort.scan(gene, **options)[0].P.min()), 0.02)


def test_x_has_the_model_of_its_sexes(cohort, tmp_path):
    sex, counts = 1 + np.arange(N) % 2, cohort.counts.copy()
    counts[200:, sex == 1] = 2 * (counts[200:, sex == 1] > 0)
    bed = write_bed(tmp_path / "x", counts, cohort.ids, [1] * 200 + ["X"] * 200, sex)
    on_x = cohort.genes.replace({"#chr": {2: "chrX"}}).set_index("id")
    row = cohort.qtl(bfile=bed, expr=on_x, features=["g10"]).iloc[0]
    trait = on_x.loc["g10", cohort.ids].astype(float)
    scanned = (
        sqlr_cli.scan(bfile=bed, pheno=trait, covar=cohort.known).set_index("SNP").loc[row.SNP]
    )
    np.testing.assert_allclose(row[OF_A_PAIR].astype(float), scanned[OF_A_PAIR].astype(float), 1e-4)


def test_the_order_of_genes_and_samples_and_the_other_genes_do_not_matter(cohort, genes, tmp_path):
    order = np.random.default_rng(0).permutation(N)
    bed = write_bed(tmp_path / "mixed", cohort.counts[:, order], [cohort.ids[i] for i in order])
    some = cohort.qtl(bfile=bed, expr=cohort.genes.iloc[::-2].set_index("id")).set_index("FEATURE")
    np.testing.assert_allclose(np.log(some.P_GENE), np.log(genes.P_GENE[some.index]), 0.01, 0.005)


def test_shards_resume_and_workers_give_the_same_bytes(cohort, tmp_path, monkeypatch):
    monkeypatch.setattr(qtl_setup, "_MOST_CIS_ROWS", 3)
    for mode in (["--draws=1000", "--maf=0.05"], ["--trans", "--pfilter=0.01", "--maf=0.05"]):
        said = cohort.cli(*mode, "--out", tmp_path / "whole.tsv", "--resume")
        shards = [tmp_path / f"{i}.shard" for i in (1, 2, 3)]
        for index, shard in enumerate(shards, 1):
            cohort.cli(*mode, "--shard", f"{index}/3", "--out", shard)
        assert invoke("merge", *shards, "--out", tmp_path / "merged.tsv").output == said
        assert (tmp_path / "merged.tsv").read_bytes() == (tmp_path / "whole.tsv").read_bytes()


def test_every_variant_and_row_is_counted_once(cohort, monkeypatch):
    monkeypatch.setattr(qtl_setup, "_MOST_CIS_ROWS", 2)
    table = cohort.genes.set_index("id").astype({"start": float})
    table.loc["g1", cohort.ids], table.loc["g2", cohort.ids[2:]] = 1.5, np.nan
    table.loc["g3", "s0"], table.loc["g4", "start"], table.loc["g5", "#chr"] = np.inf, np.nan, 9
    results = cohort.qtl(expr=table, maf=0.1, window=10**6)
    record, statuses = results.attrs["record"], results.set_index("FEATURE").STATUS
    untested = {"g1": "constant_trait", "g2": "too_few_samples", "g3": "not_finite", "g5": "empty"}
    assert statuses[statuses != "ok"].to_dict() == untested
    assert record["genes"]["untested"] == dict.fromkeys(untested.values(), 1)
    assert (record["genes"]["tested"], record["genes"]["lost"]) == (7, {"no position": 1})
    assert record["features"]["lost"] == cohort.scan("g0", maf=0.1)[0].attrs["record"]["features"]["lost"]  # fmt: skip


POSITIONS = {
    "places.bed": lambda g: f"chr{g[1]}\t{g.start}\t{g.end}\t{g.id}\t0\t+\n",
    "places.txt": lambda g: f"{g.id} {g[1]} {g.end} {g.end}\n",
    "places.csv": lambda g: "gene,chr,tss\n" * (g.Index == 0) + f"{g.id},{g[1]},{g.end}\n",
    "places.gtf": lambda g: (
        f'#!build\n{g[1]}\tx\texon\t{g.end}\t{g.end}\t.\t+\t.\tgene_id "E{g.id}"; gene_name "{g.id}";\n'
    ),
    "places.gff3": lambda g: (
        f"{g[1]}\tx\tgene\t{g.end}\t{g.end}\t.\t-\t.\tID=gene:{g.id};Name=n\n###\n"
    ),
}


@pytest.mark.parametrize("name", POSITIONS)
def test_positions_may_come_from_a_file(cohort, genes, tmp_path, name):
    (tmp_path / name).write_text("".join(map(POSITIONS[name], cohort.genes.itertuples())))
    matrix = cohort.genes.set_index("id")[cohort.ids]
    found = cohort.qtl(expr=matrix, positions=tmp_path / name, features=["g0", "g7"])
    columns = ["N_VARIANTS", "SNP", "DISTANCE"]
    assert found[columns].values.tolist() == genes.loc[found.FEATURE, columns].values.tolist()


def test_a_group_pays_for_its_independent_rows_alone(cohort, genes, tmp_path):
    noise = np.random.default_rng(1).normal(size=(2, N))
    first = cohort.genes.loc[0, cohort.ids].to_numpy(float)
    table = qtl_bed(np.array([first, -first, noise[0], first, noise[1]]), 1, [51_000] * 5)
    table.insert(4, "gid", ["twins", "twins", "three", "three", "three"])
    table[["id", "gid"]].to_csv(tmp_path / "groups.txt", sep="\t", index=False, header=False)
    by_column, by_file = (
        cohort.qtl(expr=table.set_index("id"), groups=given).set_index("FEATURE")
        for given in ("gid", tmp_path / "groups.txt")
    )
    assert by_column.equals(by_file)
    assert by_file.loc["three", ["LEAD_FEATURE", "N_FEATURES"]].tolist() == ["g3", 3]
    np.testing.assert_allclose(by_file.P_GENE / genes.P_GENE["g0"], [1, 3], 0.01)


def test_independent_copies_are_those_of_brute_force():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(6, 40)) + 2.5 * rng.normal(size=40)
    scores = rows / np.linalg.norm(rows, axis=1, keepdims=True) @ rng.normal(size=(40, 200_000))
    passing = np.mean(np.abs(scores).max(axis=0) > stats.norm.isf(0.005))
    assert independent_copies(rows, np.log(0.01)) == pytest.approx(passing / 0.01, 0.06)


def test_the_draws_maxima_are_those_of_exact_fits():
    rng = np.random.default_rng(2)
    dosages = linked_counts(rng, 150, 90, 0.01).astype("f4")
    dosages[::3] = np.clip(dosages[::3] + rng.normal(0, 0.1, (50, 90)), 0, 2)
    dosages[::5] = 2 - dosages[::5]
    basis = orthonormalise(np.vstack([np.ones(90), rng.normal(size=(2, 90))]))[0]
    draws = NullDraws(design := Design.of(basis, np.zeros(90)), np.arange(90), 40, 1)
    maxima = no_maxima(1, draws.tiles)
    VariantFrames(dosages, design).raise_maxima(draws.tiles, np.zeros(150, int), maxima)
    residuals = draws.tiles.reshape(2, 90, -1).swapaxes(1, 2).reshape(-1, 90)[:40]
    columns = DOSAGE_SIEVE.columns(dosages)
    fits = (
        fit_columns(Design.fitted(basis, r), columns.values, columns.missing) for r in residuals
    )
    exact = [np.nanmin(best_level(fit, GENOTYPE).log_p) for fit in fits]
    np.testing.assert_allclose(draws.laws(maxima[0], 150).sqlr.drawn, exact, 0.01)
    assert np.abs(residuals - project_off(basis, residuals)).max() < 1e-6


@pytest.mark.parametrize("tests", [1, 30, 2000])
def test_the_fitted_tail_is_that_of_independent_tests(tests):
    law = LawOfBest(np.log(np.random.default_rng(0).beta(1, tests, 10_000)), 10**6)
    for chance in (0.7, 0.05, 1e-4, 1e-12):
        best = np.log(-np.expm1(np.log1p(-chance) / tests))
        assert law.log_p(best) == pytest.approx(np.log(chance), 0.04, 0.04)


def test_null_genes_are_uniform_and_curves_are_found():
    log_p = np.concatenate([checks.null_genes(name, 0, 100, 120, 100)["P_GENE"] for name in checks.NULLS])  # fmt: skip
    assert stats.kstest(np.exp(log_p), "uniform").pvalue > 1e-3
    assert_met(checks.power(50, 200, 200))


@pytest.mark.parametrize(("given", "message"), [
    ({"trans": True}, "needs --pfilter"),
    ({"pfilter": 0.1}, "needs --pairs"),
    ({"trans": True, "pfilter": 0.1, "pairs": "p.tsv"}, "--pairs is for the windows"),
    ({"bfile": None}, "one of --bfile"),
    ({"features": ["nobody"]}, "No row of .* is left"),
    ({"chr": "1", "region": "1:1-2000", "window": 10}, "No variant lies within 10 bases"),
    ({"maf": 0.5, "mac": 1000}, "No pair of a gene and a variant"),
    ({"groups": "absent.txt"}, "absent.txt"),
])  # fmt: skip
def test_what_cannot_be_done_is_named(cohort, given, message):
    with pytest.raises(InputError, match=message):
        cohort.qtl(**given)


def test_a_forecast_and_the_reports(cohort, tmp_path):
    assert "Genes        12\nForecast" in cohort.cli("--draws=1000", "--dry-run")
    pytest.importorskip("matplotlib")
    cohort.cli("--draws=1000", "--out", out := tmp_path / "genes.parquet")
    invoke("report", out, "--out", page := tmp_path / "page.html", "--show", "g0,g7")
    text = page.read_text()
    assert ('alt="Lead variants by distance"' in text, text.count('<figure id="hit')) == (True, 2)
    assert "g0: recessive" in text
    assert "no shape of 'g99'" in invoke("report", out, "--out", page, "--show", "g99").output
    assert "holds QTLs" in invoke("export", out, "--format", "ldsc").output
    cohort.cli("--trans", "--pfilter=0.001", "--out", out := tmp_path / "trans.tsv")
    assert invoke("report", out, "--out", page).exit_code == 0
    assert "pairs that were kept" in page.read_text()
