"""Interactions, times and rare sets, each with relatives, shards and the later commands."""

import numpy as np
import pytest

import sqlr_cli
from tests.helpers import Study, assert_same, flags, invoke, read_results
from tests.pages.test_report import Page, need_matplotlib
from validation.rare import draw_gene
from validation.survival import draw_times

N = 900


def _interaction(study):
    study.covariates["sex"] = sex = np.arange(N) % 2
    for name in ("Y", "Z"):
        study.traits[name] = study.counts[3] * (2 * sex - 1) + study.rng.normal(size=N)
    return {"interaction": "sex"}, "v3", "modified", "QQ plot of the interactions"


def _time(study):
    for name in ("Y", "Z"):
        _, *drawn = draw_times(study.rng, 1.5 * (study.counts[3] > 1), 0.5)
        study.traits[f"{name}_time"], study.traits[name] = drawn
    return {"time": "Y_time"}, "v3", "recessive", "urvival"


def _rare(study):
    study.counts = draw_gene(study.rng, N, 400, 0.03)
    study.counts[:20] = study.rng.binomial(2, 0.008, (20, N))
    for name in ("Y", "Z"):
        study.traits[name] = 3 * (study.counts[:20].sum(axis=0) > 1) + study.rng.normal(size=N)
    sets = study.save("sets.txt", "".join(f"g{i // 20} v{i}\n" for i in range(400)))
    return {"sets": sets, "max_maf": 0.05}, "g0", "biallelic", "one very rare allele"


class Case:
    def __init__(self, plant, folder, seed=5):
        folder.mkdir(exist_ok=True)
        self.study = study = Study(folder, N, seed)
        study.counts = study.rng.binomial(2, 0.35, (400, N))
        own, self.hit, self.verdict, self.drawn = plant(study)
        self.options = study.options(pheno_name="Y", threshold=1e-6, **own)

    def scan(self, **options):
        return sqlr_cli.scan(**self.options | options)

    def is_found(self, results):
        best = results.iloc[0]
        return best.get("SNP", best.get("SET")) == self.hit and best.P < 1e-8


@pytest.fixture(params=[_interaction, _time, _rare])
def plant(request):
    return request.param


@pytest.fixture
def case(plant, tmp_path):
    return Case(plant, tmp_path)


@pytest.mark.parametrize("options", [{}, {"kinship": "loco"}, {"random": "site"}])
def test_the_effect_is_found_with_any_relatives(case, options):
    found = case.scan(**options)
    assert case.is_found(found) and found.P[1] > 1e-5


def test_shards_merge_into_the_whole(case, tmp_path):
    shards = [tmp_path / f"{i}.shard" for i in (1, 2)]
    for i, path in enumerate(shards, 1):
        assert invoke("scan", *flags(**case.options, shard=f"{i}/2", out=path)).exit_code == 0
    assert invoke("merge", *shards, "--out", tmp_path / "merged.tsv").exit_code == 0
    assert invoke("scan", *flags(**case.options, out=tmp_path / "whole.tsv")).exit_code == 0
    assert (tmp_path / "merged.tsv").read_bytes() == (tmp_path / "whole.tsv").read_bytes()


def test_a_second_trait_changes_nothing(case):
    times = {"time": "Y_time,Z_time"} if "time" in case.options else {}
    both = case.scan(pheno_name="Y,Z", **times)
    assert_same(both.query("TRAIT == 'Y'").drop(columns="TRAIT"), case.scan(), ["P", "P_LIN"])


def test_a_dry_run_forecasts_it(case):
    done = invoke("scan", *flags(**case.options), "--dry-run")
    assert done.exit_code == 0 and "memory" in done.output.lower()


def test_loci_and_the_reports_say_what_it_is(case, tmp_path):
    need_matplotlib()
    case.scan(out=(results := tmp_path / "results.tsv"))
    sqlr_cli.loci(results, out=(loci := tmp_path / "loci.tsv"))
    assert read_results(loci).SHAPE[0] == case.verdict
    for path in (loci, results):
        sqlr_cli.report(path, out=tmp_path / "page.html")
    page = Page(tmp_path / "page.html")
    assert case.drawn in page.text + "".join([*page.figures, *page.figures.values()])


def test_two_cohorts_say_more_than_one(case, plant, tmp_path):
    scans = [case.scan(), Case(plant, tmp_path / "second", 6).scan()]
    both = sqlr_cli.meta(scans)
    assert case.is_found(both) and both.MLOG10P[0] > max(x.MLOG10P[0] for x in scans) + 3
