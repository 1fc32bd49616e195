"""`--interaction`: a feature's own tests, and those of its products with a column."""

import dataclasses
import functools

import numpy as np

from sqlr_cli.algebra.basis import frame_of
from sqlr_cli.algebra.carriers import Values
from sqlr_cli.algebra.design import Fit, fit_columns
from sqlr_cli.algebra.frequencies import Tally
from sqlr_cli.algebra.genotype_sieve import Crossing, Statistics, Summands, Summed
from sqlr_cli.algebra.levels import best_level, deviates, less_curved, line_share, log_p_curved
from sqlr_cli.algebra.sieves import Columns, Sieve, has_three_classes, wild_values
from sqlr_cli.algebra.status import Status
from sqlr_cli.algebra.view import SampleView
from sqlr_cli.association.scanner import Scanner
from sqlr_cli.cohort.coding import Trait
from sqlr_cli.cohort.cohort import Cohort
from sqlr_cli.cohort.contexts import Context
from sqlr_cli.models.continuous.curvature import CLEAR_LINE
from sqlr_cli.models.continuous.spread import fit_rates
from sqlr_cli.models.null_model import NullModel
from sqlr_cli.models.relatives.covariance import LARGE_GROUP
from sqlr_cli.models.relatives.slopes import RandomSlopes, Relatives

_OF_BOTH = ("LR", "DF", "LOG_P")
_DOUBTFUL, _SMALL = np.log(0.05), np.log(1e-3)
_SAMPLES_CHECKED = 10  # for each null variant on average, which bounds the cost of checks
_AMONG_RELATIVES = np.log(3e-3)


