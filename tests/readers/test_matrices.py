"""Every layout of a matrix gives the plain one's result."""

import csv
import gzip

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from sqlr_cli import InputError
from sqlr_cli.readers.tabular import containers, matrix, shelf, text
from tests.helpers import assert_same, by_name


def annotated(genes, **columns):
    return pd.concat([pd.DataFrame(columns, genes.index), genes], axis=1)


def tsv(frame, **options):
    return frame.to_csv(sep="\t", **options)


def gct_13(genes):
    head, body = tsv(annotated(genes, entrez_number=7, symbol="x")).split("\n", 1)
    about_samples = "dose\t-666\t-666" + "\t0.5" * genes.shape[1]
    return f"#1.3\n{len(genes)}\t{genes.shape[1]}\t2\t1\n{head}\n{about_samples}\n{body}"


def geo(genes):
    accessions = "\t".join(f'"{name}"' for name in genes.columns)
    table = tsv(genes.rename_axis("ID_REF"), quoting=csv.QUOTE_NONNUMERIC)
    return (
        f'!Series_title\t"A study, of sorts"\n\n!Sample_geo_accession\t{accessions}\n'
        f"!series_matrix_table_begin\n{table}!series_matrix_table_end\n"
    )


def adni(genes):
    n = genes.shape[1]
    about = {"Phase": ["ADNI2"] * n, "Visit": ["v03"] * n, "SubjectID": list(genes.columns)}
    about |= dict.fromkeys(["260/280", "260/230", "RIN", "Affy Plate", "Year"], ("2.05",) * n)
    head = "".join(f"{name},,,{','.join(cells)},\n" for name, cells in about.items())
    body = annotated(genes, a="LOC1", b="SYM").assign(about="[SYM] a gene, of sorts")
    return f"{head}ProbeSet,LocusLink,Symbol{',' * (n + 1)}\n{body.to_csv(header=False)}"


def qtl_bed(genes, **more):
    place = {"#chr": 1, "start": 10, "end": 11, "id": genes.index, **more}
    return tsv(annotated(genes, **place), index=False)


LAYOUTS = {
    "commas": (pd.DataFrame.to_csv, []),
    "write.table": (lambda g: g.to_csv(sep=" ", index_label=False, quoting=csv.QUOTE_NONNUMERIC), []),
    "write.csv": (lambda g: g.rename_axis("").to_csv(quoting=csv.QUOTE_NONNUMERIC), []),
    "write.csv2": (lambda g: g.rename_axis("").to_csv(sep=";", decimal=","), []),
    "row numbers": (lambda g: g.reset_index().to_csv(), []),
    "row numbers with gaps": (lambda g: g.reset_index().set_axis(range(2, 26, 2)).to_csv(), ["COLUMN_1"]),
    "Excel": (lambda g: "\ufeffA title,,\n\n" + g.to_csv().replace("\n", ",\r\n") + ",,,\r\n", []),
    "samples in rows": (lambda g: tsv(g.T), []),
    "samples in rows, with FID": (lambda g: tsv(annotated(g.T, FID=g.columns, IID=g.columns, group="a"), index=False), []),
    "samples in rows, by write.table": (lambda g: tsv(g.T, index_label=False), []),
    "annotations on both sides": (lambda g: tsv(annotated(g, symbol="x", P="y").assign(note="z")), ["symbol", "P_INPUT", "note"]),
    "a row that describes samples": (lambda g: tsv(g).replace("\n", "\ngroup" + "\tcase" * 150 + "\n", 1), []),
    "GCT 1.2": (lambda g: "#1.2\n12\t150\n" + tsv(annotated(g, Description="na")), ["Description"]),
    "GCT 1.3": (gct_13, ["entrez_number", "symbol"]),
    "GEO": (geo, []),
    "QTL BED": (qtl_bed, ["chr", "start", "end"]),
    "QTLtools": (lambda g: qtl_bed(g, gid="G", strand="+"), ["chr", "start", "end", "gid", "strand"]),
    "featureCounts": (lambda g: '# Program:featureCounts; Command:"featureCounts" "-a"\n' + tsv(annotated(g, Chr="1;1", Start="5;9", End="7;12", Strand="+;+", Length=7)), ["Chr", "Start", "End", "Strand", "Length"]),
    "ADNI": (adni, ["LocusLink", "Symbol", "COLUMN_154"]),
}  # fmt: skip


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layout(study, layout):
    write, annotations = LAYOUTS[layout]
    study.traits = study.traits[1:-1]  # samples without a trait are no annotations
    study.genes.iloc[1, 5] = np.nan
    results = study.scan(expr=study.save("matrix.txt", write(study.genes)))
    assert_same(study.scan(expr=study.matrix()), results)
    assert list(results.columns[2 : results.columns.get_loc("N")]) == annotations
    assert results.attrs["record"]["samples"]["lost"] == {"not in the trait table": 2}


@pytest.mark.parametrize("layout", ["write.csv", "samples in rows", "GEO", "ADNI"])
def test_a_compressed_file_of_many_chunks(study, layout, monkeypatch):
    study.genes = pd.concat([study.genes.add_suffix(f"_{i}", axis=0) for i in range(8)])
    expected = study.scan(expr=study.matrix())
    monkeypatch.setattr(text, "_CHUNK_CHARACTERS", 3000)
    zipped = gzip.compress(LAYOUTS[layout][0](study.genes).encode())
    assert_same(expected, study.scan(expr=study.save("matrix.gz", zipped)))


def test_names_may_repeat_and_minus_nine_is_a_value(study):
    study.genes.index = ["same"] * 12
    study.genes.iloc[:, 0] = -9
    results = study.scan(expr=study.matrix())
    assert list(results.FEATURE) == ["same"] * 12
    assert (results.N == 150).all()


