"""`sqlr export`: a scan's F-test, in the format of another tool."""

import hashlib
import logging
import os
from collections import Counter
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from sqlr_cli.execution.threads import map_in_order
from sqlr_cli.messages.errors import InputError
from sqlr_cli.messages.wording import describe_losses
from sqlr_cli.pages.reading import SavedResults, SavedTable
from sqlr_cli.readers.opened import watching
from sqlr_cli.results import files, tsv
from sqlr_cli.sumstats import ssf
from sqlr_cli.sumstats.ldsc import ldsc_tables

log = logging.getLogger("sqlr")

_OTHERS = {
    "screen": "a screen",
    "qtl": "QTLs",
    "loci": "loci",
    "matrix": "a scan of a matrix",
    "sets": "a scan of sets",
}


@watching()
def export_ldsc(path: str, out: str) -> None:
    results, lost = _exportable(path), Counter[str]()
    with files.writing([out], results.inputs) as space:
        files.write_chunks(space, out, _encoded(ldsc_tables(results, lost), out, lost))
    _tell_losses(lost)


@watching()
def export_ssf(path: str, out: str, submission: ssf.Submission) -> None:
    if files.is_stream(out):
        raise InputError("--format ssf needs --out FILE, since its metadata go beside that file.")
    results, lost = _exportable(path), Counter[str]()
    if results.genome.autosomes > ssf.AUTOSOMES:
        raise InputError(
            f"GWAS-SSF numbers X as 23, so it cannot hold the {results.genome.autosomes} "
            f"autosomes of {path} (--chr-set). Use the results as they are."
        )
    md5 = hashlib.md5(usedforsecurity=False)

    def hashed(chunk: Any) -> Any:
        md5.update(chunk)
        return chunk

    with files.writing([out, ssf.metadata_path(out)], results.inputs) as space:
        tables = ssf.ssf_tables(results, lost, space.folder)
        files.write_chunks(space, out, map(hashed, _encoded(tables, out, lost)))
        text = ssf.metadata(results, submission, os.path.basename(out), md5.hexdigest())
        space.stage(ssf.metadata_path(out)).write_text(text, "utf-8")
    _tell_losses(lost)
    if not out.endswith((".tsv", ".tsv.gz")):
        log.warning("The GWAS Catalog takes only names that end in .tsv or .tsv.gz.")
    if not (submission.ancestry and submission.genotyping_technology):
        log.info("To submit it to the GWAS Catalog, also give --ancestry and --technology.")


def _exportable(path: str) -> SavedResults:
    results = SavedResults(SavedTable(path))
    if held := _OTHERS.get(results.record.command) or _OTHERS.get(results.kind):
        raise InputError(f"{path} holds {held}. Only a scan of single variants can be exported.")
    if results.is_cut:
        raise InputError(
            f"{path} holds only the rows with P <= {results.pfilter:g}, which would bias any "
            "tool that reads summary statistics. Scan again without --pfilter."
        )
    return results


def _encoded(tables: Iterator[pa.Table], out: str, lost: Counter[str]) -> Iterator[Any]:
    encode, is_empty = tsv.encoder(out), True
    numbered = enumerate(filter(len, tables))
    for chunk in map_in_order(lambda item: encode(item[1], item[0] == 0), numbered):
        is_empty = False
        yield chunk
    if is_empty:
        raise InputError(f"The format can hold none of the variants: {describe_losses(lost)}.")


def _tell_losses(lost: Counter[str]) -> None:
    if lost.total():
        log.warning(f"Variants left out: {describe_losses(lost)}.")
