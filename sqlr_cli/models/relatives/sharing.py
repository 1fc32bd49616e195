"""Each test, calibrated for what close relatives still share in the null model's residual.

A score is sum(x s), for a feature x and a vector s that the trait fixes. Under the null, x is drawn
without regard to s, so the score's variance goes with s'Cs, where C is the correlation of x between
samples: additive for a line, and that of dominance for a curve. This holds whatever makes relatives
alike: a household, dominance elsewhere in the genome, or a polygenic effect that was not removed.
"""

import functools
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace
from scipy import sparse, special

from sqlr_cli.algebra.basis import frame_of, project_off
from sqlr_cli.algebra.design import Design, Fit
from sqlr_cli.algebra.growth import GrowingBasis
from sqlr_cli.algebra.sieves import Columns
from sqlr_cli.models.null_model import NullModel, Outcome
from sqlr_cli.models.relatives.close import CloseRelatives
from sqlr_cli.models.relatives.intercepts import members
from sqlr_cli.models.relatives.scaling import ScaledLinearTest, ScaledSieveTest

_PROBED_SAMPLES, _PROBES = 1 << 18, (8, 128)
_LEAST_FACTOR = 0.25
_NOTABLE = 0.003  # below this p-value, it matters which relatives carry a variant
_FEW_CARRIERS = 500  # among more, the relatives are always the usual share
_TWINS = 0.75


@dataclass(frozen=True)
class Sharing:
    """`people` gives each sample's number among the `close` relatives.

    `distant` and `attenuation` are as in `Polygenic`, and a line's factor is at `least` so large.
    It is at `most` that of the whole genome, or a large effect would count against itself.
    A linear mixed model `keeps_linear`: its Wald test stays that of other programs.
    """

    close: CloseRelatives
    people: np.ndarray
    distant: float = 0.0
    attenuation: float = 1.0
    least: float = _LEAST_FACTOR
    most: float = np.inf
    keeps_linear: bool = False

    def calibrated(self, outcome: Outcome) -> Outcome:
        return _Calibrated(outcome, self)

    @functools.cached_property
    def samples(self) -> sparse.csr_array:
        """[person, sample]."""
        return members(self.people, self.close.size)

    @functools.cached_property
    def correlations(self) -> list[sparse.csr_array]:
        return [self.close.matrix(self.close.additive), self.close.matrix(self.close.dominance)]


@dataclass(frozen=True)
class _Calibrated:
    outcome: Outcome
    sharing: Sharing

    def fit(self, basis: np.ndarray, start: GrowingBasis) -> NullModel:
        model, sharing = self.outcome.fit(basis, start), self.sharing
        factors, linear = _Factors(model.sqlr.design, sharing), model.linear
        if not sharing.keeps_linear:
            linear = ScaledLinearTest(linear, _Factors(linear.design, sharing), sharing.attenuation)
        summary = replace(model.summary, line_factor=factors.line, curve_factor=factors.curve)
        sqlr = ScaledSieveTest(model.sqlr, factors)
        return NullModel(linear, sqlr, summary, model.most_columns, model.counted)


class _Factors:
    """One for the lines and one for the curves."""

    def __init__(self, design: Design, sharing: Sharing) -> None:
        self._design, self._sharing = design, sharing
        scores = sharing.samples @ design.unweigh(design.residual)
        found = [scores @ (c @ scores) / (scores @ scores) for c in sharing.correlations]
        line, curve = (1 + (f - e) / max(e, _LEAST_FACTOR) for f, e in zip(found, self._expected()))
        self.line = float(max(min(line + sharing.distant, sharing.most), sharing.least))
        self.curve = float(max(curve, _LEAST_FACTOR))

    def _expected(self) -> list[float]:
        """What the design takes s'Cs / s's to be, from random signs; among few people, exactly."""
        sharing, design, size = self._sharing, self._design, self._sharing.close.size
        shape = size, int(np.clip(_PROBED_SAMPLES // size, *_PROBES))
        is_small, rng = size**2 <= _PROBED_SAMPLES, np.random.default_rng(0)
        signs = np.eye(size) if is_small else rng.choice([-1.0, 1.0], shape)
        adjusted = project_off(design.basis, design.weigh((sharing.samples.T @ signs).T))
        images = sharing.samples @ design.unweigh(adjusted).T
        return [np.sum(c @ signs * images) / np.sum(signs * images) for c in sharing.correlations]

    @functools.cached_property
    def _by_person(self) -> tuple[sparse.csr_array, sparse.csr_array]:
        """What takes a unit vector to people, and their residuals' correlation by kind of pair."""
        close, counts = self._sharing.close, self._sharing.samples.sum(axis=1)
        pooling = sparse.diags_array(np.maximum(counts, 1) ** -0.5) @ self._sharing.samples
        residual, known = pooling @ self._design.residual, counts[close.pairs].all(axis=0)
        products = residual[close.pairs].prod(axis=0) / np.mean(residual[counts > 0] ** 2)
        kinds = np.c_[close.additive, close.dominance, close.additive > _TWINS]
        fitted = kinds @ np.linalg.lstsq(kinds[known], products[known], rcond=None)[0]
        return pooling, close.matrix(np.clip(fitted, -1, 1)) - sparse.eye_array(close.size)

    def of(self, fit: Fit, lines: int, columns: Columns | None) -> np.ndarray:
        """With its `columns`, a notable feature may get larger ones than the rest."""
        factors = np.repeat([[self.line], [self.curve]], len(fit.nu), axis=1)
        if columns is not None:
            for kind, row in np.argwhere(self._are_notable(fit, lines)).tolist():
                own = self._own(columns.values[row, : fit.size], _parts(lines)[kind])
                factors[kind, row] = max(
                    factors[kind, row], own + self._sharing.distant * (1 - kind)
                )
        return np.repeat(factors, [lines, fit.size - lines], axis=0)

    def _own(self, columns: np.ndarray, part: slice) -> float:
        design, (pooling, correlations) = self._design, self._by_person
        frame = frame_of(design.basis, design.weigh(columns))[part]
        scores = frame @ design.residual
        direction = pooling @ (scores @ frame) / max(np.linalg.norm(scores), 1e-300)
        return float(1 + direction @ (correlations @ direction))

    def _are_notable(self, fit: Fit, lines: int) -> np.ndarray:
        squares = fit.components**2 * fit.nu / np.maximum(fit.residual_ss, 1e-300)
        totals = [squares[part].sum(axis=0) for part in _parts(lines)]
        dfs = np.array([np.count_nonzero(fit.pivots[part], axis=0) for part in _parts(lines)])
        limits = special.chdtri(np.arange(1, fit.size + 2), _NOTABLE)[dfs - 1]
        return (totals > limits * [[self.line], [self.curve]]) & (len(self._sharing.close) > 0)

    def need_columns(self, fit: Fit) -> np.ndarray:
        weight = 1 if self._design.weight is None else np.mean(self._design.weight**2)
        carriers = (fit.pivots[:2] * [[1], [0.5]]) ** 2 / weight
        return self._are_notable(fit, 1) & (carriers < _FEW_CARRIERS)


def _parts(lines: int) -> tuple[slice, slice]:
    return slice(lines), slice(lines, None)
