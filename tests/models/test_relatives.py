import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import optimize

from sqlr_cli import InputError
from sqlr_cli.algebra.basis import with_means
from tests.association.test_several_features import null_design
from tests.helpers import Study, assert_same, by_name, invoke
from tests.readers.test_genotypes import export
from validation import known
from validation.findings import run_program


@pytest.fixture
def study(tmp_path):
    """Families of five, who share most of their genotypes and part of their trait."""
    study = Study(tmp_path)
    family = np.arange(150) // 5
    shared = study.rng.random(study.counts.shape) < 0.7
    study.counts = np.where(shared, study.counts[:, family], study.counts)
    study.traits["Y"] += 2 * study.rng.normal(size=30)[family]
    return study


def kinship_of(counts):
    centred = with_means(counts) - np.nanmean(counts, axis=1, keepdims=True)
    return centred.T @ centred / np.mean(np.sum(centred**2, axis=0))


def slow_mixed_model(study, kinship, feature):
    y, null = study.traits.Y.to_numpy(), null_design(study).to_numpy()

    def covariance(h):
        return h * kinship + (1 - h) * np.eye(150)

    def restricted_deviance(h):
        inverse = np.linalg.inv(covariance(h))
        information = null.T @ inverse @ null
        rest = inverse - inverse @ null @ np.linalg.solve(information, null.T @ inverse)
        dets = np.linalg.slogdet(covariance(h))[1] + np.linalg.slogdet(information)[1]
        return dets + (150 - null.shape[1]) * np.log(y @ rest @ y)

    h = optimize.minimize_scalar(restricted_deviance, bounds=(0, 0.99), options={"xatol": 1e-8}).x
    return h, sm.GLS(y, np.c_[with_means(feature[None])[0], null], covariance(h)).fit()


def test_each_chromosome_is_left_out_whatever_the_filters(study):
    results = study.scan(kinship="loco", extract=["v3", "v25"])
    for index, others in ((3, slice(20, 40)), (25, slice(0, 20))):
        fit = slow_mixed_model(study, kinship_of(study.counts[others]), study.counts[index])[1]
        ours = by_name(results).loc[f"v{index}", ["BETA_LIN", "SE_LIN", "P_LIN"]]
        assert list(ours) == pytest.approx([fit.params[0], fit.bse[0], fit.pvalues[0]], rel=1e-4)
    h = slow_mixed_model(study, kinship_of(study.counts), study.counts[0])[0]
    assert h > 0.1
    assert f"heritability {h:.3f}" in invoke("scan", *study.arguments(kinship="loco")).output


def test_sample_order_and_format_change_nothing(study):
    expected, order = study.scan(kinship="loco"), study.rng.permutation(150)
    bed = study.bed(counts=study.counts[:, order], ids=[study.ids[i] for i in order])
    assert_same(expected, study.scan(bfile=bed, kinship="loco"), tolerance=1e-5)
    assert_same(
        expected, study.scan(**export(study, "vcf", "--bfile", bed), kinship="loco"), tolerance=1e-5
    )


def test_a_kinship_file_in_each_layout_serves_a_matrix(study):
    kinship = pd.DataFrame(kinship_of(study.counts), study.ids, study.ids)
    plain = study.save("k.cXX.txt", kinship, header=False)
    expected = study.scan(expr=study.matrix(), kinship=plain)
    fit = slow_mixed_model(study, kinship.to_numpy(), study.genes.iloc[2].to_numpy())[1]
    assert by_name(expected).BETA_LIN["g2"] == pytest.approx(fit.params[0], rel=1e-4)
    backwards = kinship.iloc[::-1, ::-1]
    lower = "".join(
        "\t".join(map(str, row[: i + 1])) + "\n" for i, row in enumerate(backwards.values)
    )
    study.save("k.rel.id", "#FID\tIID\n" + "".join(f"{i}\t{i}\n" for i in backwards.index))
    for path in (study.save("k.rel", lower), study.save("k.csv", backwards, index=True, sep=",")):
        assert_same(expected, study.scan(expr=study.matrix(), kinship=path), tolerance=1e-5)
    with pytest.raises(InputError, match="does not name its samples"):
        study.scan(expr=study.genes.iloc[:, ::-1], kinship=plain)