def test_numbered_samples_and_features_are_ambiguous(study):
    expected = study.scan(expr=study.genes[:12], keep=study.ids[:30], covar=None)
    pheno = pd.DataFrame({"IID": range(1, 31), "Y": study.traits.Y[:30]})
    path = study.save(
        "m.tsv", tsv(pd.DataFrame(study.genes.values[:, :30], range(1, 13), range(1, 31)))
    )
    with pytest.raises(InputError, match="--expr-samples"):
        study.scan(expr=path, pheno=pheno, covar=None)
    results = study.scan(expr=path, pheno=pheno, covar=None, expr_samples="columns")
    np.testing.assert_allclose(results.MLOG10P, expected.MLOG10P)


def test_text_among_a_features_values_is_named_in_either_kind_of_table(study):
    table = study.genes.T.astype(object)
    table.iloc[:15, 2] = "<LOD"
    for expr in (table, study.save("rows.tsv", tsv(table))):
        with pytest.raises(InputError, match="<LOD"):
            study.scan(expr=expr)
    assert_same(study.scan(expr=study.genes), study.scan(expr=study.genes.T.astype(object)))


def test_raw_counts_get_a_notice(study, caplog):
    study.genes = (study.genes * 50).round()
    study.scan(expr=study.matrix())
    assert "raw counts" in caplog.text


def test_an_infinite_value_costs_one_feature(study):
    study.genes.iloc[0, 0] = -np.inf
    assert list(by_name(study.scan(expr=study.matrix())).STATUS[:2]) == ["not_finite", "ok"]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda g: tsv(g.astype(object).mask(g == g.iloc[3, 7], "low")), "line 5, column p007: 'low'"),
        (lambda g: tsv(g.rename(columns={"p001": "p000"})), "has the ID 'p000' twice"),
        (lambda g: "#1.2\n13\t150\n" + tsv(annotated(g, Description="x")), "states 13 rows"),
        (lambda g: geo(g[:0]), "no rows of values"),
        (lambda g: tsv(g)[:-50], "line 13: expected 151 fields"),
    ],
)  # fmt: skip
def test_damage_is_named(study, damage, message):
    with pytest.raises(InputError, match=message):
        study.scan(expr=study.save("matrix.txt", damage(study.genes)))


def test_a_matrix_past_the_limit_is_refused(study, monkeypatch):
    monkeypatch.setattr(matrix, "MAX_VALUES", 1000)
    with pytest.raises(InputError, match="more than 1,000 values"):
        study.scan(expr=study.matrix())


@pytest.mark.parametrize(
    "layout",
    [
        lambda g: g,
        lambda g: g.reset_index(),
        lambda g: g.T,
        lambda g: g.T.rename_axis("sample").reset_index(),
        lambda g: g.T.rename_axis("IID").reset_index(),
        lambda g: pd.concat([pd.DataFrame({"#chr": "1", "start": range(12), "end": 99}), g.reset_index()], axis=1),
    ],
    ids=["indexed", "named", "samples indexed", "samples named", "IID", "BED"],
)  # fmt: skip
def test_parquet(study, layout, in_pieces):
    layout(study.genes).to_parquet(path := study.folder / "genes.parquet")
    results = study.scan(expr=path)
    assert_same(study.scan(expr=study.genes), results)
    assert results.attrs["record"]["inputs"]["files"][0]["path"] == str(path)


@pytest.mark.parametrize("kind", [np.array, sparse.csr_matrix])
def test_h5ad(study, kind, in_pieces):
    anndata, expected = pytest.importorskip("anndata"), study.scan(expr=study.genes)
    obs, var = pd.DataFrame(index=study.ids), pd.DataFrame(index=study.genes.index)
    data = anndata.AnnData(kind(study.genes.T.to_numpy()), obs, var)
    data.write_h5ad(path := study.folder / "genes.h5ad")
    assert_same(expected, study.scan(expr=path))
    data.obs = pd.DataFrame({"IID": study.ids}, [f"library{i}" for i in range(150)])
    data.write_h5ad(path)
    assert_same(expected, study.scan(expr=path, id_col="IID"))
    with pytest.raises(InputError, match="cannot be read as AnnData"):
        study.scan(expr=study.save("cut.h5ad", path.read_bytes()[:2000]))


@pytest.fixture(params=[False, True], ids=["whole", "in pieces on disk"])
def in_pieces(request, monkeypatch):
    if request.param:
        monkeypatch.setattr(shelf, "BYTES_IN_MEMORY", 3000)
        monkeypatch.setattr(text, "_CHUNK_CHARACTERS", 1000)
        monkeypatch.setattr(text, "_MIN_FIRST_LINES", 4)
        for module in (matrix, containers):
            monkeypatch.setattr(module, "VALUES_AT_ONCE", 400)


@pytest.mark.parametrize("turned", [False, True])
def test_a_matrix_on_the_shelf_gives_the_same_and_leaves_nothing(study, in_pieces, turned):
    path = study.save(
        "m.tsv", study.genes.T.rename_axis("IID") if turned else study.genes, index=True
    )
    for given in (
        {"exclude": ["g4"]},
        {"sets": {"a": ["g1", "g11"]}, "out": study.folder / "o.tsv"},
    ):
        assert_same(study.scan(expr=study.genes, **given), study.scan(expr=path, **given))
    assert not list(study.folder.glob(".*"))


def test_a_damaged_parquet_is_named(study):
    with pytest.raises(InputError, match="cannot be read as Parquet"):
        study.scan(expr=study.save("genes.parquet", "gene\tp001\n"))
