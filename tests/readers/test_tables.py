"""Trait, covariate and list files, as people and their programs save them."""

import csv
import gzip

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from sqlr_cli import InputError
from tests.helpers import assert_same


def text(frame, **options):
    return frame.to_csv(**{"index": False, "na_rep": "NA", **options})


def r_table(frame):
    numbered = frame.set_axis([str(i + 1) for i in range(len(frame))])
    return numbered.to_csv(sep=" ", index_label=False, quoting=csv.QUOTE_NONNUMERIC)


def thousands(frame):
    return frame.map(lambda x: f"{x:,.4f}" if isinstance(x, float) and x == x else x)


SAVED_AS = {
    "commas": text,
    "spaces": lambda f: text(f, sep=" "),
    "aligned columns": lambda f: f.to_string(index=False, na_rep="NA"),
    "tabs and spaces": lambda f: "\n".join(x.replace("\t", " ", 1) for x in text(f, sep="\t").split("\n")),
    "semicolons and decimal commas": lambda f: text(f, sep=";", decimal=","),
    "tabs and decimal commas": lambda f: text(f, sep="\t", decimal=","),
    "spaces and decimal commas": lambda f: text(f, sep=" ", decimal=","),
    "quoted decimal commas": lambda f: text(f, decimal=","),
    "thousands separators": lambda f: text(thousands(f)),
    "all quoted": lambda f: text(f, quoting=csv.QUOTE_ALL),
    "padded cells": lambda f: text(f).replace(",", " , "),
    "Excel UTF-8": lambda f: "\ufeff" + text(f, lineterminator="\r\n", na_rep=""),
    "Excel's hint": lambda f: "sep=;\n" + text(f, sep=";"),
    "old Mac line ends": lambda f: text(f, lineterminator="\r"),
    "a title": lambda f: "Study export,,\nMade on 2 May, by the lab\n\n" + text(f),
    "a comment": lambda f: "# exported from the registry\n" + text(f, sep=" "),
    "empty rows and columns": lambda f: text(f).replace("\n", ",,\n,,,\n\n"),
    "#FID": lambda f: "#" + text(f, sep="\t"),
    "IID alone": lambda f: text(f.drop(columns="FID")),
    "#IID": lambda f: "#" + text(f.drop(columns="FID"), sep="\t"),
    "lower case": lambda f: text(f.rename(columns={"FID": "fid", "IID": "iid"})),
    "another name": lambda f: text(f.drop(columns="FID").rename(columns={"IID": "sample"})),
    "FID 0": lambda f: text(f.assign(FID=0)),
    "no header": lambda f: text(f, sep=" ", header=False),
    "no header or FID": lambda f: text(f.drop(columns="FID"), sep="\t", header=False),
    "write.table": r_table,
    "write.table by row names": lambda f: f.drop(columns="FID").set_index("IID").to_csv(sep="\t", index_label=False),
    "write.csv": lambda f: f.to_csv(quoting=csv.QUOTE_NONNUMERIC),
    "write.csv, another name": lambda f: f.drop(columns="FID").rename(columns={"IID": "eid"}).to_csv(),
    "samples in columns": lambda f: f.drop(columns="FID").set_index("IID").T.to_csv(sep="\t"),
    **{f"missing as {m}": lambda f, m=m: text(f, na_rep=m) for m in ("NaN", ".", "-9", "#N/A")},
}  # fmt: skip


@pytest.mark.parametrize("table", ["pheno", "covar"])
@pytest.mark.parametrize("way", SAVED_AS)
def test_a_table_gives_the_same_result_however_it_is_saved(study, way, table):
    study.traits.loc[4, "Y"] = study.covariates.loc[6, "score"] = np.nan
    frame = study.traits if table == "pheno" else study.covariates
    assert_same(study.scan(), study.scan(**{table: study.save("t.txt", SAVED_AS[way](frame))}))


def test_gzip_and_xlsx(study):
    expected = study.scan()
    zipped = study.save("t.csv.gz", gzip.compress(text(study.traits).encode()))
    assert_same(expected, study.scan(pheno=zipped))
    pytest.importorskip("openpyxl")
    study.covariates.to_excel(book := study.folder / "c.xlsx", index=False, startrow=2)
    assert_same(expected, study.scan(covar=book))


def test_another_encoding_is_read_or_named(study):
    expected = study.scan()
    accented = text(study.covariates).replace("north", "né").replace("south", "nè")
    assert_same(expected, study.scan(covar=study.save("c.csv", accented.encode("cp1252"))))
    with pytest.raises(InputError, match="UTF-16"):
        study.scan(covar=study.save("c.csv", accented.encode("utf-16")))


def test_ids_are_text(study):
    expected = study.scan()
    study.ids[:4] = ["007", "7", "1e3", "NA"]
    for table in (study.traits, study.covariates):
        table["FID"] = table["IID"] = study.ids
    assert_same(expected, study.scan())


def test_repeated_iids_need_their_families(study):
    expected, families = study.scan(), study.ids
    study.ids = [str(i % 3) for i in range(150)]
    study.traits["IID"] = study.covariates["IID"] = study.ids
    bed = study.bed(families=families)
    assert_same(expected, study.scan(bfile=bed))
    with pytest.raises(InputError, match="has the ID '0' twice"):
        study.scan(bfile=bed, pheno=study.traits.drop(columns="FID"))


def test_the_id_column_can_be_named_and_is_suggested(study):
    table = study.traits.rename(columns={"FID": "RID", "IID": "PTID"}).assign(RID=range(150))
    path = study.save("visits.csv", text(table))
    with pytest.raises(InputError, match="try --id-col PTID"):
        study.scan(pheno=path, pheno_name="Y")
    assert_same(study.scan(), study.scan(pheno=path, pheno_name="Y", id_col="PTID"))


