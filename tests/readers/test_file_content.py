"""What a VCF, a BCF, a BGEN or a PLINK 2 fileset states is used, and damage stops the run."""

import gzip
import shutil
import struct

import numpy as np
import pandas as pd
import pytest

from sqlr_cli import InputError
from sqlr_cli.readers.genotypes import vcf
from tests.helpers import assert_met, assert_same, by_name
from tests.readers.test_genotypes import export, write_vcf
from tests.readers.test_vcf import PLAIN, dosages_of
from validation.agreement import differences, plink_glm
from validation.findings import run_program

FIELDS = (
    '##FORMAT=<ID=GP,Number=G,Type=Float,Description="">\n'
    '##FORMAT=<ID=HDS,Number=.,Type=Float,Description="">\n'
)


def vcf_or_bcf(study, records, binary):
    path = write_vcf(study, records)
    path.write_text(path.read_text().replace("#CHROM", FIELDS + "#CHROM"))
    if binary:
        run_program("bcftools", "view", "-Ob", "-o", study.folder / "own.bcf", path)
    return study.folder / "own.bcf" if binary else path


def listed(numbers):
    return ",".join(f"{number:g}" for number in numbers)


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("keys", ["GP", "GT:GP", "HDS", "GT:HDS"])
def test_gp_and_hds_are_dosages(study, keys, binary):
    a, b = study.rng.integers(0, 9, (2, 4, 150)) / 8
    numbers = [a, b] if "HDS" in keys else [(1 - a) * (1 - b), a + b - 2 * a * b, a * b]
    cells = [["0/1:" * ("GT" in keys) + listed(x) for x in row] for row in np.stack(numbers, 2)]
    path = vcf_or_bcf(study, [("1", "A", keys, row) for row in cells], binary)
    np.testing.assert_allclose(list(dosages_of(path).values()), a + b, atol=1e-6)
    field = "HDS" if "HDS" in keys else "GP-force"
    source = ["--vcf", path.with_suffix(".vcf"), f"dosage={field}", "--double-id"]
    theirs = plink_glm(*source, "--pheno", study.options()["pheno"])
    assert_met(differences(keys, study.scan(vcf=path, covar=None), theirs))
    with pytest.raises(InputError, match=r"4 \(--min-info\)"):
        study.scan(vcf=path, min_info=0.8)


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize(
    ("alt", "keys", "cell", "expected"),
    [
        ("A,T", "GP", "0.1,0.2,0.3,0.1,0.1,0.2", [0.9, 0.6]),
        ("A", "GP", "0.25,0.75", [1.5]),
        ("A", "GP", "0.1,0.1,0.2", [1.25]),
        ("A", "GP", "10,0,10", [1]),
        ("A", "GT:GP", "1/1:90,30,0", [2]),
        ("A", "GT:GP", "0/1:.", [1]),
        ("A", "GP", "0,0,0", [np.nan]),
        ("A", "GT:GP:DS", "0/0:1,0,0:0.5", [0.5]),
        ("A", "GT", "0/1/1/1", [1.5]),
        ("A,T", "GT", "0|2|2", [0, 4 / 3]),
        ("A", "GT", "0/./1/1", [np.nan]),
        ("A", "GT:DS", "0/1/1/1:3.2", [1.6]),
        ("A", "GP", "0,0,0.5,0.5,0", [1.25]),
    ],
)
def test_the_meaning_of_a_cell(study, alt, keys, cell, expected, binary):
    found = dosages_of(vcf_or_bcf(study, [("1", alt, keys, [cell] * 150)], binary))
    np.testing.assert_allclose([found[key][0] for key in sorted(found)], expected, rtol=1e-6)


def test_tetraploids_beside_diploids(study):
    ploidy = np.where(np.arange(150) < 75, 4, 2)
    counts = study.rng.binomial(ploidy, 0.4)
    cells = ["/".join("1" * k + "0" * (n - k)) for k, n in zip(counts, ploidy)]
    (row,) = study.scan(vcf=write_vcf(study, [("1", "A", "GT", cells)]), covar=None).itertuples()
    assert row.N == 150
    assert pytest.approx(np.polyfit(2 * counts / ploidy, study.traits.Y, 1)[0]) == row.BETA_LIN


