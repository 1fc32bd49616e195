"""No guess throws a sample or a feature away, and what is passed over is counted."""

import json

import numpy as np
import pandas as pd
import pytest

from sqlr_cli import InputError
from tests.helpers import assert_same, by_name, invoke
from tests.readers.test_matrices import tsv
from validation.findings import run_program


def passed_over(results):
    return results.attrs["record"]["inputs"]["passed_over"]


def rename(study, index, name):
    study.ids[index] = name
    for table in (study.traits, study.covariates):
        table["FID"] = table["IID"] = study.ids
    study.genes.columns = study.ids


@pytest.mark.parametrize("name", ["ID_2", "IID", "id", "FID", "Y"])
def test_a_sample_named_like_a_column_is_a_sample(study, name):
    expected = study.scan(), study.scan(remove=study.ids[30:50])
    rename(study, 40, name)
    traits = study.traits[["IID", "Y"]].rename(columns={"IID": "person"})
    assert_same(expected[0], study.scan(pheno=study.save("t.csv", traits, sep=",")), ["N", "P_LIN"])
    listed = study.save("remove.txt", "\n".join(study.ids[30:50]))
    assert_same(expected[1], study.scan(remove=listed), ["N", "P_LIN"])


def test_a_cell_that_spells_the_id_column_makes_no_header(study):
    study.covariates["site"] = study.covariates.site.replace({"west": "ID"})
    traits = study.traits[["IID", "Y"]].rename(columns={"IID": "ID"})
    assert_same(study.scan(), study.scan(pheno=study.save("t.tsv", traits), id_col="ID"))


def test_a_header_that_was_sorted_among_the_rows(study):
    head, *rows = study.traits.to_csv(index=False).splitlines(keepends=True)
    results = study.scan(pheno=study.save("t.csv", "".join([*rows[:60], head, *rows[60:]])))
    assert_same(study.scan(), results)
    assert passed_over(results) == {}


def test_labels_without_a_header_do_not_pass_for_one(study):
    rename(study, 0, "alice")
    traits = pd.DataFrame({"IID": study.ids, "Y": ["case", "control"] * 75})
    with pytest.raises(InputError, match="'alice' is a sample"):
        study.scan(expr=study.matrix(), pheno=study.save("t.tsv", traits, header=False))


@pytest.mark.parametrize("header", [True, False])
def test_an_empty_last_column_makes_no_header_a_row(study, header):
    traits = study.traits[["IID", "Y"]].rename(columns={"IID": "person"}).assign(**{"": ""})
    path = study.save("t.csv", traits, sep=",", header=header)
    assert_same(study.scan(expr=study.matrix()), study.scan(expr=study.matrix(), pheno=path))


def test_samples_in_rows_under_group_names_or_with_their_ids_last(study):
    expected, table = study.scan(expr=study.matrix()), study.genes.T.rename_axis("person")
    path = study.save("m.csv", ",Panel A" + "," * 6 + "Panel B" + "," * 5 + "\n" + table.to_csv())
    assert_same(expected, study.scan(expr=path))
    path = study.save("m.tsv", table.assign(person=study.ids))
    assert_same(expected, study.scan(expr=path, id_col="person"))


def test_a_header_that_names_only_a_column_of_text(study):
    site = pd.DataFrame({"site": study.covariates.site.to_numpy()}, study.ids)
    results = study.scan(covar=study.save("c.csv", site.to_csv()), covar_name="site")
    assert_same(study.scan(covar_name="site"), results)


def test_a_damaged_first_interval_is_no_header(study):
    with pytest.raises(InputError, match="line 1: 'c. 0' is not a number"):
        study.scan(sets=study.save("s.bed", "1\tc. 0\t3000\ta\n1\t4000\t9000\tb\n"))


def test_what_is_passed_over_is_in_the_summary(study):
    rows = tsv(study.traits, index=False).splitlines(keepends=True)
    text = "".join(["Weights\n", *rows[:9], "# second batch\n", *rows[9:], "\t\t1500\n"])
    output = invoke("scan", *study.arguments(pheno=study.save("t.tsv", text))).stderr
    (line,) = [line for line in output.splitlines() if line.startswith("Passed over")]
    assert line.endswith("1 (lines above a header), 1 (lines of remarks), 1 (rows without an ID)")
    assert "150 of 150 used" in output


def test_further_sheets_are_counted(study):
    pytest.importorskip("openpyxl")
    with pd.ExcelWriter(path := study.folder / "t.xlsx") as book:
        for name in ("first", "second"):
            study.traits.to_excel(book, sheet_name=name, index=False)
    assert passed_over(study.scan(pheno=path)) == {"further sheets of a workbook": 1}


def test_a_matrix_that_starts_in_the_second_column(study):
    pytest.importorskip("openpyxl")
    study.genes.to_excel(book := study.folder / "m.xlsx", startrow=2, startcol=1)
    text = "".join(f",{line}\n" for line in study.genes.to_csv().splitlines())
    for path in (book, study.save("m.csv", text)):
        assert_same(study.scan(expr=study.matrix()), study.scan(expr=path))


def test_rows_that_describe_samples_are_counted_and_a_named_feature_is_none(study):
    text = tsv(study.genes).replace("\n", "\ngroup" + "\tcase" * 150 + "\n", 1)
    path = study.save("m.tsv", text)
    assert passed_over(study.scan(expr=path)) == {"rows that describe a matrix's samples": 1}
    with pytest.raises(InputError, match="'case' is not a number"):
        study.scan(expr=path, extract=["group", "g1"])