def test_columns_that_are_not_asked_for_drop_nobody(study):
    expected = study.scan()
    notes = ['a "long"\nremark, here', ">1700", None] * 50
    wide = study.save("t.csv", text(study.traits.merge(study.covariates).assign(notes=notes)))
    assert_same(
        expected, study.scan(pheno=wide, pheno_name="Y", covar=None, covar_name="age-score")
    )
    with pytest.raises(InputError, match="Choose the trait with --pheno-name"):
        study.scan(pheno=wide)


def test_the_trait_is_not_its_own_covariate(study):
    both = study.save("both.tsv", study.traits.merge(study.covariates))
    assert_same(study.scan(), study.scan(pheno=both, covar=both, pheno_name="Y"))


def test_the_fam_file_holds_the_default_trait(study):
    expected, bed = study.scan(), study.bed()
    rows = zip(study.ids, study.traits.Y)
    study.save("cohort.fam", "".join(f"{i} {i} 0 0 0 {y}\n" for i, y in rows))
    assert_same(expected, study.scan(bfile=bed, pheno=None))


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([*range(9), ">1700", *range(140)], r"line 11, age: '>1700' is not a number"),
        ([f"{i % 5}%" for i in range(150)], "'0%' is not a number"),
        ([f"{i} kg" for i in range(150)], "150 different values.*--categorical age"),
        (["Male", *["male", "female"] * 74, "male"], "'Male' and 'male' look like one level"),
        (["1,234", *range(149)], "may mark decimals or thousands"),
        (["inf", *range(149)], "infinite"),
        ([-9, -8.5, *range(148)], "--neg9-pheno-really-missing"),
    ],
)
def test_a_doubtful_cell_is_named(study, cells, message):
    study.covariates["age"] = cells
    with pytest.raises(InputError, match=message):
        study.scan()


def test_minus_nine_can_be_settled_either_way(study):
    study.traits.loc[:1, "Y"] = [-9, -8.5]
    assert study.scan(neg9_pheno_really_missing=True).N.max() == 149
    assert study.scan(no_input_missing_phenotype=True).N.max() == 150


def test_an_unclosed_quote_swallows_no_rows(study):
    lines = text(study.traits.assign(note="fine")).splitlines()
    lines[40] = lines[40].replace("fine", '"5 inches')
    with pytest.raises(InputError, match=r"line 41: .*quote"):
        study.scan(pheno=study.save("t.csv", "\n".join(lines)), pheno_name="Y")


def test_a_factor_equals_its_dummies(study):
    dummies = pd.get_dummies(study.covariates, columns=["site"], dtype=int)
    assert_same(study.scan(), study.scan(covar=dummies), ["BETA_LIN", "SE_LIN", "P_LIN"])


def test_transforms(study):
    y = study.traits.Y
    for name, values in (("log", np.log(y)), ("rint", stats.norm.ppf((y.rank() - 0.5) / 150))):
        assert_same(
            study.scan(pheno=study.traits.assign(Y=values)), study.scan(pheno_transform=name)
        )


@pytest.mark.parametrize("layout", ["{}\n", "{}\r\n", '"{}"\n', "{},", "{} "])
def test_lists_of_features(study, layout):
    names = ["v1", "v3", "v20"]
    path = study.save("names.txt", "\ufeff" + "".join(map(layout.format, names)))
    assert set(study.scan(extract=path).SNP) == set(names)
    assert set(study.scan(exclude=path).SNP) == {f"v{i}" for i in range(40)} - set(names)


@pytest.fixture
def numbered(study):
    """The study's IDs become 1 to 150, shuffled. Gives its table, and the right result."""
    study.ids = study.genes.columns = [str(i) for i in study.rng.permutation(150) + 1]
    table = pd.DataFrame({"eid": study.ids, "Y": study.traits.Y.values}, range(1, 151))
    return table, study.scan(pheno=table, id_col="eid", covar=None)


@pytest.mark.parametrize("label", [None, False, "No."])
@pytest.mark.parametrize("kind", ["bfile", "expr"])
def test_row_numbers_are_never_taken_for_ids(study, numbered, label, kind):
    table, expected = numbered
    given = {
        "pheno": study.save("t.csv", table.to_csv(index_label=label)),
        "pheno_name": "Y",
        "covar": None,
    }
    with pytest.raises(InputError, match="may only number the rows and 'eid'"):
        study.scan(**given, **{kind: study.bed() if kind == "bfile" else study.matrix()})
    assert_same(expected, study.scan(**given, id_col="eid"))


def test_a_dataframes_row_numbers_are_never_taken_for_ids(study, numbered):
    table, expected = numbered
    for pheno in (table.Y, table[table.Y > 0]):
        with pytest.raises(InputError, match="only numbers the rows"):
            study.scan(pheno=pheno, pheno_name="Y", covar=None)
    assert_same(
        expected, study.scan(pheno=table.astype({"eid": int}).set_index("eid").Y, covar=None)
    )


def test_counts_are_not_taken_for_numeric_ids(study, numbered):
    study.genes = pd.DataFrame(
        study.rng.integers(1, 151, (200, 150)), columns=study.ids
    ).add_prefix("g", axis=0)
    assert len(study.scan(expr=study.matrix(), pheno=numbered[0], id_col="eid", covar=None)) == 200


def test_where_rules_on_one_column_are_alternatives(study):
    used = study.scan(where=["site=north", "site=west"], covar_name="age").attrs["record"][
        "samples"
    ]["used"]
    assert used == np.sum(study.covariates.site != "south")
