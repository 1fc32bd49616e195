"""The top hits of a run record, and the loci that they form."""

from dataclasses import dataclass
from typing import Any

from sqlr_cli.messages.wording import feature_name, hit_name, is_variant
from sqlr_cli.report.text import label
from sqlr_cli.results.peaks import PEAK_WIDTH

# One broad peak leaves the record a chain of hits, from one to two widths apart.
LOCUS_GAP = 2.5 * PEAK_WIDTH


@dataclass(frozen=True)
class Group:
    """The samples of one genotype or bin. A small group has only its count."""

    n: int
    x: float = float("nan")
    mean: float = float("nan")
    se: float = float("nan")

    @classmethod
    def of(cls, group: dict[str, Any]) -> "Group":
        shown = [float(group[key]) for key in ("x", "mean", "se")] if "mean" in group else []
        return cls(int(group["n"]), *shown)

    @property
    def is_shown(self) -> bool:
        return self.mean == self.mean


@dataclass(frozen=True)
class Shape:
    """`genotypes` names the groups, or is empty if they are bins; `curve` is (x, fitted)."""

    groups: list[Group]
    genotypes: list[str]
    slope: float
    intercept: float
    curve: list[tuple[float, float]]
    is_of_spread: bool = False
    is_by_level: bool = False

    @classmethod
    def of(cls, hit: dict[str, Any]) -> "Shape":
        shape, genotypes = hit["shape"], []
        if any("copies" in group for group in shape["groups"]):
            a1, a2 = (label(str(hit[key]), 6) for key in ("A1", "A2"))
            genotypes = [f"{a2}/{a2}", f"{a2}/{a1}", f"{a1}/{a1}"]
        return cls(
            [Group.of(group) for group in shape["groups"]],
            genotypes,
            float(shape["line"]["slope"]),
            float(shape["line"]["intercept"]),
            [(float(point["x"]), float(point["fitted"])) for point in shape.get("curve", [])],
            bool(shape.get("spread")),
            any("level" in group for group in shape["groups"]),
        )

    @property
    def shown(self) -> list[Group]:
        return [group for group in self.groups if group.is_shown]


@dataclass(frozen=True)
class Hit:
    """`number` is the rank in a scan and the step in a screen; `row` has the result's columns."""

    number: int
    name: str
    title: str
    p: float
    place: tuple[str, int] | None
    shape: Shape | None
    row: dict[str, Any]

    @classmethod
    def of(cls, row: dict[str, Any]) -> "Hit":
        return cls(
            number=int(row["RANK"] if "RANK" in row else row["STEP"]),
            name=feature_name(row),
            title=hit_name(row),
            p=float(row["P"]),
            place=(str(row["CHR"]), int(row["BP"])) if is_variant(row) else None,
            shape=Shape.of(row) if row.get("shape") else None,
            row=row,
        )


def loci(hits: list[Hit]) -> list[list[Hit]]:
    """Chains of neighbouring hits, each with its best first; the best chain first."""
    chains: list[list[Hit]] = []
    for hit in sorted(hits, key=lambda hit: hit.place or ("", 0)):
        if chains and _are_neighbours(chains[-1][-1], hit):
            chains[-1].append(hit)
        else:
            chains.append([hit])
    ranked = (sorted(chain, key=lambda hit: hit.number) for chain in chains)
    return sorted(ranked, key=lambda chain: chain[0].number)


def _are_neighbours(left: Hit, right: Hit) -> bool:
    if not (left.place and right.place) or left.place[1] <= 0:  # position 0 is unknown
        return False
    return left.place[0] == right.place[0] and right.place[1] - left.place[1] <= LOCUS_GAP