@pytest.mark.parametrize(("keys", "cell"), [("DS", "0.75"), ("GT", "0/1"), ("GT:DS", "0/1:1.25")])
def test_a_vcf_that_is_cut_inside_its_last_value(study, keys, cell):
    text = write_vcf(study, [PLAIN, ("1", "A", keys, [cell] * 150)]).read_bytes()
    for cut in (2, 3):
        with pytest.raises(InputError, match="cut short"):
            study.scan(vcf=study.save("cut.vcf", text[:-cut]))


def test_many_long_alleles_cost_no_more_than_the_file(study):
    alleles = ["".join(study.rng.choice(list("ACGT"), 10_000)) for _ in range(90)]
    calls = study.rng.integers(0, 91, (150, 2))
    path = write_vcf(study, [("1", ",".join(alleles), "GT", [f"{a}/{b}" for a, b in calls])])
    results = study.scan(vcf=path, out=(out := study.folder / "out.tsv")).set_index("A1")
    assert out.stat().st_size < 1.1 * path.stat().st_size
    np.testing.assert_allclose(results.EAF[alleles], np.bincount(calls.ravel(), None, 91)[1:] / 300)


def test_a_bcf_whose_header_numbers_its_contigs(study):
    path = write_vcf(study, [PLAIN, ("X", *PLAIN[1:])])
    text = path.read_text().replace("ID=1>", "ID=1,IDX=1>").replace("ID=X>", "ID=X,IDX=0>")
    binary = study.folder / "own.bcf"
    run_program("bcftools", "view", "-Ob", "-o", binary, study.save("numbered.vcf", text))
    assert b"ID=X,IDX=0" in gzip.decompress(binary.read_bytes())
    run_program("bcftools", "index", binary)
    assert list(study.scan(vcf=binary, chr="X").SNP) == ["v1"]
    for ending in ("", ".csi"):
        shutil.copy(f"{binary}{ending}", f"{binary}.bgz{ending}")
    assert_same(study.scan(vcf=path), study.scan(vcf=f"{binary}.bgz"))


@pytest.mark.parametrize("indexed", [False, True])
def test_a_flipped_bit_anywhere_in_a_bcf(study, indexed, monkeypatch):
    bed = study.bed(counts=study.rng.binomial(2, 0.4, (2000, 150)))
    path = export(study, "vcf, binary", "--bfile", bed)["vcf"]
    whole = path.read_bytes()
    monkeypatch.setattr(vcf, "_PART_BYTES", 1)
    for share in (0.2, 0.5, 0.8, 0.99):
        damaged = bytearray(whole)
        damaged[int(share * len(whole))] ^= 4
        copy = study.save(f"{share}.bcf", whole)
        if indexed:
            run_program("bcftools", "index", copy)
        copy.write_bytes(damaged)
        if indexed:
            copy.with_suffix(".bcf.csi").touch()
        with pytest.raises(InputError, match="damaged"):
            study.scan(vcf=copy)


def write_sample(study, columns, types, remark=""):
    table = pd.DataFrame({"ID_1": study.ids, "ID_2": study.ids, "missing": 0, **columns})
    head, body = table.to_csv(sep=" ", index=False).split("\n", 1)
    return study.save("own.sample", f"{remark}{head}\n0 0 0 {types}\n{body}")


@pytest.mark.parametrize("remark", ["", "# made by hand\n"])
def test_a_sample_files_types(study, remark):
    centre, status = np.arange(150) % 3 * 7 % 5, np.arange(150) % 2
    expected = study.scan(covar=pd.DataFrame({"c": centre}, study.ids), categorical="c")
    given = export(study, "bgen", "--bfile", study.bed())
    sample = write_sample(study, {"c": centre, "Y": study.traits.Y}, "D P", remark)
    assert_same(
        expected, study.scan(**given, sample=sample, pheno=None, covar=None, covar_name="c")
    )
    assert_same(expected, study.scan(pheno=sample, covar=sample))
    for kind, coding in (("P", "quantitative"), ("B", "case/control")):
        results = study.scan(pheno=write_sample(study, {"Y": status}, kind))
        assert results.attrs["record"]["trait"]["coding"].startswith(coding)


def test_a_sample_file_may_rename_a_bgens_samples_but_not_reorder_them(study):
    expected, given = study.scan(covar=None), export(study, "bgen", "--bfile", study.bed())
    options = {**given, "pheno": None, "covar": None}
    study.ids = study.ids[::-1]
    with pytest.raises(InputError, match="contradicts the IDs in"):
        study.scan(**options, sample=write_sample(study, {"Y": study.traits.Y}, "P"))
    study.ids = [f"q{i}" for i in range(150)]
    results = study.scan(**options, sample=write_sample(study, {"Y": study.traits.Y}, "P"))
    assert_same(expected, results, ["BETA_LIN"])


