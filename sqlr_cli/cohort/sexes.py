"""Each sample's sex: from the sample file, from a column so named, or from haploid calls."""

import re
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sqlr_cli.cohort.sheets import Sheet
from sqlr_cli.kernels.calls import unpack
from sqlr_cli.readers.chromosomes import FEMALE, MALE, Genome
from sqlr_cli.readers.excerpts import Excerpt
from sqlr_cli.readers.samples import index_in
from sqlr_cli.readers.source import Source
from sqlr_cli.readers.tabular.missing import MissingCodes

SEX_NAME = re.compile(
    r"(?i)(is|pt|genetic|biological|reported|inferred)?[ _.]?(sex|gender|male|female)"
    r"[ _.]?(m|f|male|female|code|\d)?"
)
_WORDS = {"m": MALE, "male": MALE, "man": MALE, "f": FEMALE, "female": FEMALE, "woman": FEMALE}
_CODES = {"1": MALE, "2": FEMALE, **_WORDS}
_TELLING_SHARE = 1 / 3  # of a contig's variants; a deletion makes a few haploid calls anywhere


def find_sexes(
    source: Source,
    sheets: list[Sheet],
    missing: MissingCodes,
    excerpts: list[Excerpt],
    genome: Genome,
) -> np.ndarray:
    """For all the source's samples, by the first means that knows most of them. 0 is unknown."""
    stated = _of_sample_file(source)
    if 2 * np.count_nonzero(stated) >= len(stated):
        return stated
    for sheet in sheets[::-1]:
        for name in filter(SEX_NAME.fullmatch, sheet.whole.columns):
            if (
                name not in sheet.traits
                and (sexes := _of_column(source, sheet, name, missing)).any()
            ):
                return sexes
    by_ploidy = _of_ploidy(excerpts, len(stated), genome)
    return by_ploidy if by_ploidy.any() else stated


def _coded(cells: pa.Array, codes: dict[str, int]) -> np.ndarray:
    return np.array([*codes.values(), 0])[index_in(cells, pa.array([*codes], pa.string()))]


def _of_sample_file(source: Source) -> np.ndarray:
    table = source.sample_table
    if table is None or "SEX" not in table.columns:
        return np.zeros(len(source.samples), int)
    return _coded(pc.ascii_lower(table.columns["SEX"]), _CODES)


def _of_column(source: Source, sheet: Sheet, name: str, missing: MissingCodes) -> np.ndarray:
    """The two commonest labels. If the guess which is which is wrong, the genotypes show it."""
    cells = pc.utf8_lower(missing.as_nulls(sheet.whole.columns[name]))
    cells = pc.replace_substring_regex(cells, r"[.,]0+$", "")
    counts = Counter({x["values"]: x["counts"] for x in cells.value_counts().to_pylist()})
    del counts[None], counts["-9"]
    labels = sorted(label for label, _ in counts.most_common(2))
    if labels and all(label in _WORDS for label in labels):
        codes = _WORDS
    elif len(labels) == 2:
        marks_female = re.search(r"(?i)female|f$", name)
        male_first = labels == ["1", "2"] or marks_female
        codes = dict(zip(labels, (MALE, FEMALE) if male_first else (FEMALE, MALE)))
    else:
        codes = {}
    rows = index_in(*source.samples.comparable_keys(sheet.everyone))
    return np.append(_coded(cells, codes), 0)[rows]


def _of_ploidy(excerpts: list[Excerpt], samples: int, genome: Genome) -> np.ndarray:
    """Those who are mostly haploid on X, or else on any contig where only some are."""
    if all(excerpt.ploidy is None for excerpt in excerpts):
        return np.zeros(samples, int)
    names = [np.take(*genome.canonical_column(excerpt.chromosomes)) for excerpt in excerpts]
    sizes = Counter(np.concatenate(names).tolist())
    rows: dict[str, list[np.ndarray]] = {}
    for excerpt, contigs in zip(excerpts, names):
        for contig, packed in zip(
            contigs.tolist(), () if excerpt.ploidy is None else excerpt.ploidy
        ):
            ploidy = unpack(packed[None])[0, :samples]
            if (ploidy == 1).any() and (genome.is_sex_linked(contig) or (ploidy == 2).any()):
                rows.setdefault(contig, []).append(packed)
    candidates = sizes.keys() & {"X", "Z"} or sizes.keys()
    telling = [c for c in sorted(candidates) if len(rows.get(c, ())) >= _TELLING_SHARE * sizes[c]]
    if not telling:
        return np.zeros(samples, int)
    contig = max(telling, key=lambda name: len(rows[name]))
    ploidy = unpack(np.array(rows[contig]))[:, :samples]
    is_single = np.sum(ploidy == 1, axis=0) > np.sum(ploidy == 2, axis=0)
    return np.where(is_single == (contig in ("Z", "W")), FEMALE, MALE)
