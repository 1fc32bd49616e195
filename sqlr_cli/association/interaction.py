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
from sqlr_cli.algebra.modifier import Modifier
from sqlr_cli.algebra.sieves import Columns, Sieve, has_three_classes, wild_values
from sqlr_cli.algebra.status import Status
from sqlr_cli.algebra.view import SampleView
from sqlr_cli.association.scanner import Scanner
from sqlr_cli.models.continuous.curvature import CLEAR_LINE
from sqlr_cli.models.null_model import NullModel

_OF_BOTH = ("LR", "DF", "LOG_P")
_DOUBTFUL, _SMALL = np.log(0.05), np.log(1e-3)
_AMONG_RELATIVES = np.log(3e-3)


class InteractionScanner(Scanner):
    """A feature whose products add no rank keeps the P of its own test."""

    def __init__(
        self, model: NullModel, view: SampleView, line_only: bool, modifier: Modifier
    ) -> None:
        super().__init__(model, view, line_only)
        self.modifier = modifier

    @property
    def summands(self) -> Summands:
        model, modifier = self.model, self.modifier
        line = Crossing(model.linear.design, self._linear_factors, ((0, 0), (0, 1)))
        sieve = Crossing(model.sqlr.design, modifier.factors, modifier.pairs(2))
        return dataclasses.replace(model.summands, crossings=[line, sieve])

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
        fit, redo = self.model.sqlr.from_sums(sieve)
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
        is_clear = fit.nu * line_share(fit, 2) > CLEAR_LINE
        small = _AMONG_RELATIVES if self.model.summary.line_factor else _SMALL
        return log_p < np.where(is_clear, _DOUBTFUL, small)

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
        classes, signs = _classes(columns, self.dosage_sieve.imputes)
        scored, curved = self._fits(self._apart(columns, classes), 2)
        haploid, levels = self.view.haploid_rows, self.modifier.levels(2)
        rows = np.flatnonzero(log_p_curved(curved, levels) < _DOUBTFUL)
        if haploid is not None and haploid.any() and len(rows):
            halved = classes[rows] * np.array([1 - haploid / 2, 1 - haploid])
            other = self._fits(self._apart(columns.take(rows), halved), 2)[1]
            curved.table[:, rows] = less_curved(curved.take(rows), other, levels).table
        return scored, curved, columns.n, signs

    def _apart(self, columns: Columns, classes: np.ndarray) -> Columns:
        """Each column less those before it, which shows how few carriers it may rest on."""
        frames = [frame_of(own[:0], own) for own in self.modifier.crossed(classes)]
        values = np.array(frames) * np.sqrt(classes.shape[2])
        return dataclasses.replace(columns, values=values, dosages=None)

    def _fits(self, crossed: Columns, size: int) -> tuple[Fit, Fit]:
        return self.model.sqlr.from_columns(crossed, self.modifier.levels(size))

    def _statistics(self, scored: Fit, curved: Fit, n: np.ndarray, unit: np.ndarray) -> Statistics:
        modifier = self.modifier
        size = scored.size - len(modifier.pairs(0))
        if self.line_only:
            is_line = np.array([[column == 0] for column, _ in modifier.pairs(size)])
            scored, curved = scored.keeping(is_line), curved.keeping(is_line)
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
        return {"BETA_INT": beta / unit, "SE_INT": se / np.abs(unit)}


def _classes(columns: Columns, imputes: bool) -> tuple[np.ndarray, np.ndarray]:
    """The minor allele's count and its homozygotes, and the sign of that allele."""
    dosages = columns.dosages
    assert dosages is not None
    signs = np.where(np.nansum(dosages - 1, axis=1) > 0, -1.0, 1.0)
    minor = 1 + signs[:, None] * (dosages - 1)
    homozygous = np.maximum(minor - 1, 0) * has_three_classes(dosages)[:, None]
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
