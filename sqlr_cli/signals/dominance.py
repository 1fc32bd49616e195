"""Where a variant's heterozygotes lie between its homozygotes."""

from dataclasses import dataclass

import numpy as np

from sqlr_cli.algebra.basis import orthonormalise, project_off, with_means
from sqlr_cli.algebra.design import Design
from sqlr_cli.algebra.laws import HALF_INTERVAL
from sqlr_cli.models.discrete.logistic import fit_logistic

_CLEARLY = 2.5  # standard errors


def _columns(dosages: np.ndarray) -> np.ndarray:
    minor = dosages if np.nanmean(dosages) <= 1 else 2 - dosages
    return with_means(np.array([minor, 1 - np.abs(minor - 1)]))


@dataclass(frozen=True)
class Dominance:
    """`effects` are a, half the step to the minor homozygote, and d, the heterozygote's bend."""

    effects: np.ndarray
    covariance: np.ndarray

    @classmethod
    def of(cls, design: Design, dosages: np.ndarray) -> Dominance:
        columns = project_off(design.basis, design.weigh(_columns(dosages)))
        inverse = np.linalg.pinv(columns @ columns.T, hermitian=True)
        effects = inverse @ columns @ design.residual
        left = design.residual - effects @ columns
        return cls(effects, inverse * (left @ left) / max(len(left) - design.rank - 2, 1))

    @classmethod
    def of_log_odds(cls, cases: np.ndarray, basis: np.ndarray, dosages: np.ndarray) -> Dominance:
        whole = orthonormalise(np.vstack([basis, columns := _columns(dosages)]))[0]
        model = fit_logistic(cases > 0, whole, None)
        weight = np.sqrt(model.variance)
        columns = project_off(orthonormalise(basis * weight)[0], columns * weight)
        inverse = np.linalg.pinv(columns @ columns.T, hermitian=True)
        return cls(inverse @ columns @ (weight * model.logs), inverse)

    @property
    def degree(self) -> tuple[float, float, float]:
        """d / a, and Fieller's 95% interval. That has no ends where a may be 0."""
        (a, d), ((aa, ad), (_, dd)) = self.effects, HALF_INTERVAL**2 * self.covariance
        if (lead := a * a - aa) <= 0:
            return d / a if a else np.nan, -np.inf, np.inf
        half = np.sqrt(max((a * d - ad) ** 2 - lead * (d * d - dd), 0))
        return d / a, (a * d - ad - half) / lead, (a * d - ad + half) / lead

    @property
    def word(self) -> str:
        """Of the minor allele, for an effect that is known to bend."""
        steps = np.array([[1, 1], [-1, 1]])  # from each homozygote to the heterozygote
        scores = steps @ self.effects / np.sqrt(np.diag(steps @ self.covariance @ steps.T) + 1e-300)
        if scores.min() > _CLEARLY or scores.max() < -_CLEARLY:
            return "overdominant"
        return "dominant" if self.effects.prod() > 0 else "recessive"
