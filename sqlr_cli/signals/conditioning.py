"""A trait's null model with variants added: roughly by least squares, or fitted anew."""

import dataclasses
from collections import Counter
from dataclasses import dataclass

import numpy as np

from sqlr_cli.algebra.basis import new_directions, project_off, with_means
from sqlr_cli.algebra.design import Design, Fit
from sqlr_cli.algebra.frequencies import Thresholds
from sqlr_cli.algebra.genotype_sieve import Statistics
from sqlr_cli.algebra.levels import GENOTYPE, LINE, best_level, line_share
from sqlr_cli.algebra.sieves import has_three_classes
from sqlr_cli.algebra.terms import Covariate
from sqlr_cli.association.feature_test import test_observed
from sqlr_cli.association.fitters import Fitter, Shared, TraitModel
from sqlr_cli.association.observed import observe
from sqlr_cli.messages.errors import Determined
from sqlr_cli.readers.source import Batch
from sqlr_cli.signals.region import Region


def with_curves(dosages: np.ndarray) -> np.ndarray:
    """Their lines, and then the heterozygotes of those that can bend."""
    return np.vstack([dosages, 1 - np.abs(dosages[has_three_classes(dosages)] - 1)])


def extended(design: Design, columns: np.ndarray) -> Design:
    if not len(columns):
        return design
    added = new_directions(design.basis, design.weigh(with_means(columns)))[0]
    basis, residual = np.vstack([design.basis, added]), project_off(added, design.residual)
    return Design.of(basis, residual, design.weight, design.whitening)


def test_variant(model: TraitModel, variant: Batch) -> Statistics:
    return test_observed(model, observe(variant, model.view, Thresholds(), Counter()), None)


@dataclass(frozen=True)
class Evidence:
    """Of a region's variants. `log_p` is 0 for one that cannot be tested."""

    fit: Fit
    log_p: np.ndarray


class Conditioner:
    """Of one trait's model of one name. Columns are [column, row of its cohort], with NaNs."""

    def __init__(self, fitter: Fitter, name: str) -> None:
        self._fitter, self._name, self._context = fitter, name, fitter.context(name)
        self._shared, self.cohort = fitter.shared(self._context, name), self._context.cohort
        self.model = fitter.fit(name, self._shared, self._context)

    @property
    def design(self) -> Design:
        assert self.model.scanner is not None
        return self.model.scanner.model.sqlr.design

    @property
    def is_exact(self) -> bool:
        """Whether least squares alone gives its P."""
        summary = self.model.summary
        return not (summary.has_score_tests or summary.line_factor)

    def rough(self, region: Region, columns: np.ndarray, line_only: bool = False) -> Evidence:
        modifier = None if line_only else self.cohort.modifier
        fit = region.fits(extended(self.design, columns), np.isnan(columns).any(axis=0), modifier)
        levels = LINE if line_only or self._context.line_only else GENOTYPE
        levels = modifier.joint(2)[1] if modifier else levels
        return Evidence(fit, np.nan_to_num(best_level(fit, levels).log_p * (fit.pivots[0] > 0)))

    def columns(self, dosages: np.ndarray) -> np.ndarray:
        """All that these variants are tested for."""
        own, modifier = with_curves(dosages), self.cohort.modifier
        return np.vstack([own * factor for factor in modifier.factors]) if modifier else own

    def linkage(self, region: Region, dosages: np.ndarray) -> np.ndarray:
        """Each variant's r^2 with these, beyond what the model explains of both."""
        design = self.design
        residual = project_off(design.basis, design.weigh(with_means(dosages[None])[0]))
        own = Design.of(design.basis, residual, design.weight, design.whitening)
        return line_share(region.fits(own, np.isnan(dosages)))

    def given(
        self, columns: np.ndarray, trait: np.ndarray | None = None, straight: int = 0
    ) -> TraitModel:
        """Of this or a quantitative `trait`. A missing call drops its sample, as in --condition.

        The last columns may be `straight`: to bend along a close neighbour is to take the curve.
        """
        if not len(columns) and trait is None:
            return self.model
        kept, cohort = ~np.isnan(columns).any(axis=0), self.cohort
        cohort = (cohort if trait is None else cohort.with_values(trait)).without(~kept, "missing")
        added = [
            Covariate(f"variant {i}", x[kept], (), True, i >= len(columns) - straight)
            for i, x in enumerate(columns)
        ]
        haploid = None if self._context.haploid is None else self._context.haploid[kept]
        cohort = cohort.adjusted_for(*added) if kept.sum() > 1 else cohort
        context = dataclasses.replace(self._context, cohort=cohort, haploid=haploid)
        try:
            return self._fitter.fit(self._name, self._shared_with(added, bool(kept.all())), context)
        except Determined:
            return TraitModel(cohort, self._fitter.view(context), None, self.model.summary)

    def _shared_with(self, added: list[Covariate], is_whole: bool) -> Shared:
        if not is_whole:
            return Shared()
        if start := self._shared.start and self._shared.start.copy():
            for is_straight, take in ((False, start.take), (True, start.take_straight)):
                if own := [c.columns() for c in added if c.is_straight == is_straight]:
                    take("variants", np.vstack(own))
        return Shared(start, self._shared.covariance)
