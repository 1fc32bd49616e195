"""Any truncation or damaged field gives a result or a clear error, never a traceback."""

import gzip
import os
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.helpers import Study, invoke
from tests.readers.test_genotypes import export
from tests.readers.test_matrices import LAYOUTS

JUNK = [
    b"",
    b'"',
    b"\t",
    b"\n",
    b"x y",
    b"-1",
    b"1e999",
    b"1,2,3",
    b"\xff",
    b"\0",
    b"#",
    b"IID",
    b"9" * 30,
]
DAMAGE = st.tuples(st.floats(0, 1), st.booleans(), st.sampled_from([None, *JUNK]))
EXAMPLES = int(os.environ.get("SQLR_DAMAGE_EXAMPLES", 30))


def damaged(content, where, near_start, junk, is_text):
    at = int(where * min(len(content), 200 if near_start else len(content)))
    if junk is None:
        return content[:at]
    field = re.compile(rb"[^\s,;]+").search(content, at) if is_text else None
    start, stop = field.span() if field else (at, at + len(junk))
    return content[:start] + junk + content[stop:]


def prepare(study, name):
    """The options of a valid scan that reads the file of this name."""
    stem, _, ending = name.partition(".")
    if stem in LAYOUTS:
        return {"expr": study.save(name, LAYOUTS[stem][0](study.genes))}
    if stem == "converted":
        kinds = {
            "vcf": "vcf",
            "vcf.gz": "vcf, bgzip",
            "bcf": "vcf, binary",
            "bgen": "bgen",
            "sample": "bgen",
        }
        return export(study, kinds.get(ending, "pfile"), "--bfile", study.bed())
    if name == "zipped.gz":
        return {"pheno": study.save(name, gzip.compress(study.traits.to_csv().encode()))}
    if name == "book.xlsx":
        pytest.importorskip("openpyxl")
        study.traits.to_excel(study.folder / name)
        return {"pheno": study.folder / name}
    lists = {"keep": "\n".join(study.ids), "extract": "v1\nv2\nv3\n"}
    return {stem: study.save(name, lists[stem])} if stem in lists else {}


@pytest.mark.parametrize(
    "name",
    [
        "cohort.bed", "cohort.bim", "cohort.fam", "traits.tsv", "covariates.tsv", "zipped.gz",
        "book.xlsx", "keep.txt", "extract.txt", "commas.txt", "ADNI.txt", "GEO.txt",
        "samples in rows.txt", "QTL BED.txt", "converted.pgen", "converted.pvar", "converted.psam",
        "converted.vcf", "converted.vcf.gz", "converted.bcf", "converted.bgen", "converted.sample",
    ],
)  # fmt: skip
def test_damage(tmp_path, name):
    study = Study(tmp_path)
    arguments = study.arguments(**prepare(study, name), quiet=True)
    assert invoke("scan", *arguments).exit_code == 0
    content = (tmp_path / name).read_bytes()

    @settings(max_examples=EXAMPLES)
    @given(DAMAGE)
    def check(damage):
        study.save(name, damaged(content, *damage, content.isascii()))
        done = invoke("scan", *arguments)
        if done.exit_code:
            assert done.output.splitlines()[-1].startswith("Error: ")
        else:
            assert "RANK\t" in done.stdout

    check()
