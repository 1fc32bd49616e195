"""Every form of a kinship, and of REGENIE's predictions, gives the plain one's result."""

import csv

import numpy as np
import pandas as pd
import pytest

from sqlr_cli import InputError
from tests.helpers import assert_same
from tests.models.test_relatives import kinship_of, study  # noqa: F401
from tests.readers.test_genotypes import export
from validation.findings import run_program


def pairs(kinship):
    return kinship.where(np.tri(150, dtype=bool)).stack().dropna()


def with_families(kinship):
    table = pairs(kinship).reset_index()
    return table.iloc[:, [0, 0, 1, 1, 2]].to_csv(sep=" ", index=False, header=False)


FORMS = {
    "row names alone": lambda k: k.to_csv(sep="\t", header=False),
    "pandas": pd.DataFrame.to_csv,
    "columns in another order": lambda k: k.iloc[:, ::-1].to_csv(),
    "write.table": lambda k: k.to_csv(sep=" ", index_label=False, quoting=csv.QUOTE_NONNUMERIC),
    "TASSEL": lambda k: "##Matrix_Type=Centered_IBS\n150\n" + k.to_csv(sep="\t", header=False),
    "pairs": lambda k: pairs(k).to_csv(sep="\t", header=False),
    "all pairs, with a header": lambda k: k.stack().to_csv(header=["K"], index_label=["A", "B"]),
    "pairs from a spreadsheet": lambda k: "Kinship,,,\n" + pairs(k).to_csv().replace("\n", ",\n"),
    "pairs with families": with_families,
}  # fmt: skip


@pytest.mark.parametrize("form", FORMS)
def test_a_kinship_that_names_its_samples(study, form):  # noqa: F811
    kinship = pd.DataFrame(kinship_of(study.counts), study.ids, study.ids)
    expected = study.scan(kinship=study.save("plain.txt", kinship, header=False))
    order = study.rng.permutation(150)
    path = study.save("named.txt", FORMS[form](kinship.iloc[order, order]))
    assert_same(expected, study.scan(kinship=path))


@pytest.mark.parametrize(
    ("options", "ending"),
    [
        (["--make-grm-bin"], ".grm.bin"), (["--make-grm-bin"], ""), (["--make-grm-list"], ".grm"),
        (["--make-rel", "square", "bin"], ".rel.bin"), (["--make-rel", "triangle", "bin4"], ".rel.bin"),
    ],
)  # fmt: skip
def test_plinks_and_gctas_kinships(study, options, ending):  # noqa: F811
    bed = study.bed()
    run_program("plink2", "--bfile", bed, "--make-rel", "square", "--out", study.folder / "text")
    run_program("plink2", "--bfile", bed, *options, "--out", study.folder / "k")
    expected = study.scan(kinship=study.folder / "text.rel")
    assert_same(expected, study.scan(kinship=study.folder / f"k{ending}"), tolerance=1e-4)


def test_kinships_that_cannot_serve_are_named(study):  # noqa: F811
    prefix = study.folder / "k"
    run_program("plink2", "--bfile", study.bed(), "--make-grm-bin", "--make-king-table", "--out", prefix)  # fmt: skip
    with pytest.raises(InputError, match="--make-rel square"):
        study.scan(kinship=f"{prefix}.kin0")
    cut = study.save("k.grm.bin", (study.folder / "k.grm.bin").read_bytes()[:-4])
    with pytest.raises(InputError, match="cut short"):
        study.scan(kinship=cut)
    others = pairs(pd.DataFrame(1.0, study.ids, study.ids).mask(np.eye(150, dtype=bool)))
    with pytest.raises(InputError, match="with itself"):
        study.scan(kinship=study.save("pairs.txt", others.to_csv(header=False)))


def test_predictions_for_families_with_chromosomes_written_as_floats(study):  # noqa: F811
    values = study.rng.normal(size=(2, 150))
    plain = pd.DataFrame(values, pd.Index([1, 2], name="FID_IID"), [f"{i}_{i}" for i in study.ids])
    expected = study.scan(loco_predictions=study.save("plain.loco", plain, index=True, sep=" "))
    plain.columns = [f"fam_{k // 5}_{name}" for k, name in enumerate(study.ids)]
    path = study.save("other.loco", plain.rename(index=float), index=True, sep=" ")
    given = export(study, "vcf", "--bfile", study.bed())
    assert_same(
        expected, study.scan(**given, pheno=study.traits[["IID", "Y"]], loco_predictions=path)
    )
