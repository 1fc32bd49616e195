"""A cohort's results, as the columns that a meta-analysis needs. Its run record is not needed."""

import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import special

from sqlr_cli.messages.errors import InputError
from sqlr_cli.readers.chromosomes import Genome
from sqlr_cli.readers.source import VARIANT_LABELS
from sqlr_cli.results.columns import SCORES
from sqlr_cli.results.reading import column_names, read_columns

_OF_VARIANTS = ("N_HET", "N_HOM", "EAF", "BETA_DOM", "SE_DOM")
_NUMBERS = ("N", "N_CASES", "BETA_LIN", "SE_LIN", *_OF_VARIANTS, *SCORES)
_OTHER_UNITS = 4  # a ratio of two cohorts' SDs
_NEEDED = ("RANK", "N", "P", "MLOG10P", "Q", "P_NONLIN", "BETA_LIN", "SE_LIN", "MLOG10P_LIN")
_OTHERS = {
    "TRAIT": "several traits. Scan with {trait} in --out",
    "SET": "sets, whose sieves differ between cohorts",
    "LOCUS": "loci. Combine the scans",
    "PEAK": "the results for a cycle, which have no one slope",
    "P_GENE": "QTLs",
    "STEP": "a screen",
}


@dataclass
class CohortFile:
    """The counts are complete once its `chunks` have been read."""

    path: str
    columns: list[str]
    samples: int = 0
    cases: int = 0
    lost: Counter[str] = field(default_factory=Counter)
    spreads: list[float] = field(default_factory=list)  # the trait's, by each chunk's errors

    @classmethod
    def open(cls, path: str) -> CohortFile:
        columns = column_names(path)
        for name in filter(columns.__contains__, _OTHERS):
            raise InputError(f"{path} holds {_OTHERS[name]}. sqlr meta takes scans of one trait.")
        labels = (
            ("FEATURE",) if columns[1:2] == ["FEATURE"] else (*VARIANT_LABELS, *_OF_VARIANTS[:3])
        )
        for name in (name for name in (*labels, *_NEEDED) if name not in columns):
            raise InputError(f"{path} has no column {name}. Give it as sqlr scan wrote it.")
        return cls(path, columns)

    @property
    def is_of_variants(self) -> bool:
        return self.columns[1] != "FEATURE"

    @property
    def has_cases(self) -> bool:
        return "N_CASES" in self.columns

    @property
    def has_curves(self) -> bool:
        return SCORES[0] in self.columns

    def chunks(self, genome: Genome) -> Iterator[pa.Table]:
        """The tested rows, each with a KEY that is the same for a site in any cohort."""
        labels = VARIANT_LABELS if self.is_of_variants else ("FEATURE",)
        names = [*dict.fromkeys(n for n in (*labels, *_NEEDED, *_NUMBERS) if n in self.columns)]
        last: tuple[float, ...] = 0, 1, 1
        tested = 0
        for chunk in read_columns(self.path, names):
            slopes, errors = (chunk[name].to_numpy() for name in ("BETA_LIN", "SE_LIN"))
            is_tested = ~np.isnan(chunk["P"].to_numpy())
            is_used = is_tested & np.isfinite(slopes) & (errors > 0)
            self.lost["not tested"] += int(np.count_nonzero(~is_tested))
            self.lost["no slope"] += int(np.count_nonzero(is_tested & ~is_used))
            for row in [np.nanargmax(chunk["RANK"].to_numpy())] if is_tested.any() else ():
                last = max(last, tuple(chunk[name][row].as_py() for name in ("RANK", "P", "Q")))
            tested += int(np.count_nonzero(is_tested))
            if len(chunk := chunk.filter(is_used)):
                yield self._prepared(chunk, labels, genome)
        self._check_is_whole(last[0] == tested, *last[1:])

    def _check_is_whole(self, has_every_rank: bool, p: float, q: float) -> None:
        """The last p-value of a whole scan is its own Q."""
        if not self.samples:
            raise InputError(f"{self.path} has no row with a slope, so it adds nothing.")
        if has_every_rank and p < 0.5 and q > 1.5 * p:
            raise InputError(
                f"{self.path} ends at P = {p:.2g}: it was made with --pfilter, or is cut short. "
                "Rows that were chosen by their p-value would bias the result. Give the whole scan."
            )

    def _prepared(self, chunk: pa.Table, labels: tuple[str, ...], genome: Genome) -> pa.Table:
        unwanted = SCORES[2:] if self.is_of_variants else _OF_VARIANTS
        numbers = {
            name: chunk[name].to_numpy() if name in self.columns else np.full(len(chunk), np.nan)
            for name in _NUMBERS
            if name not in unwanted
        }
        if not self.has_curves:
            # Where an outlier has made the F-test's hit, SQLR's p-value is far from it.
            most = 1.1 * chunk["MLOG10P"].to_numpy() + 0.3
            log_p = -np.log(10) * np.minimum(chunk["MLOG10P_LIN"].to_numpy(), most)
            numbers["Z_LINE"] = _deviates(log_p, numbers["BETA_LIN"])
        log_p = np.log(np.maximum(chunk["P_NONLIN"].to_numpy(), 1e-300))
        numbers["Z_NONLIN"] = _deviates(log_p, numbers["Z_CURVE"])
        variance = numbers["EAF"] * (1 - numbers["EAF"]) if self.is_of_variants else 1
        self.spreads.append(np.median(numbers["SE_LIN"] * np.sqrt(numbers["N"] * variance)))
        self.samples = max(self.samples, int(np.fmax.reduce(numbers["N"], initial=0)))
        self.cases = max(self.cases, int(np.fmax.reduce(numbers["N_CASES"], initial=0)))
        named = {name: pc.fill_null(chunk[name], 0 if name == "BP" else "NA") for name in labels}
        floats = {name: values.astype(np.float32) for name, values in numbers.items()}
        return pa.table({**named, "KEY": _keys(pa.table(named), genome), **floats})


def ratio_of_units(cohorts: Sequence[CohortFile]) -> float | None:
    """Of the widest trait to the narrowest, if their slopes cannot have the same units."""
    spreads = [np.median(cohort.spreads) for cohort in cohorts if not cohort.has_cases]
    ratio = float(max(spreads) / max(min(spreads), 1e-300)) if spreads else 1
    return ratio if ratio > _OTHER_UNITS else None


def _deviates(log_p: np.ndarray, signs: np.ndarray) -> np.ndarray:
    return -special.ndtri_exp(log_p - np.log(2)) * np.sign(signs)


def _keys(labels: pa.Table, genome: Genome) -> np.ndarray:
    """Of the place, or of the name where there is none. Equal keys need not be one site."""
    if "FEATURE" in labels.column_names:
        return _hashes(labels["FEATURE"].to_pylist())
    names, codes = genome.canonical_column(labels["CHR"])
    keys = (_hashes(names.tolist()) << 31)[codes] + (positions := labels["BP"].to_numpy())
    keys[positions <= 0] = _hashes(labels["SNP"].filter(positions <= 0).to_pylist())
    return keys


def _hashes(names: list[str]) -> np.ndarray:
    return np.array([zlib.crc32(name.encode()) for name in names], np.int64)
