"""A cohort's results, as the columns that a meta-analysis needs. Its run record is not needed."""

import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import special

from sqlr_cli.algebra.laws import deviate_of
from sqlr_cli.combining.pooling import FEW_CASES
from sqlr_cli.messages.errors import InputError
from sqlr_cli.readers.chromosomes import Genome
from sqlr_cli.readers.source import VARIANT_LABELS
from sqlr_cli.results.columns import SCORES
from sqlr_cli.results.reading import column_names, read_columns
from sqlr_cli.results.record import Kind

_OF_VARIANTS = ("N_HET", "N_HOM", "EAF", "BETA_DOM", "SE_DOM")
_OF_SETS = ("N_CARRIERS", "N_BIALLELIC", "P_APART")
_OF_INTERACTION = ("P_INT", "BETA_INT", "SE_INT", "Z_INT")
_OF_KIND = {
    "genotypes": (*_OF_VARIANTS, *SCORES[:2]), "matrix": SCORES, "sets": (*_OF_SETS, *SCORES[:2])
}  # fmt: skip
_COUNTED = ("N_CASES", "N_EVENTS")
_OTHER_UNITS = 4  # a ratio of two cohorts' SDs
_NEEDED = ("RANK", "N", "P", "MLOG10P", "Q", "P_NONLIN", "MLOG10P_LIN")
_OTHERS = {
    "TRAIT": "several traits. Scan with {trait} in --out",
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
    with_interaction: bool = False  # it or another cohort has one
    lost: Counter[str] = field(default_factory=Counter)
    spreads: list[float] = field(default_factory=list)  # the trait's, by each chunk's errors

    @classmethod
    def open(cls, path: str) -> CohortFile:
        columns = column_names(path)
        for name in filter(columns.__contains__, _OTHERS):
            raise InputError(f"{path} holds {_OTHERS[name]}. sqlr meta takes scans of one trait.")
        cohort = cls(path, columns)
        if cohort.kind == "sets" and "P_BURDEN" not in columns:
            raise InputError(
                f"{path} holds sets, whose sieves differ between cohorts. Only those of rare "
                "variants, from --max-maf, can be combined."
            )
        needed = *cohort.labels, *_NEEDED, *cohort.slopes, *_OF_KIND[cohort.kind][:3]
        for name in (name for name in needed if name not in (*columns, *SCORES)):
            raise InputError(f"{path} has no column {name}. Give it as sqlr scan wrote it.")
        return cohort

    @property
    def kind(self) -> Kind:
        first = "".join(self.columns[1:2])
        return "matrix" if first == "FEATURE" else "sets" if first == "SET" else "genotypes"

    @property
    def labels(self) -> tuple[str, ...]:
        if self.kind == "sets":
            return ("SET", "MASK")[: 1 + ("MASK" in self.columns)]
        return VARIANT_LABELS if self.kind == "genotypes" else ("FEATURE",)

    @property
    def slopes(self) -> tuple[str, str]:
        return ("BETA_BURDEN", "SE_BURDEN") if self.kind == "sets" else ("BETA_LIN", "SE_LIN")

    @property
    def counted(self) -> str | None:
        """The column of its cases or events."""
        return next(filter(self.columns.__contains__, _COUNTED), None)

    @property
    def _numbers(self) -> tuple[str, ...]:
        return "N", *_OF_KIND[self.kind], *_OF_INTERACTION * self.with_interaction

    @property
    def has_curves(self) -> bool:
        return SCORES[0] in self.columns

    def chunks(self, genome: Genome) -> Iterator[pa.Table]:
        """The tested rows, each with a KEY that is the same for a site in any cohort."""
        wanted = *self.labels, *_NEEDED, *self.slopes, *_COUNTED, *self._numbers
        names = [*dict.fromkeys(name for name in wanted if name in self.columns)]
        last: tuple[float, ...] = 0, 1, 1
        tested = 0
        for chunk in read_columns(self.path, names):
            slopes, errors = (chunk[name].to_numpy() for name in self.slopes)
            is_tested = ~np.isnan(chunk["P"].to_numpy())
            is_used = is_tested & np.isfinite(slopes) & (errors > 0)
            self.lost["not tested"] += int(np.count_nonzero(~is_tested))
            self.lost["no slope"] += int(np.count_nonzero(is_tested & ~is_used))
            is_biased = is_used & self._are_biased(chunk)
            self.lost["too few alleles among the cases"] += int(np.count_nonzero(is_biased))
            for row in [np.nanargmax(chunk["RANK"].to_numpy())] if is_tested.any() else ():
                last = max(last, tuple(chunk[name][row].as_py() for name in ("RANK", "P", "Q")))
            tested += int(np.count_nonzero(is_tested))
            if len(chunk := chunk.filter(is_used & ~is_biased)):
                yield self._prepared(chunk, genome)
        self._check_is_whole(last[0] == tested, *last[1:])

    def _are_biased(self, chunk: pa.Table) -> np.ndarray | bool:
        """A ratio from a few carriers leans one way, and without a score nothing can mend that."""
        if self.has_curves or self.kind != "genotypes" or not self.counted:
            return False
        fewer, frequency = self._sizes(chunk)["FEWER"], chunk["EAF"].to_numpy()
        return 2 * fewer * np.minimum(frequency, 1 - frequency) < FEW_CASES

    def _sizes(self, chunk: pa.Table) -> dict[str, np.ndarray]:
        """The cases or events, the smaller group, and a balanced study that is WORTH as much."""
        n = chunk["N"].to_numpy()
        if self.counted is None:
            return {"CASES": n * np.nan, "FEWER": n, "WORTH": n}
        cases = chunk[self.counted].to_numpy()
        if self.counted == "N_EVENTS":
            return {"CASES": cases, "FEWER": cases, "WORTH": 4 * cases}
        return {
            "CASES": cases,
            "FEWER": np.fmin(cases, n - cases),
            "WORTH": 4 * cases * (1 - cases / n),
        }

    def _check_is_whole(self, has_every_rank: bool, p: float, q: float) -> None:
        """The last p-value of a whole scan is its own Q."""
        if not self.samples:
            raise InputError(f"{self.path} has no row with a slope, so it adds nothing.")
        if has_every_rank and p < 0.5 and q > 1.5 * p:
            raise InputError(
                f"{self.path} ends at P = {p:.2g}: it was made with --pfilter, or is cut short. "
                "Rows that were chosen by their p-value would bias the result. Give the whole scan."
            )

    def _prepared(self, chunk: pa.Table, genome: Genome) -> pa.Table:
        numbers = self._sizes(chunk) | {
            name: chunk[name].to_numpy() if name in self.columns else np.full(len(chunk), np.nan)
            for name in self._numbers
        }
        numbers |= {new: chunk[x].to_numpy() for new, x in zip(("BETA_LIN", "SE_LIN"), self.slopes)}
        for name in numbers.keys() & {"P_INT", "P_APART"}:  # as one-sided deviates
            numbers[name] = -special.ndtri(np.clip(numbers[name], 1e-300, 0.99))
        if not self.has_curves:
            # Where an outlier has made the F-test's hit, SQLR's p-value is far from it.
            most = 1.1 * chunk["MLOG10P"].to_numpy() + 0.3
            log_p = -np.log(10) * np.minimum(chunk["MLOG10P_LIN"].to_numpy(), most)
            numbers["Z_LINE"] = _deviates(log_p, numbers["BETA_LIN"])
        log_p = np.log(np.maximum(chunk["P_NONLIN"].to_numpy(), 1e-300))
        numbers["Z_NONLIN"] = _deviates(log_p, numbers["Z_CURVE"])
        self.spreads.append(np.median(numbers["SE_LIN"] * np.sqrt(_variation(numbers))))
        self.samples = max(self.samples, int(np.fmax.reduce(numbers["N"], initial=0)))
        self.cases = max(self.cases, int(np.fmax.reduce(numbers["CASES"], initial=0)))
        named = {
            name: pc.fill_null(chunk[name], 0 if name == "BP" else "NA") for name in self.labels
        }
        floats = {name: values.astype(np.float32) for name, values in numbers.items()}
        return pa.table({**named, "KEY": _keys(pa.table(named), genome), **floats})


def _variation(numbers: dict[str, np.ndarray]) -> np.ndarray:
    """In proportion to each feature's sum of squares."""
    if "EAF" in numbers:
        return numbers["N"] * numbers["EAF"] * (1 - numbers["EAF"])
    return numbers.get("N_CARRIERS", numbers["N"])


def ratio_of_units(cohorts: Sequence[CohortFile]) -> float | None:
    """Of the widest trait to the narrowest, if their slopes cannot have the same units."""
    spreads = [np.median(cohort.spreads) for cohort in cohorts if not cohort.counted]
    ratio = float(max(spreads) / max(min(spreads), 1e-300)) if spreads else 1
    return ratio if ratio > _OTHER_UNITS else None


def _deviates(log_p: np.ndarray, signs: np.ndarray) -> np.ndarray:
    return deviate_of(log_p) * np.sign(signs)


def _keys(labels: pa.Table, genome: Genome) -> np.ndarray:
    """Of the place, or of the name where there is none. Equal keys need not be one site."""
    if "CHR" not in labels.column_names:
        return _hashes(labels.column(0).to_pylist())
    names, codes = genome.canonical_column(labels["CHR"])
    keys = (_hashes(names.tolist()) << 31)[codes] + (positions := labels["BP"].to_numpy())
    keys[positions <= 0] = _hashes(labels["SNP"].filter(positions <= 0).to_pylist())
    return keys


def _hashes(names: list[str]) -> np.ndarray:
    return np.array([zlib.crc32(name.encode()) for name in names], np.int64)
