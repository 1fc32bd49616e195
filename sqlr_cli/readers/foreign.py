"""Saying what a file is, and how to convert it, once a reader has failed on it."""

import contextlib
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa

from sqlr_cli.messages.errors import InputError
from sqlr_cli.readers.genotypes.line_ranges import Packing

_START_BYTES = 400
_TO_BED = "--make-bed --out converted, and give --bfile converted"
_TO_TEXT = "save the table as tab-separated text"


class _Format(NamedTuple):
    """It is known by a pattern at its start, or by its ending. `option` reads it, if any does."""

    name: str
    start: bytes | None
    ending: str | None
    advice: str = ""
    option: str | None = None


# fmt: off
_FORMATS = [
    _Format("a VCF or BCF", rb"##fileformat=VCF|BCF\x02", None, option="--vcf"),
    _Format("a PLINK .bed", rb"l\x1b[\x00\x01]", None, option="--bfile"),
    _Format("a PLINK 2 .pgen", rb"l\x1b", None, option="--pfile"),
    _Format("a BGEN file", rb".{16}bgen", "bgen", option="--bgen"),
    _Format("a HapMap file, whose cells are letters", rb"rs#?\s+alleles\s", None,
            "Convert it with TASSEL: run_pipeline.pl -h FILE -export converted -exportType VCF, "
            "and give --vcf converted.vcf"),
    _Format("PLINK's text format", None, "ped|map",
            f"Convert it with: plink --file PREFIX {_TO_BED}"),
    _Format("PLINK's transposed text format", None, "tped|tfam",
            f"Convert it with: plink --tfile PREFIX {_TO_BED}"),
    _Format("a table of allele counts", None, "raw|traw", option="--expr"),
    _Format("an Oxford text file", None, "gen|haps",
            "Convert it with: plink2 --gen (or --haps) FILE ref-first --sample SAMPLE --make-pgen "
            "--out converted, and give --pfile converted"),
    _Format("an EIGENSOFT file", rb"T?GENO +\d", "geno|eigenstratgeno",
            "Convert it with convertf to PACKEDPED, and give that to --bfile"),
    _Format("a GDS file", rb"COREARRAY", None,
            "Convert it with SeqArray's seqGDS2VCF or SNPRelate's snpgdsGDS2BED"),
    _Format("a file of aligned reads", rb"BAM\x01|CRAM\x03", None,
            "Call genotypes or count reads first"),
    _Format("an HDF5 file", rb"\x89HDF", None,
            f"--expr reads AnnData that is named .h5ad; or open it with h5py, and {_TO_TEXT}"),
    _Format("an R data file", rb"(RD[XA]\d\n)?X\n\0", "rds|rda|rdata",
            f"Load it in R, and {_TO_TEXT} with write.table"),
    _Format("a Parquet or Feather file", rb"PAR1\x15|ARROW1\0", None,
            f"--expr reads Parquet that is named .parquet; or pass a DataFrame from Python, or "
            f"{_TO_TEXT}"),
    _Format("a NumPy file", rb"\x93NUMPY", "npz", f"Add the samples' IDs, and {_TO_TEXT}"),
    _Format("a Matrix Market file", rb"%%MatrixMarket", None,
            f"Add the names of its rows and columns, and {_TO_TEXT}"),
    _Format("an SPSS, Stata or SAS file", rb"\$FL[23]|<stata_dta>", "dta|sas7bdat|xpt",
            f"Open it there or with pandas, and {_TO_TEXT}"),
    _Format("an old Excel or an OpenDocument workbook", rb"\xd0\xcf\x11\xe0", "ods",
            "Save it as .xlsx or as CSV"),
    _Format("a zip, tar or xz archive", rb"\xfd7zXZ|.{257}ustar", "zip",
            "You must unpack it first"),
]
# fmt: on


@contextlib.contextmanager
def naming_format(path: object, option: str) -> Iterator[None]:
    """If `option`'s reader fails on a file of another format, say so.

    A name proves nothing, so then the reader's own message stays.
    """
    try:
        yield
    except InputError as error:
        if not isinstance(path, str) or not os.path.isfile(path):
            raise
        by_content = _by_content(path)
        if (found := by_content or _by_name(path)) is None or found.option == option:
            raise
        verdict = f"{path} is" if by_content else f"{error} By its name, {path} is"
        advice = found.advice or f"It is read with {found.option}"
        raise InputError(f"{verdict} {found.name}. {option} cannot read it. {advice}.") from error


def _by_content(path: str) -> _Format | None:
    start = b""
    with contextlib.suppress(OSError, pa.ArrowException), open(path, "rb") as file:
        is_plain = Packing.of(file.peek()) is Packing.PLAIN
        start = pa.input_stream(file, None if is_plain else "gzip").read(_START_BYTES)
    return next((f for f in _FORMATS if f.start and re.match(f.start, start, re.DOTALL)), None)


def _by_name(path: str) -> _Format | None:
    ending = os.path.splitext(path.lower().removesuffix(".gz"))[1][1:]
    return next((f for f in _FORMATS if f.ending and re.fullmatch(f.ending, ending)), None)
