"""A run's options, in groups, checked before any work starts. The CLI and the API share them."""

import math
import os
import re
from dataclasses import dataclass
from typing import Any

from sqlr_cli.errors import InputError
from sqlr_cli.keywords import as_arguments
from sqlr_cli.option_checks import check_choice, check_range, flag, given_among

FEATURE_OPTIONS = ("bfile", "pfile", "vcf", "bgen", "expr", "genotypes")
_GENOTYPE_FILTERS = ("chr", "region", "maf", "mac", "min_info")
_MAX_SEED = 2**63 - 1
_NOT_TOGETHER = {
    "sets": ("given_others", "train", "kinship", "loco_predictions"),
    "given_others": ("kinship", "loco_predictions"),
    "train": ("kinship", "loco_predictions", "shard"),
    "loco_predictions": ("kinship", "expr"),
}


@dataclass(frozen=True)
class Features:
    bfile: tuple[str, ...] = ()
    pfile: tuple[str, ...] = ()
    vcf: tuple[str, ...] = ()
    bgen: tuple[str, ...] = ()
    expr: Any = None
    genotypes: Any = None
    sample: str | None = None
    ref_first: bool = False
    id_delim: str | None = None
    expr_samples: str | None = None

    def __post_init__(self) -> None:
        kinds = [flag(name) for name in given_among(self, FEATURE_OPTIONS)]
        if not kinds:
            raise InputError("Name the features with --bfile, --pfile, --vcf, --bgen or --expr.")
        if len(kinds) > 1:
            raise InputError(f"{kinds[0]} cannot be combined with {kinds[1]}: give one kind a run.")
        check_choice(self, "expr_samples", None, "rows", "columns")
        for name, needs in (("sample", "bgen"), ("ref_first", "bgen"), ("expr_samples", "expr")):
            if given_among(self, [name]) and not given_among(self, [needs]):
                raise InputError(f"{flag(name)} needs {flag(needs)}.")
        if self.id_delim is not None and not (self.id_delim and (self.vcf or self.bgen)):
            raise InputError("--id-delim takes a character, and needs --vcf or --bgen.")


@dataclass(frozen=True)
class Phenotypes:
    """The samples, their traits and their covariates."""

    pheno: Any = None
    pheno_name: tuple[str, ...] = ()
    pheno_transform: str | None = None
    trait_type: str = "auto"
    case_label: str | None = None
    id_col: str | None = None
    where: tuple[str, ...] = ()
    missing_code: tuple[str, ...] = ()
    covar: Any = None
    covar_name: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    condition: tuple[str, ...] = ()
    keep: Any = None
    remove: Any = None
    neg9_pheno_really_missing: bool = False
    no_input_missing_phenotype: bool = False

    @property
    def covariate_tables(self) -> list[Any]:
        if self.covar is None:
            return []
        return list(self.covar) if isinstance(self.covar, tuple) else [self.covar]

    def __post_init__(self) -> None:
        check_choice(self, "pheno_transform", None, "log", "rint")
        check_choice(self, "trait_type", "auto", "quantitative", "binary")
        if self.neg9_pheno_really_missing and self.no_input_missing_phenotype:
            raise InputError(
                "--neg9-pheno-really-missing cannot be combined with --no-input-missing-phenotype."
            )
        for rule in self.where:
            if not rule.partition("=")[0] or "=" not in rule:
                raise InputError(f"--where '{rule}' is not COLUMN=VALUE.")


@dataclass(frozen=True)
class Filters:
    extract: Any = None
    exclude: Any = None
    chr: tuple[str, ...] = ()
    region: tuple[str, ...] = ()
    maf: float | None = None
    mac: float | None = None
    geno: float | None = None
    min_info: float | None = None
    chr_set: int | None = None

    def __post_init__(self) -> None:
        check_range(self, "maf", 0, 0.5)
        check_range(self, "mac", 0)
        check_range(self, "geno", 0, 1)
        check_range(self, "min_info", 0, 1)
        check_range(self, "chr_set", 1)


@dataclass(frozen=True)
class Inputs:
    """What `scan` and `screen` read."""

    features: Features
    phenotypes: Phenotypes
    filters: Filters

    def __post_init__(self) -> None:
        if self.features.expr is not None:
            for name in given_among(self.filters, _GENOTYPE_FILTERS):
                raise InputError(f"{flag(name)} applies to genotypes, not to --expr.")
            if self.phenotypes.pheno is None:
                raise InputError("--expr needs --pheno, the table that holds the trait.")


