"""The options of `sqlr simulate`."""

from dataclasses import dataclass

from sqlr_cli.messages.errors import InputError
from sqlr_cli.options.kinds import Choice, Count, Group, Number


@dataclass(kw_only=True, eq=False)
class Simulation(Group):
    heading = "Data"

    design: Choice[str] = Choice(
        "example|genotypes|expression|ageing|table1|relatives", "", "example"
    )
    samples: Count[int] = Count("N", "", 10, 10**7, default=500)
    features: Count[int | None] = Count(
        "N", "Variants or genes. Default: 2,000 and 100.", 10, 10**9
    )
    covariates: Count[int] = Count("N", "Age, sex, site, then PCs.", 0, 1000, default=3)
    traits: Count[int] = Count(
        "N", "Beyond the first they are noise, but in relatives.", 1, 10_000, default=1
    )
    case_share: Number[float | None] = Number(
        "SHARE", "Make the traits case/control.", 0.001, 0.999
    )
    missing: Number[float] = Number("SHARE", "Of the calls or values.", 0, 0.9, default=0)
    missing_trait: Number[float] = Number("SHARE", "Of each trait.", 0, 0.9, default=0)
    min_maf: Number[float] = Number(
        "SHARE", "Frequencies are uniform from this.", 0, 0.5, default=0.01
    )
    max_maf: Number[float] = Number("SHARE", "... to this.", 0, 0.5, default=0.5)
    causal: Number[float] = Number(
        "SHARE", "relatives: the variants that make half of each trait.", 0, 1, default=0.01
    )
    household: Number[float] = Number(
        "SHARE", "relatives: the variance due to households.", 0, 0.25, default=0
    )
    dominance: Number[float] = Number(
        "SHARE", "relatives: the variance due to dominance.", 0, 0.25, default=0
    )
    twins: Number[float] = Number(
        "SHARE", "relatives: the sibships that are two pairs of identical twins.", 0, 1, default=0
    )
    seed: Count[int] = Count("N", "", 0, default=1)

    def __post_init__(self) -> None:
        if self.max_maf < self.min_maf:
            raise InputError(f"--max-maf must be from {self.min_maf} to 0.5, not {self.max_maf}.")
