"""How features are tested."""

import math
from dataclasses import dataclass

from sqlr_cli.messages.errors import InputError
from sqlr_cli.options.kinds import (
    ChanceOrAuto,
    Count,
    CountOrAll,
    File,
    Flag,
    Group,
    Listed,
    Number,
    Table,
    flag,
)

LOCO = "loco"


@dataclass(kw_only=True, eq=False)
class Seeded(Group):
    heading = "Test"

    seed: Count[int] = Count("N", "Seeds all that is random.", 0, 2**63 - 1, default=1)


@dataclass(kw_only=True, eq=False)
class Method(Seeded):
    threshold: ChanceOrAuto = ChanceOrAuto(
        "P|auto", "What is significant. auto: this cohort's own 5% family-wise level."
    )
    raw_residuals: Flag = Flag("Do not take normal scores or model the variance.")
    given_others: Flag = Flag("Test each feature given all the others, with interactions.")
    sets: Listed = Listed("FILE", "Test sets: lines of SET FEATURE, a .gmt, a BED, or a set list.")
    annotations: File = File("FILE", "REGENIE's annotations, for the rare variants of --sets.")
    masks: File = File("FILE", "REGENIE's masks: a row for each set and mask.")
    kinship: File = File("loco|FILE", "Allow for relatives and the polygenic background.")
    model: File = File("FILE", "The same, as sqlr fit has stored it.")
    loco_predictions: File = File("FILE", "Allow for relatives by REGENIE's step 1 output.")


@dataclass(kw_only=True, eq=False)
class Training(Group):
    heading = "The trained network"

    train: CountOrAll = CountOrAll("K|all", "Train the paper's network on the K best features.")
    permutations: Count[int] = Count(
        "B", "Add P_PERM, from up to B permutations.", 0, 10**8, default=0
    )
    hidden_units: Count[int | None] = Count("R", "Default: floor(sqrt(samples)).", 1, 10_000)
    train_v: Number[float] = Number(
        "V", "The bound on the output weights.", 1e-3, 1e9, default=1000
    )
    train_m: Number[float] = Number("M", "The bound on a unit's weights.", 1e-3, 100, default=10)
    train_steps: Count[int] = Count("N", "The steps of one fit.", 1, 10**7, default=30_000)
    train_step_size: Number[float | None] = Number(
        "C", "Step k is C / log(e + k). Default: 0.8; with --given-others 0.1.", 1e-9, 100
    )

    def __post_init__(self) -> None:
        for name in self.given(Training) if self.train is None else ():
            raise InputError(f"{flag(name)} needs --train.")
        super().__post_init__()


@dataclass(kw_only=True, eq=False)
class Windows(Group):
    heading = "Genes"
    expr: Table = Table("FILE", "A QTL BED, or any matrix with --positions.")
    positions: File = File("FILE", "The genes' places: BED, GTF, GFF, or NAME CHR START END.")
    groups: File = File("FILE|COL", "Join rows into genes: lines of FEATURE GENE, or a column.")
    features: Listed = Listed("FILE", "Use only these genes.")
    window: Count[int] = Count("BP", "On either side of a gene.", 0, 2**37, default=1_000_000)
    trans: Flag = Flag("Test all pairs outside the window instead. Needs --pfilter.")
    draws: Count[int | None] = Count("B", "Null draws for P_GENE. Default: 10,000.", 1000, 100_000)


@dataclass(kw_only=True, eq=False)
class Screening(Seeded):
    alpha: Number[float] = Number(
        "P", "Stop when the best feature's P is above this.", 1e-6, 0.5, default=0.01
    )
    bootstraps: Count[int] = Count("B", "Draws at each step.", 1, 10**6, default=1000)
    max_features: Count[int | None] = Count("K", "Default: samples / log(samples).", 1)

    def __post_init__(self) -> None:
        if self.alpha * (self.bootstraps + 1) < 1 - 1e-9:
            raise InputError(
                f"{self.bootstraps:,} bootstrap draws cannot reach --alpha {self.alpha:g}. "
                f"Give --bootstraps {math.ceil(1 / self.alpha):,} or more."
            )
        super().__post_init__()


@dataclass(kw_only=True, eq=False)
class Combining(Group):
    heading = "Test"
    threshold: Number[float | None] = Number("P", "What is significant.", 1e-300, 1)
    chr_set: Count[int | None] = Count("N", "The species' autosomes. Default: 22.", 1)


@dataclass(kw_only=True, eq=False)
class Refining(Group):
    heading = "Loci"
    genes: File = File("FILE", "Name the nearest gene from this GTF, GFF or BED.")
    window: Count[int] = Count("BP", "Read so far beyond the hits.", 0, 10**8, default=250_000)