class InteractionScanner(Scanner):
    """A feature whose products add no rank keeps the P of its own test."""

    def __init__(
        self, model: NullModel, view: SampleView, context: Context, relatives: Relatives | None
    ) -> None:
        super().__init__(model, view, context.line_only)
        cohort = context.cohort
        assert cohort.modifier is not None
        self.modifier, self._counts = cohort.modifier, _as_counts(cohort.trait)
        self._basis, design, factors = cohort.basis, model.sqlr.design, self.modifier.factors
        self._slopes = None
        if relatives:
            allowed_for = model.summary.curve_factor or 1
            self._slopes = RandomSlopes.of_relatives(design, factors, relatives, allowed_for)
        elif (people := _people(view, cohort)) is not None:
            self._slopes = RandomSlopes.of_people(design, factors, people)

    @property
    def summands(self) -> Summands:
        model, factors, pairs = self.model, self.modifier.factors, self.modifier.pairs(2)
        line = Crossing(model.linear.design, self._linear_factors, ((0, 0), (0, 1)))
        if self._diploid is not None:
            pairs = tuple((kind, factor + kind * len(factors)) for kind, factor in pairs)
            factors = np.vstack([factors, factors * self._diploid])
        sieve = Crossing(model.sqlr.design, factors, pairs)
        return dataclasses.replace(model.summands, crossings=[line, sieve])

    @functools.cached_property
    def _diploid(self) -> np.ndarray | None:
        """Where some have one copy, only the others can be homozygotes, or those would tell sex."""
        haploid = self.view.haploid_rows
        return ~haploid if haploid is not None and haploid.any() else None

    @functools.cached_property
    def _linear_factors(self) -> np.ndarray:
        modifier = self.modifier
        return np.array([modifier.factors[0], modifier.straight[0] * modifier.has_slope])

    def test_genotypes(
        self, genotypes: Values, tally: Tally | None = None, summed: Summed | None = None
    ) -> Statistics:
        if not self.sums_genotypes:
            crossed = self._from_values(genotypes, self.dosage_sieve)
            return _together(super().test_genotypes(genotypes), crossed)
        genotypes, tally, summed = self._summed(genotypes, tally, summed)
        own, (line, sieve) = super().test_genotypes(genotypes, tally, summed), summed.crossed
        fit, _, redo = self.model.sqlr.from_sums(sieve, lambda _: iter(()))
        crossed = self._statistics(fit, fit, tally.n, summed.unit)
        crossed |= self._slope(line, None, summed.unit)
        redo |= summed.imprecise | self._are_notable(fit, crossed["LOG_P_INT"])
        if len(rows := np.flatnonzero(redo & ~np.isnan(crossed["LOG_P_INT"]))):
            for name, column in self._from_values(genotypes[rows], self.dosage_sieve).items():
                crossed[name][rows] = column
        return _together(own, crossed)

    def test_values(self, values: np.ndarray) -> Statistics:
        crossed = self._from_values(
            np.nan_to_num(values, True, np.nan, 0, 0), self.continuous_sieve
        )
        return _together(super().test_values(values), crossed)

    def _are_notable(self, fit: Fit, log_p: np.ndarray) -> np.ndarray:
        """Whether a main effect, a change of spread or relatives could have made the products'."""
        small = min(_SMALL, np.log(_SAMPLES_CHECKED / len(self.view)))
        small = _AMONG_RELATIVES if self.model.summary.line_factor else small
        return log_p < np.where(_has_clear_line(fit, 2), _DOUBTFUL, small)

    def _from_values(self, values: Values, sieve: Sieve) -> Statistics:
        parts = [self._of_part(part, sieve) for part in self._parts(values, sieve)]
        tables = zip(
            *((scored.table, curved.table, n, unit) for scored, curved, n, unit, _ in parts)
        )
        scored, curved, n, unit = (np.concatenate(same, axis=-1) for same in tables)
        slopes = {name: np.concatenate([part[-1][name] for part in parts]) for name in parts[0][-1]}
        return self._statistics(Fit(scored), Fit(curved), n, unit) | slopes

    def _of_part(
        self, values: np.ndarray, sieve: Sieve
    ) -> tuple[Fit, Fit, np.ndarray, np.ndarray, Statistics]:
        columns = sieve.columns(values)
        line = dataclasses.replace(
            columns, values=columns.values[:, :1] * self._linear_factors, dosages=None
        )
        fit = fit_columns(self.model.linear.design, line.values, line.missing)
        slope = self._slope(fit, line, columns.unit)
        if sieve.is_genotype:
            return *self._of_genotypes(columns), slope
        if (wild := wild_values(values)).any():
            columns = sieve.columns(np.where(wild, np.nan, values))
        crossed = dataclasses.replace(columns, values=self.modifier.crossed(columns.values))
        return *self._fits(crossed, sieve.levels.ends[-1]), columns.n, columns.unit, slope

    def _of_genotypes(self, columns: Columns) -> tuple[Fit, Fit, np.ndarray, np.ndarray]:
        """One copy may act as one or as two, so an interaction must hold both ways."""
        diploid, levels = self._diploid, self.modifier.levels(2)
        classes, signs = _classes(columns, diploid, self.dosage_sieve.imputes)
        scored, curved = self._fits(self._apart(columns, classes), 2)
        rows = np.flatnonzero(log_p_curved(curved, levels) < _DOUBTFUL)
        if diploid is not None and len(rows):
            halved = classes[rows] * (1 + diploid) / 2
            other = self._fits(self._apart(columns.take(rows), halved), 2)[1]
            curved.table[:, rows] = less_curved(curved.take(rows), other, levels).table
        return scored, curved, columns.n, signs

    def _apart(self, columns: Columns, classes: np.ndarray) -> Columns:
        """Each column less those before it, which shows how few carriers it may rest on."""
        frames = [frame_of(own[:0], own) for own in self.modifier.crossed(classes)]
        values = np.array(frames) * np.sqrt(classes.shape[2])
        return dataclasses.replace(columns, values=values, dosages=None)

    def _fits(self, crossed: Columns, size: int) -> tuple[Fit, Fit]:
        """An effect that multiplies a count's rate is no interaction."""
        scored, curved = self.model.sqlr.from_columns(crossed, levels := self.modifier.levels(size))
        if self._counts is not None:
            is_notable = log_p_curved(curved, levels) < _DOUBTFUL
            for row in np.flatnonzero(is_notable & _has_clear_line(scored, size)).tolist():
                rates = fit_rates(self._counts, self._basis, crossed.take([row]), size)
                curved.table[:, [row]] = less_curved(rates, curved.take([row]), levels).table
        return scored, curved

    def _statistics(self, scored: Fit, curved: Fit, n: np.ndarray, unit: np.ndarray) -> Statistics:
        modifier = self.modifier
        size = scored.size - len(modifier.pairs(0))
        if self.line_only:
            is_line = np.array([[column == 0] for column, _ in modifier.pairs(size)])
            scored, curved = scored.keeping(is_line), curved.keeping(is_line)
        if self._slopes:
            scored = self._slopes.standardised(scored, modifier.pairs(size), False)
            curved = self._slopes.standardised(curved, modifier.pairs(size), True)
        order, levels = modifier.joint(size)
        best = best_level(scored.reordered(order), levels)
        return {
            "LR": self.model.sqlr.likelihood_ratio(scored, n, best.share),
            "DF": best.df,
            "LOG_P": best.log_p,
            "LOG_P_INT": log_p_curved(curved, modifier.levels(size)),
            "Z_INT": deviates(curved)[size] * np.sign(unit * modifier.unit),
        }

    def _slope(self, fit: Fit, columns: Columns | None, unit: np.ndarray) -> Statistics:
        beta, se = self.model.linear.second_slope(fit, columns)
        unit = np.where(unit == 0, np.nan, unit) * self.modifier.unit
        widening = self._slopes.widening if self._slopes else 1
        return {"BETA_INT": beta / unit, "SE_INT": widening * se / np.abs(unit)}


