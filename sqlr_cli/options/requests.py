"""Each command's options together, checked before any work starts."""

import re
from dataclasses import dataclass

from sqlr_cli.messages.errors import InputError
from sqlr_cli.options.inputs import Inputs
from sqlr_cli.options.kinds import AUTO, IN_MEMORY, flag
from sqlr_cli.options.methods import LOCO, Combining, Method, Refining, Screening, Training, Windows
from sqlr_cli.options.running import (
    Cluster,
    ModelOutput,
    Output,
    PairsOutput,
    Running,
    ScanOutput,
    ScreenOutput,
    parse_shard,
)

_RARE = 0.01
_WITHOUT_DRAWS = {"sets", "given_others", "raw_residuals", "interaction"}
_AS_UNRELATED = "the network and its permutations take the samples as unrelated"
_SAME_RELATIVES = "each allows for the same relatives"
_NO_CHROMOSOMES = "a matrix's features have no chromosome to leave out"
_OF_A_TRAIT = "that is about a trait, and here the features are the outcomes"
_OWN_SIEVES = "they are two tests, each with a sieve of its own"
NOT_TOGETHER = {
    **{
        ("predictor", name): _OF_A_TRAIT
        for name in ("pheno_name", "trait_type", "given_others", "train", "time", "interaction")
    },
    **{("interaction", name): _OWN_SIEVES for name in ("sets", "given_others", "train")},
    ("time", "train"): "the network has no place for censored times",
    ("time", "trait_type"): "the trait marks the events",
    ("sets", "given_others"): "one tests features together, and the other each apart",
    ("sets", "train"): "the network tests one feature",
    ("train", "kinship"): _AS_UNRELATED,
    ("train", "model"): _AS_UNRELATED,
    ("train", "random"): _AS_UNRELATED,
    ("train", "shard"): "the best features are known only after the merge",
    ("loco_predictions", "kinship"): _SAME_RELATIVES,
    ("loco_predictions", "model"): _SAME_RELATIVES,
    ("model", "kinship"): _SAME_RELATIVES,
    ("loco_predictions", "expr"): _NO_CHROMOSOMES,
    ("model", "expr"): _NO_CHROMOSOMES,
}


@dataclass(kw_only=True, eq=False)
class ScanRequest(Inputs, Method, Training, Running, Cluster, ScanOutput):
    def __post_init__(self) -> None:
        super().__post_init__()
        given = self.given()
        for (first, second), reason in NOT_TOGETHER.items():
            if first in given and second in given:
                raise InputError(f"{flag(first)} cannot be combined with {flag(second)}: {reason}.")
        for name in given.keys() & _WITHOUT_DRAWS if self.threshold == AUTO else ():
            raise InputError(
                "--threshold auto is for single features and normal scores. With "
                f"{flag(name)}, give a p-value."
            )
        if (self.annotations or self.masks) and not (self.annotations and self.masks and self.sets):
            raise InputError("--annotations and --masks need each other, and --sets.")
        if self.masks and not self.has_genotypes:
            raise InputError("--masks applies to genotypes, not to --expr.")
        if self.masks and self.max_maf is None:
            self.max_maf = _RARE
        if self.kinship == LOCO and not self.has_genotypes:
            raise InputError("--kinship loco needs genotypes. With --expr, give --kinship FILE.")
        if self.predictor and self.kinship and self.random:
            raise InputError("With --predictor, give --kinship or --random, but not both.")
        for name in self.given(Cluster) if self.out in (None, "-") else ():
            raise InputError(f"{flag(name)} needs --out FILE.")
        if IN_MEMORY in (given.get("expr"), given.get("genotypes"), given.get("sets")):
            for name in given.keys() & {"shard", "resume"}:
                raise InputError(f"{flag(name)} needs features and sets that are in files.")


@dataclass(kw_only=True, eq=False)
class QtlRequest(Windows, PairsOutput, ScanRequest):
    withheld = frozenset({
        "pheno", "pheno_name", "predictor", "period", "pheno_transform", "trait_type", "case_label",
        "threshold", "raw_residuals", "given_others", "sets", "model", "loco_predictions",
        "time", "entry", "interaction", "annotations", "masks",
        *(option.name for option in Training.options()),
    })  # fmt: skip

    def feature_kinds(self) -> list[str]:
        return [kind for kind in super().feature_kinds() if kind != "--expr"]

    def __post_init__(self) -> None:
        if self.expr is None or not self.feature_kinds():
            raise InputError(
                "sqlr qtl needs --expr, and one of --bfile, --pfile, --vcf and --bgen."
            )
        super().__post_init__()
        if self.trans and self.pfilter is None:
            raise InputError(
                "--trans needs --pfilter, such as 1e-8: the pairs are too many to list."
            )
        for name in self.given().keys() & {"pairs", "groups", "draws"} if self.trans else ():
            raise InputError(f"{flag(name)} is for the windows. --trans writes its pairs to --out.")
        number = self.shard and parse_shard(self.shard)[0]
        if self.shard and self.pairs and not re.search(rf"(?<!\d)0*{number}(?!\d)", self.pairs):
            raise InputError(
                f"Each shard writes its own --pairs, so put its number, {number}, into that name."
            )
        if self.pfilter is not None and not (self.trans or self.pairs):
            raise InputError("--pfilter chooses among pairs, so it needs --pairs FILE or --trans.")
        if self.kinship and self.random:
            raise InputError("In sqlr qtl, give --kinship or --random, but not both.")


@dataclass(kw_only=True, eq=False)
class ScreenRequest(Inputs, Screening, Running, ScreenOutput):
    def __post_init__(self) -> None:
        super().__post_init__()
        if self.random:
            raise InputError("--random is for sqlr scan: a screen takes the samples as unrelated.")
        for name in self.given().keys() & {"predictor", "time", "interaction"}:
            raise InputError(f"{flag(name)} is for sqlr scan: a screen explains one plain trait.")


@dataclass(kw_only=True, eq=False)
class FitRequest(Inputs, Running, ModelOutput):
    def __post_init__(self) -> None:
        if self.expr is not None:
            raise InputError("sqlr fit needs genotypes. With --expr, give scan --kinship FILE.")
        super().__post_init__()


@dataclass(kw_only=True, eq=False)
class MergeRequest(Running, Output):
    pass


@dataclass(kw_only=True, eq=False)
class MetaRequest(Combining, Running, ScanOutput):
    pass


@dataclass(kw_only=True, eq=False)
class LociRequest(Refining, Running, Output, Inputs, Method):
    """Its inputs replace those of the run record, so they are checked together with those."""

    withheld = frozenset({"predictor", "period", "given_others", "seed"})

    def __post_init__(self) -> None:
        if self.threshold == AUTO:
            raise InputError("Give --threshold auto to the scan. sqlr loci then takes its level.")