def test_a_kinship_headed_by_numeric_ids(study):
    kinship = pd.DataFrame(kinship_of(study.counts), columns=range(1, 151))
    expected = study.scan(kinship=study.save("plain.txt", kinship, header=False))
    study.ids = list(range(1, 151))
    for table in (study.traits, study.covariates):
        table["FID"] = table["IID"] = study.ids
    assert_same(expected, study.scan(kinship=study.save("headed.txt", kinship)))


def test_plinks_matrix_of_fewer_samples(study):
    keep = study.save("keep.txt", "".join(f"{i} {i}\n" for i in study.ids[10:]))
    options = ["--keep", keep, "--make-rel", "square", "--out", study.folder / "k"]
    run_program("plink2", "--bfile", study.bed(), *options)
    record = study.scan(kinship=study.folder / "k.rel").attrs["record"]
    assert record["samples"]["lost"] == {"not in the kinship": 10}
    assert record["null_model"]["heritability"] > 0.1


@pytest.mark.parametrize(
    ("damage", "message"),
    [(lambda k: k[1:, 1:], "149 rows"), (lambda k: np.triu(k) + 1, "not symmetric"), (np.negative, "no covariance")],
)  # fmt: skip
def test_a_bad_kinship_is_named(study, damage, message):
    np.savetxt(path := study.folder / "k.txt", damage(kinship_of(study.counts)))
    with pytest.raises(InputError, match=message):
        study.scan(kinship=path)


def test_what_a_kinship_cannot_do_is_refused(study, monkeypatch):
    with pytest.raises(InputError, match="two autosomes"):
        study.scan(bfile=study.bed(chromosomes=[1] * 40), kinship="loco")
    monkeypatch.setattr("sqlr_cli.readers.tabular.kinship.MAX_KINSHIP_SAMPLES", 100)
    with pytest.raises(InputError, match="up to 100 samples.*loco takes any number"):
        study.scan(kinship=study.save("k.txt", pd.DataFrame(np.eye(150)), header=False))


@pytest.mark.parametrize("binary", [False, True])
def test_regenies_predictions_enter_each_chromosomes_model(study, binary):
    standard = (study.traits.Y - study.traits.Y.mean()).to_numpy()
    predictions = pd.DataFrame(
        0.3 * standard + study.rng.normal(size=(2, 150)), [1, 2], [f"{i}_{i}" for i in study.ids]
    )
    predictions.iloc[:, 0] = np.nan
    study.traits["Y"] = 1 * (standard > 0) if binary else standard
    study.save("fit_1.loco", predictions.iloc[:, ::-1].rename_axis("FID_IID"), index=True, sep=" ")
    results = study.scan(loco_predictions=study.save("fit_pred.list", "Y /moved/fit_1.loco\n"))
    assert results.attrs["record"]["samples"]["lost"] == {"no LOCO prediction": 1}
    for chromosome in (1, 2):
        covar = study.covariates.assign(prediction=predictions.loc[chromosome].values)
        expected = study.scan(covar=covar, chr=chromosome)
        assert_same(expected, results[results.CHR == str(chromosome)], ["P", "P_LIN", "BETA_LIN"])


def test_related_mice(public):
    plain = invoke(
        "scan",
        "--bfile",
        public / "mouse_hs1940/geno",
        "--pheno",
        public / "mouse_hs1940/pheno.tsv",
        "--pheno-name",
        "CD8",
        "--pfilter",
        0,
    )
    assert "use --kinship" in plain.output
    hit = known.row(known.scan("mouse_hs1940", "CD8", kinship="loco", chr=17), "rs6249614")
    assert hit.MLOG10P_LIN == pytest.approx(-np.log10(1.04e-29), rel=0.01)
