"""The options of `sqlr simulate`."""

from dataclasses import dataclass

from sqlr_cli.option_checks import check_choice, check_range


@dataclass(frozen=True)
class Simulation:
    out: str = "."
    design: str = "example"
    samples: int = 500
    features: int | None = None
    covariates: int = 3
    traits: int = 1
    case_share: float | None = None
    missing: float = 0.0
    missing_trait: float = 0.0
    min_maf: float = 0.01
    max_maf: float = 0.5
    seed: int = 1

    def __post_init__(self) -> None:
        check_choice(self, "design", "example", "genotypes", "expression", "table1")
        check_range(self, "samples", 10, 10**7)
        check_range(self, "features", 10, 10**9)
        check_range(self, "covariates", 0, 1000)
        check_range(self, "traits", 1, 1000)
        check_range(self, "case_share", 0.001, 0.999)
        check_range(self, "missing", 0, 0.9)
        check_range(self, "missing_trait", 0, 0.9)
        check_range(self, "min_maf", 0, 0.5)
        check_range(self, "max_maf", self.min_maf, 0.5)
        check_range(self, "seed", 0)