@dataclass(frozen=True)
class Method:
    raw_residuals: bool = False
    given_others: bool = False
    sets: Any = None
    kinship: str | None = None
    loco_predictions: str | None = None
    seed: int = 1

    def __post_init__(self) -> None:
        for name in ("kinship", "loco_predictions"):
            if not isinstance(getattr(self, name), str | None):
                raise InputError(f"{name} takes the path of a file.")
        check_range(self, "seed", 0, _MAX_SEED)


@dataclass(frozen=True)
class Training:
    """`train` is a count or `all`. What is not given depends on the test."""

    train: int | str | None = None
    permutations: int = 0
    hidden_units: int | None = None
    train_v: float | None = None
    train_m: float | None = None
    train_steps: int | None = None
    train_step_size: float | None = None

    def __post_init__(self) -> None:
        if self.train is not None and not re.fullmatch(r"all|[1-9]\d{0,11}", str(self.train)):
            raise InputError(f"--train takes a number of features or 'all', not {self.train}.")
        check_range(self, "permutations", 0, 10**8)
        check_range(self, "hidden_units", 1, 10_000)
        check_range(self, "train_v", 1e-3, 1e9)
        check_range(self, "train_m", 1e-3, 100)
        check_range(self, "train_steps", 1, 10**7)
        check_range(self, "train_step_size", 1e-9, 100)
        for name in as_arguments(self) if self.train is None else ():
            raise InputError(f"{flag(name)} needs --train.")


@dataclass(frozen=True)
class Screening:
    alpha: float = 0.01
    bootstraps: int = 1000
    max_features: int | None = None
    marginal: str | None = None
    seed: int = 1

    def __post_init__(self) -> None:
        check_range(self, "alpha", 1e-6, 0.5)
        check_range(self, "bootstraps", 1, 10**6)
        check_range(self, "max_features", 1)
        check_range(self, "seed", 0, _MAX_SEED)
        if self.alpha * (self.bootstraps + 1) < 1 - 1e-9:
            raise InputError(
                f"{self.bootstraps:,} bootstrap draws cannot reach --alpha {self.alpha:g}. "
                f"Give --bootstraps {math.ceil(1 / self.alpha):,} or more."
            )


@dataclass(frozen=True)
class Running:
    threads: int | None = None
    quiet: bool = False

    def __post_init__(self) -> None:
        check_range(self, "threads", 1, 4096)


@dataclass(frozen=True)
class ScanRunning(Running):
    shard: str | None = None
    resume: bool = False
    scheduler: str | None = None

    @property
    def is_in_parts(self) -> bool:
        return self.resume or self.shard is not None

    @property
    def shard_index(self) -> int:
        return parse_shard(self.shard)[0]


def parse_shard(text: str | None) -> tuple[int, int]:
    """The index from 1, and the number of shards."""
    parts = re.fullmatch(r"(\d{1,6})/(\d{1,6})", "1/1" if text is None else text)
    if not parts or not 1 <= int(parts[1]) <= int(parts[2]):
        raise InputError(f"--shard '{text}' is not I/N with I from 1 to N.")
    return int(parts[1]), int(parts[2])


@dataclass(frozen=True)
class Output:
    """`out` may be `-`, standard output. With `in_memory`, the caller gets the rows too."""

    out: str | None = None
    pfilter: float | None = None
    in_memory: bool = False

    def __post_init__(self) -> None:
        check_range(self, "pfilter", 0, 1)


@dataclass(frozen=True)
class ScanRequest:
    inputs: Inputs
    method: Method
    training: Training
    running: ScanRunning
    output: Output

    def __post_init__(self) -> None:
        parse_shard(self.running.shard)
        given = as_arguments(self)
        for first, others in _NOT_TOGETHER.items():
            for second in (name for name in others if first in given and name in given):
                raise InputError(f"{flag(first)} cannot be combined with {flag(second)}.")
        if self.method.kinship == "loco" and "expr" in given:
            raise InputError("--kinship loco needs genotypes. With --expr, give --kinship FILE.")
        for name in ("shard", "resume", "scheduler"):
            if name in given and self.output.out in (None, "-"):
                raise InputError(f"{flag(name)} needs --out FILE.")
        if "(in memory)" in (given.get("expr"), given.get("genotypes"), given.get("sets")):
            for name in given.keys() & {"shard", "resume"}:
                raise InputError(f"{flag(name)} needs features and sets that are in files.")


@dataclass(frozen=True)
class ScreenRequest:
    inputs: Inputs
    screening: Screening
    running: Running
    output: Output

    def __post_init__(self) -> None:
        if self.output.pfilter is not None:
            raise InputError("--pfilter is an option of scan, not of screen.")
        marginal, out = self.screening.marginal, self.output.out
        if (
            marginal
            and out
            and os.path.realpath(marginal) in map(os.path.realpath, (out, f"{out}.json"))
        ):
            raise InputError("--marginal and --out must name different files.")
