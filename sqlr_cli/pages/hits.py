"""The top hits of a run record."""

from dataclasses import dataclass
from typing import Any

from sqlr_cli.messages.wording import feature_name, hit_name
from sqlr_cli.pages.text import label


@dataclass(frozen=True)
class Group:
    """The samples of one genotype or bin. A small group has only its count."""

    n: int
    x: float = float("nan")
    mean: float = float("nan")
    se: float = float("nan")

    @classmethod
    def of(cls, group: dict[str, Any]) -> Group:
        shown = [float(group[key]) for key in ("x", "mean", "se")] if "mean" in group else []
        return cls(int(group["n"]), *shown)

    @property
    def sd(self) -> float:
        return self.se * self.n**0.5

    @property
    def is_shown(self) -> bool:
        return self.mean == self.mean


@dataclass(frozen=True)
class Shape:
    """`genotypes` names the groups, or is empty if they are bins; `curve` is (x, fitted, se)."""

    groups: list[Group]
    genotypes: list[str]
    slope: float
    intercept: float
    curve: list[tuple[float, float, float]]
    is_of_spread: bool = False
    is_by_level: bool = False

    @classmethod
    def of(cls, hit: dict[str, Any]) -> Shape:
        shape, genotypes = hit["shape"], []
        if any("copies" in group for group in shape["groups"]):
            a1, a2 = (label(str(hit[key]), 6) for key in ("A1", "A2"))
            genotypes = [f"{a2}/{a2}", f"{a2}/{a1}", f"{a1}/{a1}"]
        return cls(
            [Group.of(group) for group in shape["groups"]],
            genotypes,
            float(shape["line"]["slope"]),
            float(shape["line"]["intercept"]),
            [
                (float(p["x"]), float(p["fitted"]), float(p.get("se", 0)))
                for p in shape.get("curve", [])
            ],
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
    shape: Shape | None
    row: dict[str, Any]

    @classmethod
    def of(cls, row: dict[str, Any]) -> Hit:
        return cls(
            number=int(row["RANK"] if "RANK" in row else row["STEP"]),
            name=str(row["SNP"]) if "LOCUS" in row else feature_name(row),
            title=hit_name(row),
            p=float(row["P"]),
            shape=Shape.of(row) if row.get("shape") else None,
            row=row,
        )
