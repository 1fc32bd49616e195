"""GWAS-SSF, the GWAS Catalog's format: a table in order of position, and a metadata file."""

import contextlib
import datetime
import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sqlr_cli.pages.reading import SavedResults
from sqlr_cli.pages.text import printable
from sqlr_cli.sumstats.linear_rows import linear_rows, matches, passing

AUTOSOMES = 22
_CODES = {str(n): n for n in range(1, AUTOSOMES + 1)} | {"X": 23, "XY": 23, "Y": 24, "MT": 25}
_BASES = "[ACGTacgt]+"
_BUILDS = {"hg18": "GRCh36", "hg19": "GRCh37", "hg38": "GRCh38"}
_CHUNK_ROWS = 1 << 16
_NOTES = (
    "The additive (linear) test of sqlr scan, not its SQLR test. p_value stops at 1e-300, and "
    "neg_log_10_p_value carries on."
)


@dataclass(frozen=True)
class Submission:
    """What the metadata must state and a run does not know."""

    build: str
    ancestry: tuple[str, ...] = ()
    genotyping_technology: tuple[str, ...] = ()


def ssf_tables(results: SavedResults, lost: Counter[str], folder: Path) -> Iterator[pa.Table]:
    """Rows wait in `folder`, so that only one chromosome is ever in memory."""
    for path in _split_by_chromosome(_unsorted(results, lost), folder):
        with pa.OSFile(str(path)) as file:
            rows = pa.ipc.open_stream(file).read_all().combine_chunks()
        order = pc.sort_indices(rows["base_pair_location"])
        for start in range(0, len(rows), _CHUNK_ROWS):
            yield rows.take(order[start : start + _CHUNK_ROWS])


def _split_by_chromosome(tables: Iterator[pa.Table], folder: Path) -> list[Path]:
    writers: dict[Path, Any] = {}
    with contextlib.ExitStack() as stack:
        for table in tables:
            codes = table["chromosome"].to_numpy()
            for code in np.unique(codes):
                if (path := folder / f"chromosome-{code:02}") not in writers:
                    file = stack.enter_context(pa.OSFile(str(path), "wb"))
                    writers[path] = stack.enter_context(pa.ipc.new_stream(file, table.schema))
                writers[path].write_table(table.filter(codes == code))
    return sorted(writers)


def _unsorted(results: SavedResults, lost: Counter[str]) -> Iterator[pa.Table]:
    for chunk in linear_rows(results, lost):
        names, index = results.genome.canonical_column(chunk["CHR"])
        codes = np.array([_CODES.get(name, 0) for name in names.tolist()], np.int8)[index]
        tests = {
            "not on chromosomes 1-22, X, Y or MT": codes > 0,
            "no position": chunk["BP"].to_numpy() > 0,
            "an allele not of A, C, G and T": matches(chunk["A1"], _BASES)
            & matches(chunk["A2"], _BASES),
        }
        yield _as_ssf(passing(chunk.append_column("code", pa.array(codes)), tests, lost))


def _as_ssf(rows: pa.Table) -> pa.Table:
    """The format fixes the first eight columns and their order."""
    return pa.table({
        "chromosome": rows["code"],
        "base_pair_location": rows["BP"],
        "effect_allele": pc.ascii_upper(rows["A1"]),
        "other_allele": pc.ascii_upper(rows["A2"]),
        "beta": rows["BETA_LIN"],
        "standard_error": rows["SE_LIN"],
        "effect_allele_frequency": rows["EAF"],
        "p_value": rows["P_LIN"],
        "rsid": pc.if_else(matches(rows["SNP"], "rs[0-9]+"), rows["SNP"], "#NA"),
        "n": rows["N"],
        "neg_log_10_p_value": rows["MLOG10P_LIN"],
        "variant_name": rows["SNP"],
    })  # fmt: skip


def metadata_path(out: str) -> str:
    return f"{out}-meta.yaml"


def metadata(results: SavedResults, submission: Submission, file_name: str, md5: str) -> str:
    record = results.record
    fields = {
        "trait_description": [results.trait],
        "genome_assembly": _assembly(submission.build),
        "coordinate_system": "1-based",
        "genotyping_technology": list(submission.genotyping_technology),
        "data_file_name": file_name,
        "file_type": "GWAS-SSF v1.0",
        "data_file_md5sum": md5,
        "analysis_software": results.software,
        "adjusted_covariates": [covariate.name for covariate in record.covariates],
        "author_notes": f"{_NOTES} Trait coding: {record.trait.coding}."
        + " beta is a log odds ratio." * results.is_case_control
        + " beta is a log hazard ratio." * results.is_timed,
        "is_harmonised": False,
        "is_sorted": True,
    }
    first, *rest = _yaml_lines(_sample(results, submission))
    date = f"date_metadata_last_modified: {datetime.date.today()}"
    lines = [date, *_yaml_lines(fields), "samples:", f"  - {first}", *(f"    {r}" for r in rest)]
    return "\n".join(lines) + "\n"


def _sample(results: SavedResults, submission: Submission) -> dict[str, Any]:
    samples = results.record.samples
    return {
        "sample_size": samples.used,
        "sample_ancestry_category": list(submission.ancestry),
        "case_control_study": results.is_case_control,
        "case_count": samples.cases,
        "control_count": samples.controls,
    }


def _assembly(build: str) -> str:
    human = re.fullmatch(r"(?i)(?:grch|b)?(3[678])", build)
    return f"GRCh{human[1]}" if human else _BUILDS.get(build.lower(), build)


def _yaml_lines(fields: dict[str, Any]) -> list[str]:
    """JSON's values are YAML's too, and keep a name like `no` or `1e5` a string in any version."""
    given = {key: value for key, value in fields.items() if value is not None and value != []}
    return [printable(f"{k}: {json.dumps(v, ensure_ascii=False)}") for k, v in given.items()]
