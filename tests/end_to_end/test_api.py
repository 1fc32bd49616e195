import inspect
import typing

import numpy as np
import pandas as pd
import pytest

import sqlr_cli
from sqlr_cli.cli.main import sqlr
from tests.helpers import assert_same, by_name


def test_tables_in_memory_give_what_their_files_give(study):
    expected = study.scan(expr=study.matrix())
    indexed = study.covariates.drop(columns="FID").set_index("IID")
    for expr in (study.genes, study.genes.T, study.genes.reset_index()):
        for pheno in (study.traits, study.traits.set_index("IID").Y):
            assert_same(expected, study.scan(expr=expr, pheno=pheno, covar=indexed))


def test_a_categorical_column_is_a_factor(study):
    study.covariates["site"] = pd.factorize(study.covariates.site)[0]
    as_category = study.covariates.astype({"site": "category"})
    assert_same(study.scan(categorical="site"), study.scan(covar=as_category))


def test_a_dataframe_of_counts_gives_what_the_bed_gives(study):
    frame = pd.DataFrame(study.counts.T, study.ids, [f"v{i}" for i in range(40)])
    columns = ["P", "P_NONLIN", "BETA_LIN", "N_HET"]
    assert_same(study.scan(), study.scan(genotypes=frame), columns)
    with pytest.raises(sqlr_cli.InputError, match="from 0 to 2"):
        study.scan(genotypes=frame.fillna(-127))


def test_a_misspelt_keyword_is_named():
    with pytest.raises(TypeError, match="Did you mean 'pheno_name'"):
        sqlr_cli.scan(bfile="x", phenoname="Y")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("reader", ["read_plink", "read_plink1_bin"])
def test_pandas_plink_reads_the_same_calls(study, reader):
    read = getattr(pytest.importorskip("pandas_plink"), reader)
    ours = by_name(study.scan())
    suffix = "" if reader == "read_plink" else ".bed"
    theirs = by_name(study.scan(genotypes=read(f"{study.bed()}{suffix}", verbose=False)))
    assert list(theirs.A1) == list(ours.A2)
    assert list(theirs.N_HET) == list(ours.N_HET)
    np.testing.assert_allclose(theirs.BETA_LIN, -ours.BETA_LIN)
    np.testing.assert_allclose(theirs.MLOG10P, ours.MLOG10P)


@pytest.mark.parametrize("name", ["scan", "screen"])
def test_the_keywords_are_the_commands_options_with_types_and_defaults(name):
    function = getattr(sqlr_cli, name)
    keywords = inspect.signature(function).parameters
    flags = {parameter.name for parameter in sqlr.commands[name].params}
    assert keywords.keys() ^ flags == {"genotypes", "dry_run"}
    assert {keyword.kind for keyword in keywords.values()} == {inspect.Parameter.KEYWORD_ONLY}
    assert (keywords["seed"].default, keywords["maf"].default) == (1, None)
    assert typing.get_type_hints(function)["maf"] == float | None
