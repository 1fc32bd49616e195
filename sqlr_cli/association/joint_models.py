"""Each feature given all the others, with its products with them as a level of its sieve."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from sqlr_cli.algebra.basis import project_off, standardise
from sqlr_cli.algebra.growth import GrowingBasis
from sqlr_cli.algebra.levels import Levels
from sqlr_cli.algebra.sieves import Sieve
from sqlr_cli.algebra.terms import Candidates, Covariate, linear_basis
from sqlr_cli.algebra.view import SampleView
from sqlr_cli.association.scanner import Scanner
from sqlr_cli.models.null_model import NullModel, Outcome

_WEIGHTS = (0.6, 0.1, 0.25, 0.05)  # line, first curve, products, other curves
_NO_RANK = 1e-5  # a singular value, relative to a standardised feature's length


class JointModels:
    """The null models of features that take turns to be tested.

    They share one basis and one set of candidates. Leaving a feature out removes the one direction
    that only it has, and every candidate made from it. `hidden` covariates are SQLR's alone.
    """

    def __init__(
        self,
        outcome: Outcome,
        covariates: Sequence[Covariate],
        features: Sequence[Covariate],
        hidden: Sequence[Covariate] = (),
    ) -> None:
        self._outcome, n = outcome, len(features[0].values)
        self._lines = standardise(np.array([feature.values for feature in features]))
        own = linear_basis(covariates, n)[0]
        loadings, lengths, directions = np.linalg.svd(project_off(own, self._lines), False)
        ranked = lengths > _NO_RANK * np.sqrt(n)
        self._basis = np.vstack([own, directions[ranked]])
        self._is_spanned = np.sum(loadings[:, ~ranked] ** 2, axis=1) > 1e-8
        self._unique = np.c_[
            np.zeros((len(features), len(own))), loadings[:, ranked] / lengths[ranked]
        ]
        self._first, self._hidden = len(covariates) + len(hidden), hidden
        self._candidates = Candidates([*covariates, *hidden, *features], n, self._first)
        self._cross = self._candidates.cross(self._basis)

    def _fit(self, start: GrowingBasis) -> NullModel:
        basis = start.basis
        for covariate in self._hidden:
            start.take(covariate.name, covariate.columns())
        return self._outcome.fit(basis, start)

    @functools.cached_property
    def _full_model(self) -> NullModel:
        return self._fit(GrowingBasis(self._basis, self._candidates, cross=self._cross))

    def scanner(self, feature: int, view: SampleView, line_only: bool) -> Scanner:
        if self._is_spanned[feature]:  # the full model spans it too, and says so
            return Scanner(self._full_model, view, line_only)
        basis, cross = (
            _drop_direction(self._unique[feature], x) for x in (self._basis, self._cross)
        )
        allowed = self._candidates.free_of(self._first + feature)
        model = self._fit(GrowingBasis(basis, self._candidates, allowed=allowed, cross=cross))
        scanner = Scanner(model, view, line_only)
        own = standardise(self._unique[feature] @ self._basis)
        products = own * np.delete(self._lines, feature, axis=0)
        scanner.dosage_sieve = _given_others(scanner.dosage_sieve, own, products)
        scanner.continuous_sieve = _given_others(scanner.continuous_sieve, own, products)
        return scanner


def _drop_direction(direction: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Reflect so that the last row is this combination of the rows, and drop it."""
    mirror = direction / np.linalg.norm(direction)
    mirror[-1] += np.copysign(1, mirror[-1])
    mirror = (mirror * np.sqrt(2) / np.linalg.norm(mirror)).astype(rows.dtype)
    return rows[:-1] - np.outer(mirror[:-1], mirror @ rows)


def _given_others(sieve: Sieve, own: np.ndarray, products: np.ndarray) -> Sieve:
    """`own` is the part of the feature that the others do not predict.

    Products, and the curves of a continuous feature, are made from it alone. The rest of the
    feature would find curves and interactions of the others that their model has missed.
    """
    if not len(products):
        return sieve
    size, after = sieve.levels.ends[-1], 2 + len(products)

    def fill(values: np.ndarray, out: np.ndarray) -> None:
        curves = np.empty((len(values), size, values.shape[1]))
        sieve.fill(values if sieve.is_genotype else np.where(np.isnan(values), np.nan, own), curves)
        out[:, 1], out[:, after:] = curves[:, 1], curves[:, 2:]
        np.multiply(~np.isnan(values)[:, None], products, out=out[:, 2:after])

    levels = Levels((1, 2, after, size + len(products)), _WEIGHTS)
    return dataclasses.replace(sieve, levels=levels, fill=fill)