@pytest.mark.parametrize(("rows", "turn"), [(8, False), (90, False), (8, True)])
def test_a_matrix_of_letters_is_named(study, rows, turn):
    letters = pd.DataFrame(study.rng.choice(["AA", "AG", "GG"], (rows, 150)), columns=study.ids)
    letters = letters.rename(index="m{}".format)
    with pytest.raises(InputError, match="cells are letters.*Convert"):
        study.scan(expr=study.save("m.tsv", tsv(letters.T if turn else letters)))


@pytest.mark.parametrize("export", ["A", "Av"])
@pytest.mark.parametrize("family", [None, "0", "F"])
def test_plinks_tables_of_counts(study, export, family):
    bed = study.bed(families=family and [family] * 150, sex=[1, 2] * 75)
    run_program("plink2", "--bfile", bed, "--export", export, "--out", study.folder / "m")
    tables = {"pheno": study.traits[["IID", "Y"]], "covar": study.covariates.drop(columns="FID")}
    results = study.scan(expr=next(study.folder.glob("m.*raw")), **tables)
    results["FEATURE"] = results.FEATURE.str.removesuffix("_G")
    results["BETA_LIN"] *= -1  # they count the reference allele
    assert_same(study.scan(bfile=bed, **tables), results, ["N", "BETA_LIN", "P_LIN"])


def test_tassels_tables_state_their_types(study):
    study.covariates["site"] = pd.factorize(study.covariates.site)[0] * 7 % 5
    expected = study.scan(categorical="site")
    table = study.covariates.assign(Y=study.traits.Y).drop(columns="FID")
    body = tsv(table.rename(columns={"IID": "Taxa"}), index=False)
    path = study.save("t.txt", f"<Phenotype>\ntaxa\tcovariate\tfactor\tcovariate\tdata\n{body}")
    assert_same(expected, study.scan(pheno=path, covar=path))
    table = table.rename(columns={"IID": "<Trait>"}).set_index("<Trait>")
    pheno = study.save("y.txt", tsv(table.Y))
    numbers = study.save("q.txt", "<Covariate>\n" + tsv(table[["age", "score"]]))
    factors = study.save("f.txt", "<Factor>\n" + tsv(table.site))
    assert_same(expected, study.scan(pheno=pheno, covar=[numbers, factors]), ["BETA_LIN", "P_LIN"])


@pytest.mark.parametrize("header", [True, False])
def test_several_covariate_files(study, header):
    first = study.save("a.tsv", study.covariates.iloc[:, :3], header=header)
    second = study.save("b.tsv", study.covariates.drop(columns="age")[:0:-1], header=header)
    out = study.folder / "out.tsv"
    assert invoke("scan", *study.arguments(covar=[first, second], out=out)).exit_code == 0
    assert_same(study.scan(remove=study.ids[:1]), pd.read_csv(out, sep="\t"), ["N", "P"], 1e-5)


def test_a_column_in_two_covariate_files_must_agree(study):
    tables = [study.covariates, study.covariates[["IID", "age"]]]
    assert_same(study.scan(), study.scan(covar=tables))
    with pytest.raises(InputError, match="both have a column 'age'"):
        study.scan(covar=[tables[0], tables[1].assign(age=study.covariates.age + 1)])


def test_a_gmt_gives_sets(study):
    sets = {"first set": ["g0", "g2"], "S": ["g3", "g4", "g5", "absent"]}
    lines = "".join("\t".join([name, "a, b", *genes]) + "\r\n" for name, genes in sets.items())
    expected = study.scan(expr=study.matrix(), sets=sets)
    results = study.scan(expr=study.matrix(), sets=study.save("s.gmt", lines))
    pd.testing.assert_frame_equal(results, expected)
    with pytest.raises(InputError, match="needs the ending .gmt"):
        study.scan(expr=study.matrix(), sets=study.save("s.txt", lines))


def test_a_first_member_named_s_is_no_heading(study):
    study.genes = study.genes.rename(index={"g0": "S"})
    expected = study.scan(expr=study.matrix(), sets={"a": ["S", "g1"]})
    for text in ("a S\na g1\n", "set gene_id\na S\na g1\n"):
        results = study.scan(expr=study.matrix(), sets=study.save("s.txt", text))
        pd.testing.assert_frame_equal(results, expected)


@pytest.mark.parametrize("in_memory", [False, True])
@pytest.mark.parametrize(
    ("name", "place", "cells"),
    [
        ("p999", 0, ["spilt"] * 12),
        ("Okafor", 0, ["<LOD"] * 9 + ["7.4321"] * 3),
        ("Okafor", 150, ["low"] * 9 + ["7.4321"] * 3),
        ("Okafor", 150, [f"<0.{i}" for i in range(12)]),
        ("Okafor", 150, ["Undetermined"] * 12),
        ("Okafor", 70, ["spilt"] * 12),
    ],
)
def test_a_sample_without_a_trait_is_no_annotation(study, name, place, cells, in_memory):
    genes = study.genes.copy()
    genes.insert(place, name, cells)
    out = study.folder / "out.tsv"
    results = study.scan(expr=genes if in_memory else study.save("m.tsv", tsv(genes)), out=out)
    record = results.attrs["record"]
    assert record["samples"]["lost"] == {"not in the trait table": 1}
    shared = out.read_text() + json.dumps(record)
    assert [
        word for word in (name, *cells) if f"\t{word}\t" in shared or f'"{word}"' in shared
    ] == []


def test_features_that_are_named_by_numbers_keep_their_names(study):
    study.genes.index = pd.Index(np.arange(12) * 37 + 100, name="gene")
    assert list(by_name(study.scan(expr=study.matrix())).index) == list(map(str, study.genes.index))
