"""A locus as rows of the table, and as what its plot needs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from sqlr_cli.algebra.genotype_sieve import Statistics
from sqlr_cli.association.curves import Shape
from sqlr_cli.association.fitters import TraitModel
from sqlr_cli.cohort.cohort import MIN_GROUP
from sqlr_cli.messages.wording import BENT_BELOW
from sqlr_cli.readers.source import VARIANT_LABELS
from sqlr_cli.results.columns import minus_log10
from sqlr_cli.results.record import RegionPlot
from sqlr_cli.signals.claims import BENT, Checked, Claim, check
from sqlr_cli.signals.credible import credible_set
from sqlr_cli.signals.dominance import Dominance
from sqlr_cli.signals.grouping import Locus
from sqlr_cli.signals.search import Search

_MOST_POINTS = 600


@dataclass(frozen=True)
class Signal:
    """`statistics` are the lead's own, as in a scan, and `values` are the further columns."""

    labels: pa.Table
    statistics: Statistics
    values: dict[str, object]
    shape: Shape


@dataclass(frozen=True)
class Finding:
    """`owner` holds the columns that say what it is of: a trait, a gene or a set."""

    owner: dict[str, str]
    signals: list[Signal]
    plot: RegionPlot


@dataclass(frozen=True)
class Unit:
    """Variants that were tested together. Its verdict is for the signals that are `bent` in it."""

    members: Sequence[int]
    bent: Sequence[int]
    is_rare: bool = False


def describe(locus: Locus, owner: dict[str, str], unit: Unit | None = None) -> Finding:
    search, signals = locus.search, locus.signals
    joint = _joint(search, signals, unit) if unit else None
    described = []
    for signal in signals:
        own = joint if unit and signal in unit.bent else None
        described.append(_signal(locus, signal, [x for x in signals if x != signal], own))
    return Finding(owner, described, _plot(search, signals[0]))


def _joint(search: Search, signals: list[int], unit: Unit) -> tuple[str, float]:
    """The verdict on all that bends in it, and its log p."""
    claim = (Claim.of_rare_set if unit.is_rare else Claim.of_set)(search, unit.members)
    others = [signal for signal in signals if signal not in unit.members] * unit.is_rare
    whole = check(claim, search, others, alone := claim.log_p(search.conditioner.model))
    if not whole.is_bent:
        return whole.doubt or ("few" if np.isnan(whole.log_p) else "additive"), whole.log_p
    if unit.is_rare:
        return "biallelic", whole.log_p
    is_beyond_curves = check(claim, search, signals, alone).log_p < np.log(BENT_BELOW)
    return "interaction" if is_beyond_curves else "curved", whole.log_p


def _signal(
    locus: Locus, signal: int, others: list[int], joint: tuple[str, float] | None
) -> Signal:
    search, region = locus.search, locus.search.region
    statistics, variant = search.test(signal), region.batch(signal)
    checked = check(Claim.of_variant(search, signal), search, others, statistics["LOG_P_NONLIN"][0])
    given = search.model(others) if search.model(others).scanner else search.conditioner.model
    shape = given.shape(given.view.dense(variant.values)[0], 2, True)
    curved = given.diploid or given
    dosages = curved.view.dense(variant.values)[0].astype(float)
    degree, word = _dominance(curved, dosages, checked.log_p)
    verdict, log_p = _verdict(checked, shape, dosages, word), checked.log_p
    if joint and not checked.is_bent:
        verdict, log_p = joint
    if search.test(signal, others).get("LOG_P_INT", [0])[0] < BENT:
        verdict = "modified"
    credible, positions = credible_set(search, signal, others), region.labels["BP"].to_numpy()
    names = region.labels.take(credible.variants).select(VARIANT_LABELS).to_pylist()
    values = {
        "LOG_P_COND": search.test(signal, others)["LOG_P"][0],
        "LOG_P_NONLIN_COND": log_p,
        "SHAPE": verdict,
        "CREDIBLE_SET": ",".join(map(_name, names)),
        "N_CREDIBLE": len(names),
        "PIP": credible.chances[credible.variants == signal][0],
        "MINOR": variant.labels["A1" if statistics["EAF"][0] <= 0.5 else "A2"][0].as_py(),
        **dict(zip(("DOMINANCE", "DOMINANCE_LOW", "DOMINANCE_HIGH"), degree)),
        "N_HITS": len(locus.hits),
        "LOCUS_START": int(positions.min()),
        "LOCUS_END": int(positions.max()),
    }
    return Signal(variant.labels.select(VARIANT_LABELS), statistics, values, shape)


def _name(variant: dict[str, object]) -> str:
    is_named = variant["SNP"] not in (".", "") and "," not in str(variant["SNP"])
    return str(variant["SNP"]) if is_named else f"{variant['CHR']}:{variant['BP']}"


def _dominance(
    model: TraitModel, dosages: np.ndarray, log_p: float
) -> tuple[tuple[float, float, float], str]:
    """On SQLR's scale, which no outlier sways; but for cases in log odds, if they are finite."""
    if model.scanner is None or np.isnan(log_p):
        return (np.nan, np.nan, np.nan), "few"
    scored, cohort = Dominance.of(model.scanner.model.sqlr.design, dosages), model.cohort
    if not cohort.trait.is_binary or cohort.trait.follow_up is not None:
        return scored.degree, scored.word
    degree = Dominance.of_log_odds(cohort.trait.values, cohort.basis, dosages).degree
    return degree if np.isfinite(degree).all() else scored.degree, scored.word


def _verdict(checked: Checked, shape: Shape, dosages: np.ndarray, word: str) -> str:
    sizes = np.bincount(np.rint(dosages[~np.isnan(dosages)]).astype(int), minlength=3)
    if shape.get("spread"):
        return "spread"
    if min(sizes.min(), *(group["n"] for group in shape["groups"])) < MIN_GROUP or word == "few":
        return "few"
    return word if checked.is_bent else checked.doubt or "additive"


def _plot(search: Search, lead: int) -> RegionPlot:
    """A variant with few carriers would give away their trait."""
    region = search.region
    heights = minus_log10(search.rough().log_p)
    top = min([lead, *search.contenders([])], key=search.log_p)
    heights *= min(minus_log10(np.array(search.log_p(top))) / max(heights[top], 1e-9), 1)
    chromosomes = np.array(region.labels["CHR"].to_pylist())
    is_shown = (heights > 0) & (region.carriers() >= MIN_GROUP) & (chromosomes == chromosomes[lead])
    if not search.conditioner.is_exact:
        is_shown &= heights <= heights[top] * (1 + 1e-6)
    ranked = np.flatnonzero(is_shown)[np.argsort(-heights[is_shown], kind="stable")]
    half = _MOST_POINTS // 2
    shown = np.sort(np.r_[ranked[:half], ranked[half :: -(-len(ranked) // half) or 1]])
    linkage = search.conditioner.linkage(region, region.dosages([lead])[0])
    return RegionPlot(
        region.labels["BP"].take(shown).to_pylist(),
        heights[shown].round(2).tolist(),
        linkage[shown].round(2).tolist(),
    )