def test_bgen_1_1_probabilities_need_not_sum_to_one(study):
    pytest.importorskip("bgen")
    stored = study.rng.integers(0, 9000, (150, 3)).astype("<u2")
    stored[0] = 0
    header = struct.pack("<4I4sI", 20, 20, 1, 150, b"bgen", 1 << 2)
    names = b"".join(struct.pack("<H", 1) + name for name in (b"v", b"v", b"1"))
    variant = struct.pack("<I", 150) + names + struct.pack("<IIcIc", 7, 1, b"A", 1, b"G")
    path = study.save("own.bgen", header + variant + stored.tobytes())
    write_sample(study, {"Y": study.traits.Y}, "P")
    (row,) = study.scan(bgen=path).itertuples()
    assert (row.A1, row.N) == ("A", 149)
    assert pytest.approx(np.mean(stored[1:] @ [1, 0.5, 0] / stored[1:].sum(axis=1))) == row.EAF


def test_a_pgen_with_its_index_in_another_file(study):
    given = export(study, "pfile", "--bfile", study.bed())
    expected, whole = study.scan(**given), (study.folder / "converted.pgen").read_bytes()
    (first,) = struct.unpack("<Q", whole[12:20])
    index = b"\x6c\x1b\x30" + whole[3:12] + struct.pack("<Q", 3) + whole[20:first]
    study.save("converted.pgen.pgi", index)
    study.save("converted.pgen", b"\x6c\x1b\x20" + whole[first:])
    assert_same(expected, study.scan(**given))
    (study.folder / "converted.pgen.pgi").unlink()
    with pytest.raises(InputError, match="pgi does not exist"):
        study.scan(**given)


def test_remarks_extra_fields_and_negative_positions_as_in_plink(study):
    given = export(study, "pfile", "--bfile", study.bed())
    pvar, psam = (study.folder / f"converted.{ending}" for ending in ("pvar", "psam"))
    pvar.write_text("# a remark\n" + pvar.read_text().replace("\t3000\t", "\t-3000\t"))
    head, body = psam.read_text().split("\n", 1)
    psam.write_text(f"# a remark\n{head}\n" + body.replace("\n", "\tmore\n"))
    theirs = plink_glm("--pfile", given["pfile"], "--pheno", study.options()["pheno"])
    results = study.scan(**given, covar=None)
    assert_met(differences("pgen", results, theirs))
    assert list(by_name(results).index) == sorted(theirs.ID)
    assert results.attrs["record"]["features"]["lost"] == {"negative position": 1}


@pytest.mark.parametrize(
    ("export", "ending", "option", "message"),
    [
        ("ped", "", "bfile", "text format.*plink --file"),
        ("ped", ".ped", "expr", "text format.*plink --file"),
        ("tped", ".tped", "expr", "plink --tfile"),
        ("oxford", ".gen", "bgen", "Oxford text file.*plink2 --gen"),
        ("vcf", ".vcf", "expr", "is a VCF.*read with --vcf"),
        ("vcf", ".vcf", "bfile", "is a VCF.*read with --vcf"),
        ("bgen-1.2", ".bgen", "vcf", "read with --bgen"),
        ("A", ".raw", "vcf", "read with --expr"),
    ],
)
def test_another_format_is_named(study, export, ending, option, message):
    if module := {"vcf": "cyvcf2", "bgen": "bgen"}.get(option):
        pytest.importorskip(module)
    run_program("plink2", "--bfile", study.bed(), "--export", export, "--out", study.folder / "x")
    with pytest.raises(InputError, match=message):
        study.scan(**{option: study.folder / f"x{ending}"})


def test_formats_are_known_by_their_content_and_a_name_hides_no_cause(study):
    study.traits.to_parquet(path := study.folder / "traits")
    with pytest.raises(InputError, match="is a Parquet.*tab-separated"):
        study.scan(pheno=path)
    hapmap = "\t".join(["rs#", "alleles", *study.ids]) + "\nv\tA/G" + "\tAG" * 150
    with pytest.raises(InputError, match="HapMap file, whose cells are letters.*TASSEL"):
        study.scan(expr=study.save("m.txt", hapmap))
    with pytest.raises(InputError, match="two columns named 'Y'"):
        study.scan(pheno=study.save("t.raw", study.traits[["IID", "Y", "Y"]]), pheno_name="Y")
