"""What counts as significant."""

from dataclasses import dataclass

from sqlr_cli.algebra.law_of_best import LawOfBest
from sqlr_cli.options.kinds import AUTO, Argument
from sqlr_cli.results.record import Kind, RunRecord

_GENOME_WIDE = 5e-8
FAMILY_WISE = 0.05
_MOST_ALIKE = 1000  # features that may be worth one test


@dataclass(frozen=True)
class Rule:
    """`given` is the option `--threshold`."""

    kind: Kind
    given: Argument | None = None

    def threshold(self, tested: int, law: LawOfBest | None = None) -> float:
        """For `auto` without its `law`, a bound above it."""
        if law is not None:
            return float(f"{law.level(FAMILY_WISE):.3g}")
        if self.given == AUTO:
            return FAMILY_WISE / max(tested / _MOST_ALIKE, 1)
        if isinstance(self.given, int | float):
            return float(self.given)
        return _GENOME_WIDE if self.kind == "genotypes" else FAMILY_WISE / max(tested, 1)

    @property
    def name(self) -> str:
        if self.given is not None:
            return "family-wise 5%" if self.given == AUTO else "as given"
        return "genome-wide" if self.kind == "genotypes" else "Bonferroni"


def rule_of(record: RunRecord) -> Rule:
    return Rule(record.inputs.kind, record.arguments.get("threshold"))


def bend_rule(record: RunRecord, threshold: float) -> tuple[str, float]:
    """The column by which a scan's features count as curved, and its bound."""
    return ("Q_NONLIN", 0.05) if record.inputs.kind == "matrix" else ("P_NONLIN", threshold)
