import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sqlr_cli
from sqlr_cli import InputError
from sqlr_cli.algebra.basis import orthonormalise, project_off
from sqlr_cli.association.divergence import Divergence, random_signs
from tests.helpers import assert_met, invoke, read_results
from tests.readers.test_genotypes import export
from validation import screening
from validation.findings import share_finding


def random_problem(seed, n, levels):
    rng = np.random.default_rng(seed)
    y, given = np.sort(np.r_[0, 1, rng.integers(0, levels, n - 2)]), rng.normal(size=(2, n))
    basis = orthonormalise(np.vstack([np.ones(n), given]))[0]
    return rng, y, given, basis, Divergence(y, basis)


@given(st.integers(0, 10**6), st.integers(10, 90), st.sampled_from([2, 7, 10**6]))
def test_divergences_and_their_bootstrap_follow_the_definition(seed, n, levels):
    rng, y, given, basis, divergence = random_problem(seed, n, levels)
    x, keys = rng.normal(size=(3, n)), rng.integers(0, 2**63, n).astype(np.uint64)
    residuals = divergence.residuals(x)[0]
    expected = [screening.by_definition(row, y, given) for row in x]
    np.testing.assert_allclose(divergence.of(residuals), expected, rtol=1e-9)
    divergence.raise_maxima(residuals, keys, maxima := np.zeros(128, np.float32))
    for draw in (0, 17, 63, 100):
        signed = project_off(basis, x) * random_signs(keys, draw // 64)[:, draw % 64]
        slow = max(screening.by_definition(row, y, given) for row in signed)
        assert maxima[draw] == pytest.approx(slow, rel=2e-3)


@pytest.mark.parametrize(("n", "levels"), [(30, 10**6), (200, 2), (200, 5)])
def test_marginal_p_values_hold_with_ties_and_covariates(n, levels):
    rng, *_, divergence = random_problem(1, n, levels)
    p = np.exp(
        divergence.log_p(divergence.of(divergence.residuals(rng.normal(size=(40_000, n)))[0]))
    )
    assert [np.mean(p < a) / a for a in (0.8, 0.3, 0.02)] == pytest.approx([1, 1, 1], rel=0.1)


@pytest.mark.parametrize("check", [screening.definition, screening.clock_gene])
def test_known_values(check):
    assert_met(check())


def test_noise_is_rarely_selected_and_a_hidden_feature_is_found():
    assert_met([share_finding("noise", screening.noise_runs(0.8, 40), 0.01)])
    assert screening.recovery_runs("Cauchy noise", 3, 0)[:, 0].all()


def test_the_command_writes_steps_a_record_and_the_marginal_ranking(study):
    study.counts[[8, 9]] = study.counts[3], np.zeros(150)
    out, marginal = study.folder / "steps.tsv", study.folder / "marginal.tsv.gz"
    done = invoke("screen", *study.arguments(out=out, marginal=marginal, alpha=0.05))
    steps, ranking = read_results(out), read_results(marginal)
    assert " ".join(steps.columns) == "STEP CHR BP SNP A1 A2 CD CUTOFF P SELECTED"
    assert (steps.SNP[0], list(steps.SELECTED)) == ("v3", ["yes", "no"])
    assert list(steps.CD > steps.CUTOFF) == list(steps.P <= 0.05) == [True, False]
    assert steps.SNP[1] != "v8"  # a copy of a selected feature is no candidate
    assert list(ranking.SNP[:2]) == ["v3", "v8"]
    assert list(ranking.iloc[-1][["SNP", "STATUS"]]) == ["v9", "constant"]
    assert "Selected     1 feature" in done.output
    assert (study.folder / "steps.tsv.json").exists()


def test_sample_order_threads_and_format_change_nothing(study):
    expected = sqlr_cli.screen(**study.options(threads=1))
    bed = study.bed(counts=study.counts[:, ::-1], ids=study.ids[::-1])
    pd.testing.assert_frame_equal(expected, sqlr_cli.screen(**study.options(bfile=bed, threads=2)))
    vcf = export(study, "vcf", "--bfile", bed)
    pd.testing.assert_frame_equal(expected, sqlr_cli.screen(**study.options(**vcf)))


def test_max_features_and_too_few_draws(study):
    assert list(sqlr_cli.screen(**study.options(max_features=1, alpha=0.05)).SELECTED) == ["yes"]
    with pytest.raises(InputError, match="--bootstraps 100 or more"):
        sqlr_cli.screen(**study.options(bootstraps=50))