def _has_clear_line(fit: Fit, lines: int) -> np.ndarray:
    return fit.nu * line_share(fit, lines) > CLEAR_LINE


def _as_counts(trait: Trait) -> np.ndarray | None:
    values = trait.values
    return None if trait.is_binary or values.min() < 0 or (values % 1).any() else values


def _people(view: SampleView, cohort: Cohort) -> np.ndarray | None:
    """The person of each row, or else its level of the finest random factor, if those are small."""
    if view.rows is not None or not cohort.groups:
        return view.rows
    finest = max((np.unique(g.values, return_inverse=True)[1] for g in cohort.groups), key=np.max)
    return finest if len(finest) < LARGE_GROUP * finest.max() else None


def _classes(
    columns: Columns, diploid: np.ndarray | None, imputes: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The minor allele's count and its homozygotes, and the sign of that allele."""
    dosages = columns.dosages
    assert dosages is not None
    signs = np.where(np.nansum(dosages - 1, axis=1) > 0, -1.0, 1.0)
    minor = 1 + signs[:, None] * (dosages - 1)
    homozygous = np.maximum(minor - 1, 0) * has_three_classes(dosages)[:, None]
    homozygous *= True if diploid is None else diploid
    classes = np.nan_to_num(np.stack([minor, homozygous], axis=1))
    if imputes:
        means = classes.sum(axis=2, keepdims=True) / np.maximum(columns.n, 1)[:, None, None]
        np.copyto(classes, means, where=np.isnan(dosages)[:, None])
    return classes, signs


def _together(own: Statistics, crossed: Statistics) -> Statistics:
    tested = np.where(own["STATUS"] == Status.ok, 1.0, np.nan)
    is_joint = ~np.isnan(crossed["LOG_P_INT"] + crossed["LOG_P"] + tested)
    joint = {name: np.where(is_joint, crossed[name], own[name]) for name in _OF_BOTH}
    return own | {name: values * tested for name, values in crossed.items()} | joint
