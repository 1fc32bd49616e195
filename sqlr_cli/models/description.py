"""What a null model did, for the run record."""

import msgspec

LOGISTIC, COX = "logistic", "Cox"
OUTCOMES = "outcomes"  # the kind where each feature has its own model
META = "meta"
GENES = "genes"  # and where each gene has


class GenomeSummary(msgspec.Struct, frozen=True, kw_only=True):
    """Of the variants that stand for the genome. The prior's fields are None in an exact fit."""

    variants: int
    groups: int
    close_pairs: int
    components: int = 0
    heritability: float | None = None
    large: float | None = None
    of_large: float | None = None


class ModelSummary(msgspec.Struct, frozen=True, kw_only=True):
    """`kind` is None where too few samples remain for a model.

    `features` counts those that a chromosome's own model served. `random_shares` are of the
    variance. The variance of a line's score was multiplied by `line_factor`, and so on.
    """

    samples: int = 0
    note: str = ""
    features: int | None = None
    kind: str | None = None
    heritability: float | None = None
    scale: str | None = None
    mean_terms: list[str] = []
    variance_terms: list[str] = []
    sd_ratio: float = 1.0
    tied_samples: int = 0
    raw_residuals: bool = False
    is_ordered: bool = False
    random_shares: dict[str, float] = {}
    is_pooled: bool = False
    line_factor: float | None = None
    curve_factor: float | None = None
    genome: GenomeSummary | None = None

    @property
    def has_score_tests(self) -> bool:
        return self.kind in (LOGISTIC, COX) or self.is_ordered

    @property
    def linear_test(self) -> str:
        """What the `_LIN` columns hold."""
        names = {
            LOGISTIC: "score test",
            COX: "score test",
            "mixed": "Wald test",
            META: "linear test",
        }
        return names.get(self.kind or "", "F-test")
