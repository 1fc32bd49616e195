"""VCF text against htslib, and the division of VCF and BCF files among workers."""

import gzip
import lzma
import os
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sqlr_cli import InputError
from sqlr_cli.readers.chromosomes import Genome
from sqlr_cli.readers.genotypes import vcf
from sqlr_cli.readers.genotypes.line_ranges import Packing, read_lines
from sqlr_cli.readers.selection import Selection
from tests.helpers import Study, assert_same, by_name
from tests.readers.test_genotypes import export, write_vcf
from tests.scanners import everyone
from validation.findings import run_program

PLAIN = ("1", "A", "GT", ["0/1", "0/0", "1/1"] * 50)


def blocks_of(path, **selection):
    return vcf.open_vcf(str(path)).catalogue(Selection(Genome(), **selection)).blocks


def dosages_of(path):
    batches = [batch for block in blocks_of(path) for batch in block.read(Counter())]
    return {
        (label["SNP"], label["A1"], label["A2"]): row
        for batch in batches
        for label, row in zip(batch.labels.to_pylist(), everyone(150).dense(batch.values))
    }


def random_record(rng):
    alleles = int(rng.choice([2, 2, 3, 12]))
    keys = str(rng.choice(["GT", "GT", "GT:DS", "DS", "GT:AD:DS:GQ", "GT:AD", "AD"])).split(":")
    ploidies = [2] if rng.random() < 0.5 else [1, 2, 2, 3]

    def field(key):
        if key == "GT":
            called = rng.choice([*map(str, range(alleles)), "."], rng.choice(ploidies))
            return str(rng.choice(["/", "|"])).join(called)
        if key != "DS":
            return "12,3"
        styles = ["{:.3f}", "{:.0f}", "{:.2e}", "{:.25f}", "+{:.1E}", "."]
        doses = [str(rng.choice(styles)).format(rng.random()) for _ in range(alleles - 1)]
        return (
            "."
            if rng.random() < 0.1
            else ",".join(dose.replace("0.", ".", 1) if dose[0] == "0" else dose for dose in doses)
        )

    cells = [":".join(map(field, keys[: rng.integers(1, len(keys) + 3)])) for _ in range(150)]
    alt = ",".join("A" * length for length in range(1, alleles))
    return str(rng.choice(["1", "X"])), alt, ":".join(keys), cells


def test_text_is_read_as_htslib_reads_it(tmp_path):
    study = Study(tmp_path)

    @settings(max_examples=8)
    @given(st.integers(0, 10**6))
    def check(seed):
        rng = np.random.default_rng(seed)
        path = write_vcf(study, [random_record(rng) for _ in range(12)])
        run_program("bcftools", "view", "-Ob", "-o", binary := tmp_path / "own.bcf", path)
        ours, theirs = dosages_of(path), dosages_of(binary)
        assert ours.keys() == theirs.keys()
        for key, row in ours.items():
            np.testing.assert_allclose(row, theirs[key], rtol=2e-7)

    check()


@pytest.mark.parametrize("step", [13, 301, 302, 5000])
def test_ranges_of_a_bcf_hold_the_records_that_htslib_finds(study, step):
    path = write_vcf(study, [random_record(study.rng) for _ in range(12)])
    run_program("bcftools", "view", "-Ob", "-o", packed := study.folder / "own.bcf", path)
    plain = study.save("plain.bcf", gzip.decompress(packed.read_bytes()))
    whole = blocks_of(plain)[0].part
    parts = [replace(whole, start=at, end=at + step) for at in range(0, whole.end, step)]
    sites = [x for part in parts for own in part.records() for x in own.sites.to_pylist()]
    theirs = [(x.CHROM, x.POS, x.ID, ",".join(x.ALT), x.REF) for x in vcf.open_with_htslib(packed)]
    assert [tuple(site.values()) for site in sites] == theirs


@given(
    st.lists(st.integers(0, 40), max_size=12), st.integers(1, 30), st.integers(1, 50), st.booleans()
)
def test_ranges_hold_each_line_once(tmp_path_factory, lengths, step, chunk, is_ended):
    lines = [f"{i}{'x' * length}".encode() for i, length in enumerate(lengths)]
    path = tmp_path_factory.getbasetemp() / "lines"
    size = path.write_bytes(b"\n".join(lines) + b"\n" * is_ended)
    chunks = [
        text
        for start in range(0, size, step)
        for text in read_lines(path, Packing.PLAIN, start, start + step, chunk)
    ]
    assert all(text.endswith(b"\n") for text in chunks if text)
    assert b"".join(chunks).split() == lines


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace(b"\n", b"\r\n"),
        lambda text: text.replace(b"1\n", b"1\t\n") + b"\n\n",
        lambda text: text.replace(b":0.1", b":0.1,."),
        lambda text: gzip.compress(text[:-1]),
        lambda text: gzip.compress(text[:999]) + gzip.compress(text[999:]),
    ],
)
def test_a_vcf_saved_another_way_gives_the_same_result(study, resave):
    path = write_vcf(
        study, [PLAIN, ("1", "A", "GT:DS", ["0/0:0.1", "1/1:1.1", "0/1:1"] * 50), PLAIN]
    )
    expected = study.scan(vcf=path)
    pd.testing.assert_frame_equal(
        study.scan(vcf=study.save("again", resave(path.read_bytes()))), expected
    )


