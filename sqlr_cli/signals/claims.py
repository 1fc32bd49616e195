"""Whether a curve is real. It must survive its neighbours' lines, and a change of scale."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from sqlr_cli.algebra.basis import project_off, standardise, with_means
from sqlr_cli.algebra.design import Design
from sqlr_cli.algebra.scores import normal_scores
from sqlr_cli.association.fitters import TraitModel
from sqlr_cli.association.set_sieve import feature_columns, fit_set, test_sets
from sqlr_cli.models.continuous.scales import Scale
from sqlr_cli.models.discrete.score_test import STEP
from sqlr_cli.signals.conditioning import Conditioner, extended, test_variant, with_curves
from sqlr_cli.signals.search import Search

# The lead was chosen among many for its curve too, so the usual 0.05 would not hold.
BENT = np.log(0.002)
_WORTH_A_CHECK = np.log(0.05)
_ALWAYS_TAKEN, _MOST_TAKEN, _CLEAR_LINE = 2, 4, np.log(1e-4)
_MOST_LINES = 200
_BENDS = [side * bend for side in (1, -1) for bend in np.geomspace(0.1, 1000, 17).tolist()]
_CLEARLY_LIKELIER = 1.0  # in log likelihood


@dataclass(frozen=True)
class Claim:
    """That the effect of these `variants` bends. `log_p` tests it under any model."""

    variants: Sequence[int]
    log_p: Callable[[TraitModel], float]
    slope: float = 0.0

    @classmethod
    def of_variant(cls, search: Search, variant: int) -> Claim:
        def log_p(model: TraitModel) -> float:
            found = test_variant(model, search.region.batch(variant))
            return float(found["LOG_P_NONLIN"][0]) if model.scanner else np.nan

        alone = test_variant(search.conditioner.model, search.region.batch(variant))
        return cls([variant], log_p, float(alone.get("BETA_LIN", [0.0])[0]))

    @classmethod
    def of_set(cls, search: Search, members: Sequence[int]) -> Claim:
        def log_p(model: TraitModel) -> float:
            if (model := model.diploid or model).scanner is None or model.scanner.line_only:
                return np.nan
            rows = [model.view.dense(search.region.batch(member).values) for member in members]
            fit = fit_set(model.scanner.model, feature_columns(np.concatenate(rows), True))
            return float(test_sets([fit])["LOG_P_NONLIN"][0])

        return cls(members, log_p)

    @classmethod
    def of_rare_set(cls, search: Search, members: Sequence[int]) -> Claim:
        from sqlr_cli.association.rare_sieve import RareScanner
        from sqlr_cli.association.rare_test import rare_sets

        def log_p(model: TraitModel) -> float:
            if (model := model.diploid or model).scanner is None or model.scanner.line_only:
                return np.nan
            values = [search.region.batch(member).values for member in members]
            sets = rare_sets(values, [np.arange(len(members))], model.view)
            return float(RareScanner(model.scanner.model).test(sets)["LOG_P_BIALLELIC"][0])

        return cls(members, log_p)


@dataclass(frozen=True)
class Checked:
    """`log_p` is given the neighbours, and `doubt` says what explains the curve."""

    log_p: float
    doubt: str | None = None

    @property
    def is_bent(self) -> bool:
        return self.log_p < BENT and self.doubt is None


def check(claim: Claim, search: Search, others: Sequence[int], alone: float) -> Checked:
    """`others` are the other signals, and `alone` is the claim's log p without them."""
    columns = search.columns([other for other in others if other not in claim.variants])
    if others and len(claim.variants) > 1:  # beside its members' curves, only products are left
        lines = _lines(claim, search)
        columns = np.vstack([columns, with_curves(lines)[len(lines) :]])
    # To bend along the signals of a set would take their product too.
    straight = len(columns) * (len(claim.variants) > 1)

    def given(trait: np.ndarray | None = None) -> TraitModel:
        """With the columns so far."""
        return search.conditioner.given(columns, trait, straight)

    log_p = claim.log_p(given() if straight else search.model(others)) if others else alone
    if log_p < _WORTH_A_CHECK and not _is_step(claim, search):
        neighbours = _neighbours(claim, search, columns)
        columns = np.vstack([columns, search.region.dosages(neighbours)])
        straight += len(neighbours)
        log_p = max(log_p, np.nan_to_num(claim.log_p(given())))
    if not log_p < BENT:
        return Checked(log_p, "neighbour" if alone < BENT else None)
    scales = _other_scales(claim, search, columns)
    is_of_scale = any(claim.log_p(given(trait)) >= BENT for trait in scales)
    return Checked(log_p, "scale" if is_of_scale else None)


def _is_step(claim: Claim, search: Search) -> bool:
    """A neighbour's line that steep in log odds would be a step too, and so explain nothing."""
    trait = search.conditioner.cohort.trait
    return trait.is_binary and trait.follow_up is None and abs(claim.slope) > STEP


def _lines(claim: Claim, search: Search) -> np.ndarray:
    stride = -(-len(claim.variants) // min(_MOST_LINES, len(search.conditioner.cohort) // 4))
    return search.region.dosages(claim.variants[::stride])


def _neighbours(claim: Claim, search: Search, columns: np.ndarray) -> list[int]:
    """The lines that fit best beside the claim's own, even if weak. Each is chosen twice."""
    known, region = np.vstack([columns, with_means(_lines(claim, search))]), search.region

    def best(taken: list[int]) -> tuple[list[int], float]:
        given = np.vstack([known, region.dosages(taken)])
        log_p = search.conditioner.rough(region, given, True).log_p
        log_p[[*claim.variants, *taken]] = 0
        return [int(log_p.argmin())] * bool(log_p.any()), log_p.min()

    taken: list[int] = []
    while len(taken) < _MOST_TAKEN:
        new, log_p = best(taken)
        if not new or (len(taken) >= _ALWAYS_TAKEN and log_p > _CLEAR_LINE):
            break
        taken += new
    for _ in range(len(taken) if len(taken) > 1 else 0):
        taken = taken[1:] + best(taken[1:])[0]
    return taken


def _other_scales(claim: Claim, search: Search, columns: np.ndarray) -> Iterator[np.ndarray]:
    """The trait: for cases on the scale of risk, and else on the likeliest and as normal scores."""
    if (trait := search.conditioner.cohort.trait).is_binary:
        yield from [trait.values] * (trait.follow_up is None)
        return
    curves = with_curves(_lines(claim, search))
    if (
        likeliest := _likeliest_scale(search.conditioner, np.vstack([columns, curves]))
    ) is not None:
        yield likeliest
    yield normal_scores(trait.values)


def _likeliest_scale(conditioner: Conditioner, columns: np.ndarray) -> np.ndarray | None:
    """The trait where its residuals are likeliest to be normal, unless that is its own scale."""
    trait = standardise(conditioner.cohort.trait.values)
    basis = extended(Design.fitted(conditioner.cohort.basis, trait), columns).basis

    def log_likelihood(scale: Scale) -> float:
        left = np.sum(project_off(basis, scaled := scale(trait)) ** 2)
        return scale.log_slopes(trait, scaled) - len(trait) / 2 * np.log(max(left, 1e-300))

    scales = {scale: log_likelihood(scale) for scale in map(Scale, _BENDS)}
    best = max(scales, key=scales.__getitem__)
    return best(trait) if scales[best] > log_likelihood(Scale(0)) + _CLEARLY_LIKELIER else None
