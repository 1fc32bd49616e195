"""PLINK's .bed, whose bytes go to the kernel as they are."""

import functools
import os
import shlex
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from sqlr_cli.kernels.calls import packed_width
from sqlr_cli.messages.errors import InputError
from sqlr_cli.readers.genotypes.plink_text import fileset, read_sample_file, read_variant_file
from sqlr_cli.readers.genotypes.variants import (
    VARIANT,
    batch_size,
    catalogue_variants,
    consecutive_runs,
    numbered,
    slices,
)
from sqlr_cli.readers.opened import require_file
from sqlr_cli.readers.selection import Selection
from sqlr_cli.readers.source import Batch, Catalogue, Encoding, Source

MAGIC = b"\x6c\x1b\x01"


def open_bed(prefix: str) -> Source:
    bed, bim, fam = fileset(prefix, ".bed", ".bim", ".fam")
    _check_magic(bed)
    table = read_sample_file(fam)
    n = len(table.samples)

    def catalogue(selection: Selection) -> Catalogue:
        decode = functools.partial(_read_calls, os.path.abspath(bed), n)
        found = catalogue_variants(numbered(read_variant_file(bim)), selection, decode, n)
        variants = found.size + found.lost.total()
        expected, size = len(MAGIC) + variants * packed_width(n), os.path.getsize(bed)
        if size != expected:
            raise InputError(
                f"{bed} has {size:,} bytes, but the {variants:,} variants of {bim} and the {n:,} "
                f"samples of {fam} need {expected:,}. One of the three is cut short or belongs "
                "to another fileset."
            )
        return found

    return Source(
        "PLINK .bed", (bed, bim, fam), table.samples, catalogue, sample_table=table,
        passed_over=table.passed_over,
    )  # fmt: skip


def _check_magic(bed: str) -> None:
    require_file(bed)
    with open(bed, "rb") as file:
        magic = file.read(len(MAGIC))
    if magic == MAGIC[:2] + b"\0":
        prefix = bed.removesuffix(".bed")
        raise InputError(
            f"{bed} is in the old sample-major layout. Convert it with: "
            f"plink2 --bfile {shlex.quote(prefix)} --make-bed --out converted"
        )
    if magic != MAGIC:
        raise InputError(
            f"{bed} is not a PLINK .bed file: it does not start with the bytes 6c 1b 01. "
            "A BED file of expression values is read with --expr."
        )


def _read_calls(bed: str, samples: int, labels: pa.Table) -> Iterator[Batch]:
    width = packed_width(samples)
    with open(bed, "rb") as file:
        for part in slices(labels, batch_size(samples)):
            variants = part[VARIANT].to_numpy()
            calls = np.empty((len(part), width), np.uint8)
            for start, stop in consecutive_runs(variants):
                file.seek(len(MAGIC) + int(variants[start]) * width)
                if file.readinto(calls[start:stop].data) != (stop - start) * width:
                    raise InputError(f"{bed} became shorter while it was being read.")
            yield Batch(part, calls, Encoding.CALLS)