@pytest.mark.parametrize(
    ("keys", "cells", "message"),
    [
        ("GT", ["0/1"] * 149, "1:2000: expected 150 samples, found 149"),
        ("GT", ["0/1"] * 151, "expected 150 samples, found 151"),
        ("GT", ["0/1"] * 149 + ["0/2"], "sample 150 has '0/2'. GT must name"),
        ("GT", ["0-1"] * 150, "sample 1 has '0-1'"),
        ("DS", ["0.5"] * 149 + ["0.5x"], "sample 150 has '0.5x'. DS must be"),
        ("DS", ["0,5"] * 150, "1:2000: DS must be a Float, with one for each ALT"),
        ("DS", ["2.5"] * 150, "1:2000: DS lies outside 0 to 2"),
        ("GT\nchr1 5 v G A", ["0/1"] * 150, "is no record"),
    ],
)
def test_a_bad_record_is_named(study, keys, cells, message):
    with pytest.raises(InputError, match=message):
        study.scan(vcf=write_vcf(study, [PLAIN, ("1", "A", keys, cells), PLAIN]))


def test_another_compression_is_named_and_a_stray_byte_is_kept(study):
    text = write_vcf(study, [PLAIN]).read_bytes()
    with pytest.raises(InputError, match="unpack it first"):
        study.scan(vcf=study.save("own.vcf.xz", lzma.compress(text)))
    assert study.scan(vcf=study.save("own.vcf", text.replace(b"v0", b"v\xe9"))).SNP[0] == r"v\xe9"


def test_joined_vcfs_must_have_the_same_samples(study):
    text = write_vcf(study, [PLAIN]).read_text()
    assert len(study.scan(vcf=study.save("twice.vcf", text + text))) == 2
    swapped = text.replace("\t".join(study.ids), "\t".join(study.ids[::-1]))
    with pytest.raises(InputError, match="second header with other samples"):
        study.scan(vcf=study.save("twice.vcf", text + swapped))


def test_haploid_half_missing_and_absent_calls_in_a_vcf(study):
    calls = ["1", "0", "./1", "0|1", "."] * 30
    doses = ["1:0.75", "0:0", "0/1:1", "1/1:.", "./.:."] * 30
    path = write_vcf(
        study, [("X", "A", "GT", calls), ("X", "A", "GT:DS", doses), ("X", ".", "GT", ["0"] * 150)]
    )
    results = by_name(study.scan(vcf=path))
    assert list(results.N) == [90, 120, 150]
    np.testing.assert_allclose(results.EAF, [3 / 6, 4.5 / 8, 0])


def test_vcf_names_are_split_only_on_request(study):
    expected = study.scan()
    path = export(study, "vcf", "--bfile", study.bed(ids=[f"{i}_{i}" for i in study.ids]))["vcf"]
    with pytest.raises(InputError, match="--id-delim"):
        study.scan(vcf=path)
    assert_same(expected, study.scan(vcf=path, id_delim="_"))


@pytest.mark.parametrize(
    ("kind", "index"),
    [("vcf", None), ("vcf, bgzip", None), ("vcf, bgzip", "tbi"), ("vcf, bgzip", "csi"), ("vcf, binary", None), ("vcf, binary", "csi")],
)  # fmt: skip
def test_a_file_is_divided_without_losing_or_repeating_a_record(study, kind, index, monkeypatch):
    bed = study.bed(counts=study.rng.binomial(2, 0.4, (6000, 150)))
    bim = study.folder / "cohort.bim"
    bim.write_text(bim.read_text().replace("\tG\n", "\t" + "G" * 2500 + "\n"))  # records overlap
    expected = study.scan(bfile=bed)
    path = export(study, kind, "--bfile", bed)["vcf"]
    if index:
        run_program("bcftools", "index", f"--{index}", path)
    monkeypatch.setattr(vcf, "_PART_BYTES", 1)
    monkeypatch.setattr(vcf, "_PART_BYTES_PER_SAMPLE", 100)
    assert len(every := blocks_of(path)) > 4
    pd.testing.assert_frame_equal(study.scan(vcf=path), expected)
    assert len(study.scan(vcf=path, region="chr2:4,000,000-4,100,000")) == 101
    assert len(study.scan(vcf=path, chr="2")) == (expected.CHR == "2").sum()
    neighbours = {
        f"s{i}": [f"v{j}" for j in range(i, i + 6000 // 20, 37)] for i in range(0, 6000, 300)
    }
    scattered = {f"s{i}": [f"v{j}" for j in range(i, 6000, 333)] for i in range(20)}
    for sets in (neighbours, scattered):
        ours, theirs = (
            study.scan(**given, sets=sets, exclude=["v0"])
            for given in ({"vcf": path}, {"bfile": bed})
        )
        pd.testing.assert_frame_equal(ours, theirs)
        assert ours.attrs["record"]["features"]["lost"] == {"--exclude": 1}
    if index:
        second = tuple(Genome().chromosomes(["2"]))
        assert len(blocks_of(path, chromosomes=second)) < len(every)
        os.utime(f"{path}.{index}", (0, 0))  # a stale index would hide records
        assert len(blocks_of(path, chromosomes=second)) == len(blocks_of(path))
